"""Model text: as people type it, as they mistype it, and as it is shown."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from model_forms import make_data

import fitscore as fs

DATA = make_data()
LINES = [
    "y ~ Normal(mu, sigma)",
    "mu = a + b * x",
    "a, b ~ Normal(0, 2)",
    "sigma ~ Exponential(1)",
]
CLEAN = "\n".join(LINES)


@pytest.fixture(scope="module")
def expected():
    return fs.precis(fs.quap(CLEAN, DATA))


def test_lines_come_in_any_order(expected):
    for order in itertools.permutations(LINES):
        found = fs.precis(fs.quap("\n".join(order), DATA))
        pd.testing.assert_frame_equal(found.loc[expected.index], expected, rtol=1e-7)


@pytest.mark.parametrize(
    "text",
    [
        "\r\n".join(LINES),
        "\ufeff" + "\r".join(LINES),
        "\n\n\t" + "\n\n\t\t".join(line.replace(" ", "\t") for line in LINES) + "\n  ",
        "# a line (with a bracket\n" + "  # why? it's <- R^2 \n".join(LINES),
        ",\n".join(LINES) + ",",
        "; ".join(LINES),
        CLEAN.replace("a + b * x", "(a  # intercept\n\n   + b * x\n)"),
        CLEAN.replace("a + b * x", "a +\n b * x"),
        CLEAN.replace("a + b * x", "a\n + b * x"),
        CLEAN.replace("a + b * x", "a + \\\n b * x"),
        CLEAN.replace("(0, 2)", "(\n0,\n2,\n)").replace("a, b ~", "a, b, ~"),
        CLEAN.replace("(0, 2)", "(sigma=2.0, mu=0)").replace("(1)", "(lam=1e0)"),
        CLEAN.replace("~", "∼").replace("+ b * x", "− b × −x").replace(" ", "\u00a0"),
        CLEAN.replace("mu = a + b * x", "").replace("(mu,", "(x * b + a,"),
        CLEAN.replace("a + b * x", "a + slope; slope = b * x**1"),
    ],
)
def test_text_as_people_type_it(text, expected):
    pd.testing.assert_frame_equal(fs.precis(fs.quap(text, DATA)), expected, rtol=1e-7)


def test_greek_letters(expected):
    # The micro sign and the letter mu look alike, and keyboards give either.
    text = "y ~ Normal(\u00b5, σ); \u03bc = α + β₁ * ϕ; α, β1 ~ Normal(0, 2); σ ~ Exponential(1)"
    found = fs.precis(fs.quap(text, {"y": DATA["y"], "ϕ": DATA["x"]}))
    assert list(found.index) == ["α", "β1", "σ"]
    np.testing.assert_allclose(found, expected, rtol=1e-7)


def test_constants_come_with_the_text_or_the_data(expected):
    text = CLEAN.replace("(0, 2)", "(0, s)")
    for fit in fs.quap(fs.Model(text, s=2), DATA), fs.quap(text, DATA | {"s": 2}):
        pd.testing.assert_frame_equal(fs.precis(fit), expected)
    assert fs.quap(fs.Model(text, s=0.01), DATA).coef["b"] < 0.05


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b * x", "b * xx", r"Line 2 .*'xx' is not in the data.*Did you mean 'x'"),
        ("mu, sigma", "mu, sgima", r"Line 1 .*'sgima'.*Did you mean 'sigma'"),
        ("a, b ~", "a ~", r"Line 2 .*'b'.*no prior.*b ~ Normal"),
        ("a, b ~", "a, b, c ~", r"Line 3 .*'c' has a prior but is unused"),
        ("sigma", "w", r"Line 4 .*'w' is both a name in the data and a parameter"),
        ("y ~", "yy ~", r"Line 1 .*outcome 'yy' is not in the data.*Did you mean 'y'"),
        ("b * x", "b * m; m = mu + 1", r"circular: m.* -> m"),
        ("(0, 2)", "(0, sigma); c ~ Normal(c, 1)", r"'c' is circular"),
        ("a, b ~", "a[group], b ~", r"Line 2 .*Write `a\[group\]`"),
        ("a + b", "a[group] + b", r"Line 2 .*declare it there as `a\[group\]`"),
        ("b * x", "b * x[i]", r"Line 2 .*write just `x`"),
        ("b * x", "b[0] * x", r"Line 2 .*name of one column"),
        ("mu =", "mu <-", r"Line 2 .*write `=`"),
        ("Normal(mu", "dnorm(mu", r"Line 1 .*'dnorm' is R's name.*Normal\(mu, sigma\)"),
        ("b * x", "b * x^2", r"Line 2 .*`\*\*`"),
        ("b * x", "b * weight.s", r"Line 2 .*'weight_s'"),
        ("b * x", "b * np.log(x)", r"Line 2 .*no prefix"),
        ("mu", "lambda", r"Line 1 .*'lambda' is a reserved word.*lam"),
        ("Normal(mu", "normal(mu", r"Line 1 .*Did you mean 'Normal'"),
        ("(0, 2)", "(0)", r"Line 3 .*takes 2 argument"),
        ("(0, 2)", "(0, sd=2)", r"Line 3 .*'sd' is unknown.*Normal\(mu, sigma\)"),
        ("(0, 2)", "(0, -2)", r"Line 3 .*sigma must be positive"),
        ("(0, 2)", "(0, w)", r"Line 3 .*'w' has 120 values.*mean\(w\)"),
        ("(0, 2)", "(0, 2", r"Line 3 .*brackets"),
        ("b * x", "b x", r"Line 2 .*missing operator"),
        ("b * x", "b * log(x)", r"Line 2 .*`log\(x\)` is nan in rows"),
        ("b * x", "b * (x - mean(a))", r"'a' is a parameter, but mean"),
        ("b * x", "b * X", r"Line 2 .*`X @ b`"),
        ("b * x", "x @ b", r"Line 2 .*used as a matrix"),
        ("b * x", "X @ b + b", r"'b' has a value for each column of X"),
        ("b * x", "b * std(x)", r"Line 2 .*Did you mean 'sd'"),
        ("y ~", "exp(y) ~", r"Line 1 .*log, log10 or sqrt"),
        ("mu =", "probit(mu) =", r"Line 2 .*logit or log"),
        ("mu =", "a =", r"Line 3 .*'a' is already given on line 2"),
        ("Exponential(1)", "Poisson(1)", r"Line 4 .*continuous prior"),
        ("Exponential(1)", "Uniform(5, 1)", r"Line 4 .*lower limit must be below"),
        ("Exponential(1)", "Uniform(-5, -1)", r"Line 4 .*positive"),
        ("b * x", "__import__('os')", r"Line 2 .*not part of the model language"),
        ("b * x", "b * " + "(" * 3000 + "x" + ")" * 3000, r"Line 2 .*nested too deeply"),
        ("b * x", "b * " + "-" * 3000 + "x", r"Line 2 .*nested too deeply"),
        ("b * x", "b * x" + " + x" * 300_000, r"limit is 100,000"),
        (CLEAN, "# nothing yet", r"no likelihood"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_name_the_line_and_the_cure(old, new, message):
    with pytest.raises(fs.FitscoreError, match=message):
        fs.quap(CLEAN.replace(old, new), DATA)


def test_constants_must_be_used_and_unambiguous():
    with pytest.raises(fs.FitscoreError, match="does not use the constant 'xs'"):
        fs.Model(CLEAN, xs=1)
    with pytest.raises(fs.FitscoreError, match="both here and as a constant"):
        fs.Model(CLEAN, sigma=1)
    with pytest.raises(fs.FitscoreError, match="both a constant of the model and in the data"):
        fs.quap(fs.Model(CLEAN, x=1), DATA)


@pytest.mark.slow
def test_a_sum_of_hundreds_of_terms_fits_shows_and_pickles():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(700, 600)), rng.normal(size=700)
    names = [f"b{j}" for j in range(600)]
    mean = " + ".join(f"b{j} * x{j}" for j in range(600))
    model = fs.Model(f"y ~ Normal({mean}, 1); {', '.join(names)} ~ Normal(0, 1)")
    fit = fs.quap(model, {"y": y} | {f"x{j}": X[:, j] for j in range(600)}, draws=5)
    ridge = np.linalg.solve(X.T @ X + np.eye(600), X.T @ y)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).coef, ridge, atol=1e-9)
    assert "b_{599}" in model._repr_latex_()


def test_typeset_display():
    model = fs.Model(
        "a_b ~ Binomial(n, p); logit(p) = alpha[dept] - beta_age * (my_age - mean(my_age))**2 / s;"
        "alpha[dept], beta_age ~ Normal(0, 1.5)",
        s=10,
    )
    assert model._repr_latex_().splitlines() == [
        "$$",
        r"\begin{aligned}",
        r"\text{a\_b} &\sim \operatorname{Binomial}(n,\ p) \\",
        r"\operatorname{logit}(p) &= {\alpha}_{[\text{dept}]} - \frac{\beta_{\text{age}} \, "
        r"{(\text{my\_age} - \overline{\text{my\_age}})}^{2}}{s} \\",
        r"{\alpha}_{[\text{dept}]}, \beta_{\text{age}} &\sim \operatorname{Normal}(0,\ 1.5) \\",
        "s &= 10",
        r"\end{aligned}",
        "$$",
    ]


def test_display_keeps_the_brackets_that_matter():
    shown = fs.Model("y ~ Normal(a - (b - x) * -x, (-2)**a); a, b ~ Flat()")._repr_latex_()
    assert r"a - (b - x) \, (-x),\ {(-2)}^{a}" in shown
