"""Scores of fits, against closed forms and McElreath (2020), ch. 7."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fitscore as fs
from fitscore import blocks
from fitscore.posterior.fit import posterior_of
from fitscore.scores import workload

KNOWN_SIGMA = "y ~ Normal(a + b * x, 1)\na, b ~ Normal(0, 2)"
DIVORCE = """
    D ~ Normal(a + bA * A + bM * M, sigma)
    a ~ Normal(0, 0.2)
    bA, bM ~ Normal(0, 0.5)
    sigma ~ Exponential(1)
"""
CARS = """
    dist ~ Normal(a + b * speed, sigma)
    a ~ Normal(0, 100)
    b ~ Normal(0, 10)
    sigma ~ Exponential(1)
"""
ignoring_cautions = pytest.mark.filterwarnings("ignore::fitscore.FitscoreWarning")

rng = np.random.default_rng(4)
DATA = pd.DataFrame({"x": rng.normal(size=40)}, index=[f"r{row}" for row in range(40)])
DATA["y"] = 0.5 * DATA["x"] + rng.uniform(-1.5, 1.5, size=40)
DATA["group"] = np.tile(list("abcd"), 10)


def predictive(train, test):
    """Return the residuals and the variances of the mean, for the conjugate model above."""
    design, new = (np.column_stack([np.ones(len(d)), d["x"]]) for d in (train, test))
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 4)
    residual = test["y"] - new @ covariance @ design.T @ train["y"].to_numpy()
    return residual, ((new @ covariance) * new).sum(axis=1)


def exact_lppd(train, test):
    residual, variance = predictive(train, test)
    return stats.norm.logpdf(residual, scale=np.sqrt(1 + variance))


def exact_loo(data):
    residual, leverage = predictive(data, data)
    return stats.norm.logpdf(residual / (1 - leverage), scale=(1 - leverage) ** -0.5)


@pytest.fixture(scope="module")
def fit():
    return fs.quap(KNOWN_SIGMA, DATA, draws=20_000)


def divorce_fit():
    raw = fs.load("waffle_divorce").set_index("Location")
    data = raw[["Divorce", "MedianAgeMarriage", "Marriage"]].set_axis(["D", "A", "M"], axis=1)
    return fs.quap(DIVORCE, (data - data.mean()) / data.std())


def test_lppd_on_training_and_test_rows(fit):
    test = pd.DataFrame({"x": [0.0, 2.0], "y": [1.0, 0.5]}, index=["p", "q"])
    np.testing.assert_allclose(fs.lppd(fit).pointwise["elpd"], exact_lppd(DATA, DATA), atol=0.01)
    score = fs.lppd(fit, test)
    np.testing.assert_allclose(score.pointwise["elpd"], exact_lppd(DATA, test), atol=0.01)
    assert list(score.pointwise.index) == ["p", "q"]


def test_the_waic_penalty_has_its_closed_form(fit):
    residual, leverage = predictive(DATA, DATA)
    expected = residual**2 * leverage + leverage**2 / 2
    np.testing.assert_allclose(fs.waic(fit).pointwise["penalty"], expected, rtol=0.1)


@pytest.mark.parametrize("criterion", [fs.psis, fs.cv])
def test_leave_one_out_has_its_closed_form(fit, criterion):
    score = criterion(fit)
    np.testing.assert_allclose(score.pointwise["elpd"], exact_loo(DATA), atol=0.015)
    assert score.lppd == pytest.approx(exact_lppd(DATA, DATA).sum(), abs=0.05)
    assert score.pointwise.index.equals(DATA.index)


def test_grouped_folds_have_their_closed_form(fit):
    score = fs.cv(fit, DATA["group"])
    for group, test in DATA.groupby("group"):
        expected = exact_lppd(DATA[DATA["group"] != group], test)
        np.testing.assert_allclose(score.pointwise["elpd"][test.index], expected, atol=0.015)
    for same in (
        DATA["group"].iloc[::-1],
        DATA["group"].tolist(),
        DATA["group"].astype("category"),
    ):
        assert fs.cv(fit, same).elpd == score.elpd


@pytest.mark.slow
def test_cv_agrees_with_refits_one_by_one(monkeypatch):
    # With the same normals in every fit, the comparison is exact.
    monkeypatch.setattr("fitscore.density.problem.fingerprint_of", lambda *_: 0)
    data = fs.load("cars").iloc[::4]
    fit = fs.quap(CARS.replace("speed", "(speed - mean(speed))"), data, 20_000, correct=False)
    one_by_one = [fs.lppd(fit.refit(data.drop(row)), data.loc[[row]]).elpd for row in data.index]
    scores = fs.cv(fit).pointwise["elpd"].to_numpy()
    np.testing.assert_allclose(scores[:-1], one_by_one[:-1], atol=1e-4)
    # Draws hardly reach the last row, a far outlier. But given sigma, its prediction is normal.
    refit, (speed, dist) = fit.refit(data[:-1]), data.iloc[-1][["speed", "dist"]]
    mode, vcov = refit.coef.to_numpy(), refit.vcov.to_numpy()
    row = np.array([1, speed - data.speed[:-1].mean(), 0])
    sigma, step = np.linspace(0.01, 100, 5000, retstep=True)
    pull = row @ vcov[2] / vcov[2, 2]
    spread = np.sqrt(row @ vcov @ row - pull**2 * vcov[2, 2] + sigma**2)
    density = stats.norm.pdf(dist, row @ mode + pull * (sigma - mode[2]), spread)
    exact = np.log(step * density @ stats.norm.pdf(sigma, mode[2], np.sqrt(vcov[2, 2])))
    assert scores[-1] == pytest.approx(exact, abs=0.05)


def test_random_folds_are_even_and_follow_the_seed(fit):
    score = fs.cv(fit, 6)
    assert set(np.bincount(score.folds)) == {6, 7}
    assert fs.cv(fit, 6).elpd == score.elpd != fs.cv(fit, 6, seed=2).elpd


def test_a_group_left_out_whole_is_predicted_from_its_prior():
    fit = fs.quap("y ~ Normal(a[group], 1)\na[group] ~ Normal(0, 1)", DATA, draws=20_000)
    expected = stats.norm.logpdf(DATA["y"], scale=np.sqrt(2))
    np.testing.assert_allclose(fs.cv(fit, "group").pointwise["elpd"], expected, atol=0.04)


def test_a_group_left_out_whole_is_refused_if_its_prior_is_flat():
    fit = fs.quap("y ~ Normal(a[group], 1)\na[group] ~ Flat()", DATA)
    with pytest.raises(fs.FitscoreError, match=r"a\[a\]"):
        fs.cv(fit, "group")


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (1, "at least 2"),
        (2.5, "whole number"),
        (41, "cannot fill 41 folds"),
        ([0, 1], "one label for each of the 40 rows"),
        ([7] * 40, "at least two folds"),
        ([None] + [0, 1, 2] * 13, "no label for row r0"),
        ("group", r"folds=data\['group'\]"),
        (DATA["group"].rename(index=str.upper), "another index"),
    ],
)
def test_bad_folds_are_refused(fit, folds, message):
    with pytest.raises(fs.FitscoreError, match=message):
        fs.cv(fit, folds)


def test_a_longer_column_of_folds_is_matched_only_by_real_labels():
    numbered = DATA.reset_index(drop=True)
    some = numbered.iloc[5:]
    fit = fs.quap(KNOWN_SIGMA, some, draws=500)
    assert fs.cv(fit, numbered["group"]).elpd == fs.cv(fit, some["group"]).elpd
    unlabelled = fit.refit({name: some[name].to_numpy() for name in "xy"})
    with pytest.raises(fs.FitscoreError, match="another index"):
        fs.cv(unlabelled, numbered["group"])


def test_refitting_mends_a_row_with_a_high_k():
    data = DATA.copy()
    data.loc["r3", ["x", "y"]] = [15.0, -2.0]
    fit = fs.quap(KNOWN_SIGMA, data)
    with pytest.warns(fs.FitscoreWarning, match="row r3 .* refit=True"):
        rough = fs.psis(fit, refit=False)
    mended = fs.psis(fit, refit=True)
    expected = exact_loo(data)[3]
    assert abs(rough.pointwise["elpd"]["r3"] - expected) > 1
    assert mended.pointwise["elpd"]["r3"] == pytest.approx(expected, abs=0.6)
    assert (list(mended.refitted), list(mended.unreliable)) == (["r3"], [])
    assert mended.lppd == pytest.approx(rough.lppd)
    assert "real refits" in repr(mended)
    with pytest.warns(fs.FitscoreWarning, match="row r3 .* scored by a real refit"):
        default, ranking = fs.psis(fit), fs.compare({"only": fit}, scale="elpd")
    assert default.elpd == mended.elpd == ranking.score["only"]
    assert list(default.unreliable) == ["r3"]


def test_loo_r2_refits_a_row_with_a_high_k():
    """With a flat prior, a row's left-out error is its residual over one minus its leverage."""
    x = np.append(np.linspace(-1, 1, 40), 40)
    y = np.append(2 * x[:-1] + np.random.default_rng(0).normal(size=40), 0)
    errors = (y - x * (x @ y) / (x @ x)) / (1 - x**2 / (x @ x))
    fit = fs.fit("y ~ Normal(b * x, 1); b ~ Normal(0, 100)", {"x": x, "y": y})
    assert fs.loo_r2(fit).mean() == pytest.approx(1 - errors.var() / y.var(), rel=0.15)


