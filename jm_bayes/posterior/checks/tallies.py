"""What is counted in a study and in its replicates.

Counts add up over subjects, and read only the period in which an event came. So subjects can be
taken in chunks, and no event time needs a search.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from jm_bayes.design.outcome import recording
from jm_bayes.design.trajectory import latest
from jm_bayes.simulation.studies import Replicates
from jm_bayes.spec import Spec
from jm_bayes.tables.study import Measurements, Study

PERIODS = 12
THIRDS = ("low", "middle", "high")


class Statistic(NamedTuple):
    """Some numbers from each study, and a row of labels for each number."""

    labels: pd.DataFrame
    values: NDArray  # (draw, row)


class Tally(Protocol):
    """Counts, and the statistics that their totals give."""

    def count(self, drawn: Replicates, member: NDArray) -> NDArray:
        """Sums with a first axis of draws. ``member`` (subject, group) marks the groups."""

    def statistics(self, totals: NDArray, groups: NDArray) -> Iterator[Statistic]: ...


def as_replicate(spec: Spec, study: Study) -> Replicates:
    """The real study in the form of a replicate, which has no visit after an event."""
    until = np.full(len(study), np.inf)
    if spec.events and spec.processes[0][0].after is not None:
        until = study.follow_up[0].left * (1 + 1e-9)
    return Replicates(
        study,
        tuple(visits.value[None] for visits in study.outcomes),
        tuple((visits.time <= until[visits.subject])[None] for visits in study.outcomes),
        tuple(
            replace(f, left=f.left[None], right=f.right[None], cause=f.cause[None])
            for f in study.follow_up
        ),
    )


@dataclass(frozen=True)
class Incidence:
    """The life table of one group of competing events."""

    spec: Spec
    process: int
    edges: NDArray

    @property
    def names(self) -> list[str]:
        """The events' names."""
        return [event.name for event in self.spec.processes[self.process]]

    def periods(self, drawn: Replicates) -> tuple[NDArray, NDArray]:
        """The share of each period spent at risk, and the cause that came in it or -1.

        Both are shaped (draw, period, subject). An event exposes its subject to the period's end.
        """
        known, edges = drawn.follow_up[self.process], self.edges
        period = np.searchsorted(edges, (known.left + known.right) / 2) - 1
        stop = np.where(known.cause >= 0, np.append(edges, np.inf)[period + 1], known.left)
        starts, widths = np.maximum(edges[:-1, None], known.entry), np.diff(edges)[:, None]
        exposure = np.minimum(stop[:, None], edges[1:, None])
        exposure -= starts
        np.maximum(exposure, 0, out=exposure)
        exposure /= widths
        here = period[:, None] == np.arange(len(widths))[:, None]
        return exposure, np.where(here, known.cause.astype(np.int8)[:, None], -1)

    def count(self, drawn: Replicates, member: NDArray) -> NDArray:
        exposure, cause = self.periods(drawn)
        events = [(cause == k) @ member for k in range(len(self.names))]
        return np.stack([exposure @ member, *events], axis=1)

    def statistics(self, totals: NDArray, groups: NDArray) -> Iterator[Statistic]:
        exposure, events = totals[:, :1], totals[:, 1:]
        chance = events / np.maximum(exposure, events.sum(axis=1, keepdims=True)).clip(1e-300)
        free = np.cumprod(1 - chance.sum(axis=1, keepdims=True), axis=2)
        chance[:, :, 1:] *= free[:, :, :-1]
        for name, values in zip(self.names, chance.cumsum(axis=2).swapaxes(0, 1), strict=True):
            labels = _by_time(self.edges[1:, None], groups).assign(comparison="dropout", event=name)
            yield Statistic(labels, values.swapaxes(1, 2).reshape(len(values), -1))


