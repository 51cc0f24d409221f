"""Whom a population average is over: groups, covariate patterns, and the law of the effects."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from jm_bayes.design.encoding import Encoding
from jm_bayes.design.event import EventEncoding
from jm_bayes.errors import ExtrapolationWarning, InputError, first_few, suggest
from jm_bayes.tables.study import Study

MOST_GROUPS = 50
_FARTHEST = 100  # times the length of follow-up
MOST_NUMBERS = 250_000_000  # in one result: 2 GB
_DIMENSIONS = ("chain", "draw", "time", "event", "subject")


class Patterns(NamedTuple):
    """Distinct combinations of covariates."""

    subjects: NDArray  # (pattern,): the position of a subject who has it
    weights: NDArray  # (group, pattern): each row sums to 1


@dataclass(frozen=True)
class Population:
    """A study's subjects, in groups and with some covariates set.

    Attributes
    ----------
    study
        With the values of ``at`` in place, as columns that are constant within subjects.
    levels, group
        The values of ``by``, and each subject's position in them. Without ``by`` there is one.
    """

    study: Study
    by: str | None
    levels: NDArray
    group: NDArray

    @classmethod
    def of(
        cls,
        study: Study,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        reads: Collection[str] | None = None,
    ) -> Self:
        """Check ``by`` and ``at``. ``reads`` names the columns that can change the result."""
        if not isinstance(at, Mapping | None):
            raise InputError(f"'at' maps columns to values, as in {{'age': 50}}, not {at!r}.")
        levels, group = _groups(study, by)
        for name, value in (at or {}).items():
            if name == by:
                raise InputError(f"{name!r} is in both 'by' and 'at'. Keep one.")
            if reads is not None and name not in reads:
                raise InputError(
                    f"'at' sets {name!r}, on which this result does not depend. "
                    + suggest(name, reads)
                )
            study = _set(study, name, value)
        return cls(study, by, levels, group)

    @property
    def coords(self) -> dict[str, NDArray]:
        """The dimension that ``by`` adds to a result, if any."""
        if self.by is None:
            return {}
        return {f"{self.by}_group" if self.by in _DIMENSIONS else self.by: self.levels}

    def patterns(self, columns: Iterable[str]) -> Patterns:
        """The distinct values of some of the subjects' columns, and their share of each group."""
        names, frame = list(dict.fromkeys(columns)), self.study.subjects
        for name in (name for name in names if name not in frame):
            raise InputError(
                f"{name!r} changes within subjects or is unknown for some, so there is no one "
                "population to average over. Hold it at a value with 'at'."
            )
        pattern = frame.groupby(names).ngroup().to_numpy() if names else np.zeros(len(frame), int)
        subjects = np.unique(pattern, return_index=True)[1]
        counts = np.zeros((len(self.levels), len(subjects)))
        np.add.at(counts, (self.group, pattern), 1.0)
        return Patterns(subjects, counts / counts.sum(axis=1, keepdims=True))


def _groups(study: Study, by: str | None) -> tuple[NDArray, NDArray]:
    if by is None:
        return np.array(["all"]), np.zeros(len(study), np.int64)
    if not isinstance(by, str) or by not in study.subjects:
        raise InputError(
            f"'by' must name one column that is constant within subjects, not {by!r}. "
            f"{suggest(by, study.subjects)} The model's 'keep' adds columns that no formula reads."
        )
    group, levels = pd.factorize(study.subjects[by], sort=True)
    if (group < 0).any():
        raise InputError(f"{by!r} is missing for subjects {first_few(study.ids[group < 0])}.")
    if len(levels) > MOST_GROUPS:
        raise InputError(
            f"{by!r} has {len(levels)} values, and 'by' takes at most {MOST_GROUPS}. "
            "Set it to one value with 'at'."
        )
    return np.array(levels.tolist()), group


def _set(study: Study, name: str, value: Any) -> Study:
    periods = study.periods
    frames = [study.subjects, *(outcome.frame for outcome in study.outcomes)]
    frames += [] if periods is None else [periods.frame]
    seen = [frame[name] for frame in frames if name in frame]
    if not seen:
        known = (column for frame in frames for column in frame)
        raise InputError(f"'at' sets the unknown column {name!r}. {suggest(name, known)}")
    value = _typed(name, value, pd.concat(seen).dropna())
    if periods is not None and name in periods.frame:
        rest = periods.frame.drop(columns=name)
        periods = replace(periods, frame=rest) if len(rest.columns) else None
    outcomes = tuple(
        replace(o, frame=o.frame.assign(**{name: value})) if name in o.frame else o
        for o in study.outcomes
    )
    subjects = study.subjects.assign(**{name: value})
    return replace(study, subjects=subjects, outcomes=outcomes, periods=periods)


