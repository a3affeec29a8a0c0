"""A scale for each coefficient, against quadrature and simulation-based calibration."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax
from stress.effort import EFFORT

import fitscore as fs
from fitscore.density.problem import Problem
from fitscore.fitting.marginal.overlooked import overlooked

HORSESHOE = "y ~ Normal(X @ b, 1); b = z * lam * tau; z[X] ~ Normal(0, 1); lam[X] ~ HalfCauchy(1)"
pytestmark = pytest.mark.slow
LOG_SCALES = np.linspace(-12, 12, 481)


def by_quadrature(X, y, tau):
    """Return the coefficients' means and sds for one or two columns, on a grid of their scales."""
    logs = np.stack(np.meshgrid(*[LOG_SCALES] * X.shape[1]), axis=-1).reshape(-1, X.shape[1])
    variances = (tau * np.exp(logs)) ** 2
    covariances = np.linalg.inv(X.T @ X + np.eye(X.shape[1]) / variances[:, None])
    means = covariances @ X.T @ y
    occam = np.linalg.slogdet(covariances)[1] - np.log(variances).sum(axis=1)
    prior = (stats.halfcauchy.logpdf(np.exp(logs)) + logs).sum(axis=1)
    weights = softmax(prior + (occam + means @ X.T @ y) / 2)
    mean = weights @ means
    return mean, np.sqrt(weights @ (means**2 + np.einsum("sii->si", covariances)) - mean**2)


@pytest.mark.parametrize("others", [2, 18])
@pytest.mark.parametrize(
    ("gap", "signal"),
    [(1.0, [4, 0]), (0.002, [8, 0]), (0.01, [0, 6.5]), (0.01, [0, 10]), (0.001, [0, 12])],
    ids=["unrelated", "twins", "may matter only together", "matter only together", "and far out"],
)
def test_a_pair_of_columns_among_orthogonal_ones(gap, signal, others):
    """Orthogonal columns have independent posteriors, so each needs only its own small grid."""
    rng, tau = np.random.default_rng(1), 0.3
    axes = np.linalg.qr(rng.normal(size=(60, others + 2)))[0]
    X = axes.copy()
    X[:, 1] = np.sqrt(1 - gap**2) * axes[:, 0] + gap * axes[:, 1]
    y = axes @ [*signal, *np.linspace(-1, 3, others)]
    fit = fs.fit(fs.Model(HORSESHOE, tau=tau), {"X": X, "y": y})
    assert fit.method == "marginal"
    parts = [by_quadrature(part, y, tau) for part in np.hsplit(X, range(2, others + 2))]
    mean, sd = np.hstack(parts)
    draws = fs.link(fit, name="b")
    assert (np.abs(draws.mean(axis=0) - mean) / sd).max() < 0.1
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.12)


@pytest.mark.parametrize("columns", [3, 16])
@pytest.mark.parametrize(
    ("likelihood", "log_lik"),
    [
        ("Binomial(20, inv_logit(X @ b))", lambda y, b: stats.binom.logpmf(y, 20, expit(b))),
        ("Poisson(10 * exp(X @ b))", lambda y, b: stats.poisson.logpmf(y, 10 * np.exp(b))),
    ],
    ids=["binomial", "Poisson"],
)
def test_other_outcomes_with_a_row_for_each_column(likelihood, log_lik, columns):
    y = np.linspace(4, 17, columns).round()
    text = HORSESHOE.replace("Normal(X @ b, 1)", likelihood)
    fit = fs.fit(fs.Model(text, tau=0.3), {"X": np.eye(columns), "y": y})
    assert fit.method == "marginal"
    # The prior's mass in each cell of a grid, which is exact beside its pole at zero.
    edges, scales = np.linspace(-5, 5, 1001), np.exp(LOG_SCALES)
    masses = np.diff(stats.norm.cdf(edges, 0, 0.3 * scales[:, None]))
    prior, b = stats.halfcauchy.pdf(scales) * scales @ masses, (edges[1:] + edges[:-1]) / 2
    weights = softmax(log_lik(y[:, None], b) + np.log(prior), axis=1)
    mean, sd = weights @ b, np.sqrt(weights @ b**2 - (weights @ b) ** 2)
    draws = fs.link(fit, name="b")
    assert (np.abs(draws.mean(axis=0) - mean) / sd).max() < 0.1
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.12)


