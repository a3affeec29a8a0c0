"""Leaving out rows and groups of a multilevel fit, against quadrature."""

import numpy as np
import pandas as pd
import pytest
from downloads import load_or_skip
from multilevel_cases import CASES, EXPECTED
from scipy import stats
from scipy.special import expit, logsumexp

import fitscore as fs

Z, MASSES = np.polynomial.hermite_e.hermegauss(60)
MASSES /= MASSES.sum()


def left_out(rows, groups, log_prior):
    """Score rows by the posterior without their group. Likelihoods are (rows, cells, nodes)."""
    totals = {g: logsumexp(rows[groups == g].sum(axis=0), b=MASSES, axis=1) for g in set(groups)}
    everything = log_prior + sum(totals.values())
    others = np.array([everything - totals[g] for g in groups])
    alone = logsumexp(rows, b=MASSES, axis=2)
    return logsumexp(others + alone, axis=1) - logsumexp(others, axis=1)


@pytest.mark.parametrize("text", EXPECTED["reed frogs"]["models"])
@pytest.mark.slow
def test_one_row_to_a_group(text):
    """Quadrature over the mean, the sd and each tank's effect gives -134.9."""
    frogs = load_or_skip("reedfrogs").assign(tank=range(48))
    fit = fs.fit(text, frogs)
    for score in (fs.psis(fit), fs.psis(fit, refit=True), fs.cv(fit)):
        assert score.elpd == pytest.approx(-134.9, abs=0.25)
        assert not len(score.refitted)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 4])
def test_counts_in_small_groups(size):
    rng = np.random.default_rng(size)
    g = np.repeat(np.arange(40), size)
    y = rng.poisson(np.exp(rng.normal(0.5, 0.8, 40))[g])
    text = "y ~ Poisson(exp(a[g])); a[g] ~ Normal(m, s); m ~ Normal(0, 1); s ~ Exponential(1)"
    fit = fs.fit(text, {"y": y, "g": g})
    m, s = (x.ravel() for x in np.meshgrid(np.linspace(-0.5, 1.5, 21), np.arange(0.02, 1.8, 0.04)))
    rows = stats.poisson.logpmf(y[:, None, None], np.exp(m[:, None] + s[:, None] * Z))
    exact = left_out(rows, g, -(m**2) / 2 - s)
    for score in [fs.cv(fit, folds=g), *([fs.psis(fit, refit=True)] if size == 1 else [])]:
        assert np.abs(score.pointwise["elpd"] - exact).mean() < 0.01
        assert len(score.refitted) <= 2 * size


@pytest.mark.slow
@pytest.mark.parametrize("by_group", [False, True])
def test_a_formula_with_each_fold_s_own_centre_and_priors(by_group):
    """Given the two scales the outcomes are jointly normal, so each fold takes one quadrature."""
    rng = np.random.default_rng(5)
    g, x = np.arange(40) // 2, rng.normal(3, 1, 40)
    y = rng.normal(2 * x + rng.normal(0, 3, 20)[g])
    fit = fs.fit(fs.Formula("y ~ x + (1 | g)"), pd.DataFrame({"y": y, "x": x, "g": g}))
    score = fs.cv(fit, folds=g if by_group else None)
    assert len(score.refitted) < 10
    grid = np.meshgrid(np.linspace(1, 7, 25), np.linspace(0.4, 2.4, 25))
    s, sigma = (axis.reshape(-1, 1, 1) for axis in grid)
    # A refit draws the missing group from its prior, which is far noisier.
    for row in set(range(0, 40, 7)) - set(score.refitted):
        kept = g != g[row] if by_group else np.arange(40) != row
        unit, centred = y[kept].std(ddof=1), (x - x[kept].mean()) / x[kept].std(ddof=1)
        covariance = (2.5 * unit) ** 2 * (1 + np.outer(centred, centred))
        covariance = covariance + s**2 * np.equal.outer(g, g) + sigma**2 * np.eye(40)
        evidence = []
        for some in (kept, kept | (np.arange(40) == row)):
            own, gaps = covariance[:, some][:, :, some], y[some] - y[kept].mean()
            misfit = np.linalg.solve(own, gaps) @ gaps + np.linalg.slogdet(2 * np.pi * own)[1]
            evidence.append(logsumexp(-misfit / 2 - (s + sigma).ravel() / unit))
        assert score.pointwise["elpd"][row] == pytest.approx(np.diff(evidence)[0], abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for name, case in CASES.items() if name == "bangladesh"])
def test_leaving_out_districts(case):
    """Quadrature over m, b, s and each district's effect gives -1276.70, and -1277.88 without s."""
    data = pd.DataFrame(case["data"])
    plain = "use ~ Bernoulli(inv_logit(m + b * urban)); b ~ Normal(0, 1); m ~ Normal(0, 1.5)"
    for text, exact in [*((text, -1276.70) for text in case["models"]), (plain, -1277.88)]:
        assert fs.cv(fs.fit(text, data), folds=data.district).elpd == pytest.approx(exact, abs=0.6)


@pytest.mark.slow
def test_binary_rows_with_a_correlated_slope_agree_with_refits():
    rng = np.random.default_rng(7)
    g, x = np.arange(120) // 4, rng.normal(size=120)
    y = rng.random(120) < expit(rng.normal(0, 1.5, 30)[g] + rng.normal(1, 1, 30)[g] * x)
    data = pd.DataFrame({"y": y, "x": x, "g": g})
    text = """
        y ~ Bernoulli(inv_logit(z[g] * s + (b + t * (r * z[g] + sqrt(1 - r**2) * w[g])) * x))
        z[g], w[g], b ~ Normal(0, 1); s, t ~ Exponential(1); r ~ Uniform(-1, 1)
    """
    fit = fs.fit(text, data, draws=2000)
    score = fs.cv(fit, folds=g)
    assert not len(score.refitted)
    new = fs.log_lik(fit.refit(data[g > 0]), data[g == 0], new_groups=True)
    exact = logsumexp(new, axis=0) - np.log(len(new))
    np.testing.assert_allclose(score.pointwise["elpd"][:4], exact, atol=0.05)
