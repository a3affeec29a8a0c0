"""Decide which draws of a fit to score, and what must be said about them."""

from typing import Any

from fitscore.errors import FitscoreError
from fitscore.posterior.fit import Fit, posterior_of
from fitscore.posterior.projected import check_unseen
from fitscore.posterior.record import Posterior
from fitscore.scores.given_arrays import source_of_stored
from fitscore.scores.sources import Source, source_of_fit


def need_fit(x: Any, purpose: str, correct: bool | None = None) -> Posterior:
    """Return the draws of `x`, if it is a fit."""
    if not isinstance(x, Fit):
        raise FitscoreError(
            f"{purpose} needs the model and its data, so pass a Fit, as from fit(model, data); "
            f"got {type(x).__name__}."
        )
    return posterior_of(x, correct)


def need_posterior(x: Any, purpose: str, correct: bool | None = None) -> Posterior:
    """Return the draws of `x`, if it is a fit that has learnt from the data."""
    posterior = need_fit(x, purpose, correct)
    if not posterior.has_seen_data:
        raise FitscoreError(
            f"{purpose} needs draws from the posterior, but these come from the prior, which has "
            "not seen the data. Use fit(model, data)."
        )
    check_unseen(posterior, posterior.problem)
    return posterior


def posterior_source(
    x: Any, name: str, correct: bool | None, var_name: str | None
) -> tuple[Source, Posterior | None]:
    """Return the log-likelihoods, and the posterior that they come from if `x` is a fit."""
    posterior = need_posterior(x, name, correct) if isinstance(x, Fit) else None
    source = source_of_fit(posterior) if posterior else source_of_stored(x, var_name)
    if source.draws < 2:
        raise FitscoreError(
            f"{name} measures how the log-likelihood varies between draws, but there is only one "
            "draw. An array must have shape (draws, rows) or (chains, draws, rows)."
        )
    return source, posterior


def basis_of(posterior: Posterior | None) -> str | None:
    """Say so if the draws are not the posterior's own."""
    if posterior is None or not posterior.is_approximate:
        return None
    return (
        "These are draws from quap's normal approximation, uncorrected, which can inflate the "
        "penalty."
    )


def inherited_cautions(posterior: Posterior | None) -> tuple[str, ...]:
    """Return what every score from untrustworthy draws must say."""
    cautions = posterior.cautions if posterior else ()
    return (f"This score rests on doubtful draws. {' '.join(cautions)}",) if cautions else ()
