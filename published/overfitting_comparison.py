"""Published numbers for the second half of McElreath, ch. 7: comparisons, outliers and MCMC."""

import warnings
from functools import cache, partial

import fitscore as fs
import published
from published import Number

NOTES = "Hench's notes, ch. 7"
BRMS = "Hench's notes, ch. 7, by brms"

INFLATED = (
    "These are on the deviance scale, -2 times our chapters' elpd, and score the draws of the "
    "normal approximation (correct=False). It draws small values of sigma too often, which "
    "inflates the penalty and its noise. Our chapters score the true posterior, a little better."
)
AT_MODE = "These are at the posterior's mode. Our chapters show its means."
BY_FIT = "Ours are from fit, which draws from the same posterior without chains."

NORMAL, STUDENT = "Normal(mu, sigma)", "StudentT(2, mu, sigma)"
PLANTS = {
    "treatment + fungus": """
        p = a + b_T * treatment + b_F * fungus; a ~ LogNormal(0, 0.2); b_T, b_F ~ Normal(0, 0.5)
    """,
    "treatment": "p = a + b_T * treatment; a ~ LogNormal(0, 0.2); b_T ~ Normal(0, 0.5)",
    "neither": "p = a; a ~ LogNormal(0, 0.25)",
}
DIVORCE = {"Divorce": "D", "MedianAgeMarriage": "age", "Marriage": "rate"}
CARS = """
    dist ~ Normal(a + b * speed, sigma)
    a ~ Normal(0, 100); b ~ Normal(0, 10); sigma ~ Exponential(1)
"""


def quietly(function, *args, **options):
    """Most of these examples have an influential row on purpose, and the scores say so."""
    with warnings.catch_warnings(action="ignore", category=fs.FitscoreWarning):
        return function(*args, **options)


def linear(likelihood=NORMAL, intercept_sd=0.2):
    return f"""
        y ~ {likelihood}; mu = a + X @ b
        a ~ Normal(0, {intercept_sd}); b ~ Normal(0, 0.5); sigma ~ Exponential(1)
    """


@cache
def plants(name, method=fs.quap):
    model = f"h1 ~ Normal(h0 * p, sigma); sigma ~ Exponential(1)\n{PLANTS[name]}"
    return method(model, fs.sim_plants(), draws=10_000)


@cache
def divorce(name, likelihood=NORMAL, method=fs.quap):
    states = fs.load("waffle_divorce").set_index("Location")
    z = fs.standardize(states[list(DIVORCE)].rename(columns=DIVORCE))
    return method(linear(likelihood), {"y": z.D, "X": z[name.split(" + ")]}, draws=4000)


@cache
def happiness(intercept):
    adults = fs.sim_happiness().query("age >= 18").eval("A = (age - 18) / 47")
    model = f"""
        happiness ~ Normal({intercept} + b * A, sigma)
        {intercept} ~ Normal(0, 1); b ~ Normal(0, 2); sigma ~ Exponential(1)
    """
    return fs.quap(model, adults)


@cache
def laffer(shape, likelihood=NORMAL):
    countries = fs.load("laffer")
    data = {"y": fs.standardize(countries.tax_revenue)}
    if shape == "flat":
        return fs.quap(f"y ~ {likelihood}; mu ~ Normal(0, 0.2); sigma ~ Exponential(1)", data)
    if shape == "spline":
        return fs.quap(linear(likelihood, 0.5), data | {"X": fs.bspline(countries.tax_rate, 5)})
    powers = fs.polynomial(countries.tax_rate, {"line": 1, "parabola": 2}[shape])
    return fs.quap(linear(likelihood), data | {"X": powers})


@cache
def foxes(name):
    animals = fs.load("foxes").rename(columns={"avgfood": "food", "groupsize": "size"})
    z = fs.standardize(animals[["weight", "food", "size", "area"]])
    return fs.quap(linear(), {"y": z.weight, "X": z[name.split(" + ")]})


def sampled_cars():
    return published.sample(CARS, fs.load("cars"), draws=4000)


def sampled_divorce(name):
    return divorce(name, method=published.sample)


def plant_gap_se(first, second):
    fits = {name: plants(name) for name in (first, second)}
    return quietly(fs.pairwise_se, fits, "waic", correct=False).at[first, second]


def each(template, source, published, tolerance, compute, **details):
    """Return a number for each entry of `published`, whose key goes to `template` and `compute`."""
    return [
        Number(template.format(key), source, value, tolerance, partial(compute, key), **details)
        for key, value in published.items()
    ]


def uncorrected(criterion, fit):
    return quietly(criterion, fit, correct=False)


FULL, BOTH = "treatment + fungus", "age + rate"

PLANTS_IN_NOTES = {"place": "Model mis-selection", "section": "sec-comparing-table"}
OUTLIERS = "Outliers and other illusions"

