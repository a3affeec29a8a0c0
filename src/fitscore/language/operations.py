"""The NumPy function behind each operation that an expression can hold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

# An array, or a number that broadcasts against one.
type Value = Any


def inv_logit(x: Value) -> Value:
    # NumPy's exp is vectorised, which makes this several times faster than special.expit.
    return 1 / (1 + np.exp(-x))


def softplus(x: Value) -> Value:
    """Return log(1 + exp(x)) without overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def trigamma(x: Value) -> Value:
    if np.size(x) < 256:
        return special.zeta(2, x)
    # Ten times faster than zeta on long arrays: step up by 8, then use the asymptotic series.
    inverse = 1 / (x + 8)
    series = np.polyval([5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6, 1], inverse**2)
    return inverse * (series + inverse / 2) + sum(1 / np.square(x + k) for k in range(8))


def _is_stuck(base: Value) -> Value:
    return (base == 0) | (base == np.inf)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "neg": np.negative,
    "square": np.square,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "inv_logit": inv_logit,
    "take": lambda vector, codes: vector[codes],
    "matmul": np.matmul,
    "sum": lambda vector: np.sum(vector, axis=0),
    # The rest come only from densities and their derivatives.
    "log1p": np.log1p,
    "softplus": softplus,
    "abs": np.abs,
    "sign": np.sign,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "gammaln": special.gammaln,
    "digamma": special.digamma,
    "trigamma": trigamma,
    "xlogy": special.xlogy,
    "ratio": lambda x, y: np.where(x == 0, 0.0, np.divide(x, y)),
    # A base of 0 or infinity comes from the data, as a dose of 0 does. No parameter moves it, so
    # its power has no slope, where the usual rules would multiply 0 by infinity.
    "log_or_zero": lambda x: np.log(np.where(_is_stuck(x), 1.0, x)),
    "pow_or_zero": lambda x, y: np.where(_is_stuck(x), 0.0, np.power(x, y)),
    # These turn an impossible value into NaN, which then spreads to the log density.
    "if_positive": lambda x: np.where(x > 0, x, np.nan),
    "if_between": lambda x, lower, upper: np.where((x >= lower) & (x <= upper), x, np.nan),
    # Zero inside the support, minus infinity outside it.
    "log_between": lambda x, lower, upper: np.where((x >= lower) & (x <= upper), 0.0, -np.inf),
}
