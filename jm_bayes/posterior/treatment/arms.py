"""The arms of a trial: the levels of one column, with the reference first."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.tables.study import Study

MOST_ARMS = 20


@dataclass(frozen=True)
class Arms:
    """A column's levels, and each subject's position in them. The reference is at position 0."""

    column: str
    levels: tuple[Any, ...]
    codes: NDArray

    @classmethod
    def of(cls, study: Study, column: str, reference: Any = None) -> Self:
        """Check the column. The default reference is its first level, as in a formula."""
        if not isinstance(column, str) or column not in study.subjects:
            raise InputError(
                f"'arm' must name a column of the model that is constant within subjects, not "
                f"{column!r}. {suggest(column, study.subjects)}"
            )
        codes, found = pd.factorize(study.subjects[column], sort=True)
        if (codes < 0).any():
            raise InputError(
                f"{column!r} is missing for subjects {first_few(study.ids[codes < 0])}."
            )
        if not 2 <= len(found) <= MOST_ARMS:
            raise InputError(
                f"'arm' needs 2 to {MOST_ARMS} values, and {column!r} has {len(found)}."
            )
        arms = cls(column, tuple(found.tolist()), codes)
        first = 0 if reference is None else arms.position(reference)
        order = [first, *(k for k in range(len(found)) if k != first)]
        return cls(column, tuple(arms.levels[k] for k in order), np.argsort(order)[codes])

    @property
    def reference(self) -> Any:
        """The level that the others are compared with."""
        return self.levels[0]

    def position(self, level: Any) -> int:
        """Where a level is. A number may be given as text, and text as a number."""
        wanted = str(level) if isinstance(self.reference, str) else _number(level)
        if wanted not in self.levels:
            known = [item if isinstance(item, str) else f"{item:g}" for item in self.levels]
            raise InputError(f"{self.column!r} has no level {level!r}. {suggest(level, known)}")
        return self.levels.index(wanted)

    def shifts(self, delta: Mapping[Any, float]) -> NDArray:
        """Each subject's shift, from one for some of the levels."""
        if not isinstance(delta, Mapping):
            raise InputError(
                f"'delta' maps arms to shifts, as in {{{self.levels[1]!r}: 2}}, not {delta!r}."
            )
        shifts = np.zeros(len(self.levels))
        for level, shift in delta.items():
            if not np.isfinite(_number(shift)):
                raise InputError(f"The delta of {level!r} must be a finite number, not {shift!r}.")
            shifts[self.position(level)] = _number(shift)
        return shifts[self.codes]


def _number(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        return np.nan
