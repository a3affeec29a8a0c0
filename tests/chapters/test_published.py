"""Every number in the "Published and reproduced" appendices, against its printed value."""

import pytest
from downloads import load_or_skip

from published import PARTS, geocentric_mcmc, numbers

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "number",
    [
        pytest.param(number, id=f"{module}: {number.what}")
        for part, module in PARTS.items()
        for number in numbers(part)
    ],
)
def test_we_reproduce(number):
    if number.downloads:
        load_or_skip(number.downloads)
    ours = number.compute()
    assert number.agrees(ours), (
        f"We get {ours}; {number.source} has {number.published} ± {number.tolerance}."
    )


SAMPLED = geocentric_mcmc.NUMBERS + [it for it in numbers("Score") if "true posterior" in it.what]


@pytest.mark.usefixtures("published_by_nuts")
@pytest.mark.parametrize("number", SAMPLED, ids=lambda number: number.what)
def test_nuts_reproduces_the_published_mcmc_too(number):
    test_we_reproduce(number)
