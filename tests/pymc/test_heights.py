"""The height models of McElreath (2020), ch. 4, against quadrature over sigma.

Where the reference puts the intercept's prior at the mean of each predictor, so do these models.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitscore as fs
from published.geocentric_mcmc import ADULTS, CAUCHY, UNIFORM, curve, height, line

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("published_by_nuts")]


def assert_close(draws, expected):
    """Each is (mean, sd): the mean to 0.15 sd and the sd to 10%."""
    mean, sd = np.transpose(expected)
    assert np.abs((draws.mean() - mean) / sd).max() < 0.15
    assert np.abs(draws.std() / sd - 1).max() < 0.1


@pytest.mark.parametrize(
    ("prior_sd", "sigma", "rows", "expected"),
    [
        (20, UNIFORM, 352, [(154.61, 0.41), (7.77, 0.29)]),
        (20, UNIFORM, 20, [(153.18, 2.12), (9.38, 1.67)]),
        (0.1, CAUCHY, 352, [(177.86, 0.10), (24.61, 0.94)]),
    ],
)
def test_mean_and_spread(prior_sd, sigma, rows, expected):
    assert_close(height(prior_sd, sigma, rows).draws, expected)


@pytest.mark.parametrize(
    ("sigma", "rows", "expected"),
    [
        (UNIFORM, 352, [(113.89, 1.92), (0.905, 0.042), (5.10, 0.19)]),
        (CAUCHY, 10, [(109.5, 7.7), (0.94, 0.17), (5.05, 1.37)]),
        (CAUCHY, 50, [(112.9, 4.4), (0.89, 0.097), (4.94, 0.51)]),
        (CAUCHY, 150, [(113.2, 3.0), (0.90, 0.065), (5.47, 0.32)]),
        (CAUCHY, 352, [(113.9, 1.9), (0.905, 0.042), (5.09, 0.19)]),
    ],
)
def test_lines(sigma, rows, expected):
    draws = line(sigma, rows).draws
    assert_close(draws.assign(a=draws.a - draws.b * ADULTS.weight[:rows].mean()), expected)


def test_predictions():
    fit, weights = line(), {"weight": [25, 50, 70]}
    mu = fs.link(fit, weights)
    for column, expected in zip(mu.T, [(136.5, 0.89), (159.13, 0.35), (177.2, 1.09)], strict=True):
        assert_close(column, expected)
    bounds = fs.percentile_interval(fs.sim(fit, weights), 0.95)
    assert_allclose(bounds, [[126.4, 149.2, 167.0], [146.7, 169.2, 187.4]], atol=0.3 * 5.1)


@pytest.mark.parametrize(
    ("degree", "expected"),
    [
        (1, [(138.26, 0.40), (25.93, 0.40), (9.37, 0.29)]),
        (3, [(146.73, 0.31), (15.03, 0.49), (-6.53, 0.27), (3.59, 0.24), (4.84, 0.15)]),
    ],
)
def test_polynomials(degree, expected):
    assert_close(curve(degree), expected)
