"""The posterior predictive check of dropout."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError
from jm_bayes.posterior.checks.replicates import (
    KEYS,
    MOST_REPLICATES,
    REPLICATES,
    Comparison,
    compare,
)
from jm_bayes.posterior.checks.results import Check, Reading
from jm_bayes.posterior.checks.tallies import History, Remaining, as_replicate, incidences
from jm_bayes.posterior.population import Population
from jm_bayes.posterior.printing import arm
from jm_bayes.results.record import Record
from jm_bayes.simulation.arguments import generator, read_count, read_times

LEVEL = 0.05
# Added to the statistics' correlations, so that a smooth misfit counts for more than a jagged one.
_RIDGE = 0.3
_FOR_THIRDS = 20_000  # the most subjects from whom the bounds of the thirds are learnt
_WORDS = {
    "dropout": (
        "{event} over time",
        "Try a more flexible baseline, or the groups in its formula or strata.",
    ),
    "mean": (
        "mean {outcome} of those who remain",
        "Try a curved trajectory, the groups in its formula, or another link.",
    ),
    "level": ("{event} by earlier level of {outcome}", "Add a link, or try another."),
    "slope": ("{event} by earlier slope of {outcome}", "Add a link to the slope, or try another."),
}


@dataclass(frozen=True, repr=False, eq=False)
class DropoutCheck(Check):
    """A study beside its posterior replicates.

    Attributes
    ----------
    summary
        A row for each comparison, with its overall ``p_value``. ``adjusted`` allows for there
        being several, and the comparison ``fires`` if that is below 0.05.
    table
        A row for each statistic: ``observed``, the replicates' median and 95% band, and a
        two-sided ``p_value``.
    """

    summary: pd.DataFrame

    @property
    def p_value(self) -> float:
        """The p-value of all the comparisons together."""
        return float(self.summary["adjusted"].min())

    @property
    def fires(self) -> bool:
        """Whether the study is unlike its replicates."""
        return self.p_value < LEVEL

    def verdicts(self) -> pd.DataFrame:
        """The comparisons in words, with adjusted p-values, in the columns of ``diagnose``."""
        rows = []
        for row in self.summary.to_dict("records"):
            name, advice = _WORDS[row["comparison"]]
            status, verdict = ("warning", advice) if row["fires"] else ("ok", "")
            rows.append((name.format_map(row), status, row["adjusted"], verdict))
        return pd.DataFrame(rows, columns=["check", "status", "p_value", "verdict"])

    def reading(self) -> Reading:
        """What the printed check says."""
        words = self.verdicts()
        shown = pd.concat(
            [words[["check", "status"]], self.summary[["p_value", "adjusted"]].map(_figures)],
            axis=1,
        )
        advice = [
            f"For {name}: {text}" for name, text in words[["check", "verdict"]].values if text
        ]
        verdict = f"The study is {'un' * self.fires}like its replicates (p = {self.p_value:.2g})."
        caveat = "No check of fit can show that data are missing at random."
        return Reading("Dropout check", shown, [verdict, *(advice or [caveat])])


def check_dropout(
    record: Record,
    *,
    by: str | Literal[False] | None = None,
    times: ArrayLike | None = None,
    replicates: int = REPLICATES,
    seed: int | None = 0,
    cores: int | None = None,
) -> DropoutCheck:
    """Compare the study with replicates of it that have new random effects.

    A replicate has the study's own subjects, censoring and visits. The comparisons are each
    event's cumulative incidence by time and group, each outcome's mean among those who remain,
    and the chance of each event by thirds of each outcome's earlier level and earlier slope.

    Parameters
    ----------
    by
        The column that gives the groups. The default is the model's first covariate with two to
        five values. ``False`` pools everyone.
    times
        Where the periods of a timed event end. The default is 12 even periods. Dropout on a
        schedule uses the schedule.
    replicates
        How many studies to simulate, from evenly spaced draws.
    seed
        The same seed gives the same result.
    cores
        The number of threads. The default is one for each core.

    Returns
    -------
    DropoutCheck
        Print it, read its ``summary`` and ``table``, or pass it to ``plots.dropout_check``.

    Notes
    -----
    The fit has seen the data, so the p-values are conservative: a small one is strong evidence.
    """
    spec, study = record.spec, record.study
    if not spec.events:
        raise InputError("The model has no event, so there is no dropout to check.")
    count, rng = read_count(replicates, "replicates", 100, MOST_REPLICATES), generator(seed)
    population = Population.of(study, arm(record) if by is None else None if by is False else by)
    tables = incidences(spec, study, None if times is None else _period_ends(record, times))
    sample = study.take(np.arange(0, len(study), 1 + len(study) // _FOR_THIRDS))
    observed, outcomes = as_replicate(spec, sample), range(len(spec.outcomes))
    tallies = [
        *tables,
        *(Remaining.of(spec, study, k, spread=False) for k in outcomes),
        *(History.of(table, k, observed) for table in tables for k in outcomes),
    ]
    theta = record.flat_theta[np.arange(count) * len(record.flat_theta) // count]
    found = compare(record.problem, theta, tallies, population, rng, cores)  # type: ignore[arg-type]

    # Each replicate has p-values too, and its smallest shows how small one may be by chance.
    p_values = np.array([_upper_tail(_discrepancy(item)) for item in found])
    adjusted = (p_values.min(axis=0) <= p_values[:, :1]).mean(axis=1)
    summary = pd.concat([item.labels[KEYS][:1] for item in found], ignore_index=True)
    summary = summary.assign(p_value=p_values[:, 0], adjusted=adjusted, fires=adjusted < LEVEL)
    table = pd.concat([item.table().assign(p_value=_two_sided(item)) for item in found])
    return DropoutCheck(table.reset_index(drop=True), count, spec.time, population.by, summary)


def _figures(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= 0.0005 else "<0.001"


def _period_ends(record: Record, times: ArrayLike) -> NDArray:
    if record.spec.processes[0][0].schedule is not None:
        raise InputError("'times' is for timed events. Dropout is checked at its planned visits.")
    ends, known = read_times(times, "times"), record.study.follow_up[0]
    if ends[0] <= known.entry.min() or ends[-1] > known.end.max() or len(ends) > 100:
        raise InputError(
            f"'times' takes up to 100 times within follow-up: after {known.entry.min():g}, and "
            f"by {known.end.max():g}."
        )
    return ends


def _discrepancy(item: Comparison) -> NDArray:
    """A Mahalanobis distance for the study and then each replicate, treating all alike."""
    values = np.vstack([item.observed, item.replicated])
    spread = np.nanstd(values, axis=0)
    varies = spread > 1e-9 * np.nanmax(np.abs(values), axis=0)
    scores = np.nan_to_num((values - np.nanmean(values, axis=0))[:, varies] / spread[varies])
    correlation = scores.T @ scores / len(scores) + _RIDGE * np.eye(varies.sum())
    return np.einsum("ij,ji->i", scores, np.linalg.solve(correlation, scores.T)).round(9)


def _upper_tail(values: NDArray) -> NDArray:
    return 1 - np.searchsorted(np.sort(values), values) / len(values)


def _two_sided(item: Comparison) -> NDArray:
    tails = (item.replicated <= item.observed, item.replicated >= item.observed)
    fewer = np.minimum(*(tail.sum(axis=0) for tail in tails))
    return np.minimum(2 * (1 + fewer) / (1 + np.isfinite(item.replicated).sum(axis=0)), 1)
