"""Checks of the arguments that simulations share."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError


def read_times(times: ArrayLike, name: str = "visit_times") -> NDArray:
    """A user's list of times, sorted."""
    try:
        values = np.atleast_1d(np.asarray(times, dtype=float))
    except TypeError, ValueError:
        values = np.empty(0)
    if values.ndim != 1 or not 0 < len(values) == np.isfinite(np.unique(values)).sum():
        raise InputError(f"{name!r} must be a list of one or more different, finite numbers.")
    return np.sort(values)


def read_count(value: object, name: str, least: int, most: float = np.inf) -> int:
    """A whole number in a range."""
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not whole or not least <= value <= most:  # type: ignore[operator]
        span = f"from {least:,} to {most:,}" if np.isfinite(most) else f"of at least {least}"
        raise InputError(f"{name!r} must be a whole number {span}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def generator(seed: int | None) -> np.random.Generator:
    """Random numbers from a user's seed."""
    return np.random.default_rng(None if seed is None else read_count(seed, "seed", 0))
