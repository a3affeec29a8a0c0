"""`select` on formulas, whose terms span several columns and whose new rows are raw."""

import numpy as np
import pandas as pd
import pytest

import fitscore as fs


def table(rows=150, seed=1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(50, 10, rows),
            "z": rng.normal(size=rows),
            "floor area": rng.uniform(1, 9, rows),
            "g": rng.choice(["north", "south", "west"], rows),
            "h": rng.choice(["old", "new"], rows),
            "t": rng.uniform(1, 3, rows),
            "n": rng.integers(2, 9, rows),
        }
    )
    eta = 0.04 * (data.x - 50) + 0.8 * (data.g == "west") - 0.2
    p = 1 / (1 + np.exp(-eta))
    return data.assign(
        y=rng.normal(eta, 0.3),
        price=np.exp(rng.normal(eta, 0.3)),
        count=rng.poisson(data.t * np.exp(eta)),
        wins=rng.binomial(data.n, p),
        sold=np.where(rng.random(rows) < p, "yes", "no"),
    )


@pytest.mark.parametrize(
    "model",
    [
        fs.Formula("y ~ x * g + bs(`floor area`, df=4) + I(z**2) + scale(t)"),
        fs.Formula("log(price) ~ poly(x, 2) + g + log(`floor area`)", prior="shared"),
        fs.Formula("sqrt(price) ~ 0 + g + h + x"),
        fs.Formula("y ~ g:h + g:C(n) + x:g"),
        fs.Formula("price ~ x + g", family="lognormal"),
        fs.Formula("sold ~ x + g + z", family="bernoulli"),
        fs.Formula("wins ~ x + g + z", family="binomial", trials="n"),
        fs.Formula("count ~ x + g + z + offset(log(t))", family="poisson"),
        "y ~ Normal(a + c * scale(z) + poly(`floor area`, 2) @ b + bs(x, df=4) @ w, 0.3)"
        "; a, b, c, w ~ Normal(0, 1)",
    ],
    ids=str,
)
def test_every_size_predicts_raw_rows_and_the_last_is_the_full_model(model):
    fit, new = fs.fit(model, table(), draws=500), table(5, seed=2)
    selection = fs.select(fit, folds=3)
    for size in range("~ 0" in str(model), len(selection.table)):
        projected = selection.project(size)
        assert fs.predict(projected, new[list(projected.data)]).shape == (5, 4)
    assert np.allclose(fs.link(projected, new), fs.link(fit, new))
    if not isinstance(model, str):
        pd.testing.assert_frame_equal(projected.draws, fit.draws)


def test_a_projection_is_least_squares_on_the_raw_columns_of_its_terms():
    data = table()
    fit = fs.fit(fs.Formula("log(price) ~ z + x + h + g + `floor area`"), data)
    selection = fs.select(fit)
    assert set(selection.order[:2]) == {"x", "g"}
    assert selection.full_elpd == pytest.approx(fs.psis(fit).elpd)
    projected = selection.project(2)
    assert tuple(projected.draws) == ("Intercept", "x", "g[south]", "g[west]", "sigma")
    columns = np.column_stack([np.ones(150), data.x, data.g == "south", data.g == "west"])
    expected = np.linalg.lstsq(columns, fs.link(fit).T)[0]
    assert np.allclose(projected.draws.iloc[:, :4], expected.T)
    raw = pd.DataFrame({"x": [50.0], "g": ["west"]})
    mean = np.exp([1, 50, 0, 1] @ expected + projected.draws["sigma"] ** 2 / 2).mean()
    assert fs.predict(projected, raw, of="mean")["mean"][0] == pytest.approx(mean)


def test_an_interaction_enters_after_its_parts():
    data = table()
    data["y"] += 2 * data.z * (data.t - 2)
    fit = fs.fit(fs.Formula("y ~ z * I(t - 2) + x"), data)
    order = fs.select(fit).order
    assert order.index("z:I(t - 2)") > max(order.index("z"), order.index("I(t - 2)"))
    assert fs.select(fit, force="z:I(t - 2)").order == ["z", "I(t - 2)", "z:I(t - 2)", "x"]


@pytest.mark.slow
def test_each_fold_learns_its_own_knots_and_centres():
    data, groups = table(), np.arange(150) % 3
    formula = fs.Formula("log(price) ~ bs(x, df=4) + g + z")
    selection = fs.select(fs.fit(formula, data), 2, folds=groups)
    total = 0
    for group in range(3):
        inner = fs.select(fs.fit(formula, data[groups != group]), 2)
        total += fs.lppd(inner.project(2), data[groups == group]).elpd
    assert selection.table["elpd"][2] == pytest.approx(total, abs=1e-6)


def test_a_level_that_a_fold_lacks_is_predicted_from_its_prior():
    data = table()
    data.loc[3, "g"] = "east"
    selection = fs.select(fs.fit(fs.Formula("y ~ x + g + z"), data), folds=3)
    assert selection.table["diff"][2] == pytest.approx(0, abs=4)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (fs.Formula("y ~ x + (1 | n)"), "group terms"),
        (fs.Formula("y ~ x", family="student"), "StudentT"),
        (fs.Formula("count ~ x", family="negative_binomial"), "NegativeBinomial"),
        (fs.Formula("y ~ 1"), "no terms"),
    ],
)
def test_other_formulas_are_refused_by_name(formula, message):
    with pytest.raises(fs.FitscoreError, match=message):
        fs.select(fs.fit(formula, table()))


@pytest.mark.parametrize("size", [0, 2])
def test_a_saved_projection_predicts_alike_and_still_refuses_its_own_rows(size, tmp_path):
    fit = fs.fit(fs.Formula("log(price) ~ bs(x, df=4) + g + z"), table())
    projected = fs.select(fit, 2).project(size)
    projected.save(tmp_path / "small.fit")
    loaded, new = fs.Fit.load(tmp_path / "small.fit"), table(5, seed=2)[["x", "g"]]
    pd.testing.assert_frame_equal(fs.predict(loaded, new), fs.predict(projected, new))
    assert repr(loaded) == repr(projected)
    for score in (fs.psis, lambda small: fs.lppd(small, table())):
        with pytest.raises(fs.FitscoreError, match=r"selection\.table"):
            score(loaded)
