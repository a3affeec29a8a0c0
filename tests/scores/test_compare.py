import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import fitscore as fs
from fitscore.scores.weights import stacking_weights

LINE = "y ~ Normal(a + b * x, sigma)\na, b ~ Normal(0, 3)\nsigma ~ Exponential(1)"
FLAT = "y ~ Normal(a, sigma)\na ~ Normal(0, 3)\nsigma ~ Exponential(1)"
LOGIT = "y ~ Bernoulli(inv_logit(a + b * x))\na, b ~ Normal(0, 1)"

rng = np.random.default_rng(2)
DATA = pd.DataFrame({"x": rng.normal(size=120)}, index=range(100, 220))
DATA["y"] = 6 + DATA["x"] + rng.uniform(-1.5, 1.5, size=120)
MATRICES = {
    name: -0.5 * (DATA["x"].to_numpy() - shift - 0.1 * rng.normal(size=(500, 1))) ** 2
    for name, shift in {"far": 1.0, "best": 0.0, "near": -0.1}.items()
}


def scored(model, data):
    return fs.psis(fs.quap(model, data, draws=500))


@pytest.fixture(scope="module")
def line():
    return fs.quap(LINE, DATA, draws=500)


@pytest.mark.parametrize("criterion", ["psis", "waic"])
def test_every_column_follows_its_definition(criterion):
    table = fs.compare(MATRICES, criterion)
    scores = [getattr(fs, criterion)(MATRICES[name]) for name in table.index]
    deviance = np.array([-2 * score.pointwise["elpd"] for score in scores])
    assert list(table) == ["score", "se", "diff", "diff_se", "penalty", "weight"]
    assert table["score"].is_monotonic_increasing
    expected = [
        deviance.sum(axis=1),
        np.sqrt(120 * deviance.var(axis=1, ddof=1)),
        (deviance - deviance[0]).sum(axis=1),
        np.sqrt(120 * (deviance - deviance[0]).var(axis=1, ddof=1)),
        [score.penalty for score in scores],
        softmax(-deviance.sum(axis=1) / 2),
    ]
    np.testing.assert_allclose(table.T, expected)
    elpd = fs.compare(MATRICES, criterion, scale="elpd")
    np.testing.assert_allclose(elpd * [-2, 2, -2, 2, 1, 1], table)


def test_pairwise_errors_are_in_rank_order_both_ways():
    table, errors = fs.compare(MATRICES), fs.pairwise_se(MATRICES)
    assert list(errors.index) == list(errors.columns) == list(table.index)
    np.testing.assert_allclose(errors.iloc[0], table["diff_se"])
    np.testing.assert_array_equal(errors, errors.T)
    others = {name: MATRICES[name] for name in table.index[1:]}
    assert errors.iloc[1, 2] == pytest.approx(fs.compare(others)["diff_se"].iloc[1])


@pytest.mark.parametrize("weights", ["akaike", "stacking"])
def test_weights_survive_gaps_of_thousands(weights):
    best = MATRICES["best"] - 5000
    table = fs.compare({"bad": best - 2000, "good": best, "poor": best - 30}, weights=weights)
    assert table["weight"].to_dict() == pytest.approx({"good": 1, "poor": 0, "bad": 0})


@pytest.mark.parametrize("spread", [0.01, 0.3, 5, 3000])
def test_stacking_weights_meet_the_conditions_for_an_optimum(spread):
    for seed in range(10):
        noise = np.random.default_rng(seed).standard_t(3, size=(200, 6))
        elpd = spread * (noise - np.arange(6) / 3)
        weights, density = stacking_weights(elpd), softmax(elpd, axis=1)
        # No model may gain from more weight, and each model in use must break even.
        gain = (density / (density @ weights)[:, None]).mean(axis=0)
        assert weights.sum() == pytest.approx(1)
        assert gain.max() < 1 + 1e-5
        np.testing.assert_allclose(gain[weights > 1e-6], 1, atol=1e-5)


def test_the_table_is_a_data_frame_that_explains_itself():
    table = fs.compare({"<b>": MATRICES["best"], "$a_b$": MATRICES["near"], 3: MATRICES["far"]})
    text, html = " ".join(repr(table).split()), table._repr_html_()
    assert isinstance(table, pd.DataFrame)
    assert "deviance scale: lower is better" in text
    assert "predicts better than '3'" in text
    assert "too small to call" in text
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
    assert type(table.round(1)) is type(table.iloc[1:]) is pd.DataFrame
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
    table["mine"] = "note"
    assert "mine" in repr(table)


