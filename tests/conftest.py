from functools import partial

import pytest

import fitscore as fs


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """A cache folder of this test's own, not yet made."""
    folder = tmp_path / "cache"
    monkeypatch.setenv("FITSCORE_CACHE", str(folder))
    return folder


@pytest.fixture
def published_by_nuts(monkeypatch):
    # Long chains and small steps leave the published noise as the main error.
    monkeypatch.setattr("published.sample", partial(fs.mcmc, draws=3000, target_accept=0.9))
