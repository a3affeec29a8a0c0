"""train_test.csv holds means over 200,000 replicates, checked against R's `sim_train_test`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fitscore as fs
from fitscore.studies import chunk
from fitscore.studies.train_test import _TrainTest

pytestmark = pytest.mark.usefixtures("empty_cache")
CELL = ["n", "k", "prior_sd"]
ALL = ["waic", "psis", "cv"]


def study(*arguments, **options):
    return fs.sim_train_test(*arguments, **{"workers": 0} | options)


@pytest.mark.slow
def test_means_and_spreads_match_the_reference_in_every_cell():
    reference = pd.read_csv(Path(__file__).with_name("train_test.csv"), index_col=CELL)
    replicates = 4000
    table = study([20, 100], range(1, 6), [0.2, 0.5, 1, 100], replicates, ["waic", "cv"])
    cells = table.assign(waic_penalty=(table.waic - table.train) / 2).groupby(CELL)
    assert cells.size().index.equals(reference.index)
    for name in ["train", "test", "waic", "cv", "waic_penalty"]:
        spread = reference[f"{name}_sd"]
        z = (cells[name].mean() - reference[name]) / (spread / np.sqrt(replicates))
        assert z.abs().max() < 3.5, name
        np.testing.assert_allclose(cells[name].std(), spread, rtol=0.06)


@pytest.mark.parametrize("n", [20, 100, 250])
def test_psis_tracks_exact_cross_validation(n):
    # With few coefficients no row has much leverage, and PSIS has only Monte Carlo error.
    table = study(n, [1, 2], 0.5, 20, ALL)
    error = table.psis - table.cv
    assert 0 < error.abs().max() < 1
    assert abs(error.mean()) < 3.5 * error.sem() < 0.15


@pytest.mark.slow
def test_a_replicate_does_not_depend_on_the_rest_of_the_study():
    small = study(30, 2, 0.5, 20, ALL, cache=False)
    large = study([30, 10], [4, 2], [1, 0.5], 210, ALL, cache=False)
    part = large.query("n == 30 and k == 2 and prior_sd == 0.5").reset_index(drop=True)
    assert_frame_equal(part[:20], small, check_exact=True)
    assert part.train.is_unique
    assert_frame_equal(study(30, 2, 0.5, 20), small.drop(columns=ALL), check_exact=True)
    assert not study(30, 2, 0.5, 20, seed=2).train.isin(small.train).any()


def test_models_share_their_data():
    # A slope held at zero is no slope at all.
    table = study(20, [1, 6], 1e-8, 50, "cv").set_index(["k", "replicate"])
    assert_frame_equal(table.loc[1], table.loc[6], rtol=1e-9)


def test_new_cells_and_replicates_alone_are_computed(monkeypatch):
    study(20, 2, 1, 30)
    computed, run = [], chunk.Runner.run

    def spy(runner, part):
        computed.extend(([3, 2][part.cell], number) for number in part.replicates)
        return run(runner, part)

    monkeypatch.setattr(chunk.Runner, "run", spy)
    study(20.0, [3, 2], 1.0, 40, "WAIC")
    assert sorted(computed) == [(2, i) for i in range(30, 40)] + [(3, i) for i in range(40)]


@pytest.mark.parametrize("rho", [(), (0.9,), (0.5, -0.3, 0.6, 0.2), (0.6, 0.8)])
def test_data_have_the_correlations_asked_for(rho):
    train, test = _TrainTest(rho, 1, False).samples(n=50_000, k=6, first=0)
    expected = np.eye(7)
    expected[0, 1 : 1 + len(rho)] = expected[1 : 1 + len(rho), 0] = rho
    columns = np.column_stack([train.y[0], train.x[0, :, 1:], test.y[0]])
    np.testing.assert_allclose(np.cov(columns.T), expected, atol=0.025)
    assert study(20, 2, 1, 2, rho=rho).notna().all(axis=None)


def test_more_coefficients_than_rows_and_flat_priors_work():
    assert np.isfinite(study(3, [3, 8], 100, 20, ALL)).all(axis=None)
    np.testing.assert_allclose(study(20, 3, np.inf, 5).test, study(20, 3, 1e6, 5).test)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rho": (0.8, 0.8)}, "128.0%"),
        ({"rho": 1.1}, "No data can have"),
        ({"rho": (0.1, np.nan)}, "list of correlations"),
        ({"rho": "0.1, 0.2"}, "list of correlations"),
        ({"rho": [[0.1]]}, "list of correlations"),
        ({"n": 1}, "n must be"),
        ({"n": 10**10}, "Lower n or k"),
        ({"k": [1, 0]}, "k must be"),
        ({"k": 20, "prior_sd": np.inf}, "too wide"),
        ({"prior_sd": 0}, "positive"),
        ({"prior_sd": np.nan}, "positive"),
        ({"criteria": ["waik"]}, "Did you mean 'waic'"),
        ({"criteria": True}, "must be a list"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(fs.FitscoreError, match=message):
        study(**{"n": 20, "k": 2, "prior_sd": 1, "replicates": 2} | change)


def test_a_small_study_starts_no_workers(monkeypatch):
    monkeypatch.setattr("fitscore.studies.study.run_on_dask", None)
    small = fs.sim_train_test(20, [1, 3], 1, 100, cache=False)
    assert small.equals(study(20, [1, 3], 1, 100, cache=False))
