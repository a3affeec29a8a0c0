"""Bayesian regression that predicts well: fit, score and shrink."""

import importlib
from typing import TYPE_CHECKING, Any

from fitscore.cache import cache_folder, clear_cache
from fitscore.datasets import load
from fitscore.density.prior_scales import horseshoe_scales, shared_scale
from fitscore.errors import FitscoreError, FitscoreWarning
from fitscore.fitting.auto import fit
from fitscore.fitting.grid import grid
from fitscore.fitting.mcmc import mcmc
from fitscore.fitting.prior import prior
from fitscore.fitting.quap import quap
from fitscore.fitting.refine import refine
from fitscore.inputs.transforms import bspline, polynomial, standardize
from fitscore.inputs.units import as_given
from fitscore.language.formula import Formula
from fitscore.language.model import Model
from fitscore.posterior.contrast import contrast
from fitscore.posterior.fit import Fit
from fitscore.posterior.precis import precis
from fitscore.posterior.predict import predict
from fitscore.posterior.predictions import link, log_lik, sim
from fitscore.posterior.summaries import hpdi, percentile_interval
from fitscore.scores.comparison import compare, pairwise_se
from fitscore.scores.criteria import aic, lppd, waic
from fitscore.scores.crossval import cv
from fitscore.scores.information import cross_entropy, entropy, kl_divergence
from fitscore.scores.loo_predict import loo_predict
from fitscore.scores.psis import psis
from fitscore.scores.rsquared import bayes_r2, loo_r2, r2
from fitscore.scores.score import Score
from fitscore.selection.result import Selection
from fitscore.selection.select import select
from fitscore.studies.examples import sim_happiness, sim_plants

if TYPE_CHECKING:
    from fitscore.studies.replicate import replicate
    from fitscore.studies.train_test import sim_train_test

__all__ = [
    "Fit",
    "FitscoreError",
    "FitscoreWarning",
    "Formula",
    "Model",
    "Score",
    "Selection",
    "aic",
    "as_given",
    "bayes_r2",
    "bspline",
    "cache_folder",
    "clear_cache",
    "compare",
    "contrast",
    "cross_entropy",
    "cv",
    "entropy",
    "fit",
    "grid",
    "horseshoe_scales",
    "hpdi",
    "kl_divergence",
    "link",
    "load",
    "log_lik",
    "loo_predict",
    "loo_r2",
    "lppd",
    "mcmc",
    "pairwise_se",
    "percentile_interval",
    "polynomial",
    "precis",
    "predict",
    "prior",
    "psis",
    "quap",
    "r2",
    "refine",
    "replicate",
    "select",
    "shared_scale",
    "sim",
    "sim_happiness",
    "sim_plants",
    "sim_train_test",
    "standardize",
    "waic",
]


# These need optional libraries, and most programs use none of them, so they load on first use.
_ON_FIRST_USE = {
    "replicate": "fitscore.studies.replicate",
    "sim_train_test": "fitscore.studies.train_test",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module("fitscore.plots")
    if name in _ON_FIRST_USE:
        return getattr(importlib.import_module(_ON_FIRST_USE[name]), name)
    raise AttributeError(f"module 'fitscore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_ON_FIRST_USE})