@dataclass(frozen=True)
class Remaining:
    """The mean, and if asked the SD, of an outcome's measurements in each stretch of time."""

    spec: Spec
    outcome: int
    edges: NDArray  # each stretch includes its end; the first has no start, and the last no end
    times: NDArray  # the mean time of the real visits in each
    centre: float
    spread: bool

    @classmethod
    def of(cls, spec: Spec, study: Study, outcome: int, *, spread: bool) -> Self:
        """A stretch for each visit time if they are few, and otherwise even ones."""
        visits = study.outcomes[outcome]
        edges = np.unique(visits.planned)
        if len(edges) > 2 * PERIODS:
            schedule = spec.events and spec.processes[-1][0].schedule
            edges = np.array(schedule or np.linspace(edges[0], edges[-1], PERIODS + 1))
        stretch = np.searchsorted(edges[:-1], visits.planned)
        times = pd.Series(visits.planned).groupby(stretch).mean().reindex(range(len(edges)))
        centre = _measured(spec, outcome, visits, visits.value).mean()
        return cls(spec, outcome, edges, times.to_numpy(), centre, spread)

    def count(self, drawn: Replicates, member: NDArray) -> NDArray:
        visits, attended = drawn.plan.outcomes[self.outcome], drawn.attended[self.outcome]
        values = _measured(self.spec, self.outcome, visits, drawn.values[self.outcome])
        values, rows = np.where(attended, values - self.centre, 0.0), np.arange(len(visits.time))
        cell = member.argmax(axis=1)[visits.subject] * len(self.edges)
        cell += np.searchsorted(self.edges[:-1], visits.planned)
        shape = (member.shape[1] * len(self.edges), len(rows))
        cells = sparse.csr_array((np.ones(len(rows)), (cell, rows)), shape)
        powers = [attended, values, *([values**2] if self.spread else [])]
        return np.stack([(cells @ power.T).T for power in powers], axis=1)

    def statistics(self, totals: NDArray, groups: NDArray) -> Iterator[Statistic]:
        labels = _by_time(self.times, groups).assign(outcome=self.spec.outcomes[self.outcome].name)
        count, mean = totals[:, 0], totals[:, 1] / totals[:, 0]
        yield Statistic(labels.assign(comparison="mean"), mean + self.centre)
        if self.spread:
            variance = np.maximum(totals[:, 2] - count * mean**2, 0) / (count - 1)
            yield Statistic(
                labels.assign(comparison="sd"), np.where(count > 1, variance**0.5, np.nan)
            )


