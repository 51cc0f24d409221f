"""Does LOO rank first the explanation of dropout that generated a trial?"""

import warnings
from pathlib import Path

import pandas as pd

import jm_bayes as jm
from jm_bayes.posterior.printing import text_table
from jm_bayes.workflows.executor import Executor, run_tasks
from validation._dropout_trials import SPREADS, VISITS, model, trial

SUBJECTS, TARGET = 300, 0.8
STRONG, WEAK = 2.5, 1.25  # hazard ratios per SD
TRIALS = {STRONG: 50, WEAK: 20}
SAMPLING = {"chains": 2, "draws": 300, "tune": 150, "target_accept": 0.9}
CANDIDATES = (*SPREADS, "none")


def ranked(truth: str, hazard_ratio: float, seed: int) -> dict:
    """Fit every candidate to one trial, and say which came first and how clearly."""
    visits = trial(truth, hazard_ratio, SUBJECTS, seed)
    models = {link: model(link) for link in CANDIDATES}
    with warnings.catch_warnings():
        # Chains this short are under the usual effective sample size by design.
        warnings.simplefilter("ignore", jm.ConvergenceWarning)
        table = jm.compare(models, visits, seed=seed, cores=1, progress=False, **SAMPLING)
    return {
        "hazard_ratio": hazard_ratio,
        "truth": truth,
        "first": table.index[0],
        "dropout": 1 - (visits["time"] == VISITS[-1]).sum() / SUBJECTS,
        "truth_rejected": -table.loc[truth, "elpd_diff"] > 2 * table.loc[truth, "dse"],
        "high_k": table["high_k"].any(),
    }


def main(executor: Executor = None, store: Path | None = None) -> None:
    """Print how often each candidate came first."""
    cases = [(truth, ratio) for ratio in (STRONG, WEAK) for truth in SPREADS]
    tasks = {
        f"{truth} {ratio} {k}": (truth, ratio, 1000 * case + k)
        for case, (truth, ratio) in enumerate(cases)
        for k in range(TRIALS[ratio])
    }
    done = run_tasks(ranked, tasks, executor=executor, store=store, progress=True)
    trials = pd.DataFrame(done.values())
    trials = trials.assign(**{link: trials["first"] == link for link in CANDIDATES})
    columns = [*CANDIDATES, "truth_rejected", "high_k", "dropout"]
    groups = trials.groupby(["hazard_ratio", "truth"], sort=False)
    table = groups[columns].mean().assign(trials=groups.size())
    print(f"Shares of trials of {SUBJECTS} subjects in which each model came first.")
    print("truth_rejected: the generating model was more than 2 dse behind.")
    print(text_table(table.round(2).reset_index()))
    worst = min(table.loc[(STRONG, truth), truth] for truth in SPREADS)
    print(f"At a hazard ratio of {STRONG} the target is {TARGET:.0%}; the lowest is {worst:.0%}.")
    if worst < TARGET:
        raise SystemExit(1)
