"""Does PSIS-LOO agree with fitting again without each subject?"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import jm_bayes as jm
from jm_bayes.posterior.printing import text_table
from jm_bayes.workflows.executor import Executor
from validation._dropout_trials import SPREADS, model, trial

SUBJECTS, HAZARD_RATIO = 40, 2.5
# In Monte Carlo standard errors: for a total, and for the root mean square over subjects.
MOST_TOTAL, MOST_RMS = 3.0, 1.5


def agreement(link: str, seed: int, executor: Executor, store: Path | None) -> dict:
    """Compare the two estimates for every subject of one small trial."""
    visits = trial(link, HAZARD_RATIO, SUBJECTS, seed)
    fit = model(link).fit(visits, seed=seed, draws=1000, target_accept=0.9, cores=1, progress=False)
    psis = fit.loo(None, cores=1)
    everyone = fit.study.ids.tolist()
    exact = fit.loo(None, refit=everyone, cores=1, executor=executor, store=store)
    change = psis.by_subject["elpd"] - exact.by_subject["elpd"]
    variance = psis.by_subject["mcse"] ** 2 + exact.by_subject["mcse"] ** 2
    return {
        "link": link,
        "psis": psis.elpd,
        "refits": exact.elpd,
        "difference": change.sum(),
        "mcse": np.sqrt(variance.sum()),
        "rms_z": np.sqrt(np.mean(change**2 / variance)),
        "largest": change.abs().max(),
        "event_difference": psis.parts.loc["event", "elpd"] - exact.parts.loc["event", "elpd"],
        "highest_k": float(psis.pareto_k.max()),
    }


def main(executor: Executor = None, store: Path | None = None) -> None:
    """Print the differences beside their Monte Carlo errors."""
    with warnings.catch_warnings():
        # The table shows the highest k, and the odd refit in 120 fails a convergence check.
        warnings.simplefilter("ignore", jm.ConvergenceWarning)
        rows = [agreement(link, seed, executor, store) for seed, link in enumerate(SPREADS)]
    table = pd.DataFrame(rows)
    print(f"elpd of {SUBJECTS} subjects, by PSIS and by {SUBJECTS} refits.")
    print(text_table(table.round(3)))
    print(f"Targets: a difference within {MOST_TOTAL:g} mcse, and rms_z under {MOST_RMS}.")
    close = (table["difference"].abs() < MOST_TOTAL * table["mcse"]) & (table["rms_z"] < MOST_RMS)
    if not close.all():
        raise SystemExit(1)
