"""`Horseshoe` and `R2D2`, each of which stands for a few ordinary lines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fitscore.errors import FitscoreError
from fitscore.language.quoting import bare, word_for

ARGUMENTS = {"Horseshoe": ("relevant", "r2"), "R2D2": ("mean", "precision")}


@dataclass(frozen=True)
class Outcome:
    """What sets the size of a coefficient, as the text of expressions.

    In a model, a refit learns these from its own rows. `shared_scale` and `horseshoe_scales`
    evaluate them once.
    """

    # The outcome, on the scale of the link if that is the identity; for trials, their share.
    y: str
    link: str
    # The likelihood's own scale, if it has one that is the same for every row.
    sigma: str | None = None
    is_poisson: bool = False

    def explained(self, r2: str) -> str:
        """The sd of a linear predictor that explains the share `r2` of the variance."""
        if self.link == "logit":
            return f"logit_sd(mean({self.y}), {r2})"
        if self.link == "log":
            return f"sqrt(log(1 + {r2} * (sd({self.y}) / mean({self.y}))**2))"
        return f"sd({self.y}) * sqrt({r2})"

    @property
    def noise(self) -> str:
        """The sd of one row's noise, on the scale of the link."""
        mean = f"mean({self.y})"
        if self.link == "logit":
            return f"(1 / sqrt({mean} * (1 - {mean})))"
        if self.link == "log":
            return f"(1 / sqrt({mean}))" if self.is_poisson else f"(sd({self.y}) / {mean})"
        return self.sigma or f"sd({self.y})"


def logit_sd(mean: float, r2: float) -> float:
    """Find the normal log odds whose probability has this mean, and explains the share `r2`."""
    from scipy.optimize import brentq
    from scipy.special import expit

    z = np.linspace(-8, 8, 2001)
    weights = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()

    def excess(sd: float) -> float:
        reach = 40 + 8 * sd
        centre = brentq(lambda a: float(weights @ expit(a + sd * z)) - mean, -reach, reach)
        return float(weights @ (expit(centre + sd * z) - mean) ** 2) / (mean * (1 - mean)) - r2

    if excess(100) < 0:
        raise FitscoreError(f"r2 = {r2} would leave a yes-or-no outcome no doubt. Guess lower.")
    return float(brentq(excess, 0, 100))


def lines_for(
    prior: str,
    arguments: Sequence[str],
    b: str,
    matrix: str,
    *,
    is_scaled: bool,
    outcome: Outcome,
    fresh: Callable[[str], str],
) -> list[str]:
    """Write out a prior on the coefficients `b` of a matrix, whose columns may have any units."""

    def own(*parts: str) -> list[str]:
        return [word_for(fresh(f"{bare(b)}_{part}")) for part in parts]

    units = "" if is_scaled else f" / sd({matrix})"
    if prior == "Horseshoe":
        relevant, r2 = arguments
        z, lam, tau, g, c, v = own("z", "lam", "tau", "g", "c", "v")
        return [
            f"{b} = {z} * {tau} * {lam} * {c} / sqrt({c}**2 + {tau}**2 * {lam}**2){units}",
            f"{z}[{matrix}] ~ Normal(0, 1)",
            f"{lam}[{matrix}] ~ HalfCauchy(1)",
            f"{tau} = {g} * {outcome.noise} / sqrt(nrow({matrix}))",
            f"{g} ~ HalfCauchy({relevant} / (ncol({matrix}) - {relevant}))",
            f"{c} = {outcome.explained(r2)} * sqrt({v} / {relevant})",
            f"{v} ~ InverseGamma(2, 2)",
        ]
    mean, precision = arguments
    z, share, tau, r2 = own("z", "share", "tau", "r2")
    # Off the identity link, the noise that would leave the mean R² to the predictors.
    noise = outcome.noise
    if outcome.link:
        noise = f"{outcome.explained(mean)} * sqrt(1 / {mean} - 1)"
    return [
        f"{b} = {z} * {tau} * sqrt({share} / sum({share})){units}",
        f"{z}[{matrix}] ~ Normal(0, 1)",
        f"{share}[{matrix}] ~ Exponential(1)",
        f"{tau} = {noise} * sqrt({r2} / (1 - {r2}))",
        f"{r2} ~ Beta({mean} * {precision}, (1 - {mean}) * {precision})",
    ]
