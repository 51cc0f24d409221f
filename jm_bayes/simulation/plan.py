"""Plans: what a study would record if no event came.

A plan is a ``Study`` in which everyone is censored at the end of their follow-up, and whose
measurements are the visits that they would attend.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.design.trajectory import gather, latest
from jm_bayes.errors import InputError, first_few
from jm_bayes.spec import Event, Spec
from jm_bayes.spec import formula as formulas
from jm_bayes.tables import needs
from jm_bayes.tables.dropout import planned_times
from jm_bayes.tables.study import FollowUp, Measurements, Study, rows_of

MOST_VISITS = 50_000_000


def scheduled(spec: Spec) -> Event | None:
    """The first event on a schedule, if there is one."""
    return next((event for event in spec.events if event.schedule), None)


def check_visits(count: float) -> None:
    """Refuse a study that is too large to hold."""
    if count > MOST_VISITS:
        raise InputError(
            f"The study would have about {count:,.0f} visits, and the limit is {MOST_VISITS:,}."
        )


def follow_until(
    spec: Spec, entry: NDArray, end: NDArray, limit: NDArray | float = np.inf
) -> tuple[FollowUp, ...]:
    """Follow-up with no events. ``limit`` ends the schedule alone, and ``end`` everything."""
    never, none = np.full(len(end), np.inf), np.full(len(end), -1)
    follow_up = []
    for event, *_ in spec.processes:
        if event.schedule is None:
            follow_up.append(FollowUp(entry, end, never, none, never))
        else:
            schedule, stop = np.array(event.schedule), np.minimum(end, limit)
            start = np.full(len(end), schedule[0])
            follow_up.append(FollowUp(start, last_planned(schedule, stop), never, none, stop))
    return tuple(follow_up)


def last_planned(schedule: NDArray, times: NDArray) -> NDArray:
    """The last planned time by each time, or the first if there is none."""
    return schedule[np.maximum(np.searchsorted(schedule, times, side="right") - 1, 0)]


@dataclass(frozen=True)
class Planner:
    """Makes visits that did not happen, for the subjects of a study."""

    spec: Spec
    study: Study

    def plan(self, subjects: NDArray, visit_times: NDArray, end: NDArray | float) -> Study:
        """The plan in which the subjects at some positions attend from their entry to ``end``."""
        check_visits(len(subjects) * len(visit_times))
        end, entry = np.broadcast_to(np.asarray(end, float), len(subjects)), self.entry(subjects)
        # Dropout on a schedule starts at its first visit, whatever the entry for timed events.
        first = np.where((entry > 0) & (scheduled(self.spec) is None), entry, -np.inf)
        owner, visit = np.nonzero((visit_times >= first[:, None]) & (visit_times <= end[:, None]))
        outcomes = tuple(
            self.visits(k, subjects, owner, visit_times[visit])
            for k in range(len(self.spec.outcomes))
        )
        follow_up = follow_until(self.spec, entry, end)
        return replace(self.study.take(subjects), outcomes=outcomes, follow_up=follow_up)

    def entry(self, subjects: NDArray) -> NDArray:
        """When the subjects came under observation for the timed events."""
        if self.study.follow_up and self.spec.processes[0][0].schedule is None:
            return self.study.follow_up[0].entry[subjects]
        return np.zeros(len(subjects))

    def visits(
        self, outcome: int, subjects: NDArray, owner: NDArray, time: NDArray
    ) -> Measurements:
        """Visits with no values yet. ``owner`` holds positions in ``subjects``, sorted."""
        event = scheduled(self.spec)
        planned = time if event is None else planned_times(event, time)
        columns = {self.spec.time: time} | {
            name: self._column(outcome, name, subjects, owner, time, planned)
            for name in needs.predictors(self.spec, self.spec.outcomes[outcome])
        }
        levels = self.study.outcomes[outcome].levels
        return Measurements(
            owner, time, planned, np.zeros(len(time)), pd.DataFrame(columns), levels
        )

    def _column(
        self,
        outcome: int,
        name: str,
        subjects: NDArray,
        owner: NDArray,
        time: NDArray,
        planned: NDArray,
    ) -> NDArray | pd.Categorical:
        if name in self.study.subjects:
            return gather(self.study.subjects[name].iloc[subjects], owner)
        if (settled := self._of_time[outcome].get(name)) is not None:
            rows = settled.index.get_indexer(pd.Index(planned))
            if (rows >= 0).all():
                return gather(settled, rows)
        spec, seen = self.spec.outcomes[outcome], self.study.outcomes[outcome]
        in_mean = formulas.columns(spec.fixed) + formulas.columns(self.spec.random(spec))
        if name in in_mean and name not in self.spec.steps:
            raise InputError(
                f"The column {name!r} varies within subjects, so it is unknown at a visit that did "
                f"not happen. Write it in the formula as a function of {self.spec.time!r}, or list "
                "it in 'steps' if it holds its value from one visit to the next."
            )
        if name not in in_mean:
            # It says how a value is measured, so a subject never measured borrows the next one's.
            subjects = seen.subject.take(np.searchsorted(seen.subject, subjects), mode="wrap")
        own, whose = rows_of(seen.subject, subjects)
        if len(unseen := owner[~np.isin(owner, whose)]):
            raise InputError(
                f"The column {name!r} is unknown for subjects with no visits: "
                f"{first_few(self.study.ids[subjects[unseen]])}."
            )
        rows, _ = latest(whose, seen.time[own], owner, time, inclusive=True)
        return gather(seen.frame[name].iloc[own], rows)

    @cached_property
    def _of_time(self) -> list[dict[str, pd.Series]]:
        """For each outcome, the columns that the planned time settles, such as a visit's label."""
        found = []
        for seen in self.study.outcomes:
            varying = seen.frame.drop(
                columns=[self.spec.time, *self.study.subjects], errors="ignore"
            )
            by_time = {name: varying[name].groupby(seen.planned) for name in varying.columns}
            found.append({name: g.first() for name, g in by_time.items() if g.nunique().max() == 1})
        return found
