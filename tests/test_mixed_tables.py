"""Subjects' effects and lines, and variance functions, against lme4 and closed forms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special, stats

import jm_bayes as jm
from jm_bayes.plots import mixed
from jm_bayes.posterior import subjects as module
from jm_bayes.posterior.subjects import subject_effects, subject_lines
from jm_bayes.posterior.variance import between_variance, variance_partition

SLEEP = jm.JointModel(subject="Subject", time="Days", outcomes=[jm.Outcome("Reaction ~ Days")])
# lme4 1.1-38: m <- lmer(Reaction ~ Days + (Days | Subject), sleepstudy, REML = FALSE)
LME4 = {
    "Reaction.fixed.Intercept": 251.40510485,
    "Reaction.fixed.Days": 10.46728596,
    "Reaction.residual.sd": 25.59181650,
    "Reaction.random_sd.Intercept": 23.78056372,
    "Reaction.random_sd.Days": 5.71683353,
    "Reaction.random_corr.Intercept, Days": 0.08131969,
}
RANEF = {
    308: (2.81568187, 9.07553394),
    335: (-1.03741678, -10.59944372),
    309: (-40.04848542, -8.64406734),
}


@pytest.fixture(scope="module")
def sleep():
    return SLEEP.at(LME4, jm.datasets.sleepstudy())


@pytest.fixture(scope="module")
def sleep_ml():
    return SLEEP.fit(jm.datasets.sleepstudy(), method="ml", seed=1, cores=1, progress=False)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def small(family="gaussian", **options):
    rng = np.random.default_rng(0)
    visits = pd.DataFrame({"id": np.repeat(np.arange(12), 4), "t": np.tile(np.arange(4.0), 12)})
    visits = visits.assign(y=rng.integers(0, 2, 48), arm=np.where(visits["id"] % 2, "b", "a"))
    outcome = jm.Outcome("y ~ t", random="1", family=family, **options)
    values = {"y.fixed.Intercept": -0.3, "y.fixed.t": 0.2, "y.random_sd.Intercept": 1.5}
    return jm.JointModel(subject="id", time="t", outcomes=[outcome]), values, visits


def test_effects_and_lines_are_lme4s(sleep):
    table = subject_effects(sleep, list(RANEF), draws=4000)
    assert table["subject"].tolist() == [308, 308, 335, 335, 309, 309]
    assert table["estimate"].tolist() == pytest.approx(np.ravel(list(RANEF.values())), abs=1e-5)
    assert table["sd"].tolist() == pytest.approx([11.872954, 2.271075] * 3, rel=0.04)
    fitted = subject_lines(sleep, draws=10)["estimate"][[0, 9, 179]]
    assert fitted.tolist() == pytest.approx([254.2207867, 430.1061658, 369.5258388])


def test_maximum_likelihood_gives_lme4s_effects_with_wider_intervals(sleep_ml):
    table = subject_effects(sleep_ml, list(RANEF))
    assert table["estimate"].tolist() == pytest.approx(np.ravel(list(RANEF.values())), abs=0.02)
    assert (table["sd"][1::2] > 2.271075).all()


def test_a_posterior_reports_its_own_draws_in_any_chunks(sleep, monkeypatch):
    effects = np.random.default_rng(0).normal(size=(2, 50, 2, 18))
    fit = replace(sleep, method="external", theta=np.tile(sleep.theta, (2, 50, 1)), effects=effects)
    monkeypatch.setattr(module, "_CELLS", 900)
    means = effects.mean(axis=(0, 1))
    np.testing.assert_allclose(subject_effects(fit)["estimate"], means.T.ravel())
    at_two = 251.40510485 + 2 * 10.46728596 + means[0] + 2 * means[1]
    np.testing.assert_allclose(subject_lines(fit, [2, 5]).query("time == 2")["estimate"], at_two)


def test_conditional_means_of_a_logistic_model_match_a_grid():
    model, values, visits = small("bernoulli")
    fit, b = model.at(values, visits), np.linspace(-12, 12, 4001)
    p = special.expit(-0.3 + 0.2 * visits["t"].to_numpy()[:, None] + b)
    likelihood = stats.bernoulli.pmf(visits["y"].to_numpy()[:, None], p).reshape(12, 4, -1).prod(1)
    weights = likelihood * stats.norm.pdf(b, 0, 1.5)
    means = weights @ b / weights.sum(axis=1)
    np.testing.assert_allclose(subject_effects(fit, draws=10)["estimate"], means, atol=1e-6)
    for scale, inverse in (("link", lambda x: x), ("response", special.expit)):
        line = subject_lines(fit, [1], scale=scale, draws=10)
        np.testing.assert_allclose(line["estimate"], inverse(means - 0.1), atol=1e-6)


@pytest.mark.filterwarnings("ignore:The data hardly determine")
def test_georgia_births_variance_function(reference):
    births = reference("gababies").assign(age=lambda table: table["momage"] - 21.633)
    model = jm.JointModel(subject="momid", time="age", outcomes=[jm.Outcome("bweight ~ age")])
    fit, x = model.fit(births, method="ml", seed=1, cores=1, progress=False), np.array([-8, 0, 15])
    between = 125758 + 6317 * x + 130.2 * x**2
    table = between_variance(fit, x)
    np.testing.assert_allclose(table["estimate"], [*between, *(6317 + 260.4 * x)], rtol=2e-3)
    shares = variance_partition(fit, x).query("quantity == 'vpc'")
    np.testing.assert_allclose(shares["estimate"], between / (between + 196653), rtol=2e-3)
    assert ((shares["lower"] < shares["estimate"]) & (shares["estimate"] < shares["upper"])).all()


def test_lines_fan_in_and_then_out():
    fit = SLEEP.at(LME4 | {"Reaction.random_corr.Intercept, Days": -0.8}, jm.datasets.sleepstudy())
    narrowest = 0.8 * 23.78056372 / 5.71683353
    fanning = between_variance(fit, [0, narrowest, 9]).query("quantity == 'fanning'")["estimate"]
    assert np.sign(fanning.round(3)).tolist() == [-1, 0, 1]


def test_the_coefficient_in_other_families():
    model, values, visits = small("bernoulli")
    table = variance_partition(model.at(values, visits), 1)
    assert table["estimate"].iloc[-1] == pytest.approx(2.25 / (2.25 + np.pi**2 / 3))
    model, values, visits = small("poisson")
    counts = model.at(values, visits)
    assert between_variance(counts, 1)["estimate"].tolist() == pytest.approx([2.25, 0])
    with pytest.raises(jm.InputError, match="depends on its mean"):
        variance_partition(counts)


def test_a_residual_sd_that_depends_on_a_covariate():
    model, values, visits = small(residual="arm")
    fit = model.at(values | {"y.residual.sd": 1, "y.residual.sd_ratio(arm[b])": 2}, visits)
    table = variance_partition(fit, 0, at={"arm": "b"})
    assert table["estimate"].tolist() == pytest.approx([2.25, 4, 0.36])
    with pytest.raises(jm.InputError, match="depends on arm"):
        variance_partition(fit)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: subject_effects(fit, [308, 1]), "these ids: 1"),
        (lambda fit: subject_effects(fit, []), "empty"),
        (lambda fit: subject_effects(fit, draws=0), "'draws'"),
        (lambda fit: subject_effects(fit, seed=-1), "'seed'"),
        (lambda fit: subject_lines(fit, scale="log"), "'scale'"),
        (lambda fit: subject_lines(fit, outcome="y"), "no outcome"),
        (lambda fit: between_variance(fit, [np.nan]), "finite"),
        (lambda fit: between_variance(fit, at={"arm": 1}), "do not change"),
        (lambda fit: mixed.variance(between_variance(fit), "vpc"), "no quantity"),
        (lambda fit: mixed.subject_effects(subject_effects(fit), "Day"), "Did you mean 'Days'"),
    ],
)
def test_refusals(sleep, call, message):
    with pytest.raises(jm.InputError, match=message):
        call(sleep)


def test_plots_show_their_tables(sleep_ml):
    effects = subject_effects(sleep_ml)
    slopes = effects["estimate"][1::2]
    assert mixed.subject_effects(effects, "Days").lines[-1].get_ydata().tolist() == sorted(slopes)
    assert mixed.intercepts_and_slopes(effects).lines[-1].get_ydata().tolist() == slopes.tolist()
    assert len(mixed.subject_lines(subject_lines(sleep_ml)).collections[0].get_paths()) == 18
    assert mixed.subject_lines(subject_lines(sleep_ml, subjects=308)).get_xlabel() == "Days"
    table = variance_partition(sleep_ml)
    shares = table.query("quantity == 'vpc'")["estimate"].tolist()
    assert mixed.variance(table).lines[0].get_ydata().tolist() == shares
