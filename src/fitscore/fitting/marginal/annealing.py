"""A proposal for many scales, where each coefficient has its own, as under a horseshoe.

A peak would mislead there: of two similar columns, it gives all the credit to one. So the proposal
starts as wide as the prior and narrows in steps, each of which keeps a fifth of its points in play.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from fitscore.arrays import BoolArray, FloatArray
from fitscore.fitting.importance.proposals import effective_size, tempered
from fitscore.fitting.marginal.conditional import Conditional
from fitscore.fitting.marginal.design import Design
from fitscore.fitting.marginal.form import NoFormError
from fitscore.fitting.marginal.joint import GeneralJoint, NormalJoint
from fitscore.fitting.marginal.overlooked import DRAWS, Overlooked, overlooked
from fitscore.fitting.marginal.peaks import Landmark, ascend
from fitscore.fitting.marginal.scale_proposal import Copula, ScaleProposal
from fitscore.fitting.marginal.term_columns import dense
from fitscore.progress import progress

# This far up on the log scale, a prior barely shrinks.
_UNSHRUNK = 8.0
_MOST_ROUNDS, _MOST_PEAKS = 30, 6

# Marks the points that belong to one peak.
type Side = Callable[[FloatArray], BoolArray]


@dataclass(frozen=True)
class _Region:
    copula: Copula
    centre: FloatArray
    efficiency: float
    holds: Side


def annealed_proposal(
    joint: NormalJoint, centre: FloatArray, units: FloatArray, rng: np.random.Generator
) -> tuple[ScaleProposal, float]:
    """Return the proposal and about how efficient it is, for a joint settled at `centre`."""
    near = ascend(joint.heights, centre, units)
    # Some columns may matter only together. No small step from the prior shows that, so climb from
    # the unshrunk side as well, and from wherever the residuals point.
    design, weighed = joint.design, list[Overlooked]()
    unshrunk = _mean_squares(joint, near + _UNSHRUNK * design.is_learned, rng)
    start, peaks = _room_for(design, unshrunk, near, units), [ascend(joint.heights, near, units)]
    for _ in range(_MOST_PEAKS):
        peak = ascend(joint.heights, start, units)
        if is_new := all(np.abs((peak - other) / units).max() >= 1 for other in peaks):
            peaks.append(peak)
        if is_new or not weighed:
            regions, shares = _weighed(joint, peaks if is_new else [centre], units, rng)
            best = regions[shares.argmax()]
        if not (missed := _overlooked_at(joint, best.centre, weighed)):
            break
        weighed.append(missed)
        start = _start_with(missed, joint, best.centre, units, rng)
    else:
        raise NoFormError
    if isinstance(joint, GeneralJoint):
        joint.settle(best.centre)
        joint.choose_nodes(best.centre, rng)
    if shares.max() > 0.9999:
        return _alone(best.copula), best.efficiency
    mixed = 0.1 / len(shares) + 0.9 * shares
    return ScaleProposal([it.copula for it in regions], mixed), best.efficiency


def _weighed(
    joint: NormalJoint, peaks: list[FloatArray], units: FloatArray, rng: np.random.Generator
) -> tuple[list[_Region], FloatArray]:
    """Return the region that is nearest to each peak, and its share of the posterior."""

    def is_nearest(number: int, free: FloatArray) -> BoolArray:
        distances = [np.square((free - peak) / units).sum(axis=1) for peak in peaks]
        return np.asarray(np.argmin(distances, axis=0) == number)

    regions = [_annealed(joint, x, units, partial(is_nearest, i), rng) for i, x in enumerate(peaks)]
    masses = [_log_mass(joint, region, rng) for region in regions] if peaks[1:] else [0.0]
    return regions, softmax(masses)


def _alone(copula: Copula) -> ScaleProposal:
    return ScaleProposal([copula], np.ones(1))


def _annealed(
    joint: NormalJoint, centre: FloatArray, units: FloatArray, holds: Side, rng: np.random.Generator
) -> _Region:
    copula = Copula.around(Landmark(centre, np.diag((1.5 * units) ** 2), 0.0))
    pilot, power, large_rounds = max(1500, 50 * len(centre)), 0.0, 0
    with progress(None, "rounds") as advance:
        for _ in range(_MOST_ROUNDS):
            joint.settle(centre)
            # The last rounds are larger, since they must also learn the tails.
            large_rounds += (is_large := power > 0.6)
            free, densities = _alone(copula).draw(4 * pilot if is_large else pilot, rng)
            ratios = np.where(holds(free), joint.heights(free) - densities, -np.inf)
            if (possible := np.isfinite(ratios).sum()) < 4 * len(centre):
                raise NoFormError
            weights, power = tempered(ratios, possible / 5)
            copula, centre = Copula.matching(free, weights), weights @ free
            advance(1)
            if is_large and (power > 0.75 or large_rounds == 3):
                break
    if power < 0.4:
        raise NoFormError
    return _Region(copula, centre, effective_size(weights) / len(free), holds)


def _overlooked_at(
    joint: NormalJoint, free: FloatArray, weighed: list[Overlooked]
) -> Overlooked | None:
    joint.settle(free)
    rng = np.random.default_rng(0)  # A check leaves the fit's own stream alone.
    values = joint.draw(free[None], DRAWS, rng)[0]
    joint.design.to_written(values, rng)
    return overlooked(joint.problem, values.T, weighed)


def _start_with(
    missed: Overlooked,
    joint: NormalJoint,
    free: FloatArray,
    units: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Return scales like `free`, with room for the coefficients that some columns call for."""
    design, squares = joint.design, _mean_squares(joint, free, rng)
    positions = np.append(design.shared_positions, -1)[design.owners]
    for name in design.form.effects:
        if design.problem.structure.priors[name].axis == missed.axis:
            first = design.problem.slices[name].start
            for column, size in zip(missed.columns, missed.sizes, strict=True):
                own = np.flatnonzero(positions == first + column)
                squares[own] += size**2 / dense(design.shared[:, own]).var(axis=0)
    start = _room_for(design, squares, free, units)
    joint.settle(start)
    return start


def _mean_squares(joint: NormalJoint, free: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the mean square of each shared column's coefficient, at one value of the scales."""
    design = joint.design
    joint.settle(free)
    given = Conditional(design, joint.gram, design.bounds.constrain(free[None])[0])
    effects = given.shared(rng.standard_normal((len(design.shared_positions), 200)))
    return np.asarray(np.square(given.coefficients(effects)).mean(axis=1))


def _room_for(
    design: Design, squares: FloatArray, start: FloatArray, units: FloatArray
) -> FloatArray:
    """Return the likeliest scales for coefficients with these mean squares."""

    def heights(free: FloatArray) -> FloatArray:
        scales, priors = design.log_prior(free)
        variances = np.square(design.multipliers(scales)[1])
        misfit = np.log(variances) + squares[:, None] / variances
        return np.asarray(priors - np.nansum(misfit, axis=0) / 2)

    return ascend(heights, start, units * design.is_learned)


def _log_mass(joint: NormalJoint, region: _Region, rng: np.random.Generator) -> float:
    joint.settle(region.centre)
    free, densities = _alone(region.copula).draw(2000, rng)
    return float(logsumexp(joint.draw(free, 1, rng)[1] - densities, b=region.holds(free)))
