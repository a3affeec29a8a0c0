"""Whether chains can be trusted: the numbers, from ArviZ, and what to do about bad ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitscore.arrays import FloatArray
from fitscore.cache import Arrays
from fitscore.errors import listing
from fitscore.fitting.nuts.settings import Settings

# The limits of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
HIGHEST_RHAT = 1.01
LEAST_ESS = 400


@dataclass(frozen=True)
class Finding:
    """Something wrong with a run, and what might cure it in the settings and in the model."""

    fault: str
    tuning: str
    modelling: str

    def with_cures(self) -> str:
        if not self.tuning:
            return self.with_model_cure()
        return f"{self.fault} {self.tuning} If that fails, {self.modelling}"

    def with_model_cure(self) -> str:
        return f"{self.fault} {self.modelling[0].upper()}{self.modelling[1:]}"


def findings_of(
    run: Arrays, labels: Sequence[str], settings: Settings, centred: Collection[str] = ()
) -> list[Finding]:
    """List what is wrong with a run. `centred` names what could still be written non-centred."""
    slow = _disagreement(run, labels) or _scarcity(run, labels)
    if slow and (share := run["reached_max_treedepth"].mean()) > 0.01:
        deeper = (
            f"{share:.0%} of the paths were cut short at the maximum tree depth, so raise "
            f"max_treedepth from {settings.max_treedepth}."
        )
        slow = replace(slow, tuning=f"{slow.tuning} {deeper}")
    missed = _missed_mode(run, labels) or _overlooked(run)
    return [x for x in (_divergences(run, settings, centred), missed, slow) if x]


def has_missed_a_peak(run: Arrays) -> bool:
    return bool(run["missed_mode"].size or run["overlooked"].size)


def judged(run: Arrays) -> tuple[FloatArray, FloatArray]:
    """Return each parameter's R-hat and least effective size, at their worst where undefined."""
    values = run["values"]
    # The diagonal of a correlation matrix, say, never moves. If nothing does, the chain is stuck.
    with np.errstate(all="ignore"):
        fixed = np.ptp(values, axis=(0, 1)) <= 1e-14 * np.abs(values[0, 0])
    fixed &= not fixed.all()
    r_hat = np.nan_to_num(run["r_hat"], nan=np.inf, posinf=np.inf)
    sizes = np.nan_to_num(np.minimum(run["ess_bulk"], run["ess_tail"]))
    return np.where(fixed, 1.0, r_hat), np.where(fixed, np.inf, sizes)


def assurance_of(run: Arrays) -> str:
    r_hat, sizes = judged(run)
    return (
        f"The sampling looks sound: no divergences, R-hat at most {r_hat.max():.3f}, and at least "
        f"{sizes.min():,.0f} effective draws."
    )


def _divergences(run: Arrays, settings: Settings, centred: Collection[str]) -> Finding | None:
    if not (count := int(run["diverging"].sum())):
        return None
    higher = settings.smaller_steps()
    rewrite = (
        f", or non-centre {listing(map(repr, sorted(centred)))}: `a ~ Normal(m, tau)` becomes "
        "`a = m + z * tau` with `z ~ Normal(0, 1)`. fit does that by itself"
    )
    return Finding(
        f"{count:,} of {run['diverging'].size:,} draws ended in a divergence: the sampler could "
        "not follow the posterior somewhere, and may have left that part out.",
        f"Raise target_accept to {higher}." if higher else "",
        f"narrow the priors, above all the heavy tails of any scale{rewrite if centred else ''}.",
    )


def _missed_mode(run: Arrays, labels: Sequence[str]) -> Finding | None:
    if not (mode := run["missed_mode"]).size:
        return None
    draws = run["values"].reshape(-1, len(labels))
    with np.errstate(all="ignore"):
        worst = int(np.argmax(np.abs(mode - draws.mean(axis=0)) / draws.std(axis=0)))
    return Finding(
        f"The posterior has another mode, near {labels[worst]} = {mode[worst]:.3g}, that the "
        "chains missed.",
        "Use fit, which can draw from all of them.",
        "use priors that rule out the modes you do not mean.",
    )


def _overlooked(run: Arrays) -> Finding | None:
    if not (names := run["overlooked"].tolist()):
        return None
    return Finding(
        f"One of the columns {listing(map(repr, names))} is almost determined by the rest, but "
        "what is left of it predicts the outcome. That takes large, opposite coefficients, which "
        "the prior resists and the chains may have missed.",
        "",
        "replace one of those columns by its difference from the rest, or by its residuals from "
        "a regression on them.",
    )


def _worst(scores: FloatArray, limit: float, labels: Sequence[str]) -> str:
    """Name the parameters whose score is above the limit, the worst first."""
    order = np.argsort(-scores, kind="stable")
    return listing([labels[i] for i in order if scores[i] > limit], most=4)


def _disagreement(run: Arrays, labels: Sequence[str]) -> Finding | None:
    r_hat = judged(run)[0]
    if not (names := _worst(r_hat, HIGHEST_RHAT, labels)):
        return None
    return Finding(
        f"The chains disagree about {names}: R-hat reaches {r_hat.max():.3f}, and should be at "
        f"most {HIGHEST_RHAT}.",
        "Raise tune and draws.",
        "centre and scale the predictors, drop any redundant one, or narrow the priors (a Flat one "
        "may leave no posterior at all). Chains that stay apart have found separate modes.",
    )


def _scarcity(run: Arrays, labels: Sequence[str]) -> Finding | None:
    sizes = judged(run)[1]
    if not (names := _worst(-sizes, -LEAST_ESS, labels)):
        return None
    return Finding(
        f"The effective sample size of {names} is as low as {sizes.min():.0f}, and should be at "
        f"least {LEAST_ESS}.",
        "Raise draws.",
        "centre and scale the predictors.",
    )
