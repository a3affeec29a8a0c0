"""Published MCMC numbers for McElreath, ch. 4, from Kurz's translation to brms.

brms puts the intercept's prior at the mean of every predictor, and reports the intercept at zero.
"""

from functools import partial

import fitscore as fs
import published
from published import Number

KURZ = "Kurz (2018), ch. 4"
ADULTS = fs.load("howell1").query("age >= 18")
UNIFORM, CAUCHY = "Uniform(0, 50)", "HalfCauchy(1)"


def height(prior_sd=20, sigma=CAUCHY, rows=352):
    model = f"height ~ Normal(mu, sigma); mu ~ Normal(178, {prior_sd}); sigma ~ {sigma}"
    return published.sample(model, ADULTS[:rows])


def line(sigma=UNIFORM, rows=352):
    model = "height ~ Normal(a + b * (weight - mean(weight)), sigma); a ~ Normal(178, 100); "
    return published.sample(f"{model} b ~ Normal(0, 10); sigma ~ {sigma}", ADULTS[:rows])


def uncentred():
    draws = line().draws
    return draws.assign(a=draws.a - draws.b * ADULTS.weight.mean())


def curve(degree):
    people = fs.load("howell1")
    z = (people.weight - people.weight.mean()) / people.weight.std()
    powers = z.to_numpy()[:, None] ** range(1, degree + 1)
    model = "y ~ Normal(a + X @ b, sigma); a ~ Normal(178, 100); b ~ Normal(0, 10); sigma ~ "
    draws = published.sample(
        model + CAUCHY, {"y": people.height, "X": powers - powers.mean(axis=0)}
    ).draws
    draws["a"] -= draws.filter(like="b[") @ powers.mean(axis=0)
    return draws.rename(columns={f"b[{i}]": f"b{i + 1}" for i in range(degree)})


def from_model(name, section):
    """Return a maker of the numbers of one of Kurz's models. All are printed to two decimals."""
    why = "Both values have Monte Carlo error."
    return partial(Number, place=f"Model {name}", section=section, why=why, decimals=2)


HEIGHT = from_model("b4.1_half_cauchy", "sec-mcmc-draws")
DOGMATIC = from_model("b4.2", "sec-mcmc-problems")
RAW, CENTRED = from_model("b4.3", "sec-mcmc-shape"), from_model("b4.4", "sec-mcmc-shape")
AT_FIFTY = from_model("b4.3", "sec-prediction-mean")
PARABOLA = from_model("b4.5", "sec-polynomials-parabola")


def moments(number, example, draws, printed):
    """List means, good to 0.15 sd, and sds, good to 10%."""
    numbers = []
    for name, (mean, sd) in printed.items():
        what = f"{example}, true posterior: {name}"
        numbers += [
            number(what, KURZ, mean, 0.15 * sd, lambda n=name: draws()[n].mean()),
            number(f"{what}, sd", KURZ, sd, 0.1 * sd, lambda n=name: draws()[n].std()),
        ]
    return numbers


def interval(number, what, bounds, printed, sd):
    return [
        number(f"{what}, {end} end", KURZ, printed[i], 0.3 * sd, lambda i=i: bounds()[i].item())
        for i, end in enumerate(["lower", "upper"])
    ]


def of_height(name, prob):
    return lambda: fs.percentile_interval(height().draws[name], prob)


def at_fifty(prob):
    return lambda: fs.hpdi(fs.link(line(), {"weight": [50]}), prob)


def correlation(number, example, draws, printed):
    what = f"{example}, true posterior: correlation of the first two parameters"
    return number(what, KURZ, printed, 0.05, lambda: draws().corr().iloc[0, 1])


NUMBERS = [
    *moments(
        HEIGHT,
        "Adult height",
        lambda: height().draws,
        {"mu": (154.60, 0.42), "sigma": (7.75, 0.29)},
    ),
    *interval(HEIGHT, "Adult height: 95% for mu", of_height("mu", 0.95), (153.80, 155.42), 0.42),
    *interval(HEIGHT, "Adult height: 89% for mu", of_height("mu", 0.89), (153.94, 155.27), 0.42),
    *interval(HEIGHT, "Adult height: 95% for sigma", of_height("sigma", 0.95), (7.21, 8.34), 0.29),
    *interval(HEIGHT, "Adult height: 89% for sigma", of_height("sigma", 0.89), (7.30, 8.24), 0.29),
    correlation(HEIGHT, "Adult height", lambda: height().draws, -0.02),
    *moments(
        DOGMATIC,
        "Dogmatic prior",
        lambda: height(0.1).draws,
        {"mu": (177.86, 0.10), "sigma": (24.63, 0.98)},
    ),
    *moments(
        RAW,
        "Height on weight",
        uncentred,
        {"a": (113.94, 1.89), "b": (0.90, 0.04), "sigma": (5.10, 0.20)},
    ),
    correlation(RAW, "Height on weight", uncentred, -0.99),
    *moments(CENTRED, "Height on centred weight", lambda: line().draws, {"a": (154.60, 0.27)}),
    correlation(CENTRED, "Height on centred weight", lambda: line().draws, 0.0),
    *interval(
        AT_FIFTY, "Mean height at 50 kg: narrowest 89%", at_fifty(0.89), (158.59, 159.68), 0.35
    ),
    *interval(
        AT_FIFTY, "Mean height at 50 kg: narrowest 95%", at_fifty(0.95), (158.46, 159.82), 0.35
    ),
    *moments(
        PARABOLA,
        "Parabola",
        partial(curve, 2),
        {"a": (146.67, 0.38), "b1": (21.40, 0.29), "b2": (-8.41, 0.28), "sigma": (5.77, 0.18)},
    ),
]
