"""`select` on models with `X @ b`, against closed forms, statsmodels and plain loops."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import fitscore as fs
from fitscore.scores.pointwise import psis_weights

NORMAL = "y ~ Normal(a + X @ b, sigma); a, b ~ Normal(0, 1); sigma ~ Exponential(1)"
MODELS = {
    "normal": "y ~ Normal(a + X @ b + log(t), sigma); a, b ~ Normal(0, 1); sigma ~ Exponential(1)",
    "bernoulli": "y ~ Bernoulli(p); logit(p) = a + X @ b + log(t); a, b ~ Normal(0, 1)",
    "binomial": "y ~ Binomial(n, p); logit(p) = a + X @ b + log(t); a, b ~ Normal(0, 1)",
    "poisson": "y ~ Poisson(mu); log(mu) = a + X @ b + log(t); a, b ~ Normal(0, 1)",
}


def simulated(family="normal", rows=80, slopes=(0.8, 0, -0.5, 0.1, 0), seed=1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, len(slopes))) + 0.5 * rng.normal(size=(rows, 1))
    t, n = rng.uniform(0.5, 2, rows), rng.integers(1, 9, rows)
    eta = 0.3 + X @ slopes + np.log(t)
    y = {
        "normal": lambda: rng.normal(eta),
        "bernoulli": lambda: rng.binomial(1, special.expit(eta)),
        "binomial": lambda: rng.binomial(n, special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }[family]()
    return {"X": pd.DataFrame(X).add_prefix("x"), "y": y, "t": t, "n": n}


def design(data, names):
    return np.column_stack([np.ones(len(data["y"])), data["X"][list(names)]])


def glm(family, data, target, names):
    """Fit expected outcomes by statsmodels' maximum likelihood, which is the projection."""
    sm = pytest.importorskip("statsmodels.api")
    kind = {"normal": sm.families.Gaussian, "poisson": sm.families.Poisson}
    return sm.GLM(
        target,
        design(data, names),
        kind.get(family, sm.families.Binomial)(),
        offset=np.log(data["t"]),
        var_weights=data["n"] if family == "binomial" else None,
    ).fit(tol=1e-12)


def plain_search(family, data, target, size):
    chosen = []
    for _ in range(size):
        others = [name for name in data["X"] if name not in chosen]
        chosen.append(min(others, key=lambda x: glm(family, data, target, [*chosen, x]).deviance))
    return chosen


@pytest.mark.parametrize("family", MODELS)
def test_projecting_onto_every_term_returns_the_full_model(family):
    fit = fs.fit(MODELS[family], simulated(family), draws=1000)
    selection = fs.select(fit)
    whole = selection.project(5).draws[list(fit.labels)]
    assert np.allclose(whole, fit.draws, rtol=0, atol=1e-9)
    last = selection.table.iloc[-1]
    score = fs.psis(fit, refit=True)
    assert (last["elpd"], last["se"]) == pytest.approx((score.elpd, score.se), abs=0.1)
    assert (last["diff"], last["diff_se"], last["agreement"]) == (0, 0, 1)
    assert selection.order[:2] == ["x0", "x2"]


def test_a_normal_projection_has_its_closed_form():
    data = simulated()
    data["X"]["x3"] = 2000 + 10 * data["X"]["x3"]
    fit = fs.fit(NORMAL.replace("a, b ~ Normal(0, 1)", "a, b ~ Normal(0, 100)"), data)
    mu, small = fs.link(fit).T, design(data, ["x3", "x0"])
    slopes = np.linalg.lstsq(small, mu)[0]
    sigma = np.sqrt(fit.draws["sigma"] ** 2 + np.mean((mu - small @ slopes) ** 2, axis=0))
    projected = fs.select(fit, 1).project(["x3", "x0"])
    assert projected.labels == ("a", "b[x3]", "b[x0]", "sigma")
    assert np.allclose(projected.values, np.column_stack([slopes.T, sigma]), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("family", ["bernoulli", "binomial", "poisson"])
def test_other_projections_are_maximum_likelihood_fits_to_each_draw(family):
    data = simulated(family)
    fit = fs.fit(MODELS[family], data, draws=1000)
    projected = fs.select(fit, 1).project(["x2", "x1"])
    for draw in (0, 500, 999):
        expected = glm(family, data, fs.link(fit)[draw], ["x2", "x1"]).params
        assert projected.values[draw] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("family", MODELS)
def test_the_order_is_that_of_a_search_that_fits_every_candidate(family):
    data = simulated(family, slopes=np.linspace(-0.3, 0.4, 9), seed=2)
    fit = fs.fit(MODELS[family], data)
    assert fs.select(fit, 4).order == plain_search(family, data, fs.link(fit).mean(axis=0), 4)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "tolerance"), [("normal", 1e-8), ("bernoulli", 0.15)])
