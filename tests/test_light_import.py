"""`import fitscore` must stay quick, and must work with none of the extras installed."""

import subprocess
import sys

import pytest

SLOW_TO_IMPORT = {
    *("arviz", "dask", "distributed", "matplotlib", "plotnine", "pooch", "pymc", "xarray"),
    *("formulaic", "scipy.interpolate", "scipy.optimize", "scipy.sparse", "scipy.stats"),
}


@pytest.mark.slow
def test_importing_the_package_loads_no_slow_library():
    script = "import sys, fitscore; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "fitscore" in loaded
    assert not loaded & SLOW_TO_IMPORT
