import numpy as np
import pytest
from arviz_stats.base import array_stats

from fitscore.pareto import smooth_log_weights
from fitscore.scores.efficiency import relative_efficiency
from fitscore.scores.pointwise import psis_rows, psis_weights


def autoregressive(rho, shape, seed=0):
    values = np.random.default_rng(seed).normal(size=shape)
    for step in range(1, shape[-1]):
        values[..., step] = rho * values[..., step - 1] + np.sqrt(1 - rho**2) * values[..., step]
    return values


@pytest.mark.parametrize("shape", [0.2, 0.7, 3.0, 20.0])
def test_smoothed_weights_agree_with_arviz(shape):
    # With 2,500 draws the tail holds exactly 150, so ArviZ's rounding down makes no difference.
    raw = shape * np.random.default_rng(1).exponential(size=2500) + 40
    ours, k = smooth_log_weights(raw)
    theirs, their_k = array_stats.psislw(-raw, r_eff=1.0)
    assert k == pytest.approx(their_k, rel=1e-9)
    np.testing.assert_allclose(ours - np.logaddexp.reduce(ours), theirs, atol=1e-8)
    assert np.count_nonzero(~np.isclose(ours, raw, rtol=0, atol=1e-12)) <= 150


def test_zero_weights_stay_zero():
    raw = np.append(np.random.default_rng(1).normal(size=900), np.full(100, -np.inf))
    smoothed, k = smooth_log_weights(raw)
    assert np.isneginf(smoothed[900:]).all()
    assert k < 0.7


def test_equal_weights_have_no_tail_but_a_lone_giant_is_flagged():
    assert np.isnan(smooth_log_weights(np.zeros(1000))[1])
    assert np.isnan(smooth_log_weights(1e-16 * np.arange(1000) / 100)[1])
    assert smooth_log_weights(np.append(np.zeros(999), 50))[1] == np.inf
    assert smooth_log_weights(np.full(100, -np.inf))[1] == np.inf


def test_explicit_weights_give_the_same_score_as_the_shortcut():
    block = -0.5 * (autoregressive(0.5, (6, 1000)) * 0.4 + np.arange(6)[:, None] / 2) ** 2
    weights, k = psis_weights(block, chains=2)
    shortcut = psis_rows(block, None, chains=2)
    mean = (weights * np.exp(block)).sum(axis=1)
    np.testing.assert_allclose(np.log(mean), shortcut["elpd"])
    np.testing.assert_allclose(k, shortcut["pareto_k"])
    # The Monte Carlo error of Vehtari and others (2024), put on the log scale.
    variance = (weights**2 * (np.exp(block) - mean[:, None]) ** 2).sum(axis=1)
    variance /= relative_efficiency(np.exp(block), 2)
    np.testing.assert_allclose(shortcut["mcse"], np.sqrt(np.log1p(variance / mean**2)))


@pytest.mark.parametrize("rho", [-0.3, 0.0, 0.5, 0.9])
@pytest.mark.parametrize("chains", [1, 4])
def test_relative_efficiency_agrees_with_arviz(rho, chains):
    values = autoregressive(rho, (20, chains, 1000))
    ours = relative_efficiency(values.reshape(20, -1), chains)
    np.testing.assert_allclose(ours, array_stats.ess(values, method="identity", relative=True))


def test_relative_efficiency_of_an_autoregression_has_its_closed_form():
    efficiency = relative_efficiency(autoregressive(0.6, (50, 4, 1000)).reshape(50, -1), 4)
    assert efficiency.mean() == pytest.approx((1 - 0.6) / (1 + 0.6), rel=0.05)
