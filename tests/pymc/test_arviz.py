"""Every kind of fit, read by ArviZ."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fitscore as fs

pytestmark = pytest.mark.slow

ADULTS = fs.load("howell1").query("age >= 18")
MODEL = "height ~ Normal(mu, sigma); mu ~ Normal(178, 20); sigma ~ Uniform(0, 50)"
AXES = {"mu": np.linspace(152, 157, 80), "sigma": np.linspace(6, 10, 80)}
KINDS = {
    "quap": lambda: fs.quap(MODEL, ADULTS),
    "refine": lambda: fs.refine(fs.quap(MODEL, ADULTS)),
    "grid": lambda: fs.grid(MODEL, ADULTS, AXES),
    "prior": lambda: fs.prior(MODEL, ADULTS),
    "mcmc": lambda: fs.mcmc(MODEL, ADULTS),
    "pymc": lambda: fs.quap(fs.Model(MODEL).to_pymc(ADULTS)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_summary_loo_and_trace(kind):
    fit = KINDS[kind]()
    tree = fit.to_arviz()
    assert_allclose(az.summary(tree, round_to="none")["mean"], fit.draws.mean())
    assert_array_equal(tree.observed_data["height"].to_series(), ADULTS.height)
    assert_array_equal(tree.log_likelihood["obs"], ADULTS.index)
    assert_allclose(tree.log_likelihood["height"].values.reshape(-1, 352), fs.log_lik(fit))
    few = tree.isel(obs=slice(30), missing_dims="ignore")
    if kind == "prior":
        assert az.loo(few).elpd < fs.lppd(fit, ADULTS[:30]).elpd
    else:
        ours = fs.psis(fit).pointwise["elpd"][:30]
        assert_allclose(az.loo(few).elpd, ours.sum(), atol=0.005)
    assert len(az.plot_trace_dist(tree).viz["figure"].item().axes) == 4
    plt.close("all")


def test_mcmc_diagnostics_are_those_of_arviz():
    fit = KINDS["mcmc"]()
    tree = fit.to_arviz()
    theirs = az.summary(tree, round_to="none")
    # The summary has used these quantiles since ArviZ 1.4, and 11% and 89% before.
    tails = az.ess(tree, method="tail", prob=(0.055, 0.945))
    theirs["ess_tail"] = [float(tails[name]) for name in theirs.index]
    for name in ("r_hat", "ess_bulk", "ess_tail"):
        assert_allclose(getattr(fit, name), theirs[name])
        assert_allclose(fs.precis(fit)[name], theirs[name], atol=0.5)
    assert tree.sample_stats["diverging"].shape == (4, 1000)
    assert (az.bfmi(tree)["energy"] > 0.5).all()


def test_vectors_are_labelled_and_the_copy_is_the_users_own():
    data = {"y": [1, 0, 3, 2], "g": ["b", "a", "b", "a"], "X": pd.DataFrame({"u": [1, 2, 0, 1]})}
    fit = fs.quap("y ~ Poisson(exp(a[g] + X @ b)); a[g], b ~ Normal(0, 1)", data)
    tree = fit.to_arviz()
    assert list(az.summary(tree).index) == list(fit.labels) == ["a[a]", "a[b]", "b[u]"]
    assert tree.observed_data["y"].dtype == np.int64
    tree.posterior["b"].values[:] = 0
    assert fit.draws["b[u]"].std() > 0


@pytest.mark.parametrize("index", [[1, 1, 2], pd.MultiIndex.from_tuples([(1, 2), (1, 3), (2, 2)])])
def test_an_index_that_cannot_label_rows_gives_way_to_positions(index):
    tree = fs.prior(MODEL, pd.DataFrame({"height": [150, 160, 170]}, index)).to_arviz()
    assert_array_equal(tree.observed_data["obs"], [0, 1, 2])


def test_a_prior_without_an_outcome_has_draws_and_predictions():
    assert set(fs.prior(MODEL).to_arviz().children) == {"posterior", "prior", "prior_predictive"}


def counts():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["u", "v"])
    data = {"X": X, "t": rng.uniform(1, 2, 60), "g": pd.cut(X.u, 2), "y": rng.poisson(4, 60)}
    model = fs.Model("""y ~ Poisson(mu); mu = t * exp(m + a[g] + X @ z)
    b = z * 0.2; z[X] ~ Normal(0, 1); a[g], m ~ Normal(0, 1); base = exp(m)""")
    return model, data, fs.fit(model, data, draws=1000)


def test_the_export_has_predictions_definitions_and_constant_data():
    _, data, fit = counts()
    tree = fit.to_arviz()
    assert_array_equal(tree.posterior_predictive["y"][0], fs.sim(fit))
    assert_allclose(tree.posterior["b"], 0.2 * tree.posterior["z"])
    assert_allclose(tree.posterior["base"], np.exp(tree.posterior["m"]))
    assert_array_equal(tree.constant_data["X"], data["X"])
    assert "b[u]" in az.summary(tree, kind="stats").index
    assert "posterior_predictive" not in fit.to_arviz(predictive=False)


def test_arviz_draws_its_predictive_checks():
    az.plot_ppc_dist(KINDS["quap"]().to_arviz(), num_samples=5)
    az.plot_ppc_rootogram(counts()[2].to_arviz())
    plt.close("all")


def test_the_export_survives_netcdf_and_zarr(tmp_path):
    tree = counts()[2].to_arviz()
    tree.to_netcdf(tmp_path / "fit.nc")
    tree.to_zarr(tmp_path / "fit.zarr", zarr_format=2)
    for name, engine in [("fit.nc", "h5netcdf"), ("fit.zarr", "zarr")]:
        with xr.open_datatree(tmp_path / name, engine=engine) as read:
            xr.testing.assert_equal(read.load(), tree)


def test_pymc_predicts_from_the_export_and_would_export_the_same():
    import pymc as pm

    model, data, fit = counts()
    tree, exported = fit.to_arviz(predictive=False), model.to_pymc(data)
    theirs = pm.sample_posterior_predictive(tree, exported, random_seed=1, progressbar=False)
    assert_allclose(theirs.posterior_predictive["y"][0].mean("draw"), fs.predict(fit)["mean"], 0.08)
    # From version 6.5, PyMC adds a copy of a discrete outcome, which observed_data holds already.
    constants = theirs.constant_data.to_dataset().drop_vars("y_observed", errors="ignore")
    xr.testing.assert_equal(constants, tree.constant_data.to_dataset())
    assert set(tree.posterior) == {it.name for it in exported.free_RVs + exported.deterministics}
