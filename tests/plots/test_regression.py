"""Bands and lines against closed forms, for each way that a predictor can enter a model."""

import numpy as np
import pandas as pd
import plotnine as p9
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

import fitscore as fs
from fitscore import plots

CARS = fs.load("cars")
PRIORS = "; a, b ~ Normal(0, 1000); s ~ Exponential(0.01)"
LINE = "dist ~ Normal(a + b * speed, s)" + PRIORS
MATRIX = "dist ~ Normal(a + X @ b, s)" + PRIORS


def least_squares(x, degree=1, rows=CARS):
    return np.polyval(np.polyfit(rows.speed, rows.dist, degree), x)


def points(plot):
    (layer,) = (layer for layer in plot.layers if isinstance(layer.geom, p9.geom_point))
    return layer.geom.data


def texts(plot):
    return {text.get_text() for text in plot.draw().findobj(Text)}


@pytest.mark.slow
def test_bands_match_the_normal_theory():
    fit = fs.quap("dist ~ Normal(a + b * speed, 15); a, b ~ Normal(0, 1000)", CARS, draws=20_000)
    plot = plots.bands(fit, prob=0.9, limits=(0, 30))
    curve, spread = plot.data, CARS.speed - CARS.speed.mean()
    sd = 15 * np.sqrt(1 / 50 + (curve.x - CARS.speed.mean()) ** 2 / (spread**2).sum())
    z = stats.norm.ppf(0.95)
    assert curve.x.iloc[[0, -1]].tolist() == [0, 30]
    assert_allclose(curve["mean"], least_squares(curve.x), atol=0.15)
    assert_allclose(curve.upper - curve.lower, 2 * z * sd, rtol=0.03)
    assert_allclose(curve.new_upper - curve.new_lower, 2 * z * np.hypot(sd, 15), rtol=0.03)
    assert np.abs(np.diff(curve.new_upper, 2)).mean() < 0.05, "the edge is ragged"
    assert {"90% interval for the mean", "90% interval for a new case", "speed"} <= texts(plot)
    assert not any(text.startswith("'") for text in texts(plot)), "the legend has a stray title"


@pytest.mark.parametrize(
    ("X", "degree"),
    [
        (fs.polynomial(CARS.speed, 2), 2),
        (fs.bspline(CARS.speed, knots=2), 3),
        (fs.standardize(CARS[["speed"]]), 1),
        (CARS[["speed"]], 1),
    ],
)
def test_design_matrices_are_drawn_in_natural_units(X, degree):
    plot = plots.bands(fs.quap(MATRIX, {"dist": CARS.dist, "X": X}), "speed", prediction=False)
    assert_allclose(plot.data["mean"], least_squares(plot.data.x, degree), atol=0.6)
    assert_allclose(points(plot)[["x", "y"]], CARS)


def test_z_scores_are_drawn_in_natural_units():
    z = {name: fs.standardize(CARS[name]) for name in CARS}
    for data, scaling in [(z, None), (CARS.assign(**z), z), (fs.standardize(CARS), None)]:
        plot = plots.bands(fs.quap(LINE, data), prediction=False, scaling=scaling)
        assert_allclose(plot.data["mean"], least_squares(plot.data.x), atol=0.3)
        assert_allclose(points(plot)[["x", "y"]], CARS)


def test_a_recipe_is_not_applied_to_values_that_it_did_not_make():
    z = fs.standardize(CARS.speed)
    in_frame = z.to_frame().assign(dist=CARS.dist)
    for data, x in (in_frame, CARS.speed), ({"speed": z / 2, "dist": CARS.dist}, z / 2):
        shown = points(plots.lines(fs.quap(LINE, data)))
        assert_allclose(shown.x, x)
        assert_allclose(shown.y, CARS.dist)


def test_the_mean_is_on_the_scale_of_the_data():
    fit = fs.quap(LINE.replace("dist ~ Normal", "dist ~ LogNormal"), CARS)
    end = plots.bands(fit, prediction=False).data.iloc[-1]
    a, b, s = (fit.draws[name] for name in "abs")
    assert end["mean"] == pytest.approx(np.exp(a + 25 * b + s**2 / 2).mean())
    heavy = fs.quap(LINE.replace("dist ~ Normal", "dist ~ Cauchy"), CARS)
    end = plots.bands(heavy, prediction=False).data.iloc[-1]
    assert end["mean"] == pytest.approx((heavy.draws.a + 25 * heavy.draws.b).mean())


