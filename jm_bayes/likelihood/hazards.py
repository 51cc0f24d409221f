"""Hazards, cumulative hazards and incidences at any times, from the likelihood's own kernel.

Each is the event likelihood of a made-up record of follow-up, so prediction and simulation cannot
disagree with the fit.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.components.links import Shape
from jm_bayes.design.encoding import Encoding
from jm_bayes.design.survival import hazard_shape, hazard_table
from jm_bayes.design.trajectory import combine
from jm_bayes.kernels import hazard
from jm_bayes.likelihood.subject import subject_logp
from jm_bayes.tables.study import FollowUp, Study


@dataclass(frozen=True)
class Quantity:
    """Something about a list of cases, each a subject with its own times, ready to evaluate."""

    table: hazard.Data
    sign: float = 1.0

    def __call__(self, features: NDArray, effects: NDArray) -> NDArray:
        """Its value (draw, point, case), for effects shaped (draw, point, effect, case)."""
        value = subject_logp(features, effects, [self.table])
        return value if self.sign > 0 else np.negative(value, out=value)


@dataclass(frozen=True)
class Hazards:
    """One group of competing events, for the subjects of a study.

    In each method, ``subjects`` holds positions in the study, which may repeat, and the times
    broadcast against it. Evaluation is fastest with hundreds to thousands of cases.
    """

    encoding: Encoding
    study: Study
    process: int = 0

    @property
    def span(self) -> float:
        """The time from the first entry to the end of follow-up, in the data that were fitted."""
        edges = self.encoding.process(self.process)[0].edges
        return edges[-1] - edges[0]

    def in_steps(self, cuts: NDArray) -> Hazards:
        """The same hazards, with no more quadrature than the steps between rising cuts need.

        Nodes stay at least four times as dense in time as the fit's are over all of follow-up.
        """
        if any(event.baseline.singular for event in self.encoding.process(self.process)):
            return self
        order = self.encoding.order
        order = min(order, 1 + math.ceil(4 * order * np.diff(cuts).max(initial=0) / self.span))
        return replace(self, encoding=replace(self.encoding, order=order))

    def cumulative(
        self, subjects: NDArray, start: ArrayLike, end: ArrayLike, cause: int | None = None
    ) -> Quantity:
        """The hazard of one cause, or of all, integrated from ``start`` to ``end``."""
        return Quantity(self._table(subjects, start, end, np.inf, -1, cause), -1.0)

    def log_hazard(self, subjects: NDArray, times: ArrayLike, cause: int = 0) -> Quantity:
        """The log hazard of a cause. At a jump, it is the value just before."""
        return Quantity(self._table(subjects, times, times, times, cause))

    def log_incidence(
        self, subjects: NDArray, start: ArrayLike, end: ArrayLike, cause: int = 0
    ) -> Quantity:
        """The log chance of a cause by a later ``end``, for a subject free of all at ``start``."""
        if np.any(np.less_equal(end, start)):
            raise ValueError("An incidence needs an end after its start.")
        return Quantity(self._table(subjects, start, start, end, cause))

    def shape(self, subjects: NDArray) -> Shape:
        """Where any of the log hazards breaks, and how they behave in between."""
        events = self.encoding.process(self.process)
        shapes = (hazard_shape(self.encoding, event, self.study, subjects) for event in events)
        return combine(shapes, len(subjects))

    def _table(
        self,
        subjects: NDArray,
        entry: ArrayLike,
        left: ArrayLike,
        right: ArrayLike,
        cause: int,
        only: int | None = None,
    ) -> hazard.Data:
        n = len(subjects)
        times = [np.broadcast_to(np.asarray(t, float), n) for t in (entry, left, right)]
        record = FollowUp(times[0], times[1], times[2], np.full(n, cause), np.full(n, np.inf))
        return hazard_table(self.encoding, self.study, subjects, {self.process: record}, only)