def _typed(name: str, value: Any, seen: pd.Series) -> float | str:
    if np.ndim(value):
        raise InputError(f"'at' takes one value for {name!r}, not {value!r}.")
    if seen.dtype != np.float64:
        if str(value) not in (levels := sorted(seen.unique())):
            raise InputError(f"{name!r} has no level {value!r}. {suggest(value, levels)}")
        return str(value)
    number = float(pd.to_numeric(pd.Series([value]), errors="coerce").astype(float).iloc[0])
    if not np.isfinite(number):
        raise InputError(f"'at' needs a finite number for {name!r}, not {value!r}.")
    if not seen.min() <= number <= seen.max():
        warnings.warn(
            f"{name} = {number:g} is outside the data, which run from {seen.min():g} to "
            f"{seen.max():g}.",
            ExtrapolationWarning,
            stacklevel=5,
        )
    return number


def choose_events(encoding: Encoding, event: str | None) -> list[EventEncoding]:
    """The named event; or by default the first group of competing events, which is the timed one.

    All that are returned have the same ``process``.
    """
    if not encoding.events:
        raise InputError("The model has no event. Add one to 'events' and fit it again.")
    if event is None:
        return encoding.process(0)
    names = [item.name for item in encoding.events]
    if event not in names:
        raise InputError(f"The model has no event {event!r}. {suggest(event, names)}")
    return [encoding.events[names.index(event)]]


def as_times(times: ArrayLike, name: str = "times") -> NDArray:
    """One or more distinct times, none negative, in the order given."""
    try:
        values = np.atleast_1d(np.asarray(times, float))
    except TypeError, ValueError:
        raise InputError(f"{name!r} must be numbers, not {times!r}.") from None
    if values.ndim != 1 or not len(values):
        raise InputError(f"{name!r} must be a list of one or more numbers.")
    if (bad := ~np.isfinite(values) | (values < 0)).any():
        raise InputError(f"{name!r} must be finite and not negative, not {first_few(values[bad])}.")
    if (twice := pd.Index(values).duplicated()).any():
        raise InputError(f"{name!r} repeats {first_few(values[twice])}.")
    return values


def warn_beyond(times: ArrayLike, end: float) -> None:
    """Warn of times after ``end``, the last that the data cover, and refuse those far past it."""
    if 0 < _FARTHEST * end < (last := np.ravel(times).max(initial=0)):
        raise InputError(
            f"Follow-up ends at {end:g}, and {last:g} is over {_FARTHEST} times that. "
            "Check its unit."
        )
    beyond = [f"{time:g}" for time in np.ravel(times) if time > end]
    if beyond:
        warnings.warn(
            f"Follow-up ends at {end:g}, so results at {first_few(beyond)} rest on the model's "
            "form alone.",
            ExtrapolationWarning,
            stacklevel=3,
        )


def check_size(numbers: float, advice: str) -> None:
    """Refuse a result that is too large to hold."""
    if numbers > MOST_NUMBERS:
        raise InputError(
            f"The result would take {numbers * 8e-9:.1f} GB, and the limit is "
            f"{MOST_NUMBERS * 8e-9:g} GB. {advice}"
        )


def law_rule(
    encoding: Encoding, theta: NDArray, points: NDArray, weights: NDArray, order: int = 12
) -> tuple[NDArray, NDArray]:
    """Turn a rule for standard normals into one for the law of the effects.

    ``theta`` is shaped (draw, parameter), and ``points`` (point, effect) or (draw, point, effect).
    Returns effects (draw, point, effect) and weights (point,). A Student-t law repeats the
    points at ``order`` values of each block's scale.
    """
    parameters, blocks = encoding.parameters, encoding.blocks
    effects = points @ parameters.root(theta).swapaxes(1, 2)
    if not encoding.law.has_df:
        return effects, weights
    scores, shares = special.roots_hermitenorm(order)
    df = parameters.report(theta)[:, parameters.find("random_df")]
    # Further out, the weights are nil and the probability rounds to 1.
    scales = encoding.law.scale(special.ndtr(np.clip(scores, -7, 7)), df)
    grid = np.indices((order,) * (blocks.max() + 1)).reshape(blocks.max() + 1, -1).T
    effects = scales[:, grid[:, blocks]][:, :, None] * effects[:, None]
    weights = np.outer((shares / shares.sum())[grid].prod(axis=1), weights)
    return effects.reshape(len(theta), -1, len(blocks)), weights.ravel()
