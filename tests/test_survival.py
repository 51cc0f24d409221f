"""Population survival against worked values, closed forms and dense integrals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import jm_bayes as jm

pytestmark = pytest.mark.filterwarnings("ignore::jm_bayes.errors.ExtrapolationWarning")

VISITS, SUBJECTS = jm.datasets.pbc()
PLACEBO = (SUBJECTS["drug"] == "placebo").to_numpy()
AGE = SUBJECTS["age"].to_numpy()
G0, G1 = "association.shared_intercept(y)", "association.shared_slope(y)"
# The maximum-likelihood estimates for PBC.
OUTCOME = {
    "y.fixed.Intercept": 0.42653,
    "y.fixed.year": 0.14921,
    "y.residual.sd": 0.34732,
    "y.random_sd.Intercept": 1.00281,
    "y.random_sd.year": 0.18108,
    "y.random_corr.Intercept, year": 0.41649,
}
RATE = np.exp(-2.84002)
SHARED = {"e.baseline.rate": RATE, f"e.{G0}": 0.91627, f"e.{G1}": 1.56038}


def event(name="e", codes=("dead", "transplanted"), baseline="constant", time="years", **options):
    return jm.Event(
        name=name, time=time, status="status", codes=codes, baseline=baseline, **options
    )


def given(events, values, formula="year", subjects=SUBJECTS, visits=VISITS, **options):
    outcome = jm.Outcome(f"log(bili) ~ {formula}", name="y")
    model = jm.JointModel(subject="id", time="year", outcomes=[outcome], events=events, **options)
    return model.at(OUTCOME | values, visits, subjects)


def one(result):
    return result.isel(chain=0, draw=0)


def dense(df=None, n=161):
    """The PBC effects on an even grid, and their weights."""
    u = np.linspace(-1, 1, n)
    z, width = (7 * u, np.ones(n)) if df is None else (np.sinh(5 * u), np.cosh(5 * u))
    x, y = (a.ravel() for a in np.meshgrid(z, z))
    square = x**2 + y**2
    density = np.exp(-square / 2) if df is None else (1 + square / (df - 2)) ** (-df / 2 - 1)
    weights = density * np.outer(width, width).ravel()
    return (
        1.00281 * x,
        0.18108 * (0.41649 * x + np.sqrt(1 - 0.41649**2) * y),
        weights / weights.sum(),
    )


def spent(level, growth, t):
    """The integral of exp(level + growth * s) from 0 to t."""
    return np.exp(level) * t * special.exprel(np.minimum(growth * t, 500))


def averages(level, growth, weights, t):
    """The population's survival and hazard."""
    survival = np.exp(-spent(level, growth, t))
    density = np.exp(np.minimum(level + growth * t, 600)) * survival
    return np.mean(survival @ weights), np.mean(density @ weights) / np.mean(survival @ weights)


def with_draws(fit, chains, draws, sd=0.05):
    """A fit whose draws scatter about its one set of parameters."""
    noise = np.random.default_rng(1).normal(1, sd, (chains, draws, fit.theta.shape[-1]))
    return replace(fit, theta=fit.theta * noise)


@pytest.fixture(scope="module")
def pbc():
    return given(
        [event(formula="drug")], SHARED | {"e.hazard.drug[placebo]": -0.0179}, keep=["sex"]
    )


@pytest.fixture(scope="module")
def competing():
    events = [event("e", ["dead"], formula="drug"), event("t", ["transplanted"])]
    second = {"t.baseline.rate": 0.02, f"t.{G0}": -0.5, f"t.{G1}": 0.6}
    return given(events, SHARED | second | {"e.hazard.drug[placebo]": 0.5})


def test_worked_values_of_two_subjects():
    found = jm.survival_curves(
        [10], effects=[[0, 0.4], [0, -0.4]], association=[0, 0.25], rate=0.04
    )
    expected = {
        "conditional_hazard": [0.1087, 0.0147],
        "cumulative_hazard": [0.6873, 0.2528],
        "conditional_survival": [0.5029, 0.7766],
        "hazard": 0.0517,
        "survival": 0.6398,
        "plug_in_survival": 0.6703,
    }
    for name, value in expected.items():
        assert_allclose(found[name].sel(time=10), value, rtol=0, atol=5e-5)