def test_each_line_is_one_draw_with_other_predictors_held():
    data = CARS.assign(load=np.arange(50) % 3)
    fit = fs.quap("dist ~ Normal(a + b * speed + c * load, s); c ~ Normal(0, 9)" + PRIORS, data)
    for options, load in [({"x": "speed"}, 0.98), ({"at": {"load": 2}}, 2)]:
        plot = plots.lines(fit, count=7, **options)
        draws = fit.draws.iloc[plot.data.draw].reset_index()
        assert plot.data.draw.nunique() == 7
        assert_allclose(plot.data["mean"], draws.a + draws.b * plot.data.x + draws.c * load)
        assert plot.labels.caption == f"Held fixed: load = {load}"
    with pytest.raises(fs.FitscoreError, match=r"Choose the x axis.*speed"):
        plots.lines(fit)


@pytest.mark.slow
def test_groups_get_a_curve_each_and_labels_stay_text():
    data = CARS.assign(price=["$5 to $9", "a_b"] * 25)
    model = (
        "dist ~ Normal(a[price] + b * speed, s); a[price], b ~ Normal(0, 99); s ~ HalfNormal(30)"
    )
    fit = fs.quap(model, data)
    plot = plots.bands({"z: $x^$": fit, "a": fit}, limits=(0, 25))
    at_zero = plot.data.query("x == 0 and panel == 'a'")["mean"]
    assert_allclose(at_zero, fit.draws[["a[$5 to $9]", "a[a_b]"]].mean())
    assert plot.data.panel.cat.categories[-1] == "a"
    assert {r"\$5 to \$9", r"z: \$x^\$"} <= texts(plot)
    assert len(points(plots.lines(fit, at={"price": "a_b"}))) == 25


def test_counts_and_flags_are_held_at_values_that_they_can_take():
    data = {"y": [0, 1, 1, 3], "n": [1, 2, 3, 5], "x": [1, 2, 3, 4], "wet": [True, False] * 2}
    rest = "; logit(p) = a * x + b * wet; a, b ~ Normal(0, 1)"
    plot = plots.bands(fs.quap("y ~ Binomial(n, p)" + rest, data), "x", at={"wet": False})
    assert plot.labels.caption == "Held fixed: n = 3, wet = False"
    assert plot.data.new_upper.max() == 3
    binary = fs.quap("y ~ Bernoulli(p)" + rest, data | {"y": [0, 1, 0, 1]})
    assert "new_upper" not in plots.bands(binary, "x").data


def test_a_prior_needs_no_outcome():
    plot = plots.lines(fs.prior(LINE, {"speed": [0, 10]}))
    assert [type(layer.geom) for layer in plot.layers] == [p9.geom_line]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "sped"}, "Did you mean 'speed'"),
        ({"limits": (5, 1)}, "lower, upper"),
        ({"prob": 89}, "between 0 and 1"),
        ({"x": "speed", "at": {"speed": 3}}, "on the x axis"),
        ({"scaling": {"speed": CARS.speed}}, "result of standardize"),
        ({"fits": {}}, "at least one fit"),
        ({"fits": pd.DataFrame()}, "[Ff]it"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fs.FitscoreError, match=message):
        plots.bands(**{"fits": fs.quap(LINE, CARS)} | options)


def exact(model, data):
    """Return draws from priors so narrow that every coefficient is 1."""
    return fs.prior(f"{model}; a, b ~ Normal(1, 1e-9)", data, draws=20)


def test_columns_that_share_a_name_stay_apart():
    X, Z = np.array([[0.0, 1], [2, 3]]), np.array([[10.0, 20], [30, 40]])
    fit = exact("y ~ Normal(X @ a + Z @ b, 1)", {"X": X, "Z": Z})
    plot = plots.lines(fit, "Z[0]", at={"X[1]": 5})
    assert_allclose(plot.data["mean"], 1 + 5 + plot.data.x + 30)
    assert plot.labels.x == "Z[0]"
    with pytest.raises(fs.FitscoreError, match=r"It has: X\[0\], Z\[0\]"):
        plots.lines(fit, 0)
    by_number = plots.lines(exact("y ~ Normal(a + X @ b, 1)", {"X": X}), 0, at={1: 7}).data
    assert_allclose(by_number["mean"], 1 + by_number.x + 7)


def test_two_forms_of_one_column_move_together():
    data = {"speed": CARS.speed, "X": fs.polynomial(CARS.speed, 2)}
    curve = plots.lines(exact("y ~ Normal(a * speed + X @ b, 1)", data)).data
    z = (curve.x - CARS.speed.mean()) / CARS.speed.std()
    assert_allclose(curve["mean"], curve.x + z + z**2, rtol=1e-6)


