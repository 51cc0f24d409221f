"""Each check is quiet under its model, and finds its fault."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import jm_bayes as jm
from jm_bayes.components.families import FAMILIES, Context
from jm_bayes.plots.diagnostics import diagnosis
from jm_bayes.posterior.diagnostics import pivots
from jm_bayes.posterior.diagnostics.associations import check_associations
from jm_bayes.posterior.diagnostics.diagnose import diagnose
from jm_bayes.posterior.diagnostics.hazards import check_hazards
from jm_bayes.posterior.diagnostics.pivots import Pivots, score_test
from jm_bayes.posterior.diagnostics.shape import check_shape
from jm_bayes.posterior.diagnostics.slopes import check_slopes
from jm_bayes.posterior.diagnostics.trajectory import check_trajectory
from validation.diagnostics import MODEL, trial

LINE = {"y.fixed.Intercept": 2, "y.fixed.t": 0.2, "y.residual.sd": 0.5, "y.random_sd.Intercept": 1}
SLOPE = {"y.random_sd.t": 0.3, "y.random_corr.Intercept, t": 0.3}
EVENT = MODEL.events[0].name
G0, G1 = (f"{EVENT}.association.shared_{link}(y)" for link in ("intercept", "slope"))
TRUTH = (
    LINE | SLOPE | {f"{EVENT}.baseline.rate": 0.1, f"{EVENT}.hazard.arm": -0.3, G0: 0.6, G1: 0.8}
)
QUICK = {"seed": 1, "cores": 1, "progress": False}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def mixed(**options):
    return jm.JointModel(subject="id", time="t", outcomes=[jm.Outcome("y ~ t", **options)])


def balanced(rng, n=100, slope_sd=0.0):
    who, t = np.repeat(np.arange(n), 5), np.tile(np.arange(5.0), n)
    mean = 2 + rng.normal(size=n)[who] + (0.2 + slope_sd * rng.normal(size=n)[who]) * t
    return pd.DataFrame({"id": who, "t": t, "mean": mean, "y": rng.normal(mean, 0.5)})


def statuses(result):
    return dict(zip(result.table["check"], result.table["status"], strict=True))


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ("curvature", "trajectory", "curve in t"),
        ("subgroup", "trajectory", "differs by arm"),
        ("heavy tails", "shape", "residuals of y have heavier tails"),
    ],
)
def test_faults_are_named(fault, check, words):
    result = diagnose(MODEL.at(TRUTH, *trial(fault, 0)))
    assert statuses(result)[check] == "warning"
    assert words in result.table.set_index("check")["verdict"][check]
    assert diagnosis(result, check).get_title("left") == f"{check}: warning"


def test_a_sound_model_gets_no_warning_and_says_what_does_not_apply():
    fit = MODEL.at(TRUTH, *trial("none", 0))
    result = diagnose(fit)
    absent = dict.fromkeys(["convergence", "associations", "influence"], "not applicable")
    assert statuses(result) == dict.fromkeys(statuses(result), "ok") | absent
    pd.testing.assert_frame_equal(result.table, diagnose(fit).table)
    assert max(map(len, repr(result).splitlines())) <= 100
    with pytest.raises(jm.InputError, match="given, not fitted"):
        diagnosis(result, "convergence")
    for bad in ({"seed": -1}, {"cores": 0}):
        with pytest.raises(jm.InputError, match="whole number"):
            diagnose(fit, **bad)


def test_the_score_test_is_the_marginal_one():
    # With y = b + e and both standard normal, draws of b give the test of y / sqrt(2).
    draws = np.random.default_rng(0).normal(3.0 / 2, 0.5**0.5, (200_000, 1))
    assert score_test(draws) == pytest.approx(2 * stats.norm.sf(3.0 / 2**0.5), rel=0.03)


def test_p_values_are_uniform_when_dropout_follows_the_last_value():
    model, found = mixed(random="1"), []
    for seed in range(30):
        visits = balanced(np.random.default_rng(seed))
        gone = (visits["y"] > 3).groupby(visits["id"]).cummax().groupby(visits["id"]).shift()
        fit = model.at(LINE, visits[~gone.eq(True)])
        found.append(check_trajectory(fit, Pivots.of(fit, seed)).p_value)
    assert stats.kstest(found, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("family", "options", "values"),
    [
        ("bernoulli", {}, {}),
        ("poisson", {}, {}),
        ("gamma", {}, {"y.family.shape": 0.5}),
        ("censored_gaussian", {"lower": 1.5}, {"y.residual.sd": 0.5}),
    ],
)
def test_residuals_are_standard_normal_in_any_family(family, options, values):
    rng = np.random.default_rng(1)
    visits = balanced(rng, 200)
    visits["y"] = FAMILIES[family].draw(rng, visits["mean"].to_numpy(), Context(0.5, **options))
    line = {key: value for key, value in LINE.items() if "residual" not in key}
    fit = mixed(random="1", family=family, **options).at(line | values, visits)
    drawn = Pivots.of(fit, 0)
    assert stats.kstest(drawn.residuals[0][0], "norm").pvalue > 0.01
    found = check_trajectory(fit, drawn), check_slopes(fit, drawn), check_shape(fit, drawn, 0)
    assert {finding.status for finding in found} == {"ok"}


@pytest.mark.parametrize(
    ("law", "draw", "words"),
    [
        ("normal", lambda rng, n: rng.exponential(size=n) - 1, "skewed to the right"),
        ("normal", lambda rng, n: rng.choice([-1, 1], n), "split into groups"),
        ("normal", lambda rng, n: rng.standard_t(3, n) / 3**0.5, "heavier tails"),
        ("student_t", lambda rng, n: rng.standard_t(3, n) / 3**0.5, "have the shapes"),
    ],
)
def test_effects_are_judged_against_their_own_law(law, draw, words):
    rng, visits = np.random.default_rng(2), balanced(np.random.default_rng(2), 400)
    visits["y"] = rng.normal(2 + 0.2 * visits["t"] + draw(rng, 400)[visits["id"]], 0.5)
    df = {"y.random_df.df": 3} if law == "student_t" else {}
    fit = mixed(random="1").replace(effects=law).at(LINE | df, visits)
    assert words in check_shape(fit, Pivots.of(fit, 0), 0).verdict


def test_reliability_has_its_closed_form():
    fit = mixed().at(LINE | SLOPE, balanced(np.random.default_rng(0), slope_sd=0.3))
    z = np.vander(np.arange(5.0), 2, increasing=True)
    left = np.linalg.inv(z.T @ z / 0.25 + np.diag([1, 1 / 0.09]))[1, 1]
    finding = check_slopes(fit, Pivots.of(fit, 0))
    np.testing.assert_allclose(finding.details["value"], 1 - left / 0.09, rtol=1e-6)
    assert finding.status == "ok"


@pytest.mark.filterwarnings("ignore::jm_bayes.errors.ConvergenceWarning")
@pytest.mark.parametrize(("random", "sd", "words"), [("t", 0, "hardly vary"), ("1", 0.2, "Add t")])
def test_needless_and_missing_slopes(random, sd, words):
    visits = balanced(np.random.default_rng(3), slope_sd=sd)
    result = diagnose(mixed(random=random).fit(visits, method="ml", **QUICK))
    assert words in result.table.set_index("check")["verdict"]["slopes"]
    assert len(diagnosis(result)) == 4


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (jm.Prior("normal", mu=1, sigma=0.2), stats.norm(1, 0.2)),
        (jm.Prior("half_normal", sigma=2), stats.halfnorm(scale=2)),
        (jm.Prior("lognormal", mu=0, sigma=0.5), stats.lognorm(0.5)),
        (jm.Prior("gamma", alpha=3, beta=2), stats.gamma(3, scale=0.5)),
    ],
)
def test_a_posterior_that_is_its_prior_is_flagged(prior, law):
    fit = MODEL.replace(priors={G1: prior}).at(TRUTH, *trial("none", 0))
    levels, theta = (np.arange(4000) + 0.5) / 4000, np.tile(fit.theta, (1, 4000, 1))
    theta[0, :, -1] = law.ppf(levels)
    finding = check_associations(replace(fit, method="external", theta=theta))
    assert finding.details["width_ratio"].tolist() == pytest.approx([0, 1], abs=0.01)
    assert finding.details["flagged"].tolist() == [False, True]


def test_hazards_match_the_closed_form_and_extremes_are_named():
    visits, subjects = trial("none", 0)
    effects = np.zeros((1, 1, 2, len(subjects)))
    stayer = int(np.flatnonzero(~subjects["left"] & (subjects["arm"] == 0))[0])
    effects[..., stayer] = 2.0, 1.5
    fit = replace(MODEL.at(TRUTH, visits, subjects), effects=effects)
    finding = check_hazards(fit, 0)
    (row,) = finding.details.query("flagged").itertuples()
    assert (row.subject, finding.status) == (stayer, "warning")
    assert row.hazard_ratio == pytest.approx(np.exp(1.2 + 1.2 * 5.5))
    assert -np.log(row.chance) == pytest.approx(0.1 * np.exp(1.2) * np.expm1(1.2 * 5.5) / 1.2)


def test_a_planted_outlier_is_named_and_its_shift_points_to_the_refit():
    visits, subjects = trial("outlier", 0)
    fit = MODEL.fit(visits, subjects, method="ml", **QUICK)
    result = diagnose(fit, cores=1)
    shifts = result.details["influence"]
    assert set(shifts.query("flagged")["subject"]) == {0}
    assert statuses(result)["associations"] == "not applicable"
    top = shifts.loc[shifts.query("subject > 0")["shift_in_sds"].abs().idxmax(), "subject"]
    rest = (table[table["id"] != top] for table in (visits, subjects))
    before, after = fit.summary(), MODEL.fit(*rest, method="ml", **QUICK).summary()
    exact = ((after["estimate"] - before["estimate"]) / before["sd"])[-2:]
    np.testing.assert_allclose(shifts.query("subject == @top")["shift_in_sds"], exact, atol=0.15)


def test_a_large_study_is_sampled(monkeypatch):
    monkeypatch.setattr(pivots, "MOST_MEASUREMENTS", 300)
    result = diagnose(mixed(random="1").at(LINE, balanced(np.random.default_rng(0))))
    assert "60 subjects, drawn at random" in repr(result)


@pytest.mark.filterwarnings("ignore::jm_bayes.errors.ConvergenceWarning")
def test_a_short_run_is_flagged_and_users_text_stays_text():
    name = "<b>$y^$\x1b"
    result = diagnose(
        mixed(name=name).fit(
            balanced(np.random.default_rng(0), 30, 0.3), chains=2, draws=60, **QUICK
        )
    )
    assert statuses(result)["convergence"] == "warning"
    assert "\x1b" not in repr(result)
    assert "&lt;b&gt;$y" in result._repr_html_()