def test_a_caution_names_its_model():
    heavy = MATRICES["best"].copy()
    heavy[:, 7] = -2 * np.random.default_rng(1).exponential(size=500)
    with pytest.warns(fs.FitscoreWarning, match="'wild': Pareto k .* row 7") as caught:
        table = fs.compare({"wild": heavy, "tame": MATRICES["best"]})
    assert len(caught) == 1
    assert "'wild': Pareto k" in repr(table)


def test_scores_bring_their_own_criterion(line):
    best, far = MATRICES["best"], MATRICES["far"]
    expected = fs.compare({"a": best, "b": far}, "waic")
    pd.testing.assert_frame_equal(fs.compare({"a": fs.waic(best), "b": far}), expected)
    table = fs.compare({"exact": fs.cv(line), "estimated": fs.psis(line)})
    assert table["diff"].iloc[1] < 1
    assert fs.compare({"score": fs.cv(line, 4), "fit": line})["diff"].tolist() == [0, 0]


def test_criteria_that_answer_different_questions_are_refused(line):
    for a, b, message in [
        (fs.waic(line), fs.psis(line), "different criteria"),
        (fs.lppd(line), fs.psis(line), "different criteria"),
        (fs.lppd(line), fs.lppd(line, DATA), "different criteria"),
        (fs.cv(line, 5), fs.psis(line), "different criteria"),
        (fs.cv(line, 5), fs.cv(line, 5, seed=2), "different folds"),
    ]:
        with pytest.raises(fs.FitscoreError, match=message):
            fs.compare({"a": a, "b": b})
    with pytest.raises(fs.FitscoreError, match="already scored by WAIC"):
        fs.compare({"a": fs.waic(line)}, "psis")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.iloc[1:], "120 and 119"),
        (DATA.iloc[::-1], "different order"),
        (DATA.iloc[::-1].reset_index(drop=True), "different order"),
        (DATA.assign(y=np.log(DATA["y"])), r"log\(y\) ~ .* y ~ LogNormal\(mu, sigma\)"),
        (DATA.assign(y=np.log10(DATA["y"]) * 3 - 1), "LogNormal"),
        (DATA.assign(y=(DATA["y"] - 6) / 2), "different units"),
        (DATA.assign(y=DATA["x"] + np.linspace(-1, 1, 120)), "values of their outcome"),
    ],
)
def test_other_rows_or_another_outcome_are_refused(line, data, message):
    other = fs.quap(FLAT, data, draws=500)
    for function in (fs.compare, fs.pairwise_se):
        with pytest.raises(fs.FitscoreError, match=message):
            function({"line": line, "other": other})


def test_an_array_between_two_fits_does_not_hide_their_mismatch(line):
    models = {"array": MATRICES["best"], "a": line, "b": scored(LINE, DATA.iloc[::-1])}
    with pytest.raises(fs.FitscoreError, match="'a' and 'b'"):
        fs.compare(models)


def test_rows_swapped_among_tied_outcomes_are_refused():
    binary = DATA.assign(y=(DATA["y"] > 6).astype(int)).sort_values("y").reset_index(drop=True)
    swapped = binary.sort_values(["y", "x"])
    original = scored(LOGIT, binary)
    intercept_only = "y ~ Bernoulli(p)\np ~ Beta(2, 2)"
    for other in (scored(intercept_only, swapped), scored(LOGIT, swapped.reset_index(drop=True))):
        with pytest.raises(fs.FitscoreError, match="different order"):
            fs.compare({"a": original, "b": other})


def test_the_same_rows_under_other_labels_are_accepted(line, monkeypatch):
    # Single precision would otherwise bring other random numbers.
    monkeypatch.setattr("fitscore.density.problem.fingerprint_of", lambda *_: 0)
    expected = fs.compare({"line": line, "flat": scored(FLAT, DATA)})
    for data in (
        DATA.reset_index(drop=True),
        DATA.rename(index=str),
        DATA.astype(np.float32),
        {"y": DATA["y"].tolist()},
    ):
        table = fs.compare({"line": line, "flat": scored(FLAT, data)})
        np.testing.assert_allclose(table, expected, atol=1e-3)


RARE = {"y": np.repeat([0, 1], [190, 10])}
COIN = "y ~ Bernoulli(p); p ~ Beta(2, 2)"


@pytest.mark.slow
def test_a_density_is_not_ranked_against_a_probability():
    coin, normal = fs.fit(COIN, RARE), fs.fit(FLAT, RARE)
    for function in (fs.compare, fs.pairwise_se):
        with pytest.raises(fs.FitscoreError, match="a probability and the other a density"):
            function({"coin": coin, "normal": normal})
    counts = fs.fit("y ~ Poisson(rate); rate ~ Exponential(1)", RARE)
    assert len(fs.compare({"coin": coin, "counts": counts})) == 2


