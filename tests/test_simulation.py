"""Simulated trials against closed forms, and as tables that their model reads back."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from simulated import (
    CASES,
    OUTCOME,
    SCHEDULE,
    WORKED,
    assert_share,
    covariates,
    family,
    leaving,
    model,
    planned,
    timed,
    true_fit,
)

import jm_bayes as jm
from jm_bayes.cli.simulating import simulate as simulate_command
from jm_bayes.simulation.grid import HazardGrid
from jm_bayes.simulation.outcomes import draw_outcomes
from jm_bayes.simulation.studies import replicate, simulate_study
from jm_bayes.simulation.writing import write_tables
from jm_bayes.tables import read_study


class Targets:
    """A generator whose exponential draws are known."""

    def __init__(self, targets):
        self.targets, self.rng = targets, np.random.default_rng(0)

    def standard_exponential(self, shape):
        return self.targets.reshape(shape)

    def __getattr__(self, name):
        return getattr(self.rng, name)


def test_worked_means():
    encoding, plan, theta = planned(model(), OUTCOME | {"y.residual.sd": 1e-12}, 2, [0, 8], 8)
    effects = np.array([[[2, -1], [0.3, -0.2]]])
    (values,) = draw_outcomes(encoding, plan, theta[None], effects, np.random.default_rng(0))
    assert values[0] == pytest.approx([52, 50.4, 49, 43.4])


def test_worked_survival_and_visits_stop_at_the_event():
    visits, subjects = jm.simulate(
        model(timed()), WORKED, 30_000, visit_times=[0, 8], end=20, seed=1
    )
    for time, expected in ((5, 0.80831), (10, 0.63604), (20, 0.41977)):
        assert_share((subjects.end > time) | (subjects.status == 0), expected)
    assert (subjects.end[subjects.status == 0] == 20).all()
    assert np.array_equal(visits.groupby("id").size(), 1 + (subjects.end > 8))
    first = visits.y[visits.t == 0]
    assert stats.kstest(first, stats.norm(50, np.sqrt(17)).cdf).pvalue > 0.001


def test_worked_gompertz_dropout():
    values = OUTCOME | {"event.baseline.rate": 0.02, "event.baseline.growth": 0.05}
    joint = model(timed(baseline="gompertz", links=[]))
    assert_share(jm.simulate(joint, values, 20_000, visit_times=[0, 10], seed=2)[1].status, 0.2285)


def test_times_invert_the_closed_form_and_some_never_leave():
    encoding, plan, theta = planned(model(timed()), WORKED, 300, [0, 1], 1000)
    rng = np.random.default_rng(3)
    effects, targets = rng.normal(size=(2, 300)) * [[4], [0.4]], rng.exponential(size=300)
    known = simulate_study(encoding, plan, theta, Targets(targets), effects=effects).follow_up[0]
    growth = 0.25 * effects[1]
    with np.errstate(invalid="ignore"):
        times = np.log1p(targets * growth / (0.04 * np.exp(0.05 * effects[0]))) / growth
    assert np.isnan(times).sum() > 30
    assert known.right == pytest.approx(np.where(times < 1000, times, np.inf), rel=1e-8)


@pytest.mark.parametrize("shape", [0.5, 2.0])
def test_times_invert_a_slow_integral(shape):
    joint = model(timed(baseline="weibull", links=["value", "last_observed"]))
    values = OUTCOME | {
        "y.fixed.Intercept": 0,
        "event.baseline.rate": 0.1,
        "event.baseline.shape": shape,
        "event.association.value(y)": 0.3,
        "event.association.last_observed(y)": -0.2,
    }
    encoding, plan, theta = planned(joint, values, 40, [0, 1, 2.5], 10)
    rng = np.random.default_rng(4)
    effects, targets = rng.normal(size=(2, 40)), rng.exponential(size=40)
    study = simulate_study(encoding, plan, theta, Targets(targets), effects=effects)
    known, visits = study.follow_up[0], study.outcomes[0]
    assert (known.cause == 0).sum() > 5
    for i in range(40):
        starts, seen = visits.time[visits.subject == i], visits.value[visits.subject == i]

        def hazard(t, last, b=effects[:, i]):
            mean = b[0] + (b[1] - 0.5) * t
            return 0.1 * shape * t ** (shape - 1) * np.exp(0.3 * mean - 0.2 * last)

        pieces = zip(starts, [*starts[1:], known.left[i]], seen, strict=True)
        spent = sum(integrate.quad(hazard, a, b, (y,), epsrel=1e-11)[0] for a, b, y in pieces)
        assert spent == pytest.approx(targets[i], rel=1e-8) or (
            known.cause[i] < 0 and spent < targets[i]
        )


def test_each_draw_reads_its_own_recorded_values():
    joint = model(timed(links=[jm.Link("last_observed", by="x")]))
    values = {"event.baseline.rate": 0.5, "event.association.last_observed(y)": 0.3}
    encoding, plan, theta = planned(joint, values, pd.DataFrame({"x": [0, 2]}), [0, 1], 3)
    recorded = np.array([[1.0, 2, 3, 4], [5, 6, 7, 8]])
    attended = np.array([[True] * 4, [True, False, True, True]])
    features = encoding.parameters.features(np.array([theta, theta]))
    grid = HazardGrid(encoding, plan, 0, np.empty((0, 1)))
    found = grid.increments(features, np.zeros((2, 2, 2)), [recorded], [attended])[0]
    held = np.array([[[1, 3], [2, 4]], [[5, 7], [5, 8]]])
    assert found == pytest.approx(0.5 * np.exp(held * [0.3, 0.5]) * [[1], [2]])


def test_competing_causes_with_delayed_entry():
    joint = model(
        timed(name="a", codes=["A"], links=[], entry="in"),
        timed(name="b", codes=["B"], links=[], entry="in"),
    )
    values = OUTCOME | {"a.baseline.rate": 0.1, "b.baseline.rate": 0.3}
    table = pd.DataFrame({"in": np.tile([0, 3], 5000)})
    visits, subjects = jm.simulate(joint, values, table, visit_times=[0, 3], end=5, seed=5)
    for entry in (0, 3):
        status, either = subjects.status[subjects["in"] == entry], 1 - np.exp(-0.4 * (5 - entry))
        assert_share(status == "A", either / 4)
        assert_share(status == "B", either * 3 / 4)
    assert (visits.t >= subjects["in"].to_numpy()[visits.id - 1]).all()


@pytest.mark.parametrize("cuts", [None, np.empty(0)])
def test_death_censors_dropout(cuts):
    values = {"event.baseline.rate": 0.1, "dropout.baseline.rate": 0.2}
    joint = model(timed(links=[]), leaving(links=[]))
    encoding, plan, theta = planned(joint, values, 10_000, SCHEDULE, 6)
    drawn = replicate(encoding, plan, theta[None], np.random.default_rng(6), cuts=cuts)
    assert_share(drawn.follow_up[0].right <= 3, 1 - np.exp(-0.3))
    assert_share(drawn.follow_up[1].right == 3, (np.exp(-0.2) - np.exp(-0.6)) * np.exp(-0.3))
    assert_share(drawn.attended[0].reshape(-1, 4)[:, 3], np.exp(-0.3 * 6))


def assert_same(read, study):
    for found, made in zip(read.outcomes, study.outcomes, strict=True):
        assert np.array_equal(found.subject, made.subject) and found.levels == made.levels
        assert np.array_equal(found.time, made.time)
        assert found.value == pytest.approx(made.value)
    for found, made in zip(read.follow_up, study.follow_up, strict=True):
        for name in ("entry", "left", "right", "cause"):
            assert getattr(found, name) == pytest.approx(getattr(made, name)), name


@pytest.mark.parametrize("case", CASES)
def test_tables_read_back_as_simulated(case):
    joint = CASES[case]
    encoding, plan, theta = planned(joint, {}, covariates(), SCHEDULE, 6)
    study = simulate_study(encoding, plan, theta, np.random.default_rng(7))
    tables = write_tables(joint, study)
    assert_same(read_study(joint, *tables), study)
    assert len(read_study(joint, *jm.Fit.simulate(true_fit(joint), 200, seed=1))) == 200


def test_a_value_at_a_limit_stays_censored():
    joint = model(**family("censored_gaussian", "log(y)", lower="x"))
    encoding, plan, theta = planned(joint, {}, covariates(), SCHEDULE, 6)
    study = simulate_study(encoding, plan, theta, np.random.default_rng(8))
    made, found = study.outcomes[0], read_study(joint, *write_tables(joint, study)).outcomes[0]
    assert np.array_equal(found.value <= found.frame.x, made.value <= made.frame.x)


def test_covariates_that_change():
    n = 4000
    rows = pd.DataFrame({"id": np.repeat(np.arange(n), 2), "from": [0, 2] * n, "end": [2, 5] * n})
    rows = rows.assign(on=[0, 1] * n, status=[0] * (2 * n - 1) + [1])
    visits = pd.DataFrame({"id": rows.id, "t": [0, 1] * n, "y": np.arange(2 * n) % 7})
    joint = model(timed(start="from", formula="on", links=[]))
    values = OUTCOME | {"event.baseline.rate": 0.1, "event.hazard.on": np.log(3)}
    known = read_study(joint, *jm.Fit.simulate(joint.at(values, visits, rows), seed=9)).follow_up[0]
    assert_share(known.right > 2, np.exp(-0.2))
    assert_share(known.cause < 0, np.exp(-0.2 - 0.9))


@pytest.fixture(scope="module")
def pbc():
    visits, subjects = (t.assign(id="P" + t.id.astype(str)) for t in jm.datasets.pbc())
    joint = jm.JointModel(
        subject="id",
        time="year",
        outcomes=[jm.Outcome("log(bili) ~ year", name="y")],
        events=[jm.Event(time="years", status="died", baseline="constant")],
        keep=["age"],
    )
    values = {key.replace(".t", ".year").replace(", t", ", year"): v for key, v in WORKED.items()}
    return joint.at(values, visits, subjects)


def test_a_fit_gives_new_ids_and_repeats_with_its_seed(pbc):
    visits, subjects = pbc.simulate(seed=1)
    assert list(visits) == ["id", "year", "bili"]
    assert list(subjects.id) == list(range(1, 313))
    assert sorted(subjects.age) == sorted(pbc.study.subjects.age) != list(subjects.age)
    assert visits.equals(pbc.simulate(seed=1)[0])
    assert not visits.equals(pbc.simulate(seed=2)[0])


def test_a_fit_follows_a_new_design(pbc):
    visits, subjects = pbc.simulate(9000, visit_times=[0, 5, 10], seed=3)
    assert set(visits.year) == {0, 5, 10}
    assert_share(subjects.died == 0, 0.63604)
    with pytest.warns(jm.ExtrapolationWarning):
        assert pbc.simulate(end=20, seed=3)[1].years.max() == 20


def test_a_visit_label_follows_the_schedule_and_other_columns_are_refused():
    values = OUTCOME | {"event.baseline.rate": 0.2}
    visits, subjects = jm.simulate(model(timed(links=[])), values, 60, visit_times=SCHEDULE, seed=1)
    visits = visits.assign(root=np.sqrt(visits.t), dose=visits.id * visits.t % 5)

    def fit(column, **fields):
        joint = model(timed(links=[]), outcomes=[f"y ~ t + {column}"], **fields)
        return joint.at(values | {f"y.fixed.{column}": 1}, visits, subjects)

    new = jm.Fit.simulate(fit("root"), seed=1)[0]
    assert np.array_equal(new.root, np.sqrt(new.t))
    assert jm.Fit.simulate(fit("dose", steps=["dose"]), seed=1)[0].dose.notna().all()
    with pytest.raises(jm.InputError, match="'dose' varies within subjects"):
        jm.Fit.simulate(fit("dose"), seed=1)


@pytest.mark.parametrize(
    ("joint", "options", "message"),
    [
        (model(timed()), {"visit_times": None}, "Give 'visit_times'"),
        (model(timed()), {"visit_times": [0, 0]}, "different, finite"),
        (model(timed()), {"end": np.inf}, "may never have an event"),
        (model(timed()), {"seed": -1}, "'seed' must be"),
        (model(timed()), {"subjects": 2.5}, "'subjects' must be"),
        (model(timed()), {"subjects": 5_000_000, "visit_times": range(99)}, "the limit is"),
        (model(timed()), {"subjects": pd.DataFrame({"id": [1, 1]})}, "is repeated"),
        (model(timed(formula="arm")), {}, "with 'arm', not a count"),
        (model(timed(formula="age")), {"subjects": covariates()}, "age"),
        (model(timed(entry="in")), {"subjects": covariates(), "end": 0.7}, "before entry"),
        (model(timed(baseline="piecewise")), {}, "List their times"),
        (model(timed(links=["last_observed"])), {"visit_times": [1, 2]}, "mean of the data"),
        (model(leaving()), {"visit_times": [0, 1, 6]}, "lacks the planned visits at 3"),
        (model(leaving()), {"end": 4}, "would be read as dropout"),
        (model(outcomes=["y ~ ns(t, 2)"]), {}, "Boundary.knots"),
        (model(outcomes=["y ~ poly(t, 2)"]), {}, "raw=TRUE"),
        (model(outcomes=["y ~ scale(t)"]), {}, "State the numbers"),
        (model(**family("ordinal")), {}, "State the 'levels'"),
        (model(outcomes=["abs(y) ~ t"]), {}, "cannot be solved for 'y'"),
        (model(outcomes=["y / z ~ t"]), {}, "exactly one column"),
        (model(outcomes=["sqrt(y) ~ t"]), {"visit_times": [0, 200]}, "no value of 'y' gives"),
    ],
)
def test_refusals(joint, options, message):
    arguments = {"subjects": 20, "visit_times": SCHEDULE, "seed": 1} | options
    with pytest.raises(jm.InputError, match=message):
        jm.simulate(joint, OUTCOME, **arguments)


def test_command(pbc, tmp_path):
    pbc.save(tmp_path / "fit.nc")
    out = tmp_path / "new"
    simulate_command(tmp_path / "fit.nc", out=out, n=50, seed=1)
    assert len(read_study(pbc.spec, out / "visits.csv", out / "subjects.csv")) == 50
    with pytest.raises(jm.InputError, match="--force"):
        simulate_command(tmp_path / "fit.nc", out=out)

    file, table = tmp_path / "model.toml", tmp_path / "parameters.csv"
    file.write_text('subject = "id"\ntime = "t"\n[[outcomes]]\nformula = "y ~ t"\n')
    rows = [(*key.split("."), value) for key, value in OUTCOME.items()]
    pd.DataFrame(rows, columns=["submodel", "block", "term", "estimate"]).to_csv(table)
    simulate_command(file, out=out, parameters=table, n=7, visit_times=[0, 1], force=True)
    assert len(pd.read_csv(out / "visits.csv")) == 14
    with pytest.raises(jm.InputError, match="needs --parameters"):
        simulate_command(file, out=tmp_path, n=7)


@pytest.mark.parametrize("end", [None, 6])
def test_late_visits_and_other_reasons_are_not_read_as_dropout(end):
    reasons = [leaving(name=name, status="why", codes=[name], links=[]) for name in "ab"]
    values = OUTCOME | {"a.baseline.rate": 0.1}
    visits, subjects = jm.simulate(model(*reasons), values | {"b.baseline.rate": 0.1}, 3000, seed=1)
    late = visits.assign(t=visits.t + 0.2 * (visits.t > 0))
    joint = model(reasons[0].replace(window=0.3))
    tables = jm.Fit.simulate(joint.at(values, late, subjects), end=end, seed=2)
    known = read_study(joint, *tables).follow_up[0]
    assert np.array_equal(known.cause == 0, tables[1].why == "a")
    assert_share(known.cause[known.end == 6] == 0, 1 - np.exp(-0.3))
    assert ((known.cause < 0) & (known.left < 6)).any() == (end is None)