def test_worked_value_of_a_rising_hazard():
    found = jm.survival_curves(10, effects=[0, 0.05], association=[0, 1], rate=0.02)
    assert found["cumulative_hazard"].item() == pytest.approx(0.2595, abs=5e-5)
    # The worked value, 0.2285, is cut short: the exact one is 0.228554.
    assert 0.2285 <= found["dropout"].item() < 0.2286
    assert found["dropout"].item() == pytest.approx(-np.expm1(-0.4 * np.expm1(0.5)))


def test_stated_curves_hold_when_survival_underflows():
    found = jm.survival_curves([1e5], effects=[[0, 0], [1, 0]], association=[1, 0], rate=0.1)
    assert found["hazard"].item() == pytest.approx(0.1)
    found = jm.survival_curves(
        [1], effects=[[0, 0], [1, 0]], association=[1, 0], rate=1, weights=[0, 2]
    )
    assert found["survival"].item() == pytest.approx(np.exp(-np.e))


def test_worked_values_of_normal_effects():
    law = {
        "y.random_sd.Intercept": 4,
        "y.random_sd.year": 0.4,
        "y.random_corr.Intercept, year": 0.3,
    }
    fit = given([event()], law | {"e.baseline.rate": 0.04, f"e.{G0}": 0.05, f"e.{G1}": 0.25})
    found = one(fit.marginal_survival([5, 10, 20]))
    assert_allclose(found["survival"], [0.80831, 0.63604, 0.41977], rtol=0, atol=5e-6)
    assert_allclose(found["hazard"], [0.04531, 0.04914, 0.03123], rtol=0, atol=5e-6)
    assert_allclose(found["plug_in_survival"], [0.81873, 0.67032, 0.44933], rtol=0, atol=5e-6)


def test_pbc_at_the_published_estimates(pbc):
    found = one(pbc.marginal_survival([10, 2, 5], at={"drug": "D-penicillamine"}))
    b0, b1, weights = dense()
    exact = [averages(np.log(RATE) + 0.91627 * b0, 1.56038 * b1, weights, t)[0] for t in (10, 2, 5)]
    assert_allclose(found["survival"], exact, rtol=0, atol=2e-7)
    # At the estimates as rounded, the first of these is 0.482658.
    assert_allclose(found["survival"], [0.48265, 0.83589, 0.64555], rtol=0, atol=1e-5)
    assert_allclose(found["plug_in_survival"], [0.55753, 0.88972, 0.74668], rtol=0, atol=5e-6)
    assert_allclose(found["dropout"], 1 - found["survival"])


@pytest.mark.parametrize("dear", [0, np.inf], ids=["a rule for steep draws", "one rule"])
@pytest.mark.parametrize("times", [[0, 0.01, 1, 7, 14], [3, 60]])
def test_every_draw_is_accurate_even_where_survival_is_a_step(times, dear, monkeypatch):
    monkeypatch.setattr("jm_bayes.posterior.survival.rule._DEAR", dear)
    fit = with_draws(given([event()], SHARED), 2, 100, sd=0.15)
    found = fit.marginal_survival(times)
    assert found["survival"].dims == ("chain", "draw", "time")
    z = np.linspace(-6, 6, 301)
    x, y = (a.ravel() for a in np.meshgrid(z, z))
    weights = special.softmax(-(x**2 + y**2) / 2)
    for draw in range(0, 100, 9):
        *_, sd0, sd1, rho, rate, g0, g1 = fit.parameters.report(fit.theta[1, draw])
        level, growth = np.log(rate) + g0 * sd0 * x, g1 * sd1 * (rho * x + np.sqrt(1 - rho**2) * y)
        survival, hazard = np.transpose([averages(level, growth, weights, t) for t in times])
        assert_allclose(found["survival"][1, draw], survival, rtol=0, atol=1e-4)
        assert_allclose(found["hazard"][1, draw], hazard, rtol=2e-3)


