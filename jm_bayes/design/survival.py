"""The events' table: follow-up cut into segments, with the log hazard on each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jm_bayes.components.links import Shape
from jm_bayes.design.encoding import Encoding
from jm_bayes.design.event import EventEncoding
from jm_bayes.design.table import NO_EFFECT, Key, Table
from jm_bayes.design.trajectory import Trajectory, combine, hazard_frame, padded
from jm_bayes.errors import InputError, first_few
from jm_bayes.kernels import hazard
from jm_bayes.kernels.quadrature import legendre
from jm_bayes.tables.study import FollowUp, Study

# With t = u ** 6, a Weibull hazard is smooth enough in u for shapes well below 1.
GRADING = 6
MOST_CELLS = 400_000_000


def hazard_table(
    encoding: Encoding,
    study: Study,
    subjects: NDArray,
    follow_up: Mapping[int, FollowUp],
    only: int | None = None,
) -> hazard.Data:
    """The table for the subjects at some positions in a study, which may repeat.

    ``follow_up`` gives, for each process, one entry for each of ``subjects``. With ``only``,
    the time that they survived counts against that cause alone.
    """
    grid = _Grid(encoding.order, len(subjects))
    groups = {
        process: [
            _LogHazard(encoding, event, study, subjects) for event in encoding.process(process)
        ]
        for process in follow_up
    }
    for process, known in follow_up.items():
        for cause, log_hazard in enumerate(groups[process]):
            if only in (None, cause):
                grid.integrate([log_hazard], known.entry, known.left)
            exact = (known.cause == cause) & (known.right == known.left)
            if exact.any():
                for key, values in log_hazard.columns(known.left[None], exact[None]):
                    grid.table.add(0, key, values[0])

    intervals, causes = [], []
    for process, known in follow_up.items():
        within = (known.cause >= 0) & (known.right > known.left)
        if within.any():
            first, count = len(grid.segments), len(groups[process])
            grid.integrate(groups[process], known.left, np.where(within, known.right, known.left))
            intervals.append((first, count, (len(grid.segments) - first) // count))
            causes.append(np.where(within, known.cause, -1))
    return hazard.Data(
        *grid.table.arrays(),
        np.array(grid.segments, np.int64).reshape(-1, 3),
        np.array(grid.widths, float).reshape(len(grid.widths), len(subjects)),
        np.array(intervals, np.int64).reshape(-1, 3),
        np.array(causes, np.int64).reshape(len(causes), len(subjects)),
        np.ascontiguousarray(legendre(encoding.order).running),
    )


def hazard_shape(
    encoding: Encoding, event: EventEncoding, study: Study, subjects: NDArray
) -> Shape:
    """Where an event's log hazard breaks for these subjects, and how it behaves in between."""
    return _LogHazard(encoding, event, study, subjects).shape()


@dataclass(frozen=True)
class _LogHazard:
    """One cause's log hazard, as columns of time."""

    encoding: Encoding
    event: EventEncoding
    study: Study
    subjects: NDArray

    def shape(self) -> Shape:
        shapes = [self.event.baseline.shape()]
        shapes += [link.shape(self._trajectory(link.outcome)) for link in self.event.links]
        periods = self.study.periods
        if periods is not None and set(self.event.covariates.columns) & set(periods.frame):
            shapes.append(Shape(padded(periods.subject, periods.start, self.subjects), 0))
        return combine(shapes, len(self.subjects))

    def columns(self, times: NDArray, active: NDArray) -> Iterator[tuple[Key, NDArray]]:
        """Each key's column at times shaped (time, subject), and zero where not active."""
        for key, values in self._columns(times):
            values = np.where(active, values, 0.0)
            if not np.isfinite(values).all():
                row, column = np.nonzero(~np.isfinite(values))
                raise InputError(
                    f"The hazard of {self.event.name!r} is not finite at time "
                    f"{times[row[0], column[0]]:g} for subjects "
                    f"{first_few(self.study.ids[self.subjects[column]])}. Check that the formulas "
                    "of its links hold from time zero."
                )
            yield key, values

    def _columns(self, times: NDArray) -> Iterator[tuple[Key, NDArray]]:
        event, parameters = self.event, self.encoding.parameters
        one = parameters.one
        own = iter(parameters.find("baseline", event.name).tolist())
        linear, exponential, constant = event.baseline.columns(times)
        for stratum in event.strata.evaluate(self.study.subjects)[self.subjects].T:
            for k in range(linear.shape[-1]):
                position = next(own)
                yield (position, one, NO_EFFECT), linear[..., k] * stratum
                if exponential is not None:
                    key = (parameters.exponential(position), one, NO_EFFECT)
                    yield key, exponential[..., k] * stratum
        if constant is not None:
            yield (one, one, NO_EFFECT), constant

        when = times if self.study.periods is not None else times[:1]
        frame = hazard_frame(self.study, event.covariates.columns, self.subjects, when)
        covariates = event.covariates.evaluate(frame).T
        for k, position in enumerate(parameters.find("hazard", event.name).tolist()):
            yield (position, one, NO_EFFECT), covariates[k].reshape(when.shape)

        own = iter(parameters.find("association", event.name).tolist())
        for link in event.links:
            outcome = self.encoding.outcomes[link.outcome]
            constant, fixed, random = link.rows(self._trajectory(link.outcome), times)
            for by in link.by.evaluate(self.study.subjects)[self.subjects].T:
                position = next(own)
                if constant is not None:
                    yield (position, one, NO_EFFECT), constant * by
                if fixed is not None:
                    for k, beta in enumerate(parameters.find("fixed", outcome.name).tolist()):
                        yield (position, beta, NO_EFFECT), fixed[..., k] * by
                if random is not None:
                    for k, effect in enumerate(outcome.effects.tolist()):
                        yield (position, one, effect), random[..., k] * by

    def _trajectory(self, outcome: int) -> Trajectory:
        planned = self.event.spec.schedule is not None
        return self.encoding.trajectory(outcome, self.study, self.subjects, planned=planned)