NUMBERS = [
    *each(
        "Plants, {0[0]}: mode of {0[1]}",
        "Hench's notes, ch. 6",
        {
            (FULL, "a"): 1.48,
            (FULL, "b_T"): 0.0,
            (FULL, "b_F"): -0.27,
            (FULL, "sigma"): 1.41,
            ("treatment", "b_T"): 0.08,
        },
        0.01,
        lambda key: plants(key[0]).coef[key[1]],
        place="The fungus models",
        section="sec-comparing-causes",
        why=AT_MODE,
        decimals=2,
    ),
    *each(
        "Plants, {}: WAIC, uncorrected",
        NOTES,
        {FULL: 361.5, "treatment": 403, "neither": 406},
        1,
        lambda name: uncorrected(fs.waic, plants(name)).deviance,
        why=INFLATED,
        **PLANTS_IN_NOTES,
    ),
    Number(
        "Plants, treatment + fungus: WAIC penalty, uncorrected",
        NOTES,
        3.55,
        0.5,
        lambda: uncorrected(fs.waic, plants(FULL)).penalty,
        why="Published from 1,000 draws of the normal approximation, so the decimals are noisy.",
        **PLANTS_IN_NOTES,
    ),
    *each(
        "Plants: standard error of the gap from {0[0]} to {0[1]}, uncorrected",
        NOTES,
        {(FULL, "treatment"): 10.49, (FULL, "neither"): 12.22, ("treatment", "neither"): 4.86},
        0.3,
        lambda pair: plant_gap_se(*pair),
        why=INFLATED,
        **PLANTS_IN_NOTES,
    ),
    *each(
        "Divorce, {}: WAIC, uncorrected",
        NOTES,
        {"age": 127, BOTH: 129, "rate": 141},
        1.5,
        lambda name: uncorrected(fs.waic, divorce(name)).deviance,
        place=OUTLIERS,
        section="sec-comparing-divorce",
        why=INFLATED,
    ),
    *each(
        "Divorce, Student-t: mode of {}",
        NOTES,
        {"b[age]": -0.70, "b[rate]": 0.0, "sigma": 0.55},
        0.01,
        lambda parameter: divorce(BOTH, STUDENT).coef[parameter],
        place=OUTLIERS,
        section="sec-outliers-student",
        why=AT_MODE,
        decimals=2,
    ),
    *each(
        "Divorce, {}: PSIS, uncorrected",
        NOTES,
        {BOTH: 130.2, "Student-t": 133.7},
        1.5,
        lambda name: (
            uncorrected(fs.psis, divorce(BOTH, NORMAL if name == BOTH else STUDENT)).deviance
        ),
        place=OUTLIERS,
        section="sec-outliers-student",
        why=INFLATED,
    ),
    *each(
        "Happiness, age + marriage: mode of {}",
        "McElreath (2020), ch. 6",
        {"a[0]": -0.23, "a[1]": 1.26, "b": -0.75, "sigma": 0.99},
        0.01,
        lambda parameter: happiness("a[married]").coef[parameter],
        place="Model m6.9",
        section="sec-score-exercises-cause",
        why="Our exercise writes this model as a formula, with its default priors.",
    ),
    *each(
        "Cars: WAIC's {}, true posterior",
        BRMS,
        {"lppd": -206.62, "penalty": 4.08, "deviance": 421.4},
        0.6,
        lambda part: getattr(quietly(fs.waic, sampled_cars()), part),
        place="WAIC calculation",
        section="sec-waic-waic",
    ),
    *each(
        "Divorce, {}: PSIS elpd, true posterior",
        BRMS,
        {"age": -63.0, BOTH: -63.8, "rate": -69.7},
        0.4,
        lambda name: quietly(fs.psis, sampled_divorce(name)).elpd,
        place=OUTLIERS,
        section="sec-by-mcmc-divorce",
        decimals=1,
    ),
    *each(
        "Divorce, {}: Bayesian R², true posterior",
        BRMS,
        {"age": 0.326, BOTH: 0.329, "rate": 0.130},
        0.01,
        lambda name: fs.bayes_r2(sampled_divorce(name), variance="residual").mean(),
        place="brms R²",
        section="sec-by-mcmc-r2",
        why="These use the variance of the residuals, as brms did. Our chapter uses sigma squared.",
        decimals=3,
    ),
    *each(
        "Plants, {}: WAIC elpd",
        BRMS,
        {FULL: -180.7, "treatment": -201.3, "neither": -203.0},
        0.4,
        lambda name: quietly(fs.waic, plants(name, fs.fit)).elpd,
        why=BY_FIT,
        decimals=1,
        **PLANTS_IN_NOTES,
    ),
    Number(
        "Divorce, Student-t: WAIC elpd",
        BRMS,
        -66.4,
        0.4,
        lambda: quietly(fs.waic, divorce(BOTH, STUDENT, fs.fit)).elpd,
        place=OUTLIERS,
        section="sec-outliers-student",
        why=BY_FIT,
    ),
    *each(
        "Laffer curve, {}: WAIC, uncorrected",
        NOTES,
        {"flat": 90.05, "line": 89.18, "parabola": 89.46, "spline": 90.67},
        3,
        lambda shape: uncorrected(fs.waic, laffer(shape)).deviance,
        downloads="laffer",
        place="Homework H1",
        section="sec-exercises-data-laffer",
        why=f"{INFLATED} Here the noise is as large as the gaps between the models.",
    ),
    *each(
        "Foxes, {}: WAIC, uncorrected",
        NOTES,
        {
            "food + size + area": 323.46,
            "food + size": 323.77,
            "size + area": 324.26,
            "food": 333.54,
            "area": 333.89,
        },
        1,
        lambda name: uncorrected(fs.waic, foxes(name)).deviance,
        downloads="foxes",
        place="Homework H5",
        section="sec-exercises-data-foxes",
        why=INFLATED,
    ),
]