def test_continuous_covariates_by_group_for_every_draw():
    effects = {"e.hazard.age": 0.05, "e.hazard.drug[placebo]": 0.6, "e.baseline.rate": 0.004}
    fit = with_draws(given([event(formula="age + drug")], SHARED | effects, keep=["sex"]), 1, 200)
    found, (x, y) = (
        fit.marginal_survival([1, 8], by="sex"),
        np.mgrid[-6:6:49j, -6:6:49j].reshape(2, -1),
    )
    weights = special.softmax(-(x**2 + y**2) / 2)
    for draw in (3, 77, 150):
        *_, sd0, sd1, rho, rate, age, drug, g0, g1 = fit.parameters.report(fit.theta[0, draw])
        growth = g1 * sd1 * (rho * x + np.sqrt(1 - rho**2) * y)
        for sex in ("female", "male"):
            own = (np.log(rate) + age * AGE + drug * PLACEBO)[SUBJECTS["sex"] == sex, None]
            result = found.sel(sex=sex, time=8).isel(chain=0, draw=draw)
            survival, hazard = averages(own + g0 * sd0 * x, growth, weights, 8)
            assert result["survival"] == pytest.approx(survival, abs=1e-4)
            assert result["hazard"] == pytest.approx(hazard, rel=2e-3)
            assert result["plug_in_survival"] == pytest.approx(
                np.exp(-8 * np.exp(own)).mean(), abs=1e-4
            )


def test_a_value_link_whose_hazards_are_not_proportional():
    values = {"y.fixed.year:age": 0.004, "e.baseline.rate": 0.01, "e.association.value(y)": 1.2}
    fit = given([event(links=["value"])], values, formula="year + year:age")
    b0, b1, weights = dense(n=81)
    level, growth = np.log(0.01) + 1.2 * (0.42653 + b0), 1.2 * (0.14921 + 0.004 * AGE[:, None] + b1)
    found = one(fit.marginal_survival([2, 6]))
    expected = np.transpose([averages(level, growth, weights, t) for t in (2, 6)])
    assert_allclose([found["survival"], found["hazard"]], expected, rtol=0, atol=1e-5)


def test_a_slope_links_hazard_at_the_very_start():
    values = {"e.baseline.rate": RATE, "e.association.slope(y)": 2.0}
    fit = given([event(links="slope")], values)
    expected = RATE * np.exp(2 * 0.14921 + (2 * 0.18108) ** 2 / 2)
    assert_allclose(one(fit.marginal_survival([0, 1e-13]))["hazard"], expected, rtol=1e-5)


def test_student_t_effects():
    fit = given([event()], SHARED | {"y.random_df.df": 4}, effects="student_t")
    b0, b1, weights = dense(df=4, n=501)
    level, growth = np.log(RATE) + 0.91627 * b0, 1.56038 * b1
    survival, hazard = np.transpose([averages(level, growth, weights, t) for t in (0.5, 5, 14)])
    found = one(fit.marginal_survival([0, 0.5, 5, 14]))
    assert_allclose(found["survival"], [1, *survival], rtol=0, atol=1e-4)
    # The mean of exp(b) is infinite, and with it the hazard at the start.
    assert_allclose(found["hazard"], [np.nan, *hazard], rtol=2e-3)


def test_many_directions_against_monte_carlo():
    outcomes = [jm.Outcome(f"log({n}) ~ year", name=n, block=n) for n in ("bili", "albumin", "ast")]
    causes = [event("a", ["dead"]), event("b", ["transplanted"])]
    model = jm.JointModel(subject="id", time="year", outcomes=outcomes, events=causes)
    rng, table = np.random.default_rng(2), model.prior_summary(VISITS, SUBJECTS)
    table["estimate"] = table["block"].map({"random_corr": 0.0, "baseline": 0.03}).fillna(1.0)
    g = rng.normal(size=(2, 2, 3)) * np.array([0.5, 0.1])[:, None]
    table.loc[table["block"] == "association", "estimate"] = g.swapaxes(1, 2).ravel()
    b = special.ndtri(stats.qmc.Sobol(6, rng=5).random_base2(18)).T.reshape(2, 3, -1)
    total = sum(spent(np.log(0.03) + own[0] @ b[0], own[1] @ b[1], 8) for own in g)
    found = model.at(table, VISITS, SUBJECTS).marginal_survival([8])
    assert found["survival"].item() == pytest.approx(np.exp(-total).mean(), abs=1e-4)


