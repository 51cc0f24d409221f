"""How often each check of ``diagnose`` warns, in trials with a fault and without."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import jm_bayes as jm
from jm_bayes.posterior.diagnostics.diagnose import diagnose
from jm_bayes.posterior.printing import text_table
from jm_bayes.tables import read_study
from jm_bayes.workflows.executor import Executor, run_tasks
from jm_bayes.workflows.fitting import Settings, fit_study

SUBJECTS, TRIALS = 150, 50
VISITS = np.arange(6.0)
# Each fault, and the check that must find it.
FAULTS = {
    "none": None,
    "curvature": "trajectory",
    "subgroup": "trajectory",
    "outlier": "influence",
    "heavy tails": "shape",
    "equal slopes": "slopes",
}
POWER, FALSE_ALARMS = 0.8, 0.1

MODEL = jm.JointModel(
    subject="id",
    time="t",
    outcomes=[jm.Outcome("y ~ t")],
    events=[jm.Event(time="end", status="left", formula="arm", baseline="constant")],
)


def trial(fault: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Visits and subjects of a trial in which those with high and rising values leave early."""
    rng = np.random.default_rng(seed)
    level, slope = rng.multivariate_normal([0, 0], [[1, 0.09], [0.09, 0.09]], SUBJECTS).T
    if fault == "equal slopes":
        slope *= 1e-9
    arm = np.arange(SUBJECTS) % 2
    rate, growth = 0.1 * np.exp(0.6 * level - 0.3 * arm), 0.8 * slope
    reach = rng.exponential(size=SUBJECTS) * growth / rate
    with np.errstate(invalid="ignore"):
        end = np.fmin(np.log1p(reach) / growth, VISITS[-1] + 0.5)
    if fault == "outlier":
        # Four SDs high and rising three SDs too fast, yet stays to the end.
        level[0], slope[0], end[0] = 4.0, 0.9, VISITS[-1] + 0.5
    who, visit = np.nonzero(end[:, None] > VISITS)
    t = VISITS[visit]
    noise = (
        rng.standard_t(3, len(t)) / 3**0.5 if fault == "heavy tails" else rng.normal(size=len(t))
    )
    y = 2 + level[who] + (0.2 + slope[who]) * t + 0.5 * noise
    if fault == "subgroup":
        y += 0.3 * arm[who] * t
    if fault == "curvature":
        y += 0.04 * (t - VISITS.mean()) ** 2
    subjects = {"id": np.arange(SUBJECTS), "arm": arm, "end": end, "left": end < VISITS[-1] + 0.5}
    return pd.DataFrame({"id": who, "t": t, "y": y}), pd.DataFrame(subjects)


def warnings_of(fault: str, seed: int) -> dict[str, bool]:
    """Which checks warn. For the outlier, ``influence`` counts only if it names that subject."""
    # Convergence is judged only without a fault, so only there do the chains need full length.
    settings = Settings(seed=seed, cores=1)
    if fault != "none":
        settings = settings.replace(chains=2, draws=500, target_accept=0.8)
    record = fit_study(MODEL, read_study(MODEL, *trial(fault, seed)), settings)
    result = diagnose(record, seed=seed, cores=1)
    warned = {row.check: row.status == "warning" for row in result.table.itertuples()}
    if fault == "outlier":
        shifts = result.details["influence"]
        warned["influence"] = bool(shifts["flagged"][shifts["subject"] == 0].any())
    return {str(check): bool(value) for check, value in warned.items()}


def main(executor: Executor | None = None, store: Path | None = None) -> None:
    """Print the share of trials in which each check warns."""
    cases = [(fault, seed) for fault in FAULTS for seed in range(TRIALS)]
    tasks = {f"{fault}-{seed}": (fault, seed) for fault, seed in cases}
    found = run_tasks(
        warnings_of, tasks, executor=executor, store=store, progress=sys.stderr.isatty()
    )
    warned = pd.DataFrame([found[name] for name in tasks], index=[fault for fault, _ in cases])
    shares = warned.groupby(level=0, sort=False).mean()
    shares.loc[shares.index != "none", "convergence"] = np.nan
    print(f"Share of {TRIALS} trials of {SUBJECTS} subjects in which each check warns")
    print(text_table(shares.reset_index(names="fault")))
    print(f"  Any warning without a fault: {warned.loc[['none']].any(axis=1).mean():.2f}")
    weak = any(shares[check][fault] < POWER for fault, check in FAULTS.items() if check)
    if weak or (shares.T["none"] > FALSE_ALARMS).any():
        raise SystemExit(1)
