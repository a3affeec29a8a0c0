"""`predict` and `contrast`, against closed forms and published comparisons."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from extra_data import example
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import fitscore as fs

RNG = np.random.default_rng(5)
X = RNG.normal(size=12)
Y = 1 + 0.5 * X + RNG.normal(0, 0.4, 12)
NEW = pd.DataFrame({"x": [-2.0, 0.0, 3.0]}, index=["p", "q", "r"])
TAILS = np.array([[0.055], [0.945]])


def exact_line():
    """With a known sigma of 0.4 and Normal(0, 2) priors, the line's posterior is normal."""
    design, new = np.vander(X, 2), np.vander(NEW.x, 2)
    covariance = np.linalg.inv(design.T @ design / 0.16 + np.eye(2) / 4)
    return new @ covariance @ design.T @ Y / 0.16, np.diag(new @ covariance @ new.T)


def line(likelihood, y, **options):
    model = f"{likelihood}(a + b * x, 0.4); a, b ~ Normal(0, 2)"
    return fs.fit(model, {"x": X, "y": y}, **{"draws": 40_000} | options)


@pytest.mark.parametrize(("of", "noise"), [("outcome", 0.16), ("mean", 0)])
def test_a_normal_outcome_matches_the_closed_form(of, noise):
    centre, variance = exact_line()
    exact = stats.norm(centre, np.sqrt(variance + noise))
    fit = line("y ~ Normal", Y)
    table = fs.predict(fit, NEW, of=of)
    assert list(table.index) == list(NEW.index)
    assert list(table.columns) == list(fs.precis(fit).columns)
    assert_allclose(table.T, [exact.mean(), exact.std(), *exact.ppf(TAILS)], atol=0.015)


@pytest.mark.parametrize("of", ["outcome", "mean"])
def test_a_log_normal_outcome_is_predicted_in_its_own_units(of):
    centre, variance = exact_line()
    exact = stats.lognorm(np.sqrt(variance + 0.16), scale=np.exp(centre))
    if of == "mean":
        exact = stats.lognorm(np.sqrt(variance), scale=np.exp(centre + 0.08))
    table = fs.predict(line("y ~ LogNormal", np.exp(Y)), NEW, of=of)
    assert_allclose(table.T, [exact.mean(), exact.std(), *exact.ppf(TAILS)], rtol=0.02)


def test_counts_follow_the_negative_binomial_that_a_gamma_posterior_implies():
    fit = fs.fit("y ~ Poisson(rate); rate ~ Gamma(2, 1)", {"y": [3, 5, 4]}, draws=40_000)
    exact = stats.nbinom(14, 4 / 5)
    row = fs.predict(fit, prob=0.8).iloc[0]
    assert_allclose(row[:2], [exact.mean(), exact.std()], rtol=0.01)
    assert_array_equal(row[2:], exact.ppf([0.1, 0.9]))


@pytest.mark.parametrize(("ones", "bounds"), [(0, [0, 0]), (20, [0, 1]), (40, [1, 1])])
def test_a_yes_or_no_outcome_has_the_beta_mean(ones, bounds):
    fit = fs.fit("y ~ Bernoulli(p); p ~ Beta(1.5, 1.5)", {"y": np.arange(40) < ones})
    p = (ones + 1.5) / 43
    assert_allclose(fs.predict(fit).iloc[0], [p, np.sqrt(p * (1 - p)), *bounds], atol=0.006)


@pytest.mark.parametrize(
    ("likelihood", "exact"),
    [
        ("StudentT(4, m, 2)", stats.t(4, 3, 2)),
        ("Cauchy(m, 2)", stats.cauchy(3, 2)),
        ("Laplace(m, 2)", stats.laplace(3, 2)),
        ("Exponential(m)", stats.expon(scale=1 / 3)),
        ("Gamma(m, 2)", stats.gamma(3, scale=0.5)),
        ("HalfNormal(m)", stats.halfnorm(scale=3)),
        ("Uniform(0, m)", stats.uniform(0, 3)),
        ("Beta(m, 2)", stats.beta(3, 2)),
    ],
)
def test_each_family_has_scipys_quantiles(likelihood, exact):
    fit = fs.prior(f"y ~ {likelihood}; m ~ Normal(3, 0.0001)", draws=40_000)
    row = fs.predict(fit).iloc[0]
    assert_allclose(exact.cdf(row[2:]), [0.055, 0.945], atol=0.004)
    expected = [3, np.inf] if "Cauchy" in likelihood else [exact.mean(), exact.std()]
    assert_allclose(row[:2], expected, rtol=1e-3)


def test_thick_tails_in_logs_leave_an_interval_and_a_median():
    fit = fs.prior("log(y) ~ StudentT(4, mu, 0.5); mu ~ Normal(3, 0.0001)", draws=40_000)
    row = fs.predict(fit).iloc[0]
    assert row["mean"] == row["sd"] == np.inf
    assert_allclose(stats.t(4, 3, 0.5).cdf(np.log(row[2:])), [0.055, 0.945], atol=0.004)
    assert_allclose(np.exp(fs.link(fit)).mean(), np.median(fs.sim(fit)), rtol=0.02)


def test_a_prediction_does_not_depend_on_the_other_rows():
    fit = line("y ~ Normal", Y, draws=1000)
    assert_allclose(fs.predict(fit, NEW[1:2]), fs.predict(fit, NEW)[1:2], rtol=1e-12)