@pytest.mark.parametrize("function", [fs.psis, fs.loo_predict, fs.loo_r2])
def test_minutes_of_refits_must_be_asked_for(function, monkeypatch):
    monkeypatch.setattr(workload, "_UNASKED_WORK", 0)
    rng = np.random.default_rng(0)
    data = {"X": rng.normal(size=(30, 60)), "y": rng.normal(size=30)}
    with pytest.raises(fs.FitscoreError, match=r"too high in 30 rows.*refit=True"):
        function(fs.fit("y ~ Normal(X @ b, 0.1); b ~ Normal(0, 1)", data))


def test_a_row_that_no_refit_can_predict_is_refused():
    fit = fs.fit("y ~ Normal(a[g], 1); a[g] ~ Flat()", {"y": [0.0] * 20 + [3], "g": [0] * 20 + [1]})
    with pytest.raises(fs.FitscoreError, match="a flat prior cannot stand in"):
        fs.psis(fit)
    with pytest.warns(fs.FitscoreWarning, match="Pareto k"):
        assert list(fs.psis(fit, refit=False).unreliable) == [20]


@pytest.mark.parametrize(
    ("likelihood", "cure"),
    [
        ("Normal(b * x, 1)", "StudentT"),
        ("Poisson(exp(b * x))", "NegativeBinomial"),
        ("Bernoulli(inv_logit(b * x))", "tighter priors"),
    ],
)
def test_the_cure_for_a_high_k_suits_the_likelihood(likelihood, cure):
    data = {
        "x": [0.05, -0.05] * 10 + [20],
        "y": [1, 0] * 10 + [50 * ("Bernoulli" not in likelihood)],
    }
    fit = fs.fit(f"y ~ {likelihood}; b ~ Normal(0, 1)", data)
    with pytest.warns(fs.FitscoreWarning, match=f"Pareto k is above.* {cure}\\.$"):
        fs.psis(fit)