@dataclass(frozen=True)
class History:
    """The chance of an event in a period, by thirds of the outcome's earlier level or slope.

    The thirds are those of the real subjects at risk in each period.
    """

    incidence: Incidence
    outcome: int
    bounds: NDArray  # (level or slope, bound, period, 1)

    @classmethod
    def of(cls, incidence: Incidence, outcome: int, observed: Replicates) -> Self:
        """Learn the thirds from the real study."""
        blank = cls(incidence, outcome, np.empty(0))
        at_risk = blank._periods(observed)[0][0] > 0
        bounds = [
            [
                _thirds(row[chosen & ~np.isnan(row)])
                for row, chosen in zip(s[0], at_risk, strict=True)
            ]
            for s in blank._scores(observed)
        ]
        return replace(blank, bounds=np.array(bounds).swapaxes(1, 2)[..., None])

    def count(self, drawn: Replicates, member: NDArray) -> NDArray:
        exposure, cause = self._periods(drawn)
        causes = len(self.incidence.names)
        totals = np.empty((len(cause), 2, 1 + causes, len(THIRDS)))
        events = np.nonzero((cause >= 0) & (exposure > 0))
        for kind, score in enumerate(self._scores(drawn)):
            for third, bound in enumerate([-np.inf, *self.bounds[kind]]):
                above = score >= bound
                totals[:, kind, 0, third] = np.einsum("dpn,dpn->d", exposure, above)
                place = events[0] * causes + cause[events]
                counts = np.bincount(place, above[events], len(cause) * causes)
                totals[:, kind, 1:, third] = counts.reshape(-1, causes)
        return -np.diff(totals, append=0)

    def statistics(self, totals: NDArray, groups: NDArray) -> Iterator[Statistic]:
        outcome = self.incidence.spec.outcomes[self.outcome].name
        exposure = np.where(totals[:, :, 0] > 1e-6, totals[:, :, 0], np.nan)
        for kind, comparison in enumerate(("level", "slope")):
            for cause, event in enumerate(self.incidence.names, 1):
                labels = {"comparison": comparison, "event": event, "outcome": outcome}
                rates = totals[:, kind, cause] / exposure[:, kind]
                yield Statistic(pd.DataFrame(labels | {"third": THIRDS}), rates)

    def _periods(self, drawn: Replicates) -> tuple[NDArray, NDArray]:
        """Those who have dropped out have no recent history, so they are left out."""
        exposure, cause = self.incidence.periods(drawn)
        for known in drawn.follow_up[self.incidence.process + 1 :]:
            exposure *= known.right[:, None] > self.incidence.edges[:-1, None]
        return exposure, cause

    def _scores(self, drawn: Replicates) -> tuple[NDArray, NDArray]:
        """By each period's start, the last value and the least-squares slope; NaN if unknown."""
        visits, n = drawn.plan.outcomes[self.outcome], len(drawn.plan)
        values = _measured(self.incidence.spec, self.outcome, visits, drawn.values[self.outcome])
        values = np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan)
        starts, who = self.incidence.edges[:-1, None], visits.subject
        order = np.lexsort((visits.planned, who))
        rows, found = latest(who, visits.planned[order], np.arange(n), starts, inclusive=True)
        level = values[:, np.append(order, -1)[np.where(found, rows, -1)]]

        period, row = np.nonzero(visits.planned <= starts)
        cell, time, size = period * n + who[row], visits.time[row], len(starts) * n
        time = time - (np.bincount(cell, time, size) / np.bincount(cell, None, size).clip(1))[cell]
        squares = np.bincount(cell, time**2, size)
        known = squares > (1e-9 * self.incidence.edges[-1]) ** 2
        weights = time / np.where(known, squares, np.inf)[cell]
        slope = (sparse.csr_array((weights, (cell, row)), (size, values.shape[1])) @ values.T).T
        return level, np.where(known, slope, np.nan).reshape(level.shape)


def incidences(spec: Spec, study: Study, times: NDArray | None = None) -> list[Incidence]:
    """A life table for each process: on its schedule, at ``times``, or in even periods."""
    tables = []
    for process, ((event, *_), known) in enumerate(
        zip(spec.processes, study.follow_up, strict=True)
    ):
        edges = np.linspace(known.entry.min(), known.end.max(), PERIODS + 1)
        edges = edges if times is None else np.append(edges[0], times)
        tables.append(Incidence(spec, process, np.array(event.schedule or edges)))
    return tables


def _measured(spec: Spec, outcome: int, visits: Measurements, values: NDArray) -> NDArray:
    """A binomial count becomes a proportion."""
    own = spec.outcomes[outcome]
    return values if own.trials is None else values / recording(own, visits.frame).trials


def _by_time(times: NDArray, groups: NDArray) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([groups, np.ravel(times)], names=["group", "time"])
    return index.to_frame(index=False)


def _thirds(scores: NDArray) -> NDArray:
    """Where the middle and high thirds begin. Tied scores stay together, at their middle rank."""
    if not len(scores):
        return np.full(2, np.nan)
    unit = 1e-9 * (np.abs(scores).max() or 1.0)
    distinct, counts = np.unique(np.round(scores / unit), return_counts=True)
    rank = (np.cumsum(counts) - counts / 2) / len(scores)
    return (np.append(distinct, np.inf)[np.searchsorted(rank, [1 / 3, 2 / 3])] - 1) * unit
