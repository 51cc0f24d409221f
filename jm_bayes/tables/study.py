"""A study's data once checked: what every later layer reads."""

from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Measurements:
    """The recorded values of one outcome, sorted by subject and then time.

    Attributes
    ----------
    subject
        Each row's position in ``Study.ids``.
    time
        When it was measured.
    planned
        The planned time that the visit counts as, within a window. Otherwise ``time``.
    value
        The response with its expression applied. Categories are coded 0, 1, ...
    frame
        The columns that the outcome's formulas and options read, and the time column.
    levels
        The categories that the codes stand for, for a Bernoulli or ordinal outcome.
    """

    subject: NDArray[np.int64]
    time: NDArray[np.float64]
    planned: NDArray[np.float64]
    value: NDArray[np.float64]
    frame: pd.DataFrame
    levels: tuple[str, ...] = ()

    def rows(self, rows: NDArray) -> Self:
        """The given rows, by position or by mask."""
        return replace(
            self,
            subject=self.subject[rows],
            time=self.time[rows],
            planned=self.planned[rows],
            value=self.value[rows],
            frame=self.frame.iloc[rows].reset_index(drop=True),
        )


@dataclass(frozen=True)
class FollowUp:
    """What is known of one group of competing events, with one entry for each subject.

    Attributes
    ----------
    entry
        When risk began.
    left
        The last time known to be free of every event in the group, or the exact event time.
    right
        The time by which the event had come: ``left`` if exact, infinity if censored.
    cause
        The event's position in its group, or -1 if censored.
    limit
        The end of possible follow-up, where a ``censor`` column gives it. Otherwise infinity.
    """

    entry: NDArray[np.float64]
    left: NDArray[np.float64]
    right: NDArray[np.float64]
    cause: NDArray[np.int64]
    limit: NDArray[np.float64]

    @property
    def end(self) -> NDArray[np.float64]:
        """The last time about which something is known."""
        return np.where(self.cause >= 0, self.right, self.left)

    def take(self, subjects: NDArray[np.int64]) -> Self:
        """The given subjects' follow-up."""
        return type(self)(*(getattr(self, item.name)[subjects] for item in fields(self)))


@dataclass(frozen=True)
class Periods:
    """Covariates that change over time: each row holds after ``start``, until the next row."""

    subject: NDArray[np.int64]
    start: NDArray[np.float64]
    frame: pd.DataFrame


@dataclass(frozen=True)
class Study:
    """Checked data, in an order that does not depend on the order of the user's rows.

    Every column of every frame is float64, or text for a factor. No value is missing, but for
    columns that only ``keep`` asks for.

    Attributes
    ----------
    ids
        The user's ids: int64 if all are plain whole numbers, otherwise text.
    subjects
        One row for each subject: every column in use that is constant within subjects.
    outcomes
        One for each of ``Spec.outcomes``.
    follow_up
        One for each of ``Spec.processes``.
    periods
        The hazards' covariates that change between start-stop rows, if there are any.
    dropped
        For each outcome's name, the number of rows left out because it was missing.
    censored
        For each status that is in no timed event's codes, the number of subjects who have it.
    """

    ids: NDArray
    subjects: pd.DataFrame
    outcomes: tuple[Measurements, ...]
    follow_up: tuple[FollowUp, ...] = ()
    periods: Periods | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    censored: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, subjects: ArrayLike) -> Self:
        """The subjects at the given positions, in that order. A position may repeat."""
        chosen = np.asarray(subjects, dtype=np.int64)
        outcomes = []
        for outcome in self.outcomes:
            rows, owner = rows_of(outcome.subject, chosen)
            outcomes.append(replace(outcome.rows(rows), subject=owner))
        periods = self.periods
        if periods is not None:
            rows, owner = rows_of(periods.subject, chosen)
            frame = periods.frame.iloc[rows].reset_index(drop=True)
            periods = Periods(owner, periods.start[rows], frame)
        return replace(
            self,
            ids=self.ids[chosen],
            subjects=self.subjects.iloc[chosen].reset_index(drop=True),
            outcomes=tuple(outcomes),
            follow_up=tuple(group.take(chosen) for group in self.follow_up),
            periods=periods,
        )


def rows_of(
    subject: NDArray[np.int64], chosen: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows of the chosen subjects in a sorted table, and each row's position in ``chosen``."""
    first = np.searchsorted(subject, chosen)
    counts = np.searchsorted(subject, chosen, side="right") - first
    owner = np.repeat(np.arange(len(chosen)), counts)
    return np.arange(len(owner)) + (first - (np.cumsum(counts) - counts))[owner], owner
