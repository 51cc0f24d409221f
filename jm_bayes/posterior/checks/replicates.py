"""Statistics of a study, and of replicates with its own censoring and visits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.inference.problem import Problem
from jm_bayes.likelihood.chunks import pieces, threaded
from jm_bayes.posterior.checks.continuation import Continuation
from jm_bayes.posterior.checks.tallies import Incidence, Tally, as_replicate
from jm_bayes.posterior.population import Population, check_size
from jm_bayes.posterior.summary import PROBABILITY
from jm_bayes.simulation.arguments import read_count
from jm_bayes.simulation.studies import Replicates, replicate

KEYS = ["comparison", "event", "outcome"]
LABELS = [*KEYS, "group", "time", "third"]
REPLICATES, MOST_REPLICATES = 1000, 100_000
_BATCH = 100  # replicates that share one draw of the hidden censoring and visits
_VISITS = 4000  # real visits in one chunk of subjects


class Comparison(NamedTuple):
    """Some statistics of the real study, and of each replicate."""

    labels: pd.DataFrame
    observed: NDArray  # (row,)
    replicated: NDArray  # (replicate, row); NaN where a replicate has nobody left

    def table(self) -> pd.DataFrame:
        """The labels and observed values, with the replicates' median and 95% band."""
        tail = (1 - PROBABILITY) / 2
        bands = pd.DataFrame(self.replicated).quantile(
            [0.5, tail, 1 - tail], interpolation="nearest"
        )
        median, lower, upper = bands.to_numpy()
        return self.labels.assign(
            observed=self.observed, replicated=median, lower=lower, upper=upper
        )


def compare(
    problem: Problem,
    theta: NDArray,
    tallies: Sequence[Tally],
    population: Population,
    rng: np.random.Generator,
    cores: int | None,
) -> list[Comparison]:
    """Replicate the study once for each row of theta. The result does not depend on ``cores``."""
    encoding, study, groups = problem.encoding, problem.study, population.levels
    cores = None if cores is None else read_count(cores, "cores", 1)
    own = Continuation(encoding.spec, study)
    own.require_inspections()
    cuts = np.concatenate([[], *(t.edges for t in tallies if isinstance(t, Incidence))])
    visits = max(len(data.time) for data in study.outcomes)
    chunks = pieces(np.arange(len(study)), min(512, _VISITS * len(study) // visits))

    def count(drawn: Replicates, chunk: NDArray) -> list[NDArray]:
        member = np.eye(len(groups))[population.group[chunk]]
        return [tally.count(drawn, member) for tally in tallies]

    def run(batch: tuple[NDArray, np.random.Generator] | None) -> list[NDArray]:
        totals: list = [0.0] * len(tallies)
        for chunk in chunks:
            # A vague prior may give values that overflow.
            with np.errstate(over="ignore", invalid="ignore"):
                if batch is None:
                    drawn = as_replicate(encoding.spec, study.take(chunk))
                else:
                    rows, stream = batch
                    plan = own.plan(chunk, stream)
                    drawn = replicate(
                        encoding, plan, theta[rows], stream, cuts=cuts, inspected=own.inspected
                    )
                totals = [a + b for a, b in zip(totals, count(drawn, chunk), strict=True)]
        return totals

    observed, batches = run(None), pieces(np.arange(len(theta)), _BATCH)
    check_size(4 * len(theta) * sum(part.size for part in observed), "Ask for fewer replicates.")
    totals = threaded(run, zip(batches, rng.spawn(len(batches)), strict=True), cores)
    comparisons = []
    for tally, *parts in zip(tallies, observed, *totals, strict=True):
        with np.errstate(all="ignore"):
            statistics = list(tally.statistics(np.concatenate(parts), groups))
        for labels, values in statistics:
            kept = np.isfinite(values[0]) & np.isfinite(values[1:]).any(axis=0)
            if kept.any():
                labels = labels[kept].reindex(columns=LABELS).reset_index(drop=True)
                comparisons.append(Comparison(labels, values[0, kept], values[1:, kept]))
    return comparisons
