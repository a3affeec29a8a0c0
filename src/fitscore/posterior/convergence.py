"""R-hat and effective sizes of Markov chains, from ArviZ."""

import numpy as np

from fitscore.arrays import FloatArray
from fitscore.cache import Arrays
from fitscore.errors import require


def measure(values: FloatArray) -> Arrays:
    """Return each parameter's R-hat and effective sizes, from (chains, draws, parameters)."""
    stats = require("arviz_stats.base", "mcmc").array_stats
    series = np.ascontiguousarray(values.transpose(2, 0, 1))
    halves = series[:, 0, : values.shape[1] // 2 * 2].reshape(len(series), 2, -1)
    with np.errstate(all="ignore"):
        return {
            # ArviZ needs two chains, so a lone one is compared with itself.
            "r_hat": stats.rhat(series if len(values) > 1 else halves),
            "ess_bulk": stats.ess(series, method="bulk"),
            # At the ends of the 89% interval, as in ArviZ's own summary.
            "ess_tail": stats.ess(series, method="tail", prob=0.055),
        }