def test_an_outlier_is_scored_by_a_refit():
    """Its columns are 0, so the other rows predict it by the normal posterior of the intercept."""
    X = np.vstack([np.zeros((5, 2)), np.eye(2), -np.eye(2)])
    y = np.array([12.0, 0.5, -0.5, 1, -1, 2, 0, -2, 0])
    text = HORSESHOE.replace("X @ b", "a + X @ b") + "; a ~ Normal(0, 100)"
    score = fs.psis(fs.fit(fs.Model(text, tau=0.3), {"X": X, "y": y}), refit=True)
    assert 0 in score.refitted
    assert score.pointwise.elpd[0] == pytest.approx(stats.norm.logpdf(12, 0, 1.125**0.5), abs=0.3)


@pytest.mark.parametrize("prior", ["Horseshoe(2, 0.5)", "R2D2(0.5, 3)"])
def test_named_priors_are_calibrated(prior):
    """The truth's rank is uniform (Talts et al. 2018). These priors read y only for its sd."""
    X = pd.DataFrame(np.random.default_rng(2).normal(size=(25, 12))).add_prefix("x")
    named = fs.Model(f"y ~ Normal(X @ b, sigma); sigma ~ LogNormal(0, 0.5); b ~ {prior}")
    text = named.expanded.text.replace("sd(y)", "1.5")
    beliefs = fs.prior(text, {"X": X}, draws=30 * EFFORT)
    ranks = []
    for b, y in zip(fs.link(beliefs, name="b"), fs.sim(beliefs), strict=True):
        fit = fs.fit(text, {"X": X, "y": y}, draws=1000)
        ranks.append((fs.link(fit, name="b") < b).mean(axis=0))
    assert stats.kstest(np.ravel(ranks), "uniform").pvalue > 0.001


def with_a_difference(rows, columns, effect, parts=1):
    """x0 is nearly the sum of the next few columns, and the outcome follows what is left of it."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    left = data.pop("x0")
    data.insert(0, "x0", data.iloc[:, :parts].sum(axis=1) + 0.05 * left)
    return data.assign(y=rng.normal(effect * left + data.x5))


def recovers(fit, name, truth):
    return abs(fit.draws[name].mean() - truth) < 3 * fit.draws[name].std() < truth / 2


def test_a_difference_is_found_among_more_columns_than_rows():
    """Against the coefficient that made the data."""
    fit = fs.fit(fs.Formula("y ~ .", prior="horseshoe"), with_a_difference(50, 52, effect=8))
    assert fit.method == "marginal"
    assert recovers(fit, "x0", 8 / 0.05)


def test_where_nuts_would_miss_a_difference_fit_refuses_and_its_cure_works():
    formula, data = fs.Formula("y ~ .", prior="horseshoe"), with_a_difference(200, 70, effect=1)
    with pytest.raises(fs.FitscoreError, match=r"columns 'x0', 'x1' is almost .* its difference"):
        fs.fit(formula, data)
    assert recovers(fs.fit(formula, data.assign(x0=data.x0 - data.x1)), "x0", 1 / 0.05)


@pytest.mark.parametrize("family", ["normal", "student", "bernoulli", "poisson"])
@pytest.mark.parametrize("parts", [1, 3])
def test_the_check_names_the_columns_only_if_their_difference_matters(family, parts):
    formula, rng = fs.Formula("y ~ .", family, "horseshoe"), np.random.default_rng(2)
    for effect in (0, 1):
        data = with_a_difference(400, 8, effect, parts)
        data["y"] = {"bernoulli": data.y > 0, "poisson": rng.poisson(np.exp(data.y / 2))}.get(
            family, data.y
        )
        # Draws like those of chains that stayed among the shrunk coefficients.
        problem = Problem(formula, data)
        values = np.tile(problem.prior_scales()[0], (20, 1))
        found = overlooked(problem, values)
        assert (found and found.names) == ([f"x{i}" for i in range(parts + 1)] if effect else None)
