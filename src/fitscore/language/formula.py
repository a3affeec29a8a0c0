"""`Formula`: a regression in one line, which writes a `Model` when it meets its data."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from fitscore.errors import (
    FitscoreError,
    check_count,
    listing,
    refusing_weights,
    suggestion,
)
from fitscore.inputs.columns import Data, Named
from fitscore.language.formula_terms import read
from fitscore.language.formula_writer import FAMILIES, Writer
from fitscore.language.model import Model, model_of_text

_PRIORS = ("weak", "shared", "horseshoe", "r2d2")
_OTHER_NAMES = {
    "gaussian": "normal",
    "t": "student",
    "logistic": "bernoulli",
    "logit": "bernoulli",
    "hs": "horseshoe",
    "ridge": "shared",
}


@dataclass(frozen=True, repr=False)
class Formula:
    """A regression in one line, with priors that suit the units of its data.

    It is accepted wherever a model is. Given data, it writes an ordinary `Model`, which
    ``fit.model`` shows and which you can copy and change. Coefficients are reported in the units
    and under the names of the terms, and new data are always raw rows. A formula is read, and
    never run as code.

    Parameters
    ----------
    text
        The outcome, or its `log`, `log10` or `sqrt`; then `~` and terms joined by ``+ - : *``.
        A term is a column (in backticks, if its name needs them), ``.`` for all the others,
        ``C(x)``, ``I(x**2)``, ``log(x)``, ``scale(x)``, ``center(x)``, ``poly(x, 3)``,
        ``bs(x, df=6)`` or ``offset(log(t))``. ``0 +`` drops the intercept. ``(1 | g)`` gives each
        group its own intercept, ``(1 + x | g)`` a correlated slope too, and ``(1 + x || g)`` an
        independent one. Text, boolean and categorical columns are coded against their first level.
    family
        "normal", "student", "lognormal", "gamma", "bernoulli", "binomial", "poisson" or
        "negative_binomial". Under "bernoulli", an outcome of text models its second level.
    prior
        On the coefficients. "weak" is rstanarm's default. For many predictors, "shared" expects
        many small effects, "horseshoe" a few large ones, and "r2d2" learns R² and how to share it.
    r2
        For those three, the share of the variance that you expect the predictors to explain.
    relevant
        For "horseshoe", how many columns you expect to matter; by default, a fifth of the terms.
    trials
        For "binomial", the column that holds each row's number of trials, or that number.

    Examples
    --------
    >>> import fitscore as fs
    >>> adults = fs.load("howell1").query("age >= 18")
    >>> fit = fs.quap(Formula("height ~ weight + male"), adults)
    >>> fit.coef.round(1)
    Intercept    122.7
    weight         0.6
    male           6.5
    sigma          4.3
    dtype: float64
    >>> fit.model
    height ~ Normal(mu, sigma)
    mu = a + center(X) @ b
    X = columns(weight, male)
    Intercept = a - sum(mean(X) * b)
    a ~ Normal(mean(height), 2.5 * sd(height))
    b ~ Normal(0, 2.5 * sd(height) / sd(X))
    sigma ~ Exponential(1 / sd(height))
    """

    text: str
    family: str = "normal"
    prior: str = "weak"
    r2: float = 0.3
    relevant: float | None = None
    trials: str | int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise FitscoreError(
                f"A formula is text, such as 'y ~ x + g', but this is a {type(self.text).__name__}."
            )
        _check_choice("family", self.family, list(FAMILIES))
        _check_choice("prior", self.prior, list(_PRIORS))
        self._settle_numbers()
        if self.prior == "weak" and self.r2 != Formula.r2:
            raise FitscoreError(
                "Weak priors take no r2. Add prior='shared', 'horseshoe' or 'r2d2'."
            )
        if self.prior != "horseshoe" and self.relevant is not None:
            raise FitscoreError("Only the horseshoe takes `relevant`. Add prior='horseshoe'.")
        reading = read(self.text)
        if (self.family == "binomial") != (self.trials is not None):
            raise FitscoreError(
                "family='binomial' and trials='n' go together, where the column n counts each "
                "row's trials. For one yes or no in each row, use family='bernoulli' alone."
            )
        if reading.transform and self.family not in ("normal", "student"):
            raise reading.line.error(
                f"family='{self.family}' models the outcome as it is. Take away the "
                f"{reading.transform}, or use family='normal'."
            )

    def _settle_numbers(self) -> None:
        """Check the numbers, and keep them as Python's own, which print and save plainly."""
        for name, most, wording in [
            ("r2", 1, "between 0 and 1 (0.3 for 30%)"),
            ("relevant", math.inf, "above 0"),
        ]:
            if (value := getattr(self, name)) is not None or name == "r2":
                if not isinstance(value, Real) or not 0 < float(value) < most:
                    raise FitscoreError(f"{name} must lie {wording}, but it is {value!r}.")
                object.__setattr__(self, name, float(value))
        if isinstance(self.trials, Real):
            object.__setattr__(self, "trials", check_count("trials", self.trials))
        elif not isinstance(self.trials, str | None):
            raise FitscoreError("trials takes the name of a column, as in trials='n', or a number.")

    def model(self, data: Data) -> Model:
        """Return the model that this formula writes for some data, without fitting it."""
        return Writer(self, Named(data)).model()

    def to_pymc(self, data: Data) -> Any:
        """Return that model, with its data, as an ordinary `pymc.Model`."""
        return self.model(data).to_pymc(data)

    def __repr__(self) -> str:
        options = [
            f", {field.name}={getattr(self, field.name)!r}"
            for field in fields(self)[1:]
            if getattr(self, field.name) != field.default
        ]
        return f"Formula({self.text!r}{''.join(options)})"


Formula.__init__ = refusing_weights(Formula.__init__)  # type: ignore[method-assign]


def _check_choice(option: str, value: object, choices: list[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        meant = _OTHER_NAMES.get(str(value).lower(), str(value))
        raise FitscoreError(
            f"{option} cannot be {value!r}.{suggestion(meant, choices)} "
            f"The choices are {listing(choices)}."
        )


def as_model(model: Model | Formula | str, data: Data) -> Model:
    """Return a model in our language, for whichever form the user gave."""
    return model.model(data) if isinstance(model, Formula) else model_of_text(model)