class _Grid:
    """The segments and terms of a table, as they are added."""

    def __init__(self, order: int, n: int) -> None:
        self.order, self.n = order, n
        self.table = Table(n)
        self.segments: list[tuple[int, int, int]] = []
        self.widths: list[NDArray] = []
        self._n_rows = 1

    def integrate(self, causes: Sequence[_LogHazard], start: NDArray, end: NDArray) -> None:
        """Add the segments of each cause from ``start`` to ``end``, on one grid."""
        if not (end > start).any():
            return
        breaks, degree = combine((cause.shape() for cause in causes), self.n)
        starts, lengths = _pieces(breaks, start, end)
        # The share of each cause in an interval has no closed form.
        closed = degree is not None and len(causes) == 1
        if closed:
            nodes, widths = np.array([0.25, 0.75] if degree else [0.5]), lengths
        else:
            singular = any(cause.event.baseline.singular for cause in causes)
            nodes, weights, _ = legendre(self.order, GRADING if singular else 1)
            widths = (lengths[:, None] * weights[:, None]).reshape(-1, self.n)
        if widths.size * 20 > MOST_CELLS:
            raise InputError(
                f"The hazard needs {len(widths)} segments for each of {self.n} subjects, which is "
                f"past the limit of {MOST_CELLS // 20:,} in all. Use fewer knots or periods."
            )
        times = (starts[:, None] + lengths[:, None] * nodes[:, None]).reshape(-1, self.n)
        active = np.repeat(lengths > 0, len(nodes), axis=0)
        for cause in causes:
            self._add(cause.columns(times, active), active, widths, sloped=closed and degree == 1)

    def _add(
        self, columns: Iterator[tuple[Key, NDArray]], active: NDArray, widths: NDArray, sloped: bool
    ) -> None:
        steady, count = self._n_rows, len(widths)
        levels = range(steady + 1, steady + 1 + count)
        changes = range(levels.stop, levels.stop + count) if sloped else [-1] * count
        for key, values in columns:
            if ((values == values[:1]) | ~active).all():
                self.table.add(steady, key, values[0])
                continue
            rows = list(levels)
            if sloped:
                early, late = values[0::2], values[1::2]
                values = np.vstack([early - (late - early) / 2, 2 * (late - early)])
                rows += changes
            for k in np.flatnonzero(values.any(axis=1)):
                self.table.add(rows[k], key, values[k])
        self.segments += [
            (level, steady, change) for level, change in zip(levels, changes, strict=True)
        ]
        self.widths += list(widths)
        self._n_rows = levels.stop + count * sloped


def _pieces(breaks: NDArray, start: NDArray, end: NDArray) -> tuple[NDArray, NDArray]:
    """The starts and lengths (piece, subject) between breaks. Empty pieces come last."""
    inside = np.sort(np.where((breaks > start) & (breaks < end), breaks, np.inf), axis=0)
    inside[1:][inside[1:] == inside[:-1]] = np.inf
    inside = np.sort(inside, axis=0)
    edges = np.vstack([start, np.minimum(inside[np.isfinite(inside).any(axis=1)], end), end])
    return edges[:-1], np.diff(edges, axis=0)
