"""The default calls give the true posterior, and separate fits have separate noise."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from stress.effort import our_warnings

import fitscore as fs

NORMAL = "y ~ Normal(a + X @ b, s); a, b ~ Normal(0, 1); s ~ Exponential(1)"
COUNTS = "y ~ Poisson(exp(a + X @ b)); a ~ Normal(-2, 1); b ~ Normal(0, 0.5)"
RARE = "y ~ Bernoulli(inv_logit(a + X @ b)); a ~ Normal(-2, 1.5); b ~ Normal(0, 1)"
ZEROS = "y ~ Poisson(mu); log(mu) = a; a ~ Normal(0, 10)", {"y": np.zeros(10)}
RATE = "k ~ Binomial(n, p); p ~ Beta(1, 1)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [(NORMAL, 5, 1), (NORMAL, 7, 2), (NORMAL, 50, 40), (COUNTS, 10, 2), (RARE, 15, 2)],
)
def test_intervals_cover_as_they_say(text, rows, columns):
    """With the truth drawn from the prior, 89% intervals of the true posterior cover 89%."""
    rng, replicates = np.random.default_rng(rows), 150
    X, new = rng.normal(size=(2, rows, columns))
    beliefs = fs.prior(text, {"X": X}, draws=replicates)
    past, future = fs.sim(beliefs), fs.sim(beliefs, {"X": new})
    parameters, outcomes = [], []
    for truth, y, unseen in zip(beliefs.values, past, future, strict=True):
        fit = fs.fit(text, {"X": X, "y": y}, draws=1000)
        table = fs.precis(fit)
        parameters.append((table["5.5%"] < truth) & (truth < table["94.5%"]))
        # Ties among counts are broken at random, or no interval could be exact.
        simulated = fs.sim(fit, {"X": new})
        rank = (simulated < unseen).mean(axis=0) + rng.random(rows) * (simulated == unseen).mean(0)
        outcomes.append(np.mean((rank > 0.055) & (rank < 0.945)))
    binomial_se = np.sqrt(0.89 * 0.11 / replicates)
    assert np.abs(np.mean(parameters, axis=0) - 0.89).max() < 3.5 * binomial_se
    assert abs(np.mean(outcomes) - 0.89) < 3.5 * stats.sem(outcomes)


@pytest.mark.parametrize("method", [fs.fit, fs.quap])
def test_the_rate_behind_ten_zeros_is_that_by_quadrature(method):
    def moment(power):
        return integrate.quad(lambda a: np.exp(power * a - 10 * np.exp(a) - a**2 / 200), -80, 5)[0]

    rates = fs.link(method(*ZEROS, draws=20_000))[:, 0]
    assert rates.mean() == pytest.approx(moment(1) / moment(0), abs=4 * stats.sem(rates))


def test_the_textbook_table_warns_where_it_is_far_from_the_posterior():
    with pytest.warns(fs.FitscoreWarning, match=r"rough.*a has mean.*fit\(model, data\)"):
        table = fs.precis(fs.quap(*ZEROS))
    assert table.equals(fs.precis(fs.quap(*ZEROS, correct=False)))


def test_every_output_of_quap_uses_the_same_draws():
    fit = fs.quap(NORMAL, {"X": np.arange(7.0)[:, None], "y": [0, 2, 1, 4, 3, 6, 5]})
    assert fit.draws.equals(fs.refine(fit).draws)
    assert fs.lppd(fit).elpd == pytest.approx(fs.lppd(fs.log_lik(fit)).elpd)
    with our_warnings():
        assert fs.waic(fit).elpd == pytest.approx(fs.waic(fs.log_lik(fit)).elpd)
        textbook = fs.quap(fit.model, fit.data, correct=False)
        assert fs.waic(textbook).elpd == fs.waic(fit, correct=False).elpd != fs.waic(fit).elpd


def test_draws_that_cannot_be_corrected_are_refused():
    """A faint bump may lie anywhere beyond the data, where no proposal goes."""
    x = np.linspace(0.1, 3, 30)
    y = 1.9 * np.exp(-4 * (x - 1.5) ** 2) + np.random.default_rng(1).normal(size=30)
    text = "y ~ Normal(b * exp(-4 * (x - c)**2), 1); b ~ Normal(0, 3); c ~ Normal(0, 100)"
    with our_warnings():
        fit = fs.quap(text, {"x": x, "y": y})
    assert fit.coef["c"] == pytest.approx(1.5, abs=0.3)
    for use in (lambda it: it.draws, fs.link, fs.sim, fs.psis, fs.cv, fs.bayes_r2):
        with pytest.raises(fs.FitscoreError, match=r"Use fit\(model, data\)"):
            use(fit)


@pytest.mark.parametrize("method", [fs.fit, fs.quap])
def test_two_rates_differ_as_their_betas_do(method):
    a, b = (method(RATE, {"k": 30, "n": n}).draws["p"] for n in (200, 240))
    first, second = stats.beta(31, 171), stats.beta(31, 211)
    assert (a - b).std() == pytest.approx(np.hypot(first.std(), second.std()), rel=0.05)
    assert (a > b).mean() == pytest.approx(first.expect(second.cdf), abs=0.025)


X = np.random.default_rng(1).normal(size=50)
Y = np.random.default_rng(2).normal(X)
LINE = "y ~ Normal(a + b * x, s); a, b ~ Normal(0, 9)"


@pytest.mark.parametrize("method", [fs.fit, fs.prior, lambda *x: fs.quap(*x, correct=False)])
@pytest.mark.parametrize(
    ("text", "changes"),
    [
        (LINE, {"x": X[::-1]}),
        (LINE, {"x": 2 * X}),
        (LINE, {"s": 1.01}),
        (LINE.replace("9", "8"), {}),
        (LINE.replace("y ~ Normal(", "y ~ StudentT(50, "), {}),
    ],
)
def test_any_change_of_model_or_data_changes_the_noise(method, text, changes):
    data = {"x": X, "y": Y, "s": 1.0}
    one, other = method(LINE, data), method(text, data | changes)
    assert abs(one.draws["a"].corr(other.draws["a"])) < 0.06
    noises = [fs.sim(fit)[:, 0] - fs.link(fit)[:, 0] for fit in (one, other)]
    assert abs(np.corrcoef(noises)[0, 1]) < 0.06


def test_outcomes_that_differ_far_behind_their_first_digit_have_their_own_noise():
    fits = [fs.fit("y ~ Normal(mu, 1); mu ~ Flat()", {"y": 1e9 + y}) for y in (X, Y)]
    assert abs(fits[0].draws["mu"].corr(fits[1].draws["mu"])) < 0.06


def test_comments_spacing_and_the_order_of_rows_leave_the_draws_alone():
    data = pd.DataFrame({"x": X, "y": Y, "s": 1.0})
    retyped = "y~Normal(a+b*x, s)  # a line\na, b ~ Normal(0, 9.0)"
    np.testing.assert_allclose(fs.fit(LINE, data).values, fs.fit(retyped, data[::-1]).values)


@pytest.mark.slow
def test_many_rows_need_only_a_pilot_unless_a_category_is_rare():
    rng = np.random.default_rng(3)
    y, g = rng.random(6000) < 0.4, (np.arange(6000) < 5).astype(int)
    y[:5] = False
    plain = fs.fit("y ~ Bernoulli(p); p ~ Beta(1, 1)", {"y": y})
    assert "next to nothing to correct" in plain.verdict()
    exact = stats.beta(1 + y.sum(), 1 + (~y).sum())
    assert stats.kstest(plain.draws["p"], exact.cdf).statistic < 0.03
    rare = fs.fit("y ~ Bernoulli(p[g]); p[g] ~ Beta(2, 2)", {"y": y, "g": g}, draws=1000)
    assert stats.kstest(rare.draws["p[1]"], stats.beta(2, 7).cdf).statistic < 0.05


@pytest.mark.parametrize("method", [fs.fit, fs.quap, fs.prior])
def test_a_fit_shows_no_internal_names(method):
    fit = method(RATE, {"k": 30, "n": 200})
    assert not {"summary", "target", "problem", "modes", "fit_to", "title"} & set(dir(fit))
    with pytest.raises(AttributeError, match="precis"):
        fit.summary()


@pytest.mark.parametrize("method", [fs.fit, fs.quap, fs.mcmc])
def test_weights_are_told_to_repeat_rows(method):
    with pytest.raises(fs.FitscoreError, match="repeat the rows"):
        method(RATE, {"k": 30, "n": 200}, weights=[1])
