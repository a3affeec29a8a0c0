"""Cross-validation against quadrature, closed forms, and refits made one by one."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from model_forms import FORMS, N, make_data, rows_of
from scipy import stats
from scipy.special import logsumexp

import fitscore as fs
from fitscore.scores import workload

DATA = make_data()
# A tight prior on the intercept makes each fold's own mean(x) matter.
OWN_MEAN = (
    "y ~ Normal(a + b[group] * (x - mean(x)) + (w - mean(w)) * X @ c, 1);"
    "a ~ Normal(0, 0.1); b[group], c ~ Normal(0, 1)"
)
SOME_FORMS = ["centred", "crossed groups", "statistics in priors", "student", "binomial", "lasso"]


@pytest.mark.slow
@pytest.mark.parametrize("text", [*(FORMS[form] for form in SOME_FORMS), OWN_MEAN])
def test_each_fold_agrees_with_its_own_refit(text):
    fit, labels = fs.fit(text, DATA), np.arange(N) // 6
    scores = fs.cv(fit, labels).pointwise["elpd"].to_numpy()
    for fold in (labels == 0, labels == 9):
        expected = fs.lppd(fit.refit(rows_of(DATA, ~fold)), rows_of(DATA, fold)).pointwise["elpd"]
        np.testing.assert_allclose(scores[fold], expected, rtol=0.02)


def exact_loo(x, y, prior_sd):
    """Leave each row out of y ~ Normal(a + b * z, 1), with z standardised by the other rows."""
    scores = []
    for row in range(len(y)):
        kept = np.arange(len(y)) != row
        design = np.column_stack([np.ones(len(y)), (x - x[kept].mean()) / x[kept].std(ddof=1)])
        covariance = np.linalg.inv(design[kept].T @ design[kept] + np.eye(2) / prior_sd**2)
        new = design[row] @ covariance
        sd = np.sqrt(1 + new @ design[row])
        scores.append(stats.norm.logpdf(y[row], new @ design[kept].T @ y[kept], sd))
    return np.array(scores)


def test_reweighted_folds_have_their_own_mean_and_sd():
    rng = np.random.default_rng(1)
    x = rng.normal(size=30)
    y = 2 * x + rng.uniform(-1, 1, 30)
    text = "y ~ Normal(a + b * (x - mean(x)) / sd(x), 1); a, b ~ Normal(0, 0.2)"
    score = fs.cv(fs.fit(text, {"x": x, "y": y}, draws=20_000))
    assert len(score.refitted) <= 2
    # Over 60 seeds, the most surprising row's error has mean 0.004 and sd 0.02, or 0.3% of it.
    np.testing.assert_allclose(score.pointwise["elpd"], exact_loo(x, y, 0.2), rtol=0.01)
    # The full data's mean and sd would leak the row, by far more than that.
    z = (x - x.mean()) / x.std(ddof=1)
    leaky = fs.cv(fs.fit("y ~ Normal(a + b * z, 1); a, b ~ Normal(0, 0.2)", {"z": z, "y": y}))
    assert np.abs(leaky.pointwise["elpd"] - score.pointwise["elpd"]).max() > 0.2


@pytest.mark.parametrize(
    "text",
    [
        "y ~ Normal(b * (x - mean(x)), 1); b ~ Normal(0, 1)",
        "y ~ Normal(a, sd(y)); a ~ Normal(0, 1)",
        "y ~ Normal(a, s); a ~ Normal(0, 1); s ~ Uniform(0, sd(y))",
    ],
)
def test_folds_are_refitted_where_their_statistics_change_the_model(text):
    assert len(fs.cv(fs.fit(text, DATA), 12).refitted) == N


def log_evidence(design, y):
    """Integrate b ~ Normal(0, 3) in closed form, and sigma ~ Exponential(1) by quadrature."""
    sigma, step = np.linspace(0.02, 20, 4000, retstep=True)
    strengths, directions = np.linalg.eigh(9 * design @ design.T)
    spread = np.sqrt(strengths.clip(0) + sigma[:, None] ** 2)
    return logsumexp(stats.norm.logpdf(y @ directions, scale=spread).sum(1) - sigma) + np.log(step)


@pytest.mark.parametrize("fitter", [fs.quap, fs.fit])
def test_a_far_outlier_is_scored_by_the_true_posterior_of_its_fold(fitter):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(30, 3))
    y = X.sum(axis=1) + rng.normal(size=30)
    y[0] += 14
    others = [log_evidence(np.delete(X, row, 0), np.delete(y, row)) for row in range(30)]
    text = "y ~ Normal(X @ b, sigma); b ~ Normal(0, 3); sigma ~ Exponential(1)"
    score = fs.cv(fitter(text, {"X": X, "y": y}))
    exact = log_evidence(X, y) - np.array(others)
    np.testing.assert_allclose(score.pointwise["elpd"], exact, atol=0.08)
    assert 0 in score.refitted
    assert f"{len(score.refitted)} of the 30 folds needed a real refit" in repr(score)


@pytest.mark.slow
@pytest.mark.parametrize(("degree", "exact"), [(1, -1.867), (2, -3.265), (3, -6.410), (4, -7.229)])
def test_leave_one_out_of_the_brains_is_that_by_quadrature(degree, exact):
    mass = np.array([37.0, 35.5, 34.5, 41.5, 55.5, 61.0, 53.5])
    data = {
        "brain": np.array([438, 452, 612, 521, 752, 871, 1350]) / 1350,
        "X": ((mass - mass.mean()) / mass.std(ddof=1))[:, None] ** np.arange(1, degree + 1),
    }
    text = (
        "brain ~ Normal(a + X @ b, exp(s)); a ~ Normal(0.5, 1); b ~ Normal(0, 10); s ~ Normal(0, 1)"
    )
    assert fs.cv(fs.fit(text, data)).elpd == pytest.approx(exact, abs=0.15)


MESQUITE = Path(os.environ.get("FITSCORE_DATA", ""), "mesquite.dat")


@pytest.mark.skipif(not MESQUITE.exists(), reason="needs mesquite.dat in FITSCORE_DATA")
def test_mesquite_is_predicted_better_in_logs():
    """The models of Gelman, Hill and Vehtari (2020), ch. 12. Raw, the score is by quadrature."""
    table = pd.read_csv(MESQUITE, sep=r"\s+")
    sizes = table[["diam1", "diam2", "canopy_height", "total_height", "density"]]

    def fitted(family, outcome, scaled, predictors):
        X, s = predictors.assign(group=1.0 * (table["group"] == "MCD")), scaled.std()
        text = (
            f"y ~ {family}(a + X @ b, sigma); a ~ Normal({scaled.mean()}, {2.5 * s});"
            f"b ~ Normal(0, {2.5 * s} / sd(X)); sigma ~ Exponential({1 / s})"
        )
        return fs.quap(text, {"y": outcome, "X": X - X.mean()})

    y, log_y = table["weight"], np.log(table["weight"])
    fits = {
        "raw": fitted("Normal", y, y, sizes),
        "logs": fitted("LogNormal", y, log_y, np.log(sizes)),
    }
    raw = fs.compare(fits, "cv", "elpd").loc["raw"]
    assert raw["score"] == pytest.approx(-345.2, abs=0.3)
    assert [raw["diff"], raw["diff_se"]] == pytest.approx([-53, 21], abs=1)
    in_logs = fitted("Normal", log_y, log_y, np.log(sizes))
    assert np.median(fs.bayes_r2(in_logs)) == pytest.approx(0.87, abs=0.005)
    assert fs.cv(in_logs).elpd == pytest.approx(-19.2, abs=0.5)


def test_a_fold_whose_correction_fails_names_fit(monkeypatch):
    fit = fs.quap(FORMS["logistic"], DATA)
    assert len(fit.draws) == 4000
    monkeypatch.setattr(
        "fitscore.fitting.importance.sampling.Sample.failure", lambda *_: "Pareto k is 2"
    )
    monkeypatch.setattr("fitscore.fitting.approximation.integrate", lambda *_: None)
    with pytest.raises(fs.FitscoreError, match=r"refit without rows .* Use fit\(model, data\)"):
        fs.cv(fit, DATA["won"])


def test_a_group_with_no_rows_is_predicted_from_a_proper_prior_only():
    data = {"y": [0.0, 0.1, 2.0], "g": ["a", "a", "b"]}
    text = "y ~ Normal(m[g], 1); m[g] ~ Normal(0, 0.3)"
    score = fs.cv(fs.quap(text, data, draws=20_000))
    assert score.pointwise["elpd"][2] == pytest.approx(stats.norm.logpdf(2, 0, 1.09**0.5), abs=0.01)
    with pytest.raises(fs.FitscoreError, match=r"row 2 leaves no rows for m\[b\]"):
        fs.cv(fs.quap(text.replace("Normal(0, 0.3)", "Flat()"), data))


def test_the_limit_counts_the_work_of_each_refit(monkeypatch):
    monkeypatch.setattr(workload, "MAX_WORK", 5e8)
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(100, 40)), rng.integers(2, size=100)
    text = "y ~ Bernoulli(inv_logit(X @ b)); b ~ Normal(0, 1)"
    assert len(fs.cv(fs.quap(text, {"X": X[:, :1], "y": y}, correct=False)).refitted) == 100
    with pytest.raises(fs.FitscoreError, match=r"100 refits .* 40 parameters .* folds=10"):
        fs.cv(fs.quap(text, {"X": X, "y": y}, correct=False))


def test_a_long_run_shows_progress_only_to_someone_watching(monkeypatch, capsys):
    monkeypatch.setattr("fitscore.progress._DELAY", 0)
    fit = fs.quap(FORMS["line"], DATA, correct=False)
    fs.cv(fit, 3)
    assert not capsys.readouterr().err
    monkeypatch.setattr("fitscore.progress.someone_is_watching", lambda: True)
    fs.cv(fit, 3)
    assert "0/3" in capsys.readouterr().err


@pytest.mark.parametrize("function", [fs.psis, fs.loo_predict, fs.loo_r2])
def test_a_row_that_needs_a_refit_and_cannot_have_one_is_refused(function):
    data = {"u": np.eye(30)[0], "y": np.random.default_rng(0).normal(size=30) + 9 * np.eye(30)[0]}
    fit = fs.fit("y ~ Normal(a + b * scale(u), 1); a, b ~ Normal(0, 10)", data)
    message = r"without row 0 failed.*`u` is the same in every row.*\(fit, refit=False\)"
    with pytest.raises(fs.FitscoreError, match=message):
        function(fit)
    with pytest.warns(fs.FitscoreWarning, match="Pareto k"):
        assert list(fs.psis(fit, refit=False).unreliable) == [0]