def test_competing_risks(competing):
    b0, b1, weights = dense(n=101)
    first = np.log(RATE) + 0.91627 * b0 + np.array([[0.0], [0.5]]), 1.56038 * b1
    second = np.log(0.02) - 0.5 * b0, 0.6 * b1
    shares = np.array([1 - PLACEBO.mean(), PLACEBO.mean()])

    def density(t):
        survival = np.exp(-spent(*first, t) - spent(*second, t))
        hazards = [np.exp(level + growth * t) for level, growth in (first, second)]
        return np.array([shares @ (factor * survival) @ weights for factor in (*hazards, 1)])

    found = one(competing.marginal_survival([12, 0, 3]))
    for t in (3, 12):
        own, (*each, left) = found.sel(time=t), density(t)
        incidence = integrate.quad_vec(density, 0, t, epsabs=1e-8)[0][:2]
        assert_allclose(own["cumulative_incidence"], incidence, rtol=0, atol=1e-6)
        assert_allclose(own["cause_hazard"], np.array(each) / left, rtol=1e-5)
    assert_allclose(found["cumulative_incidence"].sum("event"), found["dropout"], atol=1e-12)
    named = one(competing.marginal_survival([12, 0, 3], event="t"))
    assert named.equals(found.sel(event=["t"]))
    assert competing.marginal_survival([0])["cumulative_incidence"].max() == 0


@pytest.mark.parametrize("times", [[5], [0.01, 1, 5]])
def test_incidence_and_area_where_the_frailest_leave_at_once(times):
    events = [
        event(n, [c], links="shared_intercept") for n, c in (("e", "dead"), ("t", "transplanted"))
    ]
    values = {"e.baseline.rate": 0.45, f"e.{G0}": 2.7, "t.baseline.rate": 0.1, f"t.{G0}": -1.5}
    fit = with_draws(given(events, values), 2, 3, sd=0.3)
    incidence = fit.marginal_survival(times)["cumulative_incidence"].sel(event="e", time=5)
    z = np.linspace(-8, 8, 801)
    named = dict(zip(fit.parameters.keys, fit.parameters.report(fit.flat_theta).T, strict=True))
    first, second = (
        named[f"{n}.baseline.rate"]
        * np.exp(np.outer(z, named[f"{n}.{G0}"] * named["y.random_sd.Intercept"]))
        for n in "et"
    )
    area, weights = 5 * special.exprel(-5 * (first + second)), special.softmax(-(z**2) / 2)
    assert_allclose(np.ravel(incidence), weights @ (first * area), rtol=0, atol=1e-4)
    assert_allclose(np.ravel(fit.restricted_mean(5)), weights @ area, rtol=0, atol=2e-4)


def test_competing_weibull_hazards_that_are_infinite_at_zero():
    events = [event(n, [c], "weibull", links=[]) for n, c in (("a", "dead"), ("b", "transplanted"))]
    rates = {"a.baseline.rate": 0.2, "b.baseline.rate": 0.1}
    fit = given(events, rates | {"a.baseline.shape": 0.5, "b.baseline.shape": 1.4})
    expected = integrate.quad(lambda u: 0.2 * np.exp(-0.2 * u - 0.1 * u**2.8), 0, 5**0.5)[0]
    found = one(fit.marginal_survival([0, 5]))
    assert found["cumulative_incidence"].sel(event="a", time=5) == pytest.approx(expected, abs=1e-5)
    assert np.isnan(found["hazard"][0])


def test_a_piecewise_baseline_in_strata():
    rates = {"female": (0.05, 0.2), "male": (0.3, 0.1)}
    values = {
        f"e.baseline.rate{piece}:sex[{sex}]": rate
        for sex, pair in rates.items()
        for piece, rate in zip(("(0, 4]", "(4, 14.31]"), pair, strict=True)
    }
    fit = given([event(baseline="piecewise", knots=[4], strata="sex", links=[])], values)
    found = one(fit.marginal_survival([4, 6], by="sex"))
    assert_allclose(found["survival"], np.exp(-np.array([[0.2, 0.6], [1.2, 1.4]])))
    assert_allclose(found["hazard"], list(rates.values()))
    assert_allclose(
        one(fit.median_survival(by="sex")), [4 + (np.log(2) - 0.2) / 0.2, np.log(2) / 0.3]
    )


