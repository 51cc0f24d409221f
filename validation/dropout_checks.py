"""How often the dropout check fires, with and without a fault in the model."""

import warnings

import numpy as np
import pandas as pd

import jm_bayes as jm
from jm_bayes.posterior.printing import text_table
from jm_bayes.workflows.executor import Executor, run_tasks

TRIALS, SUBJECTS = 50, 300
LEAST_WITH_FAULT, MOST_WITHOUT = 0.8, 0.1
VISITS = [0, 1, 2, 3, 4, 6, 8]
TRUTH = {
    "y.fixed.Intercept": 50,
    "y.fixed.t": -0.5,
    "y.fixed.arm": 0,
    "y.fixed.t:arm": 0.3,
    "y.residual.sd": 1.5,
    "y.random_sd.Intercept": 4,
    "y.random_sd.t": 0.6,
    "y.random_corr.Intercept, t": 0.3,
    "leave.hazard.arm": -0.3,
    "leave.association.shared_intercept(y)": 0.1,
    "leave.association.shared_slope(y)": 0.25,
}
# How the event is recorded, and the rate and shape of its Weibull baseline.
DESIGNS = {
    "timed": ({"time": "end", "status": "status"}, 0.012, 2.0),
    "schedule": ({"schedule": VISITS}, 0.2, 0.5),
}
# What is fitted, and whether that is a fault.
MODELS = {
    "true": ({}, False),
    "no link": ({"links": []}, True),
    "constant baseline": ({"baseline": "constant"}, True),
}


def model(design: str, **changes: object) -> jm.JointModel:
    """The model that makes the trials, or one that differs from it."""
    fields = {"name": "leave", "formula": "arm", "baseline": "weibull", **DESIGNS[design][0]}
    events = [jm.Event(**fields | changes)]
    return jm.JointModel(
        subject="id", time="t", outcomes=[jm.Outcome("y ~ t * arm")], events=events
    )


def trial(design: str, seed: int) -> list[dict]:
    """Simulate one trial, and fit and check each model."""
    _, rate, shape = DESIGNS[design]
    truth = TRUTH | {"leave.baseline.rate": rate, "leave.baseline.shape": shape}
    ends = np.linspace(5, 10, SUBJECTS) if design == "timed" else VISITS[-1]
    subjects = pd.DataFrame({"arm": np.arange(SUBJECTS) % 2, "until": ends})
    tables = jm.simulate(model(design), truth, subjects, visit_times=VISITS, end="until", seed=seed)
    rows = []
    for name, (changes, _) in MODELS.items():
        with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
            fit = model(design, **changes).fit(
                *tables,
                seed=seed,
                chains=1,
                tune=200,
                draws=250,
                target_accept=0.9,
                cores=1,
                progress=False,
            )
        check = fit.check_dropout(seed=seed, cores=1)
        fired = dict(zip(check.summary["comparison"], check.summary["fires"], strict=True))
        events = float(np.mean(fit.study.follow_up[0].cause >= 0))
        rows.append(
            {"design": design, "model": name, "events": events, "fires": check.fires} | fired
        )
    return rows


def main(executor: Executor = None, store: str | None = None) -> None:
    """Print the share of trials in which the check fires, and in which each comparison does."""
    tasks = {f"{design}-{seed}": (design, seed) for design in DESIGNS for seed in range(TRIALS)}
    results = run_tasks(trial, tasks, executor=executor, store=store)
    rows = pd.DataFrame([row for result in results.values() for row in result])
    table = rows.groupby(["design", "model"], sort=False).mean().round(2).reset_index()
    faulty = table["model"].map(lambda name: MODELS[name][1])
    met = np.where(faulty, table["fires"] >= LEAST_WITH_FAULT, table["fires"] <= MOST_WITHOUT)
    print(f"Dropout check: {TRIALS} trials of {SUBJECTS} subjects in each design")
    print(text_table(table.assign(target=np.where(met, "met", "MISSED"))))
    if not met.all():
        raise SystemExit(1)
