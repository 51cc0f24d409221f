"""Checks and summaries of a design matrix's columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few


class Sizes(NamedTuple):
    """What priors need to know of some columns."""

    mean: NDArray
    spread: NDArray  # the root mean square of each, left after regressing it on the others


def check_finite(values: NDArray, names: Sequence[str], ids: NDArray, where: str) -> None:
    """Refuse values (row, column) that are not finite, naming the subjects in ``ids`` (row,)."""
    bad = ~np.isfinite(values)
    if bad.any():
        column = int(bad.any(axis=0).argmax())
        raise InputError(
            f"In {where}, {names[column]!r} is not finite for subjects "
            f"{first_few(ids[bad[:, column]])}. Check for the log of zero or a division by zero."
        )


def measure(values: NDArray, names: Sequence[str], where: str) -> Sizes:
    """The sizes of columns shaped (row, column). Refuses columns that are collinear."""
    n, k = values.shape
    norms = np.linalg.norm(values, axis=0)
    triangle = np.zeros((k, k))
    triangle[: min(n, k)] = np.linalg.qr(values / np.where(norms > 0, norms, 1), mode="r")
    for j in np.flatnonzero(np.abs(np.diag(triangle)) < 1e-10).tolist():
        weights = np.linalg.solve(triangle[:j, :j], triangle[:j, j])
        others = [repr(names[i]) for i in np.flatnonzero(np.abs(weights) > 1e-6).tolist()]
        cause = f"is collinear with {first_few(others)}" if others else "is always zero"
        raise InputError(
            f"In {where}, {names[j]!r} {cause}, so it cannot be estimated. Remove a term."
        )
    spread = norms / np.linalg.norm(np.linalg.inv(triangle), axis=1) / np.sqrt(n)
    return Sizes(values.mean(axis=0), spread)
