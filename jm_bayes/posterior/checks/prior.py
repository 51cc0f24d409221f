"""The prior predictive check."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jm_bayes.errors import InputError
from jm_bayes.inference.problem import Problem
from jm_bayes.posterior.checks.replicates import MOST_REPLICATES, REPLICATES, compare
from jm_bayes.posterior.checks.results import Check, Reading
from jm_bayes.posterior.checks.tallies import Remaining, incidences
from jm_bayes.posterior.population import Population
from jm_bayes.results.record import Record
from jm_bayes.simulation.arguments import generator, read_count
from jm_bayes.simulation.priors import draw_prior

_NAMES = {"dropout": "share with {event}", "mean": "mean {outcome}", "sd": "SD of {outcome}"}


@dataclass(frozen=True, repr=False, eq=False)
class PriorCheck(Check):
    """A study beside the studies that its priors expect.

    Attributes
    ----------
    table
        A row for each statistic: ``observed``, and the replicates' median and 95% band.
    draws
        Each replicate's statistics, with a column for each row of ``table``.
    """

    draws: pd.DataFrame

    def reading(self) -> Reading:
        """What the printed check says: each statistic at its first, middle and last time."""
        table = self.table
        rows = table.to_dict("records")
        names = pd.Series([_NAMES[row["comparison"]].format_map(row) for row in rows])
        place, size = names.groupby(names).cumcount(), names.map(names.value_counts())
        shown = table[["time", "observed", "replicated", "lower", "upper"]].copy()
        shown.insert(0, "statistic", names)
        shown = shown[(place == 0) | (place == size // 2) | (place == size - 1)]
        outside = (table["observed"] < table["lower"]) | (table["observed"] > table["upper"])
        verdict = (
            f"{outside.sum()} of {len(table)} observed values lie outside the priors' 95% bands."
        )
        lines = [f"They are of: {', '.join(names[outside].unique())}."] if outside.any() else []
        lines.append("The bands should hold all that you thought possible before the study.")
        return Reading("Prior predictive check", shown, [verdict, *lines])


def prior_predictive(
    problem: Problem,
    *,
    replicates: int = REPLICATES,
    seed: int | None = 0,
    cores: int | None = None,
) -> PriorCheck:
    """The check of ``check_priors``, for a model and data that need not have been fitted."""
    spec, study = problem.encoding.spec, problem.study
    count, rng = read_count(replicates, "replicates", 100, MOST_REPLICATES), generator(seed)
    outcomes = (Remaining.of(spec, study, k, spread=True) for k in range(len(spec.outcomes)))
    theta = draw_prior(problem.coordinates, count, rng)
    tallies = [*incidences(spec, study), *outcomes]
    found = compare(problem, theta, tallies, Population.of(study), rng, cores)  # type: ignore[arg-type]
    table = pd.concat([item.table() for item in found], ignore_index=True)
    draws = pd.DataFrame(np.hstack([item.replicated for item in found]))
    return PriorCheck(table.drop(columns=["group", "third"]), count, spec.time, None, draws)


def check_priors(
    record: Record, *, replicates: int = REPLICATES, seed: int | None = 0, cores: int | None = None
) -> PriorCheck:
    """Compare the study with replicates of it whose parameters come from the priors.

    The statistics are each event's cumulative incidence, and each outcome's mean and SD among
    those who remain, by time.

    Parameters
    ----------
    replicates
        How many studies to simulate.
    seed
        The same seed gives the same result.
    cores
        The number of threads. The default is one for each core.

    Returns
    -------
    PriorCheck
        Print it, read its ``table``, or pass it to ``plots.prior_check``.
    """
    if record.method == "ml":
        raise InputError("A maximum-likelihood fit has no priors. Use model.prior_predictive(...).")
    return prior_predictive(record.problem, replicates=replicates, seed=seed, cores=cores)
