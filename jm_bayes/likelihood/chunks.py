"""Work in pieces that fit the processor's cache, on threads. Kernels release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from numpy.typing import NDArray

_CORES: ContextVar[int | None] = ContextVar("cores", default=None)


@contextmanager
def on_cores(cores: int | None) -> Iterator[None]:
    """Meanwhile, give this many cores to work that names no number of its own."""
    token = _CORES.set(cores)
    try:
        yield
    finally:
        _CORES.reset(token)


def available_cores() -> int:
    """The number of cores that this process may use."""
    return _CORES.get() or os.process_cpu_count() or 1


def pieces(positions: NDArray, most: int) -> list[NDArray]:
    """Positions cut into nearly equal runs of at most ``most``."""
    return np.array_split(positions, -(-len(positions) // max(most, 1))) if len(positions) else []


def threaded[T, R](function: Callable[[T], R], items: Iterable[T], cores: int | None) -> list[R]:
    """``map`` on threads, in order. An error or an interrupt cancels what has not begun."""
    items = list(items)
    workers = min(cores or available_cores(), len(items))
    if workers <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, items))
