"""Small models, and trials simulated from them, for the tests of simulation and of the checks."""

import numpy as np
import pandas as pd

import jm_bayes as jm
from jm_bayes.simulation import stated
from jm_bayes.simulation.studies import simulate_study
from jm_bayes.simulation.writing import write_tables

OUTCOME = {
    "y.fixed.Intercept": 50,
    "y.fixed.t": -0.5,
    "y.residual.sd": 1,
    "y.random_sd.Intercept": 4,
    "y.random_sd.t": 0.4,
    "y.random_corr.Intercept, t": 0.3,
}
WORKED = OUTCOME | {
    "event.baseline.rate": 0.04,
    "event.association.shared_intercept(y)": 0.05,
    "event.association.shared_slope(y)": 0.25,
}
SCHEDULE = [0, 1, 3, 6]


def timed(**fields):
    return jm.Event(**{"time": "end", "status": "status", "baseline": "constant"} | fields)


def leaving(**fields):
    return jm.Event(**{"schedule": SCHEDULE, "baseline": "constant"} | fields)


def model(*events, outcomes=("y ~ t",), **fields):
    outcomes = [jm.Outcome(o, name="y") if isinstance(o, str) else o for o in outcomes]
    return jm.JointModel(subject="id", time="t", outcomes=outcomes, events=events, **fields)


def planned(joint, values, subjects, times, end):
    """The encoding, plan and theta. Parameters that are not in ``values`` take mild ones."""
    encoding, plan = stated.stated_plan(joint, subjects, np.array(times, float), end)
    layout, mild = encoding.parameters, {"plain": 0.1, "log": 0.15, "df": 8}
    cuts = iter(range(9))
    reported = [
        values.get(p.key, next(cuts) if p.term.startswith("cut") else mild[p.scale])
        for p in layout.items
    ]
    assert set(values) <= set(layout.keys)
    return encoding, plan, layout.theta(np.array(reported, float))


def assert_share(hits, expected):
    assert abs(np.mean(hits) - expected) < 4 * np.sqrt(expected * (1 - expected) / np.size(hits))


def family(name, response="y", **fields):
    return {"outcomes": [jm.Outcome(f"{response} ~ t", name="y", family=name, **fields)]}


WIDE = {"v0": 0, "v1": 1, "v3": 3, "v6": 6}
CASES = {
    "no events": model(),
    "log": model(timed(formula="arm + x"), outcomes=["log(2 * y + 1) ~ t * arm"]),
    "change": model(timed(formula="x"), outcomes=["10 - (y - x) / 3 ~ t + x"]),
    "codes": model(timed(name="a", codes=["dead", "moved"]), timed(name="b", codes=["censored"])),
    "numbered": model(timed(codes=[0, 2], baseline="piecewise", knots=[2], strata="arm")),
    "entry": model(timed(entry="in", baseline="spline", knots=[3], links=["slope", "area"])),
    "start": model(timed(start="in", formula="x")),
    "interval": model(timed(after="free")),
    "schedule": model(leaving(baseline="piecewise", links=["last_observed"])),
    "reasons": model(
        leaving(name="a", status="why", codes=["ill"], censor="cut"),
        leaving(name="b", status="why", codes=["well"], censor="cut"),
    ),
    "both": model(timed(links=["last_observed"]), leaving(censor="cut"), effects="student_t"),
    "both, inspected": model(timed(after="free"), leaving()),
    "wide": model(leaving(formula="arm"), outcomes=[jm.Outcome("log(y) ~ t", wide=WIDE)]),
    "wide, timed": model(timed(), outcomes=[jm.Outcome("y ~ factor(t)", random="1", wide=WIDE)]),
    "filters": model(
        timed(),
        outcomes=[jm.Outcome("v ~ t", name=n, where={"test": n}) for n in ("alt", "ast")],
        where={"set": ("a", "b"), "flag": ""},
        keep=["arm"],
    ),
    "two": model(timed(), outcomes=["y ~ t", jm.Outcome("z ~ t", family="gamma")]),
    "dates": model(timed(), origin="randomised", unit="years"),
    "text": model(timed(), **family("bernoulli", 'y == "ill"')),
    "levels": model(timed(), **family("ordinal", levels=["low", "mid", "high"])),
    "limit": model(timed(), **family("censored_gaussian", "log(y)", lower=0.1, upper=1.3)),
    "counts": model(timed(), **family("negative_binomial", offset="x")),
    "trials": model(timed(), **family("binomial", trials=7)),
    "percent": model(timed(), **family("student_t", "y / 100", residual="arm")),
}


def covariates(n=150):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "arm": np.resize(["a", "b"], n),
            "x": rng.normal(size=n),
            "in": rng.choice([0, 0.5, 1], n),
            "cut": rng.choice([np.nan, 2, 4], n),
        }
    )


def true_fit(joint, values=None, subjects=None, seed=0, times=SCHEDULE, end=6):
    """A simulated trial, as a fit at the parameters that made it."""
    subjects = covariates() if subjects is None else subjects
    encoding, plan, theta = planned(joint, values or {}, subjects, times, end)
    study, layout = (
        simulate_study(encoding, plan, theta, np.random.default_rng(seed)),
        encoding.parameters,
    )
    given = dict(zip(layout.keys, layout.report(theta), strict=True))
    return joint.at(given, *write_tables(joint, study))