@ignoring_cautions
def test_waic_is_that_of_mcmc_by_default_and_the_textbooks_when_uncorrected():
    divorce, cars = divorce_fit(), fs.quap(CARS, fs.load("cars"))
    assert fs.waic(divorce).deviance == pytest.approx(127.3, abs=0.5)
    assert fs.waic(cars).deviance == pytest.approx(421.4, abs=0.7)
    assert fs.waic(divorce, correct=False).deviance == pytest.approx(129, abs=1.5)
    assert fs.waic(cars, correct=False).deviance == pytest.approx(423.3, abs=1.2)
    assert fs.waic(divorce).unreliable[0] == "Idaho"
    assert "uncorrected" not in repr(fs.waic(divorce))
    assert "uncorrected" in repr(fs.waic(divorce, correct=False))


@pytest.mark.parametrize("criterion", [fs.waic, fs.psis])
def test_a_fit_scores_like_the_matrix_of_its_draws(criterion):
    fit = fs.quap(KNOWN_SIGMA, DATA, draws=1000)
    textbook = fs.quap(KNOWN_SIGMA, DATA, draws=1000, correct=False)
    assert criterion(fit).elpd == pytest.approx(criterion(fs.log_lik(fit)).elpd)
    assert criterion(fit, correct=False).elpd == pytest.approx(criterion(fs.log_lik(textbook)).elpd)
    assert criterion(textbook).elpd == criterion(fit, correct=False).elpd != criterion(fit).elpd