def test_restricted_mean_and_median():
    fit, (b0, b1, weights) = given([event()], SHARED), dense()

    def survival(t):
        return averages(np.log(RATE) + 0.91627 * b0, 1.56038 * b1, weights, t)[0]

    assert fit.restricted_mean(10).item() == pytest.approx(
        integrate.quad(survival, 0, 10)[0], abs=1e-5
    )
    median = optimize.brentq(lambda t: survival(t) - 0.5, 1, 14)
    assert fit.median_survival().item() == pytest.approx(median, abs=1e-4)
    assert fit.median_survival(horizon=5).item() == np.inf


def test_delayed_entry_starts_the_average_afresh():
    subjects = SUBJECTS.assign(entry=np.where(SUBJECTS["years"] > 4, 2.0, 0.0))
    visits = VISITS[VISITS["year"] >= VISITS["id"].map(subjects.set_index("id")["entry"])]
    fit, (b0, b1, weights) = (
        given([event(entry="entry")], SHARED, "year", subjects, visits),
        dense(),
    )
    growth = 1.56038 * b1
    expected = averages(np.log(RATE) + 0.91627 * b0 + 2 * growth, growth, weights, 5)
    found = one(fit.marginal_survival([2, 7], start=2))
    assert_allclose(found["survival"], [1, expected[0]], atol=1e-6)
    assert fit.marginal_survival([7]).attrs["start"] == 0
    with pytest.raises(jm.InputError, match="start at 2"):
        fit.marginal_survival([1], start=2)


def scheduled(values, first=0, **options):
    visits = pd.DataFrame({"id": np.repeat(np.arange(30), 4), "year": np.tile(np.arange(4.0), 30)})
    visits = visits[(visits["year"] >= first) & (visits["year"] <= 1 + visits["id"] % 3)]
    visits["bili"] = np.random.default_rng(0).lognormal(size=len(visits))
    dropout = jm.Event(name="e", schedule=list(range(first, 4)), baseline="constant", **options)
    return given([dropout], values, subjects=None, visits=visits)


def test_nobody_drops_out_before_the_first_planned_visit():
    fit = scheduled({"e.baseline.rate": 0.3}, first=1, links=[])
    found = one(fit.marginal_survival([0.5, 1, 3]))
    assert_allclose(found["survival"], [1, 1, np.exp(-0.6)])
    assert_allclose(found["hazard"], [0, 0.3, 0.3])
    assert fit.restricted_mean(3).item() == pytest.approx(1 - np.expm1(-0.6) / 0.3)


def test_last_observed_simulates_the_residuals_too():
    values = {"e.baseline.rate": 0.1, "e.association.last_observed(y)": 0.8, "y.residual.sd": 1.0}
    fit = scheduled(values, links=["last_observed"])
    b0, b1, weights = dense(n=41)
    noise, shares = special.roots_hermitenorm(40)
    early, late = (
        0.1 * np.exp(0.8 * ((0.42653 + b0 + (0.14921 + b1) * t)[:, None] + noise)) for t in (0, 1)
    )
    shares = shares / shares.sum()
    before = weights * (np.exp(-early) @ shares)
    survival = before @ np.exp(-late / 2) @ shares
    found = one(fit.marginal_survival([0, 1.5]))
    assert_allclose(found["survival"], [1, survival], atol=2e-3)
    hazard = before @ (late * np.exp(-late / 2)) @ shares / survival
    assert found["hazard"][1] == pytest.approx(hazard, rel=0.02)
    once = fit.marginal_survival([1.5], visit_times=[0])
    assert once["survival"].item() == pytest.approx(
        weights @ np.exp(-1.5 * early) @ shares, abs=2e-3
    )
    assert once.equals(fit.marginal_survival([1.5], visit_times=[0]))
    with pytest.raises(jm.InputError, match="stop when a subject leaves"):
        fit.marginal_survival([1], over="subjects")
    with pytest.raises(jm.InputError, match="Give 'visit_times'"):
        given([event(links=["last_observed"])], values).marginal_survival([1])


