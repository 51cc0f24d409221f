"""Predictions for subjects, against brute force over the slow version's densities."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from slow import families, trial
from slow.columns import block, column
from slow.compare import Case
from slow.density import by_outcome, trajectory_at
from slow.options import model_of
from slow.people import competing, planned, read_people

import jm_bayes as jm

LANDMARK, TIMES, TARGET = 2.0, [3.0, 6.0], 0.002


def brute_effects(case, subject, landmark, predicted):
    """A dense grid of effects (effect, point, 1), weighted by the history up to the landmark."""
    slow, model, values = case.slow, case.slow.model, case.values
    visits, subjects = trial.tables(model)
    visits = visits[visits["t"] <= landmark]
    if "start" in subjects:
        subjects = subjects[subjects["start"] <= landmark]
    position = slow.ids.index(subject)
    person = read_people(model, visits, subjects[subjects["id"] == subject])[0]
    sds = np.array([value for key, value in values.items() if ".random_sd." in key])
    reach, count = {1: (3.5, 201), 2: (3.5, 41), 3: (3.5, 21), 4: (2.4, 19)}[len(sds)]
    axis = np.linspace(-reach, reach, count)
    grid = np.array(list(product(axis, repeat=len(sds)))).T
    effects = (sds[:, None] * np.sinh(grid))[..., None]
    logp = slow.law(values, effects[..., 0]) + np.log(np.cosh(grid)).sum(axis=0)
    for outcome in model.outcomes:
        rows = slow.rows[outcome.name].query("id == @subject and t <= @landmark")
        if len(rows):
            own = by_outcome(model, values, effects)[outcome.name]
            mean = trajectory_at(outcome, values, rows, own)
            tiled = rows.iloc[np.tile(np.arange(len(rows)), len(mean))]
            density = families.log_density(outcome, values, tiled, mean.ravel())
            logp += density.reshape(mean.shape).sum(axis=-1)
    kept = logp > logp.max() - 14
    effects, logp, slow.people[position] = effects[:, kept], logp[kept], person
    for event in model.events:
        end = landmark
        if event.schedule and not predicted.schedule:
            end = min(end, max([0] + [planned(event, t) for t in person.visits["y"]["t"]]))
        entry = slow.histories[event.name][position].entry
        logp -= spent(case, [event], position, effects, entry, end)[0][0].sum(-1)
    return effects, special.softmax(logp), position


def spent(case, events, position, effects, start, end, breaks=()):
    """The hazards' integrals (event, point, step) over many short steps, and the steps' ends."""
    # A log hazard is linear in the effects, so it is known from zero and the unit vectors.
    corners = np.eye(len(effects) + 1, len(effects), k=-1)
    hazards = [[case.slow.hazard(e, case.values, position, b) for b in corners] for e in events]
    inner = [t for own in hazards for t in (*own[0].breaks, *breaks) if start < t < end]
    edges = np.union1d(start + (end - start) * np.linspace(0, 1, 101) ** 2, [*inner, end])
    logs = np.log([[h((edges[1:] + edges[:-1]) / 2) for h in own] for own in hazards])
    logs = logs[:, :1] + effects[..., 0].T @ (logs[:, 1:] - logs[:, :1])
    return np.exp(np.minimum(logs, 300)) * np.diff(edges), edges[1:]


def incidence(masses, ends, weights):
    """Shaped (cause, time)."""
    total = masses.sum(axis=0)
    before = np.cumsum(np.pad(total, ((0, 0), (1, 0))), axis=1)[:, :-1]
    left = (weights[:, None] * np.exp(-before) * special.exprel(-total) * masses).sum(axis=1)
    return left.cumsum(axis=1)[:, np.searchsorted(ends, np.array(TIMES) - 1e-12)]


def chances(result, subject):
    """The incidences (cause, time) of a prediction with one draw."""
    one = result.sel(subject=subject).isel(chain=0, draw=0)
    return one.cumulative_incidence.values if "event" in one.dims else 1 - one.survival.values[None]


@pytest.mark.parametrize(
    "options",
    [
        ("shared_slope",),
        ("value", "Student-t effects", "weibull", "delayed entry"),
        ("value", "competing causes", "piecewise", "strata", "bernoulli", "by a factor"),
        ("value", "start-stop rows", "step function", "lag", "gamma"),
        ("shared_trajectory", "schedule and death", "spline", "ordinal"),
        ("slope", "schedule", "competing causes", "student_t"),
        ("value", "correlated outcomes", "interval censoring", "poisson", "gompertz"),
        ("shared_trajectory", "broken line", "correlated outcomes"),
        ("value", "independent blocks", "random intercept", "Student-t effects"),
    ],
    ids=", ".join,
)
def test_survival_agrees_with_brute_force(options):
    case = Case.of(model := model_of(*options))
    for last in range(len(model.processes)):
        assert_survival_agrees(case, model, last)


def assert_survival_agrees(case, model, last):
    event = model.processes[last][0]
    ids = [3, 6, 9] if model.steps else [3, 5, 6]  # 5 has no visits
    name = event.name if last else None
    result = case.fit.predict_survival(
        *trial.tables(model), landmark=LANDMARK, times=TIMES, ids=ids, event=name
    )
    for subject in ids:
        effects, weights, position = brute_effects(case, subject, LANDMARK, event)
        rivals = competing(model, event)
        masses = spent(case, rivals, position, effects, LANDMARK, TIMES[-1], TIMES)
        expected = incidence(*masses, weights)
        np.testing.assert_allclose(chances(result, subject), expected, atol=TARGET / 2)


@pytest.mark.parametrize(
    "options",
    [("by a factor", "competing causes", "lag"), ("bernoulli", "schedule")],
    ids=", ".join,
)
def test_last_observed_is_simulated_visit_by_visit(options):
    model = model_of("last_observed", *options)
    event, due = model.events[0], np.array([4.0] if "schedule" in options else [2.5, 4.0])
    key = f"{event.name}.association.{Case.of(model).fit.encoding.events[0].links[0].terms[-1]}"
    case = Case.of(model, {key: 1.2})
    effects, weights, position = brute_effects(case, 3, LANDMARK, event)
    person, outcome = case.slow.people[position], model.outcomes[0]

    paths, link = 40_000, event.links[0]
    effects = effects[:, np.searchsorted(weights.cumsum(), (np.arange(paths) + 0.5) / paths)]
    rows = pd.DataFrame([person.row] * len(due)).assign(t=due)
    mean = trajectory_at(outcome, case.values, rows, by_outcome(model, case.values, effects)["y"])
    levels = stats.qmc.Halton(len(due), rng=0).random(paths)
    drawn = families.distribution(outcome, case.values, rows, mean).ppf(levels)
    change = np.pad(drawn - person.visits["y"][outcome.response][-1], ((0, 0), (1, 0)))
    masses, ends = spent(
        case, model.events, position, effects, LANDMARK, TIMES[-1], [*TIMES, *(due + link.lag)]
    )
    masses[0] *= np.exp(1.2 * change[:, np.searchsorted(due + link.lag, ends)])
    expected = incidence(masses, ends, np.full(paths, 1 / paths))

    given = None if event.schedule else [0, *due, 9]
    options = {"landmark": LANDMARK, "times": TIMES, "visit_times": given}
    result = case.fit.predict_survival(*trial.tables(model), ids=[3, 4], **options)
    np.testing.assert_allclose(chances(result, 3), expected, atol=TARGET)
    alone = case.fit.predict_survival(*trial.tables(model), ids=3, **options)
    np.testing.assert_allclose(chances(alone, 3), chances(result, 3), atol=1e-6)
    if given:
        with pytest.raises(jm.InputError, match="'visit_times'"):
            case.fit.predict_survival(landmark=LANDMARK, times=TIMES)


@pytest.mark.parametrize(
    "options",
    [
        ("value", "Student-t effects", "residual formula"),
        ("value", "gamma", "step function"),
        ("value", "ordinal", "correlated outcomes"),
        ("value", "censored_gaussian"),
    ],
    ids=", ".join,
)
def test_trajectory_agrees_with_brute_force(options):
    model = model_of(*options)
    outcome = model.outcomes[0]
    if outcome.lower:
        model = model.replace(outcomes=[outcome := outcome.replace(lower=-0.5)])
    case = Case.of(model)
    table = case.fit.predict_trajectory(landmark=LANDMARK, times=4, ids=[3, 6], outcome="y")
    for found in table.itertuples():
        effects, weights, position = brute_effects(case, found.subject, LANDMARK, model.events[0])
        person = case.slow.people[position]
        rows = pd.DataFrame([person.row]).assign(t=4.0, dose=person.visits["y"]["dose"][-1])
        own = by_outcome(model, case.values, effects)["y"]
        law = families.distribution(
            outcome, case.values, rows, trajectory_at(outcome, case.values, rows, own)[:, 0]
        )
        means = np.ravel(law.mean())
        spread = np.sqrt(weights @ means**2 - (weights @ means) ** 2)
        assert found.estimate == pytest.approx(weights @ means, abs=0.005 * spread)
        inside = weights @ ((means >= found.lower) & (means <= found.upper))
        assert inside == pytest.approx(0.95, abs=0.015)
        if outcome.lower:
            assert (found.measurement_lower, found.measurement_upper) == (-0.5, 1.5)
        elif outcome.family == "ordinal":
            assert (found.measurement_lower, found.measurement_upper) == (0, 3)
        else:
            ends = np.array([found.measurement_lower, found.measurement_upper])
            np.testing.assert_allclose(law.cdf(ends[:, None]) @ weights, [0.025, 0.975], atol=0.008)


def test_a_mixed_model_predicts_as_its_normal_posterior():
    model = jm.JointModel(subject="id", time="t", outcomes=[jm.Outcome("real ~ t", name="y")])
    values, (visits, _) = trial.plausible(model), trial.tables(model)
    own = visits[visits["id"] == 3].dropna(subset="real")
    sd, rho = (
        np.array(list(block(values, "y", "random_sd").values())),
        values["y.random_corr.Intercept, t"],
    )
    beta, sigma = np.array(list(block(values, "y", "fixed").values())), values["y.residual.sd"]
    z, new = np.column_stack([column("Intercept", own), own["t"]]), np.array([[1, -1], [1, 5]])
    prior = np.outer(sd, sd) * [[1, rho], [rho, 1]]
    covariance = np.linalg.inv(np.linalg.inv(prior) + z.T @ z / sigma**2)
    mean = new @ (beta + covariance @ z.T @ (own["real"] - z @ beta) / sigma**2)
    variance, reach = np.diag(new @ covariance @ new.T), stats.norm.ppf(0.9)

    table = model.at(values, visits).predict_trajectory(own, times=[-1, 5], probability=0.8)
    np.testing.assert_allclose(table["estimate"], mean, atol=TARGET)
    np.testing.assert_allclose(table["upper"] - mean, reach * np.sqrt(variance), rtol=0.05)
    np.testing.assert_allclose(
        mean - table["measurement_lower"], reach * np.sqrt(variance + sigma**2), rtol=0.05
    )


def test_with_the_link_off_survival_has_its_closed_form():
    model = model_of("weibull", "delayed entry")
    model = model.replace(events=[model.events[0].replace(links=[])])
    case = Case.of(model)
    result = case.fit.predict_survival(landmark=LANDMARK, times=[6, 2, 3], ids=[3, 6])
    for subject in (3, 6):
        hazard = case.slow.hazard(model.events[0], case.values, subject, np.zeros(2))
        times, shape = np.array([6.0, 2, 3]), case.values["dead.baseline.shape"]
        total = hazard(times) * times / shape
        expected = np.exp(total[1] - total)
        np.testing.assert_allclose(result.survival.sel(subject=subject)[0, 0], expected, rtol=1e-7)


@pytest.fixture(scope="module")
def pbc():
    death = jm.Event(time="years", status="died", formula="drug", baseline="constant")
    model = jm.JointModel(
        subject="id", time="year", outcomes=[jm.Outcome("log(bili) ~ year")], events=[death]
    )
    with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
        return model.fit(*jm.datasets.pbc(), seed=1, chains=2, draws=100, cores=1, progress=False)


def test_an_answer_does_not_depend_on_the_other_subjects(pbc):
    visits, subjects = jm.datasets.pbc()
    options = {"landmark": 5, "times": [6, 8], "draws": 40}
    everyone, courses = pbc.predict_survival(**options), pbc.predict_trajectory(**options)
    assert everyone.survival.dims == ("chain", "draw", "subject", "time")
    assert everyone.survival.shape == (2, 20, 202, 2)
    for subject in np.random.default_rng(0).choice(everyone.subject, 4):
        tables = (
            visits.loc[visits["id"] == subject, ["id", "year", "bili"]].assign(id="new"),
            subjects.loc[subjects["id"] == subject, ["id", "drug"]].assign(id="new"),
        )
        alone = pbc.predict_survival(*tables, **options, cores=1).survival[:, :, 0]
        np.testing.assert_allclose(alone, everyone.survival.sel(subject=subject), atol=1e-6)
        course = pbc.predict_trajectory(*tables, **options).iloc[:, 2:]
        np.testing.assert_allclose(
            course, courses[courses["subject"] == subject].iloc[:, 2:], atol=1e-4
        )


def test_nothing_after_the_landmark_is_used():
    model = model_of("value", "start-stop rows", "step function")
    fit, (visits, subjects) = Case.of(model).fit, trial.tables(model)
    options = {"landmark": LANDMARK, "times": TIMES, "ids": [3, 6, 7]}
    late = visits["t"] > LANDMARK
    changed = visits.assign(real=visits["real"] + 9 * late, dose=visits["dose"] + late)
    periods = subjects.assign(treated=subjects["treated"] + (subjects["start"] > LANDMARK))
    for predict in (fit.predict_survival, fit.predict_trajectory):
        assert predict(changed, periods.drop(columns="status"), **options).equals(
            predict(**options)
        )


def test_an_empty_history_at_time_zero_is_the_population(pbc):
    new = pd.DataFrame({"id": ["a"], "drug": ["placebo"]})
    found = pbc.predict_survival(None, new, landmark=0, times=[2, 10], draws=40).survival
    expected = pbc.marginal_survival([2, 10], at={"drug": "placebo"}, draws=40).survival
    np.testing.assert_allclose(
        found.mean(["chain", "draw"])[0], expected.mean(["chain", "draw"]), atol=5e-4
    )
    np.testing.assert_allclose(found[:, :, 0], expected, atol=TARGET)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": [4, 6]}, "before the landmark"),
        ({"times": []}, "one or more"),
        ({"landmark": np.nan}, "finite number"),
        ({"landmark": -1}, "where risk starts"),
        ({"landmark": 20, "times": 21}, "No subject of the fit is at risk"),
        ({"ids": 1}, "not at risk"),
        ({"ids": ["x"]}, "no subject x"),
        ({"event": "deth"}, "no event"),
        ({"visit_times": [5.5]}, "only to a hazard with a last_observed link"),
        ({"seed": -1}, "'seed'"),
        ({"times": np.linspace(5, 9, 10_000)}, "GB"),
        ({"subjects": pd.DataFrame({"id": [1], "drug": ["aspirin"]})}, "aspirin"),
        ({"subjects": pd.DataFrame({"id": [1]})}, "drug"),
    ],
)
def test_refusals(pbc, options, message):
    with pytest.raises(jm.InputError, match=message):
        pbc.predict_survival(**{"landmark": 5, "times": 6} | options)


def test_more_refusals_and_the_warning(pbc):
    with pytest.warns(jm.ExtrapolationWarning):
        pbc.predict_survival(landmark=5, times=30, ids=2, draws=2)
    model = model_of("delayed entry")
    with pytest.raises(jm.InputError, match="enter after the landmark"):
        Case.of(model).fit.predict_survival(*trial.tables(model), landmark=0.1, times=1)
    with pytest.raises(jm.InputError, match="infinite"):
        Case.of(model_of("gamma", "Student-t effects")).fit.predict_trajectory(landmark=1, times=2)


def test_a_column_that_changes_needs_its_future_value():
    fit, options = Case.of(model_of("poisson")).fit, {"landmark": 1, "times": 2, "ids": 3}
    with pytest.raises(jm.InputError, match="Give one with 'at'"):
        fit.predict_trajectory(**options)
    one, two = (fit.predict_trajectory(**options, at={"days": days}) for days in (0.8, 1.6))
    np.testing.assert_allclose(two["estimate"], 2 * one["estimate"])


def test_updates_are_the_predictions_at_each_visit(pbc):
    updates = pbc.predict_updates(subject=2, horizon=12, draws=10)
    last = updates.survival.query("time == 12").iloc[-1]
    assert last["landmark"] == updates.measurements["time"].max()
    direct = pbc.predict_survival(landmark=last["landmark"], times=12, ids=2, draws=10)
    assert last["estimate"] == pytest.approx(direct.survival.mean().item(), abs=1e-3)
    assert jm.plots.prediction_updates(updates).shape == (2, 4)


def test_updates_keep_to_the_visits_when_time_is_a_factor():
    months = {"bdi.pre": 0, "bdi.2m": 2, "bdi.3m": 3, "bdi.5m": 5, "bdi.8m": 8}
    outcome = jm.Outcome("bdi ~ factor(month)", random="1", wide=months)
    event = jm.Event(schedule=list(months.values()), baseline="constant")
    model = jm.JointModel(subject="id", time="month", outcomes=outcome, events=event)
    wide = jm.datasets.btheb()
    fit = model.at(model.prior_summary(wide).assign(estimate=0.1), wide)
    updates = fit.predict_updates(subject=2, horizon=6, landmarks=2)
    assert updates.trajectory["time"].tolist() == [0, 2, 3, 5]
