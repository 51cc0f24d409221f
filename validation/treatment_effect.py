"""Bias and coverage of the arm contrast when dropout depends on each subject's unseen slope."""

from os import PathLike

import numpy as np
import pandas as pd

import jm_bayes as jm
from jm_bayes.posterior.printing import text_table
from jm_bayes.posterior.treatment.contrasts import contrast
from jm_bayes.tables import read_study
from jm_bayes.workflows.executor import Executor, run_tasks
from jm_bayes.workflows.fitting import Settings, fit_study

TRIALS, SUBJECTS, END = 200, 400, 8
DROPOUT = jm.Event(schedule=[0, 2, 4, 6, END], formula="arm", baseline="constant")
JOINT = jm.JointModel(
    subject="id", time="month", outcomes=[jm.Outcome("score ~ month * arm")], events=[DROPOUT]
)
MODELS = {"joint": JOINT, "mixed": JOINT.replace(events=[])}
# Those who worsen faster leave sooner, and more leave the control arm.
TRUTH = {
    "score.fixed.Intercept": 50.0,
    "score.fixed.month": 0.5,
    "score.fixed.arm[treated]": 0.0,
    "score.fixed.month:arm[treated]": -0.5,
    "score.residual.sd": 3.0,
    "score.random_sd.Intercept": 4.0,
    "score.random_sd.month": 1.0,
    "score.random_corr.Intercept, month": 0.0,
    "dropout.baseline.rate": 0.1,
    "dropout.hazard.arm[treated]": -1.5,
    "dropout.association.shared_intercept(score)": 0.0,
    "dropout.association.shared_slope(score)": 0.4,
}
EFFECT = END * TRUTH["score.fixed.month:arm[treated]"]


def trial(seed: int) -> pd.DataFrame:
    """Each model's contrast at the last visit of one simulated trial."""
    arms = pd.DataFrame({"id": range(SUBJECTS), "arm": ["control", "treated"] * (SUBJECTS // 2)})
    visits, subjects = jm.simulate(JOINT, TRUTH, arms, seed=seed)
    stayed = subjects["id"].isin(visits.loc[visits["month"] == END, "id"])
    left = (~stayed).groupby(subjects["arm"]).mean().add_prefix("left_")
    settings = Settings(seed=seed, chains=2, draws=400, tune=200, target_accept=0.8, cores=1)
    tables = []
    for name, model in MODELS.items():
        fit = fit_study(model, read_study(model, visits, subjects), settings)
        tables.append(contrast(fit, "arm", END).assign(model=name, **left))
    return pd.concat(tables, ignore_index=True)


def main(
    executor: Executor = None, store: str | PathLike[str] | None = None, trials: int = TRIALS
) -> None:
    """The joint model's bias and coverage must be within 3 Monte Carlo errors of 0 and 95%."""
    tasks = {f"trial {seed}": (seed,) for seed in range(trials)}
    results = pd.concat(run_tasks(trial, tasks, executor=executor, store=store).values())
    results["error"] = results["estimate"] - EFFECT
    results["covered"] = (results["lower"] <= EFFECT) & (results["upper"] >= EFFECT)
    table = results.groupby("model").agg(
        bias=("error", "mean"),
        bias_error=("error", "sem"),
        sd_of_estimates=("error", "std"),
        mean_posterior_sd=("sd", "mean"),
        coverage=("covered", "mean"),
        coverage_error=("covered", "sem"),
    )
    print(
        f"{trials} trials of {SUBJECTS} subjects, with a true contrast of {EFFECT:g}. On average "
        f"{results['left_control'].mean():.0%} leave the control arm, and "
        f"{results['left_treated'].mean():.0%} the treated arm."
    )
    print(text_table(table.reset_index()))
    joint = table.loc["joint"]
    biased = abs(joint["bias"]) > 3 * joint["bias_error"]
    if biased or abs(joint["coverage"] - 0.95) > 3 * np.sqrt(0.95 * 0.05 / trials):
        print("The joint model missed its target.")
        raise SystemExit(1)
