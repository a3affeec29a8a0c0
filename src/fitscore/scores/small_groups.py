"""Scores for the rows that are all, or most, of what is known about their group."""

import numpy as np

from fitscore.arrays import FloatArray
from fitscore.fitting.marginal.left_out import GroupIntegral
from fitscore.posterior.record import Posterior
from fitscore.scores.pointwise import Columns, psis_rows

# Pareto k is itself noisy, and such rows' scores are too high well before it reaches its limit.
SUSPECT_K = 0.4


def mend_small_groups(posterior: Posterior, columns: Columns, r_eff: FloatArray | None) -> None:
    """Redo PSIS for the rows with heavy weights, with their group's effects integrated out."""
    suspects = np.flatnonzero(columns["pareto_k"] > SUSPECT_K)
    if not suspects.size or posterior.is_approximate:
        return
    if not (left_out := GroupIntegral.of(posterior.problem, posterior.values)):
        return
    for row in suspects:
        if not (found := left_out.log_lik(np.array([row]))):
            continue
        efficiency = r_eff if r_eff is None or len(r_eff) == 1 else r_eff[row]
        new = psis_rows(found[1], efficiency, posterior.chains or 1)
        if np.isfinite(new["elpd"][0]):
            new["penalty"] = columns["penalty"][row] + columns["elpd"][row] - new["elpd"]
            for name, column in columns.items():
                column[row] = new[name][0]