def test_validation_agrees_with_a_loop_over_the_rows(family, tolerance):
    """The loop projects all the draws, where a logistic selection takes a sample of them."""
    data = simulated(family, rows=60, slopes=(0.5, 0, 0, 0), seed=1)
    fit = fs.fit(MODELS[family], data)
    selection = fs.select(fit, 2)
    weights, _ = psis_weights(fs.log_lik(fit).T)
    paths = [plain_search(family, data, target, 2) for target in weights @ fs.link(fit)]
    assert len(set(map(tuple, paths))) > 1
    for size in range(3):
        subsets = [tuple(path[:size]) for path in paths]
        densities = {names: density(selection.project(names), data) for names in set(subsets)}
        pointwise = [np.log(weights[i] @ densities[x][:, i]) for i, x in enumerate(subsets)]
        row = selection.table.loc[size]
        assert row["elpd"] == pytest.approx(np.sum(pointwise), abs=tolerance)
        gaps = pointwise - fs.psis(fit).pointwise["elpd"]
        assert row["diff_se"] == pytest.approx(np.sqrt(60 * gaps.var(ddof=1)), abs=tolerance)
        assert not size or row["agreement"] == np.mean([row["term"] in x for x in subsets])


def density(fit, data):
    if "sigma" in fit.labels:
        return stats.norm.pdf(data["y"], fs.link(fit), fit.draws[["sigma"]])
    return stats.bernoulli.pmf(data["y"], fs.link(fit))


def rows_of(data, rows):
    return {name: value[rows] for name, value in data.items()}


@pytest.mark.slow
def test_folds_repeat_the_whole_procedure_on_their_own_rows():
    data = simulated(rows=120, slopes=(0.3, 0.3, 0.3, 0))
    model = NORMAL.replace("a, b ~", "a ~ Normal(mean(y), 1); b ~")
    groups = np.arange(120) % 3
    selection = fs.select(fs.fit(model, data), 2, folds=groups)
    totals = np.empty((3, 3))
    for group in range(3):
        inner = fs.select(fs.fit(model, rows_of(data, groups != group)), 2, validate=False)
        unseen = rows_of(data, groups == group)
        totals[group] = [fs.lppd(inner.project(size), unseen).elpd for size in range(3)]
    assert selection.table["elpd"].to_numpy() == pytest.approx(totals.sum(axis=0), abs=1e-6)
    errors = np.sqrt(3 * totals.var(axis=0, ddof=1))
    assert selection.table["se"].to_numpy() == pytest.approx(errors, abs=1e-6)
    assert "count groups" in " ".join(repr(selection).split())


@pytest.mark.slow
@pytest.mark.parametrize("signal", [0, 0.5])
def test_the_validated_score_is_unbiased_and_the_other_too_hopeful(signal):
    """Leaving one out estimates the score of a fit to one row fewer, which costs under 0.1 here."""
    model = NORMAL.replace("a, b ~ Normal(0, 1)", "a ~ Normal(0, 1); b ~ Normal(0, 0.15)")
    errors = []
    for seed in range(120):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1060, 20))
        data = {"X": pd.DataFrame(X).add_prefix("x"), "y": rng.normal(signal * X[:, 0])}
        with warnings.catch_warnings(action="ignore", category=fs.FitscoreWarning):
            fit = fs.fit(model, rows_of(data, slice(60)), draws=1000)
            both = [fs.select(fit, 3, validate) for validate in (True, False)]
        truth = fs.lppd(both[0].project(3), rows_of(data, slice(60, None))).elpd * 60 / 1000
        errors.append([one.table["elpd"][3] - truth for one in both])
    (honest, hopeful), se = np.mean(errors, axis=0), stats.sem(errors)
    assert abs(honest) < 2.5 * se[0] < hopeful
    assert hopeful > 4 * se[1]


def test_a_few_high_pareto_k_are_refitted_and_many_bring_folds():
    data = simulated()
    data["X"]["x4"] = np.where(np.arange(80) == 7, 10.0, 0.0)
    fit = fs.fit(NORMAL, data)
    selection = fs.select(fit)
    assert "refit for row 7" in " ".join(repr(selection).split())
    assert selection.full_elpd == pytest.approx(fs.psis(fit, refit=True).elpd, abs=0.1)
    with pytest.warns(fs.FitscoreWarning, match="Pareto k is too high in row 7"):
        fs.select(fit, validate=False)
    wide = simulated(rows=30, slopes=[2] + [0] * 49)
    selection = fs.select(fs.fit("y ~ Normal(a + X @ b, 1); a, b ~ Normal(0, 1)", wide), 2)
    assert "in 10 folds" in repr(selection)


