"""Covariates, and an outcome's design rows, at any time between visits."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.components.links import Shape, Typical
from jm_bayes.design.formula import Matrix
from jm_bayes.design.outcome import OutcomeEncoding
from jm_bayes.errors import InputError, first_few
from jm_bayes.spec import Spec
from jm_bayes.tables.study import Measurements, Study, rows_of


def latest(
    owner: NDArray, time: NDArray, subjects: NDArray, times: NDArray, *, inclusive: bool = False
) -> tuple[NDArray, NDArray]:
    """In a table sorted by owner and time, each subject's last row before each time.

    Also returns whether there is one. Where there is none, the row is the subject's first.
    """
    # Complex numbers sort by their real part and then by their imaginary part.
    side = "right" if inclusive else "left"
    after = np.searchsorted(owner + 1j * time, subjects + 1j * times, side=side)  # type: ignore[call-overload]
    first = np.searchsorted(owner, subjects)
    return np.maximum(after - 1, first), after > first


def padded(owner: NDArray, time: NDArray, subjects: NDArray) -> NDArray:
    """The subjects' times from a sorted table, shaped (row, subject) and padded with infinity."""
    rows, column = rows_of(owner, subjects)
    rank = rows - np.searchsorted(owner, subjects)[column]
    table = np.full((rank.max(initial=-1) + 1, len(subjects)), np.inf)
    table[rank, column] = time[rows]
    return table


def combine(shapes: Iterable[Shape], n: int) -> Shape:
    """The shape of a sum of functions, for ``n`` subjects."""
    shapes = list(shapes)
    breaks = [np.broadcast_to(s.breaks, (len(s.breaks), n)) for s in shapes]
    degrees = [s.degree for s in shapes if s.degree is not None]
    degree = max(degrees, default=0) if len(degrees) == len(shapes) else None
    return Shape(np.vstack([np.empty((0, n)), *breaks]), degree)


def gather(column: pd.Series, rows: NDArray) -> Any:
    """Rows of a column. Text stays coded, since copying strings is slow."""
    if column.dtype == np.float64:
        return column.to_numpy()[rows]
    return pd.Categorical(column).take(rows)


def hazard_frame(
    study: Study, columns: Iterable[str], subjects: NDArray, times: NDArray
) -> pd.DataFrame:
    """The hazard's covariates just before times shaped (time, subject), flattened."""
    who, data = np.broadcast_to(subjects, times.shape).ravel(), {}
    for name in columns:
        if (periods := study.periods) is not None and name in periods.frame:
            rows, _ = latest(periods.subject, periods.start, who, times.ravel())
            data[name] = gather(periods.frame[name], rows)
        else:
            data[name] = gather(study.subjects[name], who)
    return pd.DataFrame(data, index=pd.RangeIndex(len(who)), copy=False)


