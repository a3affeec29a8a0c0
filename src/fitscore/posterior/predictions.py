"""What a fit says about rows: their means, simulated outcomes and log likelihoods."""

import numpy as np

from fitscore.arrays import FloatArray, resolve_seed
from fitscore.density.problem import Problem
from fitscore.errors import FitscoreError, listing, suggestion
from fitscore.inputs.columns import Data
from fitscore.language.expression import Node
from fitscore.language.notation import plain
from fitscore.language.operations import Value
from fitscore.posterior.fit import Fit, posterior_of, problem_of
from fitscore.posterior.predictive import Predictive, by_blocks
from fitscore.posterior.projected import check_unseen
from fitscore.posterior.record import rows_to_score


def _location(problem: Problem) -> Node | None:
    """Return what `link` gives by default, or None for the mean of the outcome."""
    structure, distribution = problem.structure, problem.distribution
    if distribution.location:
        return structure.likelihood.argument(distribution.location)
    if "mu" in structure.definitions:
        return structure.definitions["mu"][0]
    return structure.likelihood.arguments[0] if len(distribution.arguments) == 1 else None


def link(
    fit: Fit, data: Data = None, name: str | None = None, *, new_groups: bool = False
) -> FloatArray:
    """Compute a defined quantity, such as the mean `mu`, for every draw and row.

    The spread of the result is uncertainty about the parameters alone. `sim` adds the scatter of
    outcomes around it.

    Parameters
    ----------
    fit
        Any fit.
    data
        The rows to predict; by default the training rows. It needs only the columns that the
        quantity uses. `mean(x)`, `sd(x)` and the groups stay those of the training data.
    name
        A name that the model defines with `=`. By default, the likelihood's location (`mu` or
        `p`). A likelihood with none gives its only argument, or else its mean.
    new_groups
        As in `predict`.

    Returns
    -------
    ndarray
        Shape (draws, rows); for a vector such as `b = z * tau`, (draws, entries).

    Examples
    --------
    >>> import fitscore as fs
    >>> line = "y ~ Normal(mu, 0.1); mu = a + b * x; a, b ~ Normal(0, 10)"
    >>> fit = fs.quap(line, {"x": [0, 1, 2], "y": [1, 3, 5]})
    >>> link(fit, {"x": [3, 4]}).mean(axis=0).round(1)
    array([7., 9.])
    """
    problem = problem_of(fit)
    definitions = problem.structure.definitions
    if name is not None and name not in definitions:
        raise FitscoreError(
            f"The model does not define '{name}' with `=`.{suggestion(str(name), definitions)} It "
            f"defines {listing(definitions) or 'nothing'}; for a parameter, use precis."
        )
    node, axis = (_location(problem), None) if name is None else definitions[name]
    if node is not None and axis is not None:
        (entries,) = problem.evaluate([node], fit.values, slice(None))
        return np.full((len(problem.table.axes[axis].labels), len(fit.values)), entries).T
    predictive = Predictive.of(posterior_of(fit), data, [node] if node else None, new_groups)
    problem = predictive.problem

    def compute(values: FloatArray, rows: slice) -> Value:
        if node is None:
            return predictive.moments(rows)[0]
        (result,) = problem.evaluate([node], values, rows)
        if np.isnan(np.max(result)):
            raise FitscoreError(
                f"`{plain(node)}` is undefined under some draws. Look for the log, root or power "
                "of a negative number, and give its parameters priors that keep it positive."
            )
        return result

    return by_blocks(problem.n_rows, predictive.values, compute)


def sim(
    fit: Fit, data: Data = None, seed: int | None = None, *, new_groups: bool = False
) -> FloatArray:
    """Simulate one outcome for every draw and row.

    From a `prior` fit this is the prior predictive distribution; from any other, the posterior
    predictive distribution.

    Parameters
    ----------
    fit
        Any fit.
    data
        The rows to simulate; by default the training rows. It needs no outcome.
    seed
        The same seed gives the same simulation.
    new_groups
        As in `predict`.

    Returns
    -------
    ndarray
        Shape (draws, rows).

    Examples
    --------
    >>> import fitscore as fs
    >>> beliefs = fs.prior("height ~ Normal(mu, 20); mu ~ Normal(178, 20)", draws=100_000)
    >>> round(float(sim(beliefs).std()))  # the square root of 20**2 + 20**2
    28
    """
    return Predictive.of(posterior_of(fit), data, None, new_groups).simulated(resolve_seed(seed))


def log_lik(fit: Fit, data: Data = None, *, new_groups: bool = False) -> FloatArray:
    """Compute the log likelihood of every row under every draw.

    Every score is a summary of this array.

    Parameters
    ----------
    fit
        Any fit.
    data
        The rows to score, with their outcomes; by default the training rows.
    new_groups
        As in `predict`.

    Returns
    -------
    ndarray
        Shape (draws, rows), in nats.

    Examples
    --------
    >>> import fitscore as fs
    >>> fit = fs.quap("y ~ Normal(mu, 1); mu ~ Normal(0, 10)", {"y": [1.0, 2.0, 4.0]})
    >>> log_lik(fit).shape
    (4000, 3)
    """
    posterior = posterior_of(fit)
    if new_groups and data is not None:
        structure = problem_of(fit).structure
        needed = [structure.outcome, *structure.likelihood.arguments]
        wider = Predictive.of(posterior, data, needed, new_groups)
        check_unseen(posterior, wider.problem)
        return by_blocks(wider.problem.n_rows, wider.values, wider.problem.log_lik)
    problem = rows_to_score(posterior.problem, data)
    check_unseen(posterior, problem)
    return by_blocks(problem.n_rows, posterior.values, problem.log_lik)
