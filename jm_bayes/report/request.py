"""What a report is asked to show: its options, checked before the work, and their defaults."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError
from jm_bayes.posterior.outcomes import as_numbers, outcome_times, planned_times
from jm_bayes.posterior.population import Population
from jm_bayes.posterior.printing import arm
from jm_bayes.posterior.summary import summary
from jm_bayes.posterior.survival.question import hazard_columns
from jm_bayes.posterior.treatment.arms import Arms
from jm_bayes.posterior.treatment.means import mean_columns
from jm_bayes.report.blocks import label
from jm_bayes.report.privacy import ASK, SMALLEST_GROUP, anonymous
from jm_bayes.results.record import Record
from jm_bayes.simulation.arguments import read_count, read_times
from jm_bayes.simulation.grid import observed_links

_MOST_TIMES = 6  # in a table, by default
_COVERED = 0.9  # the default times span this share of the visits or of the follow-up


@dataclass(frozen=True)
class Request:
    """The arguments of ``write_report``. ``guessed`` says that the arms were not named."""

    record: Record
    arms: Arms | None
    guessed: bool
    times: NDArray | None
    at: dict[str, Any]
    visit_times: NDArray | None
    checks: bool
    ids: bool
    seed: int
    cores: int | None

    @classmethod
    def of(
        cls,
        record: Record,
        by: str | None,
        reference: Any,
        times: ArrayLike | None,
        at: Mapping[str, Any] | None,
        visit_times: ArrayLike | None,
        checks: bool,
        ids: bool,
        seed: int,
        cores: int | None,
    ) -> Self:
        """Refuse an option that is wrong for this fit, or that would change nothing."""
        outcomes, processes = range(len(record.spec.outcomes)), range(len(record.spec.processes))
        arms = _arms(record, by, reference, ids)
        reads = [name for k in outcomes for name in mean_columns(record, k)]
        reads += [name for k in processes for name in hazard_columns(record, k)]
        Population.of(record.study, None if arms is None else arms.column, at, reads)
        if times is not None:
            times = np.sort(as_numbers(times, "times"))
            for outcome in outcomes:
                outcome_times(record, outcome, times)
        if visit_times is not None:
            if not any(any(observed_links(record.encoding, k)) for k in processes):
                raise InputError("'visit_times' applies only to a 'last_observed' link.")
            visit_times = read_times(visit_times, "visit_times")
        seed = read_count(seed, "seed", 0)
        cores = None if cores is None else read_count(cores, "cores", 1)
        shown, held = record if ids else anonymous(record), dict(at or {})
        return cls(shown, arms, by is None, times, held, visit_times, checks, ids, seed, cores)

    @property
    def by(self) -> str | None:
        """The column that gives the groups."""
        return None if self.arms is None else self.arms.column

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The fit's summary, which several sections read."""
        return summary(self.record)

    def named(self, level: Any) -> str:
        """A group's name. A bare number or truth value needs its column beside it."""
        return level if isinstance(level, str) else f"{self.by} {label(level)}"

    def held(self, reads: Collection[str]) -> dict[str, Any]:
        """The part of ``at`` on which a result depends."""
        return {name: value for name, value in self.at.items() if name in reads}

    def visits(self, *processes: int) -> NDArray | None:
        """``visit_times``, if the hazards of any of these groups of events read recorded values."""
        reading = any(any(observed_links(self.record.encoding, k)) for k in processes)
        return self.visit_times if reading else None

    def planned(self, outcome: int) -> NDArray | None:
        """An outcome's planned times, if it has any."""
        try:
            return planned_times(self.record, outcome)
        except InputError:
            return None

    def outcome_times(self, outcome: int) -> NDArray:
        """When to tabulate an outcome."""
        if self.times is not None:
            return self.times
        if (planned := self.planned(outcome)) is not None:
            return _spread(planned[1:] if planned[0] == 0 and len(planned) > 1 else planned)
        seen = self.record.study.outcomes[outcome].time
        if self.record.spec.time in self.record.encoding.outcomes[outcome].fixed.factors:
            return _spread(np.unique(seen))
        return _round(seen.min(), seen)

    def event_times(self, process: int) -> NDArray:
        """When to tabulate a group of competing events."""
        if self.times is not None:
            return self.times
        if schedule := self.record.spec.processes[process][0].schedule:
            return _spread(np.array(schedule[1:], float))
        follow_up = self.record.study.follow_up[process]
        return _round(follow_up.entry.min(), follow_up.end)


def _arms(record: Record, by: str | None, reference: Any, ids: bool) -> Arms | None:
    study, column = record.study, arm(record) if by is None else by
    if column is not None:
        try:
            sizes = np.bincount(Population.of(study, column).group)
            if sizes.min() < SMALLEST_GROUP and not ids:
                raise InputError(
                    f"A group of {column!r} has under {SMALLEST_GROUP} subjects, so its results "
                    f"would describe individuals. Choose another 'by', or give {ASK}."
                )
        except InputError:
            if by is not None:
                raise
        else:
            return Arms.of(study, column, reference)
    if reference is not None:
        raise InputError("'reference' needs 'by': the column with the arms.")
    return None


def _spread(times: NDArray) -> NDArray:
    """A few of some rising times, with the last."""
    return times[:: -int(np.ceil(len(times) / _MOST_TIMES))][::-1]


def _round(start: float, seen: NDArray) -> NDArray:
    """Round times after ``start``, short of the thin end of those seen."""
    from matplotlib.ticker import MaxNLocator

    end = float(np.quantile(seen[seen > start] if seen.max() > start else seen, _COVERED))
    ticks = np.asarray(MaxNLocator(_MOST_TIMES, steps=[1, 2, 5, 10]).tick_values(start, end))
    inside = np.array([float(f"{tick:.12g}") for tick in ticks if start < tick <= end])
    return inside if len(inside) else np.array([end])