@dataclass(frozen=True)
class Trajectory:
    """An outcome's mean as a function of time, for the subjects at some positions in a study.

    Times are shaped (time, subject). With ``planned``, a visit counts from its planned time.
    """

    model: Spec
    outcome: OutcomeEncoding
    study: Study
    subjects: NDArray
    planned: bool = False

    @property
    def typical(self) -> Typical:
        """Rough sizes in the training data."""
        return self.outcome.typical

    def frame(
        self, columns: Iterable[str], times: NDArray, *, inclusive: bool = False
    ) -> pd.DataFrame:
        """The columns at the given times, flattened.

        A step function has its value from the last visit before each time, or with ``inclusive``
        at it.
        """
        who, data = np.broadcast_to(self.subjects, times.shape).ravel(), {}
        for name in columns:
            if name == self.model.time:
                data[name] = times.ravel()
            elif self._steps([name]):
                visits = self._visits
                unseen = self.subjects[~np.isin(self.subjects, visits.subject)]
                if len(unseen):
                    raise InputError(
                        f"The step function {name!r} is unknown for subjects with no visits: "
                        f"{first_few(self.study.ids[unseen])}."
                    )
                rows, _ = latest(
                    visits.subject, visits.time, who, times.ravel(), inclusive=inclusive
                )
                data[name] = gather(visits.frame[name], rows)
            else:
                data[name] = gather(self.study.subjects[name], who)
        return pd.DataFrame(data, index=pd.RangeIndex(len(who)), copy=False)

    def fixed(self, times: NDArray) -> NDArray:
        """The fixed effects' columns, shaped (time, subject, column)."""
        return self._evaluate(self.outcome.fixed, times)

    def random(self, times: NDArray) -> NDArray:
        """The random effects' columns, shaped (time, subject, column)."""
        return self._evaluate(self.outcome.random, times)

    def shape(self, fixed: bool) -> Shape:
        """How the random part changes with time; or with ``fixed``, the whole mean."""
        time, shapes = self.model.time, []
        for matrix in (self.outcome.random, self.outcome.fixed)[: 1 + fixed]:
            self._check_continuous(matrix)
            shapes.append(Shape(np.array(matrix.breaks(time))[:, None], matrix.degree(time)))
            if self._steps(matrix.columns):
                shapes.append(
                    Shape(padded(self._visits.subject, self._visits.time, self.subjects), 0)
                )
        return combine(shapes, len(self.subjects))

    def slope_column(self) -> int:
        """Which of the random effects is the slope on time."""
        timed = time_columns(self.model, self.outcome)
        if len(timed) != 1:
            advice = "Use 'shared_trajectory'" if timed else f"Add {self.model.time!r} to 'random'"
            raise InputError(
                f"it needs exactly one random effect on time, and {self.outcome.name!r} has "
                f"{len(timed)}. {advice}, or drop the link."
            )
        return timed[0]

    def visit_times(self) -> NDArray:
        """When the outcome was recorded, shaped (visit, subject) and padded with infinity."""
        return padded(self._visits.subject, self._recorded_at, self.subjects)

    def last_observed(self, times: NDArray) -> NDArray:
        """The latest value before each time, and the training mean until there is one."""
        rows, found = latest(self._visits.subject, self._recorded_at, self.subjects, times)
        values = np.append(self._visits.value, self.typical.recorded_mean)
        return values[np.where(found, rows, -1)]

    @property
    def _visits(self) -> Measurements:
        names = [outcome.name for outcome in self.model.outcomes]
        return self.study.outcomes[names.index(self.outcome.name)]

    @property
    def _recorded_at(self) -> NDArray:
        return self._visits.planned if self.planned else self._visits.time

    def _evaluate(self, matrix: Matrix, times: NDArray) -> NDArray:
        self._check_continuous(matrix)
        values = matrix.evaluate(self.frame(matrix.columns, times))
        return values.reshape(*times.shape, len(matrix.names))

    def _check_continuous(self, matrix: Matrix) -> None:
        if self.model.time in matrix.factors:
            raise InputError(
                f"the mean of {self.outcome.name!r} is not defined between visits, because "
                f"{self.model.time!r} is a factor in its formula. Use a spline, as in ns(...)."
            )

    def _steps(self, columns: Iterable[str]) -> list[str]:
        varying = [c for c in columns if c != self.model.time and c not in self.study.subjects]
        for name in varying:
            if name not in self.model.steps:
                raise InputError(
                    f"the mean of {self.outcome.name!r} is not defined between visits, because "
                    f"the column {name!r} varies within subjects. Write it in the formula as a "
                    f"function of {self.model.time!r}, or list it in 'steps' if it holds its "
                    "value from one visit to the next."
                )
        return varying


def time_columns(model: Spec, outcome: OutcomeEncoding) -> list[int]:
    """Which of an outcome's random effects multiply a function of time."""
    return [k for k, reads in enumerate(outcome.random.reads) if model.time in reads]