def test_aic_is_that_of_least_squares_whatever_the_priors():
    cars = fs.load("cars")
    residual = cars["dist"] - np.polyval(np.polyfit(cars["speed"], cars["dist"], 1), cars["speed"])
    expected = -2 * stats.norm.logpdf(residual, scale=residual.std(ddof=0)).sum() + 2 * 3
    assert fs.aic(fs.quap(CARS, cars)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("function", [fs.waic, fs.psis, fs.cv, fs.aic, fs.r2, fs.loo_r2])
def test_a_prior_fit_is_refused(function):
    with pytest.raises(fs.FitscoreError, match="from the prior"):
        function(fs.prior(KNOWN_SIGMA, DATA))


@pytest.mark.filterwarnings("ignore:Pareto k is above")
def test_every_score_of_a_doubtful_fit_says_so():
    sound = posterior_of(fs.fit(KNOWN_SIGMA, DATA, draws=500))
    doubtful = fs.Fit(replace(sound, cautions=("The chains disagree.",)))
    scores = [fs.lppd, fs.waic, fs.psis, lambda x: fs.cv(x, 2), lambda x: fs.compare({"m": x})]
    for call in (*scores, fs.r2, fs.bayes_r2, fs.loo_r2):
        with pytest.warns(fs.FitscoreWarning, match="doubtful draws. The chains disagree"):
            result = call(doubtful)
        if call in scores:
            assert "chains disagree" in repr(result)
            assert "chains disagree" in result._repr_html_()


def test_a_score_survives_pickling(fit):
    score = fs.waic(fit)
    assert repr(pickle.loads(pickle.dumps(score))) == repr(score)


@pytest.mark.slow
@pytest.mark.parametrize("function", [fs.psis, fs.waic, fs.lppd, fs.r2, fs.bayes_r2, fs.loo_r2])
def test_the_whole_matrix_is_never_built(function, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_NUMBERS", 2**15)
    monkeypatch.setattr(blocks, "_MOST_THREADS", 2)
    x, noise = np.random.default_rng(1).normal(size=(2, 8000))
    fit = fs.quap(KNOWN_SIGMA, {"x": x, "y": x + noise}, draws=400)
    assert len(fit.draws) == 400  # Made now, so that only the score is measured.
    tracemalloc.start()
    try:
        function(fit)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 8000 * 400 / 4


def test_a_grid_fit_is_scored_although_its_draws_are_tied():
    y = np.array([1, 1, 1, 0, 1, 0, 1, 1, 0] * 3)
    fit = fs.grid("y ~ Bernoulli(p)\np ~ Uniform(0, 1)", {"y": y}, {"p": np.linspace(0, 1, 21)})
    # Laplace's rule of succession, from the other 26 rows.
    expected = np.log(np.where(y, 18, 9) / 28)
    for criterion in (fs.psis, fs.cv):
        np.testing.assert_allclose(criterion(fit).pointwise["elpd"], expected, atol=0.02)