def test_many_rows_bring_folds():
    fit = fs.fit(NORMAL, simulated(rows=2001), draws=400)
    selection = fs.select(fit, 3)
    assert "over 2,000 rows" in " ".join(repr(selection).split())
    assert selection.full_elpd == pytest.approx(fs.cv(fit, folds=10).elpd, abs=0.5)


def test_too_much_work_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("fitscore.selection.validation.MAX_WORK", 1e6)
    monkeypatch.setattr("fitscore.selection.path_scores.search", None)
    with pytest.raises(fs.FitscoreError, match="smaller size"):
        fs.select(fs.fit(NORMAL, simulated()))


def test_columns_that_repeat_keep_their_coefficients():
    data = simulated()
    data["X"]["x4"] = data["X"]["x0"] - data["X"]["x2"]
    fit = fs.fit(NORMAL, data)
    selection = fs.select(fit)
    assert np.allclose(selection.project(5).draws[list(fit.labels)], fit.draws)
    assert selection.table["diff"][4] == pytest.approx(0, abs=1e-8)


def test_forced_terms_come_first_and_stay():
    selection = fs.select(fs.fit(NORMAL, simulated()), 4, force="x4")
    assert selection.order[:3] == ["x4", "x0", "x2"]
    assert selection.project(["x0"]).labels == ("a", "b[x0]", "b[x4]", "sigma")
    with pytest.raises(fs.FitscoreError, match="at least 1"):
        selection.project(0)


@pytest.mark.slow
def test_what_is_outside_the_matrix_stays_and_a_spline_is_one_term():
    data = simulated("poisson")
    data |= {"B": fs.bspline(data["X"].pop("x0"), knots=3), "z": data["X"].pop("x1")}
    model = "y ~ Poisson(t * exp(a + c * z + X @ b + B @ w)); a, b, c, w ~ Normal(0, 1)"
    fit = fs.fit(model, data)
    selection = fs.select(fit)
    assert selection.order[:2] == ["B", "X[x2]"]
    assert selection.project(0).labels == ("a", "c")
    assert np.allclose(fs.link(selection.project(4)), fs.link(fit))


def test_a_column_of_ones_is_an_intercept_and_none_is_needed():
    data = simulated()
    model = "y ~ Normal(X @ b, 1); b ~ Normal(0, 1)"
    assert fs.select(fs.fit(model, data)).order[0] == "x0"
    data["X"]["one"] = 1.0
    selection = fs.select(fs.fit(model, data))
    assert selection.project(1).labels == ("b[one]", "b[x0]", "sigma")


def test_no_size_may_be_good_enough():
    selection = fs.select(fs.fit(NORMAL, simulated()), 1)
    assert selection.suggested is None
    assert "none is suggested" in " ".join(repr(selection).split())
    with pytest.raises(fs.FitscoreError, match="No size up to 1"):
        selection.project()


@pytest.mark.slow
def test_a_poor_full_model_does_not_set_the_bar():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 200))
    model = "y ~ Normal(a + X @ b, 1); a ~ Normal(0, 1); b ~ Normal(0, 0.3)"
    selection = fs.select(fs.fit(model, {"X": X, "y": rng.normal(X[:, :3] @ [3, 2, 2])}), 5)
    assert selection.table["diff"][1] > 0
    assert set(selection.order[: selection.suggested]) == {"0", "1", "2"}
    assert "too low a bar" in " ".join(repr(selection).split())


def test_the_result_explains_itself_and_keeps_names_as_text():
    data = simulated()
    data["X"] = data["X"].rename(columns={"x0": "<b>$1 to $2"})
    selection = pickle.loads(pickle.dumps(fs.select(fs.fit(NORMAL, data))))
    text = " ".join(repr(selection).split())
    assert f"suggested size is {selection.suggested}" in text
    assert "does not mean causal" in text
    assert "<b>" not in selection._repr_html_()


