"""A study's own censoring and visits, continued past the events that hid them."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError
from jm_bayes.posterior.nonparametric import Steps, kaplan_meier, reverse_kaplan_meier
from jm_bayes.simulation.plan import Planner, follow_until, last_planned, scheduled
from jm_bayes.spec import Spec
from jm_bayes.tables.study import FollowUp, Measurements, Study

_MOST_TIMES = 50  # with more distinct visit times, gaps are pooled in tenths


class Continuation:
    """Draws plans that agree with all that the study saw.

    Attributes
    ----------
    inspected
        For each timed cause, the share of its events that are interval-censored.
    """

    def __init__(self, spec: Spec, study: Study) -> None:
        self._spec, self._study, self._planner = spec, study, Planner(spec, study)
        event = scheduled(spec)
        self._schedule = None if event is None else np.array(event.schedule)
        timed = bool(spec.events) and spec.processes[0][0].schedule is None
        self._timed = study.follow_up[0] if timed else None
        self._visits = _Visits(study)
        self.inspected: list[float] = []
        if (known := self._timed) is not None:
            self._censoring, self._last = _Law(reverse_kaplan_meier(known)), known.end.max()
            coarse = known.left < known.right
            causes = range(len(spec.processes[0]))
            self.inspected = [
                coarse[known.cause == k].sum() / max((known.cause == k).sum(), 1) for k in causes
            ]
            if self._schedule is None:
                self._gaps = self._visits.gaps(known.left)
        if self._schedule is not None:
            self._withdrawn, self._withdrawal = self._other_reasons(self._schedule)

    def require_inspections(self) -> None:
        """Refuse intervals that were not made by the visits, since nothing can replicate them."""
        if (known := self._timed) is None or not any(self.inspected):
            return
        who = np.flatnonzero((known.cause >= 0) & (known.left < known.right))
        left = known.left[who]
        at_visit = np.isin(who + 1j * left, self._visits.subject + 1j * self._visits.time)
        if (at_visit | (left == known.entry[who])).mean() < 0.5:
            raise InputError(
                "Most intervals of the interval-censored events do not start at a visit, so the "
                "times at which subjects were inspected are unknown and cannot be replicated."
            )

    def plan(self, subjects: NDArray, rng: np.random.Generator, end: float | None = None) -> Study:
        """A plan for the subjects at some positions. ``end`` takes the place of their censoring."""
        study, n = self._study.take(subjects), len(subjects)
        ends = np.full(n, np.inf if end is None else end)
        if self._timed is not None and end is None:
            known = study.follow_up[0]
            later = self._censoring.beyond(np.nextafter(known.end, -np.inf), rng)
            ends = np.where(known.cause >= 0, np.minimum(later, self._last), known.end)
        follow_up = list(follow_until(self._spec, self._planner.entry(subjects), ends))
        kept = [own.time <= ends[own.subject] * (1 + 1e-9) for own in study.outcomes]
        owner, time = np.empty(0, np.int64), np.empty(0)
        if self._schedule is not None:
            if end is None:
                follow_up[-1] = self._own_limits(subjects, study.follow_up[-1], follow_up[-1], rng)
            seen = study.follow_up[-1].left.copy()
            # A late visit that falls past the end is made on time instead.
            for own, rows in zip(study.outcomes, kept, strict=True):
                np.minimum.at(seen, own.subject[~rows], np.nextafter(own.planned[~rows], -np.inf))
            due = (self._schedule > seen[:, None]) & (self._schedule <= follow_up[-1].left[:, None])
            owner, visit = np.nonzero(due)
            time = self._schedule[visit]
        elif self._timed is not None:
            owner, time = self._later_visits(subjects, study.follow_up[0], ends, rng)
        measured = self._visits.outcomes_at(time, rng)
        outcomes = tuple(
            _merged(
                own.rows(kept[k]),
                self._planner.visits(k, subjects, owner[measured[k]], time[measured[k]]),
            )
            for k, own in enumerate(study.outcomes)
        )
        return replace(study, outcomes=outcomes, follow_up=tuple(follow_up))

    def _own_limits(
        self, subjects: NDArray, known: FollowUp, open_ended: FollowUp, rng: np.random.Generator
    ) -> FollowUp:
        """Follow-up on the schedule, ended by its ``censor`` column or by withdrawal."""
        assert self._schedule is not None
        withdrawal = self._withdrawal.beyond(_safe_until(known), rng)
        withdrawal = np.where(self._withdrawn[subjects], known.left, withdrawal)
        limit = np.minimum(open_ended.limit, known.limit)
        left = last_planned(self._schedule, np.minimum(limit, withdrawal))
        return replace(open_ended, left=np.maximum(left, known.left), limit=limit)

    def _other_reasons(self, schedule: NDArray) -> tuple[NDArray, _Law]:
        """Who left the schedule for a reason that is no event, and the law of when."""
        known = self._study.follow_up[-1]
        stop = known.limit
        if (timed := self._timed) is not None:
            stop = np.minimum(
                stop, np.where(timed.cause < 0, timed.end, np.nextafter(timed.end, 0))
            )
        withdrawn = (known.cause < 0) & (known.left < last_planned(schedule, stop * (1 + 1e-9)))
        if all(event.status is None for event in self._spec.processes[-1]):
            withdrawn[:] = False
        time = np.where(withdrawn, known.left, _safe_until(known))
        return withdrawn, _Law.of(time, withdrawn)

    def _later_visits(
        self, subjects: NDArray, known: FollowUp, ends: NDArray, rng: np.random.Generator
    ) -> tuple[NDArray, NDArray]:
        """Each gap is drawn from those that began at a like time, given the wait so far."""
        visits, who = self._visits, np.flatnonzero(ends > known.left)
        last = visits.last[subjects][who]
        # The inspection that found an interval-censored event was a visit.
        found = ((known.left < known.right) & (known.right <= ends))[who] & (
            known.right[who] > last
        )
        owners, times = [who[found]], [known.right[who][found]]
        last = np.where(found, known.right[who], last)
        waited = np.maximum(known.end[who] - last, 0.0)
        while len(who):
            gap, stratum = np.empty(len(who)), visits.stratum(last)
            for k in np.unique(stratum):
                here = stratum == k
                gap[here] = self._gaps[k].beyond(waited[here] + visits.tolerance, rng)
            last = visits.snap(last + gap)
            due = last <= ends[who]
            who, last, waited = who[due], last[due], np.zeros(due.sum())
            owners.append(who)
            times.append(last)
        return np.concatenate(owners), np.concatenate(times)


class _Visits:
    """The visits of all outcomes together, in strata of like times."""

    def __init__(self, study: Study) -> None:
        keys = [visits.subject + 1j * visits.time for visits in study.outcomes]
        every = np.unique(np.concatenate(keys))
        self.subject, self.time = every.real.astype(np.int64), every.imag
        self._distinct = self._cuts = np.unique(self.time)
        if len(self._cuts) > _MOST_TIMES:
            self._cuts = np.unique(np.quantile(self.time, np.arange(10) / 10, method="lower"))
        size = np.abs(self._distinct).max() or 1.0
        self.tolerance = 1e-9 * size
        # A made-up visit before all others gives the law of the first real one.
        self._origin = self._distinct[0] - size
        self.last = np.full(len(study), self._origin)
        self.last[self.subject] = self.time
        order = np.argsort(self.time, kind="stable")
        self._measured = np.array([np.isin(every, own) for own in keys])[:, order]
        self._bounds = np.append(np.searchsorted(self.time[order], self._cuts), len(order))

    def stratum(self, times: NDArray) -> NDArray:
        return np.searchsorted(self._cuts, times, side="right")

    def snap(self, times: NDArray) -> NDArray:
        """Times that differ from a real visit's by rounding alone are set to it."""
        near = self._distinct.take(
            np.searchsorted(self._distinct, times - self.tolerance), mode="clip"
        )
        return np.where(np.abs(near - times) <= self.tolerance, near, times)

    def gaps(self, until: NDArray) -> list[_Law]:
        """The law of the wait for the next visit in each stratum. It may never end."""
        first = np.diff(self.subject, prepend=-1) > 0
        start = np.concatenate([np.where(first, self._origin, np.roll(self.time, 1)), self.last])
        wait = np.concatenate([self.time, until + 2 * self.tolerance]) - start
        ended, stratum = np.arange(len(start)) < len(self.time), self.stratum(start)
        return [
            _Law.of(wait[stratum == k], ended[stratum == k]) for k in range(len(self._cuts) + 1)
        ]

    def outcomes_at(self, times: NDArray, rng: np.random.Generator) -> NDArray:
        """Which outcomes (outcome, visit) are measured: those of a real visit at a like time."""
        stratum = np.maximum(self.stratum(times), 1)
        return self._measured[:, rng.integers(self._bounds[stratum - 1], self._bounds[stratum])]


