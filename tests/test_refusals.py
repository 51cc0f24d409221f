"""Models and data that cannot be fitted are refused with their cause, or fitted with a warning."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
from trials import QUICK, model, trial

import jm_bayes as jm
from jm_bayes.tables import read_study

VISITS, SUBJECTS = trial()
NORMAL = {"dist": "normal", "mu": 0, "sigma": 1}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: jm.Outcome("y ~ t", famly="poisson"),
            "Unknown key 'famly'. Did you mean 'family'",
        ),
        (lambda: jm.Outcome("y ~ t", family="poison"), "Did you mean 'poisson'"),
        (lambda: jm.Outcome("y ~ t", offset="log(d)"), "gaussian family has no 'offset'"),
        (lambda: jm.Outcome("y ~ t", family="binomial"), "needs 'trials'"),
        (lambda: jm.Outcome("y ~ t", family="censored_gaussian"), "needs a detection limit"),
        (lambda: jm.Outcome("y ~ __import__('os')"), "__import__"),
        (lambda: jm.Outcome("log(y) ~ t + y"), "on both sides"),
        (lambda: jm.Event(time="end", status="died", formula="end"), "records the event"),
        (lambda: model(random="~ t | id"), "grouping column as 'subject'"),
        (lambda: jm.Event(formula="Surv(end, died) ~ arm"), "Give only the terms"),
        (lambda: model(knots=list(range(1, 52))), "0 to 50 'knots', not 51"),
        (lambda: jm.Event(status="died"), "either 'time' or 'schedule'"),
        (lambda: jm.Event(time="end"), "needs a 'status'"),
        (lambda: jm.Event(schedule=[0, 2, 1]), "rising times"),
        (lambda: jm.Event(schedule=[0, 1], entry="a"), "'entry' has no meaning"),
        (lambda: model(window=1), "'window' has no meaning"),
        (lambda: model(baseline="constant", knots=3), "'knots' has no meaning"),
        (lambda: model(links=["shared_slop"]), "Did you mean 'shared_slope'"),
        (lambda: model(links=[{"kind": "value", "outcome": "z"}]), "unknown outcome 'z'"),
        (lambda: jm.Link("shared_intercept", lag=1), "has no 'lag'"),
        (lambda: jm.Prior("normal", sigma=1), "takes mu, sigma"),
        (
            lambda: jm.JointModel(subject="id", outcomes=[{"formula": "y ~ t"}]),
            "'time' is required",
        ),
        (lambda: model(name="y"), "2 submodels are named 'y'"),
        (lambda: model().fit(VISITS, SUBJECTS, method="ml", chains=2), "only to method 'nuts'"),
        (lambda: model().fit(VISITS, SUBJECTS, draws=0), "draws"),
        (lambda: model(priors={"y.fixed": NORMAL}).fit(VISITS, SUBJECTS, method="ml"), "no priors"),
    ],
)
def test_a_faulty_specification(make, message):
    with pytest.raises(jm.InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("joint", "message"),
    [
        (model("y ~ t + I(2 * t)"), r"'I\(2 \* t\)' is collinear with 't'"),
        (model(formula="y ~ log(t)"), r"'log\(t\)' is not finite for subjects 0, 1, 2"),
        (model(strata="arm"), r"'arm\[control\]' is collinear"),
        (model(random="1", links=["shared_slope"]), "exactly one random effect on time"),
        (model(random="0 + t", links=["shared_intercept"]), "effect that the model lacks"),
        (model(random="1", links=["slope"]), "effect that the model lacks"),
        (model(links=["shared_intercept", "shared_slope", "shared_trajectory"]), "collinear"),
        (model("y ~ factor(t)", links=["value"]), "'t' is a factor"),
        (model("y ~ root", random="1", links=["value"]), "'root' varies within subjects"),
        (model(random="sqrt(t)", links=["slope"]), "time zero"),
        (model(knots=[1, 50]), "must lie inside follow-up"),
        (model(priors={"y.fixd.t": NORMAL}), "Did you mean 'y.fixed.t'"),
        (model(priors={"y.residual.sd": NORMAL}), "is positive"),
        (model(priors={"y.random_corr": NORMAL}), "an lkj"),
        (
            model(links=[jm.Link("value", fixed=1)], priors={"event.association": NORMAL}),
            "no effect",
        ),
        (model(random="factor(id)"), "limit is 30|factor|'id'"),
    ],
)
def test_a_model_that_the_data_cannot_support(joint, message):
    with pytest.raises(jm.InputError, match=message):
        joint.prior_summary(VISITS.assign(root=np.sqrt(VISITS["t"])), SUBJECTS)


@pytest.mark.parametrize(
    ("visits", "message"),
    [
        (VISITS.groupby("id").tail(1), "one value a subject"),
        (VISITS.assign(y=np.sin(VISITS["id"])), "never changes within a subject"),
        (VISITS.assign(y=1.0), "constant|same"),
    ],
)
def test_an_outcome_without_repeated_information(visits, message):
    with pytest.raises(jm.InputError, match=message):
        model().fit(visits, SUBJECTS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y.fixed.tt": 1}, "Did you mean 'y.fixed.t'"),
        ({"y.residual.sd": -1}, "must be positive"),
        ({"y.random_corr.Intercept, t": 1.5}, "not positive definite"),
        ({"y.fixed.t": None}, "have no value: y.fixed.t"),
    ],
)
def test_given_parameters_are_checked(change, message):
    joint = model()
    table = joint.prior_summary(VISITS, SUBJECTS)
    values = dict.fromkeys(table["submodel"] + "." + table["block"] + "." + table["term"], 0.5)
    with pytest.raises(jm.InputError, match=message):
        joint.at({k: v for k, v in (values | change).items() if v is not None}, VISITS, SUBJECTS)


@pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")
@pytest.mark.parametrize(
    "tables",
    [
        trial(5, seed=3),
        (VISITS, SUBJECTS.assign(died=SUBJECTS["id"] == SUBJECTS["died"].idxmax())),
        (VISITS, SUBJECTS.assign(died=SUBJECTS["died"] * (SUBJECTS["arm"] == "active"))),
    ],
    ids=["five subjects", "one event", "an arm with no events"],
)
def test_little_information_gives_a_wide_interval(tables):
    row = model().fit(*tables, **QUICK).summary().query("block == 'hazard'").iloc[0]
    assert row["upper"] - row["lower"] > 5


@pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")
def test_an_age_scale_with_entry_gives_the_value_link_of_time_in_study():
    plain = model(links="value", baseline="constant").fit(VISITS, SUBJECTS, **QUICK).summary()
    visits, subjects = VISITS.eval("t = t + 60"), SUBJECTS.eval("end = end + 60").assign(age=60)
    aged = model(links="value", baseline="constant", entry="age").fit(visits, subjects, **QUICK)
    row = aged.summary().iloc[-1]
    assert row["estimate"] == pytest.approx(plain["estimate"].iloc[-1], abs=0.3 * row["sd"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("visits", "subjects", "message"),
    [
        (VISITS.eval("t = t + 60"), SUBJECTS.eval("end = end + 60"), "an 'entry' column"),
        (VISITS, SUBJECTS.eval("end = end * 7"), "the same unit"),
        (pd.concat([VISITS, VISITS]), SUBJECTS, "If a merge copied them"),
        (VISITS.assign(y=VISITS["y"].where(VISITS.index > 2, -999)), SUBJECTS, "-999 in 3 of"),
    ],
)
def test_tables_that_look_like_a_mistake_are_warned_of(visits, subjects, message):
    read_study(model(), VISITS.groupby("id").tail(1), SUBJECTS)
    with pytest.warns(UserWarning, match=message):
        read_study(model(), visits, subjects)


def test_a_saved_fit_prints_its_doubts_and_what_counted_as_censored(tmp_path):
    status = np.where(SUBJECTS["died"], "dead", "alive").astype(object)
    status[np.flatnonzero(status == "alive")[:2]] = "-99"
    with pytest.warns(UserWarning, match="If a merge"):
        fit = model(codes="dead").fit(
            pd.concat([VISITS, VISITS]), SUBJECTS.assign(died=status), method="ml", progress=False
        )
    fit.save(tmp_path / "fit.nc")
    printed = repr(jm.load(tmp_path / "fit.nc"))
    assert f"censored: alive ({(status == 'alive').sum()}), -99 (2)" in printed
    assert "If a merge" in printed
    with pytest.raises(jm.InputError, match="over 100 times that"):
        fit.marginal_survival([1e9])


@pytest.mark.parametrize("method", ["ml", "laplace"])
def test_an_outcome_without_noise_has_no_maximum(method):
    exact = VISITS.assign(y=0.1 * VISITS["id"] + VISITS["t"] * np.sin(VISITS["id"]))
    with pytest.raises(jm.InputError, match="fits every measurement"):
        model().fit(exact, SUBJECTS, method=method, progress=False)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "have no value"),
        ([["y", None, "t", 1]], "no parameter 'y..t'"),
        ([["y", "fixed", "t", "#DIV/0!"]], "not '#DIV/0!'"),
    ],
)
def test_a_broken_table_of_parameters(rows, message):
    table = pd.DataFrame(rows, columns=["submodel", "block", "term", "estimate"])
    with pytest.raises(jm.InputError, match=message):
        model().at(table, VISITS, SUBJECTS)


def test_a_fit_that_the_machine_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=4e9))
    with pytest.raises(jm.InputError, match=r"machine has 4\. Ask for fewer draws"):
        model().fit(VISITS, SUBJECTS, chains=100, draws=10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=5e6))
    with pytest.raises(jm.InputError, match="Use method 'laplace'"):
        model().fit(*trial(3000))