def test_covariates_that_change_must_be_held():
    half = SUBJECTS["years"] / 2
    early = SUBJECTS.assign(start=0.0, years=half, status="alive", dose=0.0)
    periods = pd.concat([early, SUBJECTS.assign(start=half, dose=1.0 * PLACEBO)])
    values = {"e.baseline.rate": 0.1, "e.hazard.dose": 0.7}
    fit = given([event(start="start", formula="dose", links=[])], values, subjects=periods)
    with pytest.raises(jm.InputError, match="Hold it at a value"):
        fit.marginal_survival([3])
    found = fit.marginal_survival([3], at={"dose": 1})
    assert found["survival"].item() == pytest.approx(np.exp(-0.3 * np.exp(0.7)))
    who = SUBJECTS[PLACEBO].iloc[0]
    own = one(fit.subject_survival([who["years"], who["years"] + 1], subjects=[who["id"]]))
    assert_allclose(own["cumulative_hazard"][0], [0.05 * who["years"] * (1 + np.exp(0.7)), np.nan])


def test_subjects_own_curves_and_their_average(pbc):
    effects = np.random.default_rng(3).normal(size=(2, 3, 2, len(SUBJECTS))) * [[1.0], [0.2]]
    fit = replace(pbc, theta=np.tile(pbc.theta, (2, 3, 1)), effects=effects)
    level = np.log(RATE) - 0.0179 * PLACEBO + 0.91627 * effects[:, :, 0]
    growth = 1.56038 * effects[:, :, 1]
    survival, hazard = np.exp(-spent(level, growth, 6)), np.exp(level + growth * 6)
    own = fit.subject_survival([6, 1], subjects=[200, "7"]).sel(time=6)
    assert_allclose(own["conditional_survival"], survival[..., [199, 6]], atol=1e-12)
    assert_allclose(own["conditional_hazard"], hazard[..., [199, 6]])
    found = fit.marginal_survival([6], by="drug", over="subjects").sel(drug="placebo", time=6)
    assert_allclose(found["survival"], survival[..., PLACEBO].mean(-1))
    assert_allclose(found["hazard"], np.average(hazard[..., PLACEBO], -1, survival[..., PLACEBO]))
    assert fit.marginal_survival([6], draws=2)["survival"].shape == (2, 1, 1)


def test_warnings_of_extrapolation(pbc):
    with pytest.warns(jm.ExtrapolationWarning, match=r"Follow-up ends at 14\.3.* at 20 "):
        pbc.marginal_survival([5, 20])
    fit = given([event(formula="age")], SHARED | {"e.hazard.age": 0.0})
    with pytest.warns(jm.ExtrapolationWarning, match="age = 5 is outside"):
        fit.marginal_survival([5], at={"age": 5})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": []}, "one or more"),
        ({"times": [-1]}, "not negative"),
        ({"times": [np.nan]}, "finite"),
        ({"times": [1, 1]}, "repeats"),
        ({"times": "soon"}, "must be numbers"),
        ({"by": "durg"}, "Did you mean 'drug'"),
        ({"by": "drug", "at": {"drug": "placebo"}}, "both"),
        ({"at": {"drug": "aspirin"}}, "no level"),
        ({"at": {"sex": "male"}}, "does not depend"),
        ({"at": "drug"}, "maps columns"),
        ({"over": "everyone"}, "'over'"),
        ({"event": "x"}, "no event"),
        ({"start": 1}, "delayed entry"),
        ({"visit_times": [0, 1]}, "no effect"),
        ({"draws": 0}, "positive"),
        ({"seed": -1}, "seed"),
    ],
)
def test_refusals(pbc, options, message):
    with pytest.raises(jm.InputError, match=message):
        pbc.marginal_survival(**{"times": [2]} | options)


def test_other_refusals(pbc, competing):
    many = replace(pbc, theta=np.tile(pbc.theta, (4, 1000, 1)))
    for message, call in {
        "no event": lambda: given([], {}).marginal_survival([1]),
        "after the start": lambda: pbc.restricted_mean(0),
        "competing risks": lambda: competing.median_survival(event="e"),
        "no subjects": lambda: pbc.subject_survival([1], subjects=[999]),
        "GB": lambda: many.subject_survival(np.linspace(0, 10, 500)),
        "positive": lambda: jm.survival_curves([1], effects=[0, 0], association=[0, 0], rate=0),
        "a slope": lambda: jm.survival_curves([1], effects=[0], association=[0, 0], rate=1),
    }.items():
        with pytest.raises(jm.InputError, match=message):
            call()