def _safe_until(known: FollowUp) -> NDArray:
    """A dropout had not withdrawn at their last visit. Of the others, it is known until then."""
    return np.where(known.cause >= 0, known.left, np.nextafter(known.left, -np.inf))


class _Law:
    """A survival curve to draw from. What it leaves at its end is a time that never comes."""

    def __init__(self, curve: Steps) -> None:
        self._times = np.append(curve.times, np.inf)
        self._rising = -np.append(curve.initial, curve.values)

    @classmethod
    def of(cls, time: NDArray, ended: NDArray) -> Self:
        never = np.full(len(time), np.inf)
        record = FollowUp(-never, time, np.where(ended, time, never), ended - 1, never)
        return cls(kaplan_meier(record))

    def beyond(self, times: NDArray, rng: np.random.Generator) -> NDArray:
        """Draws, given that they exceed some finite times."""
        level = self._rising[np.searchsorted(self._times, times, side="right")]
        level *= rng.random(len(times))
        return self._times[np.searchsorted(self._rising[1:], level, side="right")]


def _merged(own: Measurements, added: Measurements) -> Measurements:
    if not len(added.time):
        return own
    names = ("subject", "time", "planned", "value")
    joined = {name: np.concatenate([getattr(own, name), getattr(added, name)]) for name in names}
    frame = pd.concat([own.frame, added.frame.astype(own.frame.dtypes)], ignore_index=True)
    both = replace(own, frame=frame, **joined)  # type: ignore[arg-type]
    return both.rows(np.lexsort((both.time, both.subject)))