def test_a_column_can_be_both_a_group_and_a_number():
    model = "y ~ Normal(a[g] + b * g * x, 1); a[g], b ~ Normal(1, 1e-9)"
    curve = plots.lines(fs.prior(model, {"g": [2, 10], "x": [1, 2]}, draws=20)).data
    assert_allclose(curve["mean"], 1 + curve.group.astype(int) * curve.x)


def test_at_applies_to_the_fits_that_have_the_predictor():
    data = {"x": [0, 1], "w": [0, 1]}
    fits = {
        "small": exact("y ~ Normal(a + b * x, 1)", data),
        "large": exact("y ~ Normal(a * w + b * x, 1)", data),
    }
    curve = plots.lines(fits, at={"w": 9}).data
    assert_allclose(curve["mean"], curve.x + np.where(curve.panel == "large", 9, 1))
    with pytest.raises(fs.FitscoreError, match="`at` names 'v'"):
        plots.lines(fits, at={"v": 9})


def test_the_number_of_trials_is_not_taken_for_a_predictor():
    fit = exact("k ~ Binomial(n, p); logit(p) = a + b * x", {"n": [4, 8], "x": [0, 1]})
    assert plots.bands(fit).labels.caption == "Held fixed: n = 6"
    assert plots.bands(fit, "n").data.x.tolist() == [4, 5, 6, 7, 8]


def test_a_mean_that_overflows_is_not_replaced_by_its_logarithm():
    with pytest.raises(fs.FitscoreError, match="too large to draw"):
        plots.lines(exact("y ~ LogNormal(a + b * x, 50)", {"x": [0, 1]}))


def two_ways():
    rows = CARS.assign(g=["$b", "a"] * 25, load=np.arange(50) % 3)
    model = "y ~ Normal(a[g] + b * speed + 10 * load, 1); a[g], b ~ Normal(0, 9)"
    return rows, fs.fit(model, rows.rename(columns={"dist": "y"}), draws=500)


def test_a_category_can_run_along_the_axis():
    rows, fit = two_ways()
    plot = plots.bands(fit, "g", at={"speed": 10.5, "load": [0, 2]})
    new = {"g": plot.data.category, "speed": 10.5, "load": plot.data.group.astype(int)}
    assert plot.data.category.tolist() == ["$b", "a"] * 2
    assert_allclose(
        plot.data[["mean", "lower", "upper"]], fs.predict(fit, new, "mean").iloc[:, [0, 2, 3]]
    )
    assert points(plot).y.tolist() == rows.dist[rows.load != 1].tolist()
    assert {r"\$b", "a", "load"} <= texts(plot)
    with pytest.raises(fs.FitscoreError, match="leave out limits"):
        plots.lines(fit, "g", limits=(0, 1))


def test_several_values_get_a_curve_each_and_only_their_own_rows():
    rows, fit = two_ways()
    plot = plots.bands(fit, "speed", at={"load": [2, 1], "g": "a"})
    curves = plot.data.pivot(index="x", columns="group", values="mean")
    assert_allclose(curves["2"] - curves["1"], 10)
    kept = rows.query("g == 'a' and load > 0")
    assert points(plot).group.astype(int).tolist() == kept.load.tolist()
    nearest = points(plots.lines(fit, "load", at={"speed": [5.5, 20], "g": "a"}))
    assert (nearest.group == "20").tolist() == (rows.speed[rows.g == "a"] > 12.75).tolist()
    with pytest.raises(fs.FitscoreError, match="8 curves"):
        plots.bands(fit, "load", at={"speed": [5, 10, 15, 20]})


def test_coefficients_can_be_sorted_and_cut_short():
    draws = pd.DataFrame(np.add([1, -5, 0.1, 3], [[-1], [1]]), columns=list("abcd"))

    def from_the_top(**options):
        table = plots.coefficients(draws, **options).data
        return "".join(table.sort_values("position", ascending=False).parameter)

    assert from_the_top(sort=True) == "dacb"
    assert from_the_top(top=2) == "bd"
    assert from_the_top(top=3, sort=True) == "dab"


@pytest.mark.slow
def test_an_outcome_with_no_mean_is_drawn_by_its_median():
    fit = fs.fit("log(dist) ~ StudentT(4, a + b * speed, s)" + PRIORS, CARS, draws=1000)
    plot = plots.bands(fit)
    assert_allclose(plot.data["mean"].iloc[-1], np.exp(fit.draws.a + 25 * fit.draws.b).mean())
    assert "89% interval for the median" in texts(plot)
