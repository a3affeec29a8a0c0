"""Student-t proposals for importance sampling, and how they learn from their own weights."""

from dataclasses import dataclass, replace
from math import lgamma, log, pi

import numpy as np
from scipy.linalg import solve_triangular

from fitscore.arrays import FloatArray, IntArray
from fitscore.density.bounds import Bounds
from fitscore.fitting.mode.modes import Mode, shares_of
from fitscore.fitting.mode.normal import root_of


def effective_size(weights: FloatArray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def evenly_chosen(weights: FloatArray, draws: int, offset: float) -> IntArray:
    """Choose positions systematically, which repeats none whose share is below 1 / draws."""
    totals = np.cumsum(weights)
    marks = (np.arange(draws) + offset) / draws * totals[-1]
    return np.asarray(np.searchsorted(totals, marks, side="right"))


def resample(weights: FloatArray, draws: int, rng: np.random.Generator) -> IntArray:
    return rng.permutation(evenly_chosen(weights, draws, rng.random()))


def tempered(log_weights: FloatArray, least: float) -> tuple[FloatArray, float]:
    """Flatten weights until `least` points are effective. Also return the power that it took.

    When a few points hold all the weight, a proposal then goes only part of the way toward them.
    """
    log_weights = log_weights - log_weights.max()
    for power in 0.8 ** np.arange(150):
        if effective_size(weights := np.exp(power * log_weights)) >= least:
            break
    return weights / weights.sum(), power


@dataclass(frozen=True)
class Component:
    """One mode's share of the proposal, on the unconstrained scale."""

    share: float
    mean: FloatArray
    root: FloatArray

    @classmethod
    def of(cls, free: FloatArray) -> "Component":
        return cls(1.0, free.mean(axis=0), root_of(np.atleast_2d(np.cov(free.T))))

    def whiten(self, free: FloatArray) -> FloatArray:
        return solve_triangular(self.root, (free - self.mean).T, lower=True, check_finite=False)

    def placed(self, steps: FloatArray) -> FloatArray:
        """Undo `whiten`."""
        return (self.root @ steps).T + self.mean

    def matched_to(self, free: FloatArray, weights: FloatArray) -> "Component":
        """Move toward the mean and covariance of weighted points, as far as they can be trusted."""
        share, size = float(weights.sum()), len(self.mean)
        if share < 1e-9:
            return replace(self, share=share)
        with np.errstate(divide="ignore"):
            weights = tempered(np.log(weights), min(50 + 3 * size, len(weights) / 8))[0]
        white = self.whiten(free)
        shift, noise = white @ weights, 1 / effective_size(weights)
        white = (white - shift[:, None]) * np.sqrt(weights)
        covariance = white @ white.T
        sd = np.sqrt(covariance.diagonal())
        if not (sd > 0).all():
            return replace(self, share=share)
        links = covariance / sd / sd[:, None] - np.eye(size)
        shape = root_of(np.eye(size) + _trust(links, noise * (1 - 1 / size)) * links)
        typical = np.log(sd).mean()
        sd = np.exp(typical + _denoised(np.log(sd) - typical, noise / 2))
        mean = self.mean + self.root @ _denoised(shift, noise)
        return Component(share, mean, self.root @ (sd[:, None] * shape))


def _trust(changes: FloatArray, noise: float) -> float:
    """Return the share of some estimates' mean square that their variance, `noise`, leaves over."""
    return max(0.0, 1 - noise / max(float(np.mean(changes**2)), 1e-300))


def _denoised(changes: FloatArray, noise: float) -> FloatArray:
    """Keep the changes that stand out clearly, and shrink the rest by how much of them is noise."""
    clear = changes**2 > 10 * noise
    return np.where(clear, changes, changes * _trust(changes * ~clear, noise))


def around_modes(modes: list[Mode], bounds: Bounds) -> list[Component]:
    components = []
    for mode, mass in zip(modes, shares_of(modes), strict=True):
        if mass > 1e-6:
            free = bounds.unconstrain(mode.values)
            slope = bounds.constrain(free)[1]
            # A mode that all but touches a bound would have an absurd sd on the log scale.
            slope = np.copysign(np.maximum(np.abs(slope), bounds.bounded * mode.sd / 3), slope)
            root = root_of(mode.covariance / slope / slope[:, None])
            components.append(Component(mass, free, root))
    return components


@dataclass(frozen=True)
class Proposal:
    """A mixture of Student-t distributions with `nu` degrees of freedom."""

    components: list[Component]
    nu: float

    @property
    def shares(self) -> FloatArray:
        masses = np.array([component.share for component in self.components])
        # Every mode keeps some proposals, in case its mass was underestimated.
        return np.asarray(0.8 * masses / masses.sum() + 0.2 / len(masses))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        """Return points, and each component's part in their log density: (components, points)."""
        nu, size = self.nu, len(self.components[0].mean)
        steps = [
            rng.standard_normal((size, n)) * np.sqrt(nu / rng.chisquare(nu, n))
            for n in np.ceil(count * self.shares).astype(int)
        ]
        free = np.concatenate([c.placed(s) for c, s in zip(self.components, steps, strict=True)])
        is_alone = len(steps) == 1
        return free, self._parts(steps if is_alone else [c.whiten(free) for c in self.components])

    def log_density(self, free: FloatArray) -> FloatArray:
        parts = self._parts([component.whiten(free) for component in self.components])
        return np.asarray(np.logaddexp.reduce(parts))

    def _parts(self, steps: list[FloatArray]) -> FloatArray:
        nu, size = self.nu, len(self.components[0].mean)
        constant = lgamma((nu + size) / 2) - lgamma(nu / 2) - size / 2 * log(nu * pi)
        parts = [
            (constant + log(share) - np.log(component.root.diagonal()).sum())
            - (nu + size) / 2 * np.log1p(np.einsum("pn,pn->n", step, step) / nu)
            for component, share, step in zip(self.components, self.shares, steps, strict=True)
        ]
        return np.array(parts)