@pytest.mark.slow
def test_pymc_fits_and_arviz_data_know_a_density_from_a_probability():
    pm = pytest.importorskip("pymc")
    with pm.Model() as coin_model:
        pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=RARE["y"].astype(float))
    with pm.Model() as normal_model:
        pm.Normal("y", pm.Normal("a"), 0.2, observed=RARE["y"])
    coins = [fs.quap(coin_model), fs.fit(COIN, RARE)]
    normals = [fs.quap(normal_model), fs.fit(FLAT, RARE)]
    coins, normals = ([*fits, *(fit.to_arviz() for fit in fits)] for fits in (coins, normals))
    for kind, other in ((coins, normals), (normals, coins)):
        assert len(fs.compare(dict(enumerate(kind)))) == 4
        for one in kind:
            with pytest.raises(fs.FitscoreError, match="a probability and the other a density"):
                fs.compare({"a": one, "b": other[1]})


PEOPLE = DATA.assign(y=(DATA["y"] > 6).astype(int)).reset_index(drop=True)
PEOPLE["w"] = np.random.default_rng(1).normal(size=120)
MATRIX = "y ~ Bernoulli(inv_logit(X @ b)); b ~ Normal(0, 1)"


@pytest.mark.parametrize(
    ("model", "prepare"),
    [
        (LOGIT, lambda d: d),
        (LOGIT, lambda d: d.assign(x=(d["x"] - d["x"].mean()) / d["x"].std())),
        (LOGIT, lambda d: d.assign(x=1.0 * (d["x"] > 0.5))),
        (MATRIX, lambda d: {"y": d["y"], "X": d[["x", "w"]]}),
        (MATRIX, lambda d: {"y": d["y"], "X": d[["x", "w"]].to_numpy()}),
        ("y ~ Bernoulli(p[g]); p[g] ~ Beta(2, 2)", lambda d: d.assign(g=np.sign(d["w"]))),
    ],
)
def test_other_people_with_the_same_sorted_outcomes_are_refused(model, prepare):
    people = PEOPLE.sort_values("y").reset_index(drop=True)
    a, b = (prepare(people.drop(rows).reset_index(drop=True)) for rows in (range(5), range(30, 35)))
    with pytest.raises(fs.FitscoreError, match=r"different (rows|order)"):
        fs.compare({"a": scored(model, a), "b": scored(model, b)})


def test_a_few_other_people_among_shuffled_outcomes_are_refused():
    others = PEOPLE.assign(x=np.where(PEOPLE.index < 5, PEOPLE["w"], PEOPLE["x"]))
    with pytest.raises(fs.FitscoreError, match="values of 'x' differ"):
        fs.compare({"a": scored(LOGIT, PEOPLE), "b": scored(LOGIT, others)})


def test_a_predictor_may_be_rescaled_or_its_name_reused():
    ordered = PEOPLE.sort_values("y")
    changes = [(ordered, x) for x in (1 - ordered["x"], np.tanh(ordered["x"]), ordered["x"] > 0)]
    for data, x in [*changes, (PEOPLE, PEOPLE["w"])]:
        assert (
            len(fs.compare({"a": scored(LOGIT, data), "b": scored(LOGIT, data.assign(x=x))})) == 2
        )


def test_counts_against_their_own_trials_are_told_so():
    counted = fs.fit("y ~ Binomial(50, p); p ~ Beta(2, 2)", {"y": [2, 3, 2, 3]})
    with pytest.raises(fs.FitscoreError, match=r"a row for each trial.* same form"):
        fs.compare({"trials": fs.fit(COIN, RARE), "counts": counted})


def test_a_log_normal_likelihood_compares_with_a_normal_one(line):
    table = fs.compare({"normal": line, "log": scored(FLAT.replace("y ~ ", "y ~ Log"), DATA)})
    assert list(table.index) == ["normal", "log"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([MATRICES["best"]],), "by name"),
        (({},), "by name"),
        ((MATRICES, "wiac"), "Did you mean 'waic'"),
        ((MATRICES, "psis", "log"), "scale must be"),
        ((MATRICES, "psis", "elpd", "bma"), "weights must be"),
        (({"broken": np.full((50, 2), np.nan)},), "'broken': The log-likelihood of row 0"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(fs.FitscoreError, match=message):
        fs.compare(*arguments)