def test_many_rows_never_need_the_whole_matrix():
    fit, new = line("y ~ Normal", Y, draws=1000), {"x": np.linspace(-1, 2, 20_000)}
    tracemalloc.start()
    fs.predict(fit, new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000 * 20_000 / 3


def test_bad_options_are_named():
    fit = line("y ~ Normal", Y, draws=100)
    with pytest.raises(fs.FitscoreError, match=r"'outcome'.*'mean'.*link"):
        fs.predict(fit, of="mu")
    with pytest.raises(fs.FitscoreError, match=r"0\.89 for 89%"):
        fs.predict(fit, prob=89)
    with pytest.raises(fs.FitscoreError, match=r"no predictor 'X'\. Did you mean 'x'"):
        fs.contrast(fit, X=(0, 1))
    with pytest.raises(fs.FitscoreError, match="two values"):
        fs.contrast(fit, x=1)
    with pytest.raises(fs.FitscoreError, match="Name a predictor"):
        fs.contrast(fit)
    with pytest.raises(fs.FitscoreError, match="units of the training data"):
        fs.contrast(fit, x=(0, 1000))


def test_a_contrast_averages_over_the_other_predictors():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(
        {"u": rng.normal(size=90), "prob": rng.random(90), "g": list("abc") * 30}
    ).assign(y=rng.random(90) < 0.4)
    model = (
        "y ~ Bernoulli(inv_logit(a[g] + b * (u - mean(u)) + c * prob)); a[g], b, c ~ Normal(0, 1)"
    )
    fit = fs.fit(model, rows, draws=500)
    draws = fit.draws

    def by_hand(d):
        a = draws[[f"a[{g}]" for g in d.g]].to_numpy()
        slopes = np.outer(draws.b, d.u - rows.u.mean()) + np.outer(draws.c, d.prob)
        return special.expit(a + slopes).mean(axis=1)

    for some, changes in [
        (rows, {"u": (-1, 1)}),
        (rows, {"prob": (0, 1)}),
        (rows[:7], {"g": ("a", "c"), "u": (0, 2)}),
    ]:
        low, high = (some.assign(**{k: v[side] for k, v in changes.items()}) for side in (0, 1))
        expected = fs.precis({"change": by_hand(high) - by_hand(low)})
        assert_allclose(fs.contrast(fit, None if some is rows else some, **changes), expected)


def test_a_contrast_reaches_a_column_of_a_matrix_but_not_of_a_basis():
    frame = pd.DataFrame({"u": X, "v": X**2})
    model = "y ~ Normal(X @ b, 1); b ~ Normal(0, 1)"
    fit = fs.fit(model, {"X": frame, "y": Y}, draws=500)
    assert_allclose(fs.contrast(fit, v=(1, 3)), 2 * fs.precis(fit, names="b[v]"))
    basis = fs.polynomial(frame.u, 2)
    with pytest.raises(fs.FitscoreError, match="none can change alone"):
        fs.contrast(fs.quap(model, {"X": basis, "y": Y}), **{str(basis.columns[0]): (0, 1)})


@pytest.mark.slow
def test_the_wells_have_the_published_average_predictive_comparisons():
    # Gelman, Hill and Vehtari (2020), Regression and Other Stories.
    model = """switch ~ Bernoulli(inv_logit(a + b * dist100 + c * arsenic + d * educ4))
    a, b, c, d ~ Normal(0, 2.5)"""
    fit = fs.fit(model, example("wells.csv"), draws=1000)
    changes = {"dist100": (0, 1), "arsenic": (0.5, 1), "educ4": (0, 3)}
    found = [fs.contrast(fit, **{name: pair})["mean"].item() for name, pair in changes.items()]
    assert_allclose(found, [-0.20, 0.06, 0.12], atol=0.006)


@pytest.mark.slow
def test_a_formula_codes_only_some_rows_at_a_time():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"g": np.arange(1000) % 200, "y": rng.normal(size=1000)})
    fit = fs.prior(fs.Formula("y ~ C(g)"), rows, draws=20)
    new = pd.DataFrame({"g": np.arange(150_000) % 200}, index=np.arange(150_000)[::-1])
    tracemalloc.start()
    table = fs.predict(fit, new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 200 * 150_000 / 2
    assert table.index.equals(new.index)
    assert_allclose(table[-200:], fs.predict(fit)[:200])


@pytest.mark.parametrize("left", ["log(y)", "log10(y)", "sqrt(y)"])
def test_a_transformed_outcome_is_predicted_as_sim_draws_it(left):
    rows = pd.DataFrame({"x": np.tile(X, 4), "g": list("uvw") * 16, "y": np.exp(np.tile(Y, 4))})
    fit = fs.fit(fs.Formula(f"{left} ~ x * g"), rows, 20_000)
    new = pd.DataFrame({"x": [0.0, 1.0], "g": "v"})
    simulated = fs.precis(pd.DataFrame(fs.sim(fit, new)))
    assert_allclose(fs.predict(fit, new), simulated, rtol=0.03)
    change = fs.contrast(fit, new, x=(0, 1))["mean"].item()
    assert_allclose(change, simulated["mean"].diff()[1], atol=0.04)


@pytest.mark.slow
def test_earnings_are_predicted_in_dollars_as_by_rstanarm():
    # rstanarm 2.32 with its default priors and 20,000 draws: quantiles of exp(posterior_predict).
    rows = example("earnings.csv").query("earn > 0")
    fit = fs.fit(fs.Formula("log(earn) ~ height + male"), rows)
    table = fs.predict(fit, rows.iloc[[0, 407, 814, 1221]])
    assert_allclose(table["5.5%"], [6120, 3253, 3597, 6016], rtol=0.04)
    assert_allclose(table["94.5%"], [97205, 53146, 58683, 94474], rtol=0.04)
