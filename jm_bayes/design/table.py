"""Builds the tables of terms that ``kernels.terms`` evaluates."""

import numpy as np
from numpy.typing import NDArray

NO_EFFECT = -1

# What multiplies a column: two features and a random effect.
type Key = tuple[int, int, int]


class Table:
    """A growing table. Terms with the same row and key merge, and those that are zero vanish."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._terms: dict[tuple[int, int, int, int], NDArray] = {}

    def add(self, row: int, key: Key, values: NDArray | float) -> None:
        """Add ``values`` times the key's product to a row."""
        if np.any(values):
            term = (row, *key)
            self._terms[term] = self._terms.get(term, 0.0) + np.broadcast_to(values, self._length)

    def arrays(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The index (term, 4) and the values (term, length), sorted by row."""
        order = sorted(self._terms)
        values = np.array([self._terms[term] for term in order], dtype=float)
        return np.array(order, np.int64).reshape(-1, 4), values.reshape(len(order), self._length)
