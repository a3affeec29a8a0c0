"""R² against its definitions (Gelman, Goodrich, Gabry and Vehtari 2019) and closed forms."""

import numpy as np
import pytest

import fitscore as fs
from fitscore import blocks

LINE = "y ~ Normal(mu, sigma)\nmu = a + b * x\na, b ~ Normal(0, 10)\nsigma ~ Exponential(1)"
rng = np.random.default_rng(5)
X = rng.normal(size=80)
Y = X + rng.uniform(-2, 2, size=80)


@pytest.fixture(scope="module")
def fit():
    return fs.quap(LINE, {"x": X, "y": Y}, draws=2000)


@pytest.fixture(params=[2**19, 15_000], ids=["one block", "many blocks"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_NUMBERS", request.param)


@pytest.mark.usefixtures("any_blocks")
def test_r2_is_the_squared_correlation_under_weak_priors(fit):
    assert fs.r2(fit) == pytest.approx(np.corrcoef(X, Y)[0, 1] ** 2, abs=1e-4)


@pytest.mark.usefixtures("any_blocks")
def test_both_forms_of_bayes_r2_follow_their_definitions(fit):
    mu = fs.link(fit)
    explained = mu.var(axis=1, ddof=1)
    np.testing.assert_allclose(fs.bayes_r2(fit), explained / (explained + fit.draws["sigma"] ** 2))
    np.testing.assert_allclose(
        fs.bayes_r2(fit, "residual"), explained / (explained + (Y - mu).var(axis=1, ddof=1))
    )


@pytest.mark.usefixtures("any_blocks")
def test_loo_r2_centres_on_the_least_squares_closed_form(fit):
    design = np.column_stack([np.ones(80), X])
    hat = design @ np.linalg.pinv(design)
    errors = (Y - hat @ Y) / (1 - np.diag(hat))
    weights = np.random.default_rng(0).dirichlet(np.ones(80), size=20_000)
    unexplained, total = (weights @ u**2 - (weights @ u) ** 2 for u in (errors, Y))
    expected, values = 1 - unexplained / total, fs.loo_r2(fit)
    assert values.shape == (4000,)
    assert np.median(values) == pytest.approx(np.median(expected), abs=0.006)
    assert values.std() == pytest.approx(expected.std(), rel=0.06)


def test_loo_r2_is_not_cut_off_at_minus_one():
    fit = fs.fit("y ~ Normal(b * x, 5); b ~ Normal(-3, 0.001)", {"x": X, "y": Y})
    expected = 1 - np.var(Y + 3 * X) / np.var(Y)
    assert expected < -3
    assert np.median(fs.loo_r2(fit)) == pytest.approx(expected, rel=0.05)


ETA = "\neta = b * x\nb ~ Normal(0, 0.5)"
# Each likelihood, an outcome that it allows, and its mean and variance in terms of eta.
LIKELIHOODS = [
    ("Normal(eta, 2)", 0, lambda eta: (eta, 4 + 0 * eta)),
    ("StudentT(4, eta, 1)", 0, lambda eta: (eta, 2 + 0 * eta)),
    ("Laplace(eta, 1)", 0, lambda eta: (eta, 2 + 0 * eta)),
    ("LogNormal(eta, 1)", 1, lambda eta: (np.exp(eta + 0.5), (np.e - 1) * np.exp(2 * eta + 1))),
    ("Exponential(exp(eta))", 1, lambda eta: (np.exp(-eta), np.exp(-2 * eta))),
    ("Gamma(2, exp(eta))", 1, lambda eta: (2 * np.exp(-eta), 2 * np.exp(-2 * eta))),
    ("Poisson(exp(eta))", 1, lambda eta: (np.exp(eta), np.exp(eta))),
    ("NegativeBinomial(exp(eta), 2)", 1, lambda e: (np.exp(e), np.exp(e) + np.exp(2 * e) / 2)),
    ("Bernoulli(inv_logit(eta))", 1, lambda e: (1 / (1 + np.exp(-e)), 0.25 / np.cosh(e / 2) ** 2)),
    ("Binomial(4, inv_logit(eta))", 1, lambda e: (4 / (1 + np.exp(-e)), 1 / np.cosh(e / 2) ** 2)),
]


@pytest.mark.parametrize(("likelihood", "y", "moments"), LIKELIHOODS)
def test_prior_r2_of_each_likelihood(likelihood, y, moments):
    fit = fs.prior(f"y ~ {likelihood}{ETA}", {"x": X, "y": np.full(80, y)}, draws=200)
    mean, variance = moments(np.outer(fit.draws["b"], X))
    explained = mean.var(axis=1, ddof=1)
    np.testing.assert_allclose(fs.bayes_r2(fit), explained / (explained + variance.mean(axis=1)))


def test_prior_r2_needs_no_outcome():
    fit = fs.prior(LINE, {"x": X})
    explained = fit.draws["b"] ** 2 * X.var(ddof=1)
    np.testing.assert_allclose(fs.bayes_r2(fit), explained / (explained + fit.draws["sigma"] ** 2))


def test_a_model_without_predictors_explains_nothing():
    fit = fs.quap("y ~ Normal(a, 2)\na ~ Normal(0, 1)", {"y": Y})
    assert fs.bayes_r2(fit).max() < 1e-20
    assert fs.r2(fit) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("likelihood", ["StudentT(2, eta, 1)", "Cauchy(eta, 1)"])
def test_a_likelihood_with_no_variance_uses_the_residuals(likelihood):
    fit = fs.quap(f"y ~ {likelihood}{ETA}", {"x": X, "y": Y}, draws=500)
    with pytest.warns(fs.FitscoreWarning, match="no finite variance"):
        values = fs.bayes_r2(fit)
    np.testing.assert_array_equal(values, fs.bayes_r2(fit, "residual"))
    for centre in (np.median(values), fs.r2(fit), np.median(fs.loo_r2(fit))):
        assert 0.2 < centre < 0.6


def test_a_wild_poisson_prior_explains_everything_rather_than_overflowing():
    model = "y ~ Poisson(exp(b * x))\nb ~ Uniform(200, 250)"
    fit = fs.prior(model, {"x": [0.0, 1.0, 2.0], "y": [0, 1, 2]}, draws=50)
    np.testing.assert_array_equal(fs.bayes_r2(fit), 1.0)


def test_refusals(fit):
    constant = fs.quap("y ~ Normal(a, 1)\na ~ Normal(0, 1)", {"y": [2.0, 2.0, 2.0]})
    for function in (fs.r2, fs.loo_r2):
        with pytest.raises(fs.FitscoreError, match="no variance to explain"):
            function(constant)
    with pytest.raises(fs.FitscoreError, match="'model' or 'residual'"):
        fs.bayes_r2(fit, "sigma")
    with pytest.raises(fs.FitscoreError, match="pass a Fit"):
        fs.bayes_r2(np.zeros((10, 3)))


@pytest.mark.usefixtures("any_blocks")
def test_a_prior_draw_with_infinite_noise_explains_nothing():
    fit = fs.prior(f"y ~ StudentT(nu, eta, 1){ETA}\nnu ~ Uniform(0.5, 6)", {"x": X}, draws=1000)
    np.testing.assert_array_equal(fs.bayes_r2(fit) > 0, fit.draws["nu"] > 2)
    assert np.isfinite(fs.bayes_r2(fit)).all()


@pytest.mark.slow
def test_a_group_for_each_row_explains_nothing_once_that_row_is_left_out():
    """With its only row left out, a group's effect is a draw from its prior, whose mean is 0."""
    data = {"y": np.random.default_rng(1).normal(0, 3, 60), "g": np.arange(60)}
    fit = fs.fit("y ~ Normal(a[g], 2); a[g] ~ Normal(0, 2)", data)
    assert np.median(fs.loo_r2(fit)) == pytest.approx(0, abs=0.05)