def test_a_projection_predicts_from_its_own_terms():
    data = simulated()
    raw = 50 + 10 * data["X"]
    X = fs.standardize(raw)
    projected = fs.select(fs.fit(NORMAL, data | {"X": X})).project(2)
    own = ["x0", "x2"]
    expected = design({"X": X, "y": raw}, own)[:3] @ projected.values[:, :3].mean(axis=0)
    for new in (X[own].transform(raw[own][:3]), X.transform(raw[:3])):
        table = fs.predict(projected, {"X": new}, of="mean")
        assert table["mean"].to_numpy() == pytest.approx(expected)
    with pytest.raises(fs.FitscoreError):
        fs.predict(projected, {"X": raw[own][:3]})


@pytest.mark.parametrize(
    "score",
    [fs.psis, fs.waic, fs.cv, fs.lppd, fs.aic, fs.log_lik, fs.loo_r2, fs.loo_predict, fs.select],
)
def test_a_projection_is_not_scored_on_the_rows_that_chose_it(score):
    projected = fs.select(fs.fit(NORMAL, simulated())).project()
    with pytest.raises(fs.FitscoreError, match=r"selection\.table"):
        score(projected)


def test_nor_by_another_road():
    data = simulated()
    fit = fs.fit(NORMAL, data)
    projected = fs.select(fit).project()
    with pytest.raises(fs.FitscoreError, match=r"selection\.table"):
        fs.compare({"full": fit, "small": projected})
    for same in (data, rows_of(data, slice(None, None, -1)), rows_of(data, slice(20))):
        with pytest.raises(fs.FitscoreError, match=r"selection\.table"):
            fs.lppd(projected, same)
    with pytest.raises(fs.FitscoreError, match="cannot be refitted"):
        projected.refit(data)
    assert np.isfinite(fs.lppd(projected, simulated(seed=2)).elpd)
    pytest.importorskip("xarray")
    assert "log_likelihood" not in projected.to_arviz()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("y ~ StudentT(4, a + X @ b, 1); a, b ~ Normal(0, 1)", "StudentT"),
        ("y ~ Normal(a[n] + X @ b, 1); a[n], b ~ Normal(0, 1)", r"group terms.*a\[n\]"),
        ("y ~ Normal(a + X @ b, t); a, b ~ Normal(0, 1)", "one sigma"),
        ("y ~ Normal(exp(a + X @ b), 1); a, b ~ Normal(0, 0.2)", "not linear"),
        ("y ~ Normal(a + b * t, 1); a, b ~ Normal(0, 1)", "no terms"),
        ("n ~ Poisson(4 + exp(X @ b)); b ~ Normal(0, 0.1)", "usual link"),
    ],
)
def test_other_models_are_refused_by_name(model, message):
    with pytest.raises(fs.FitscoreError, match=message):
        fs.select(fs.quap(model, simulated(), correct=False))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": -1}, "size must be"),
        ({"size": 1, "force": ["x1", "x2"]}, "forced in"),
        ({"force": ["X1"]}, "Did you mean 'x1'"),
        ({"validate": "kfold"}, "folds=k"),
        ({"folds": np.zeros(80)}, "at least two"),
        ({"client": 4}, "workers"),
    ],
)
def test_bad_options_name_the_cure(options, message):
    with pytest.raises(fs.FitscoreError, match=message):
        fs.select(fs.fit(NORMAL, simulated()), **options)


@pytest.mark.slow
def test_a_cluster_and_its_cache_give_the_same_table(monkeypatch):
    fit = fs.fit(NORMAL, simulated(), draws=1000)
    here = fs.select(fit, 3, folds=4).table
    pd.testing.assert_frame_equal(fs.select(fit, 3, folds=4, workers=2).table, here)
    monkeypatch.setattr("fitscore.studies.study.run_on_dask", None)
    pd.testing.assert_frame_equal(fs.select(fit, 3, folds=4, workers=2).table, here)


@pytest.mark.slow
def test_a_small_job_does_not_load_dask():
    code = f"""
import sys, numpy as np, fitscore as fs
X = np.random.default_rng(1).normal(size=(50, 4))
fs.select(fs.fit({NORMAL!r}, {{"X": X[:, 1:], "y": X[:, 0]}}), folds=3)
assert not {{"dask", "distributed"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_many_rows_are_searched_and_projected_as_statsmodels_would(family):
    data = simulated(family, rows=20_000, slopes=np.linspace(-0.3, 0.4, 5))
    fit = fs.fit(MODELS[family], data, draws=500)
    selection, means = fs.select(fit, 3, folds=2, workers=0), fs.link(fit)
    assert selection.order == plain_search(family, data, means.mean(axis=0), 3)
    expected = glm(family, data, means[-1], selection.order[:2]).params
    assert selection.project(2).values[-1] == pytest.approx(expected, abs=1e-5)
