"""`loo_predict`, against closed forms, real refits and ArviZ."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fitscore as fs

KNOWN_SIGMA = "y ~ Normal(a + b * x, 1); a, b ~ Normal(0, 3)"


def line(n, seed=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": 1 + x + rng.normal(size=n)}, index=np.arange(n) + 100)


def exact(rows, noise=1):
    """Each row's normal predictive distribution, given the others."""
    design, y = np.vander(rows.x, 2), rows.y.to_numpy()
    hat = design @ np.linalg.solve(design.T @ design + np.eye(2) / 9, design.T)
    leverage = hat.diagonal()
    return stats.norm(
        y - (y - hat @ y) / (1 - leverage), np.sqrt(leverage / (1 - leverage) + noise)
    )


@pytest.mark.parametrize(("of", "noise"), [("outcome", 1), ("mean", 0)])
def test_the_closed_form(of, noise):
    rows = line(15)
    table, truth = fs.loo_predict(fs.fit(KNOWN_SIGMA, rows, 40_000), of=of), exact(rows, noise)
    assert list(table.index) == list(rows.index)
    expected = [truth.mean(), truth.std(), truth.ppf(0.055), truth.ppf(0.945)]
    assert_allclose(table.iloc[:, :4].T, expected, atol=0.06)
    assert_allclose(table["pit"], exact(rows).cdf(rows.y), atol=0.01)


def test_a_row_that_sways_the_fit_is_refitted():
    rows = line(15)
    rows.loc[114] = 15, 0
    fit = fs.fit(KNOWN_SIGMA, rows)
    row, truth = fs.loo_predict(fit).loc[114], exact(rows)
    assert_allclose(row[:2], [truth.mean()[-1], truth.std()[-1]], rtol=0.04)
    with pytest.warns(fs.FitscoreWarning, match="row 114.*refit=True"):
        assert fs.loo_predict(fit, refit=False).loc[114, "mean"] < 0.6 * row["mean"]


def test_counts_against_real_refits():
    rows = line(25).assign(y=lambda d: np.random.default_rng(2).poisson(np.exp(2 + d.x / 2)))
    fit = fs.fit("y ~ Poisson(exp(a + b * x)); a, b ~ Normal(0, 2)", rows, 10_000)
    table = fs.loo_predict(fit)
    for label in rows.index[:6]:
        real = fs.predict(fit.refit(rows.drop(label)), rows.loc[[label]]).iloc[0]
        assert_allclose(table.loc[label][:2], real[:2], rtol=0.01)
        assert_allclose(table.loc[label][2:4], real[2:], atol=1)


@pytest.mark.parametrize(
    ("likelihood", "draw"),
    [
        ("Normal(a + b * x, 1)", lambda rng, eta: rng.normal(eta)),
        ("Poisson(exp(a + b * x))", lambda rng, eta: rng.poisson(np.exp(eta))),
        ("Bernoulli(inv_logit(a + b * x))", lambda rng, eta: rng.binomial(1, special.expit(eta))),
        ("Binomial(3, inv_logit(a + b * x))", lambda rng, eta: rng.binomial(3, special.expit(eta))),
    ],
)
def test_the_pit_is_uniform_when_the_model_is_true(likelihood, draw):
    rng = np.random.default_rng(3)
    x = rng.normal(size=2000)
    data = {"x": x, "y": draw(rng, x / 2 - 0.5)}
    fit = fs.fit(f"y ~ {likelihood}; a, b ~ Normal(0, 2)", data, 500)
    assert stats.kstest(fs.loo_predict(fit)["pit"], "uniform").pvalue > 0.05


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # ArviZ itself uses it.
def test_the_pit_is_that_of_arviz():
    import arviz as az

    fit = fs.fit("y ~ Normal(a + b * x, s); a, b ~ Normal(0, 3); s ~ Exponential(1)", line(40))
    theirs = az.loo_pit(fit.to_arviz())["y"]
    # Theirs has a Monte Carlo error of up to 0.5 / sqrt(4000) = 0.008.
    assert_allclose(fs.loo_predict(fit)["pit"], theirs, atol=0.03)


def test_a_prior_has_nothing_to_leave_out():
    with pytest.raises(fs.FitscoreError, match="from the prior"):
        fs.loo_predict(fs.prior(KNOWN_SIGMA, line(5)))


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.slow
def test_small_groups_need_no_refits(size):
    # With known scales the outcomes are jointly normal, so each given the rest has a closed form.
    groups, rng = np.arange(12 * size) // size, np.random.default_rng(1)
    covariance = 9 + 4 * np.equal.outer(groups, groups) + np.eye(len(groups))
    y, precision = rng.multivariate_normal(0 * groups, covariance), np.linalg.inv(covariance)
    truth = stats.norm(y - precision @ y / precision.diagonal(), precision.diagonal() ** -0.5)
    model = "y ~ Normal(m + a[g], 1); a[g] ~ Normal(0, 2); m ~ Normal(0, 3)"
    table = fs.loo_predict(fs.fit(model, {"y": y, "g": groups}, 10_000), refit=False)
    assert_allclose((table["mean"] - truth.mean()) / truth.std(), 0, atol=0.06)
    assert_allclose(table["sd"], truth.std(), rtol=0.05)
    assert_allclose(table["pit"], truth.cdf(y), atol=0.02)
