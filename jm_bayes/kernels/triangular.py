"""Small triangular algebra, in place, for a batch of matrices shaped (row, column, subject)."""

import math

import numpy as np
from numpy.typing import NDArray

from jm_bayes.kernels.jit import inner


@inner
def _subtract(target: NDArray, left: NDArray, right: NDArray) -> None:
    for s in range(len(target)):
        target[s] -= left[s] * right[s]


@inner
def _multiply(target: NDArray, factor: NDArray) -> None:
    for s in range(len(target)):
        target[s] *= factor[s]


@inner
def cholesky(matrix: NDArray, floor: float) -> None:
    """Overwrite lower triangles with their Cholesky factors, with the diagonal inverted.

    A pivot counts by its size, and as at least ``floor``, so that a factor always exists.
    """
    q, _, n = matrix.shape
    for j in range(q):
        for i in range(j, q):
            for k in range(j):
                _subtract(matrix[i, j], matrix[i, k], matrix[j, k])
        for s in range(n):
            pivot = abs(matrix[j, j, s])
            matrix[j, j, s] = 1.0 / math.sqrt(floor if pivot < floor else pivot)
        for i in range(j + 1, q):
            _multiply(matrix[i, j], matrix[j, j])


@inner
def cholesky_pullback(factor: NDArray, gradient: NDArray) -> None:
    """Turn a gradient in the factors into one in the matrices' lower triangles."""
    q, _, n = factor.shape
    for j in range(q - 1, -1, -1):
        for i in range(j + 1, q):
            _multiply(gradient[i, j], factor[j, j])
            _subtract(gradient[j, j], gradient[i, j], factor[i, j])
        for s in range(n):
            gradient[j, j, s] *= 0.5 * factor[j, j, s]
        for i in range(j, q):
            for k in range(j):
                _subtract(gradient[i, k], gradient[i, j], factor[j, k])
                _subtract(gradient[j, k], gradient[i, j], factor[i, k])


@inner
def solve(factor: NDArray, vector: NDArray) -> None:
    """Overwrite ``vector`` with ``L^-1 vector``."""
    for i in range(len(vector)):
        for k in range(i):
            _subtract(vector[i], factor[i, k], vector[k])
        _multiply(vector[i], factor[i, i])


@inner
def solve_transposed(factor: NDArray, vector: NDArray) -> None:
    """Overwrite ``vector`` with ``L^-T vector``."""
    q = len(vector)
    for i in range(q - 1, -1, -1):
        for k in range(i + 1, q):
            _subtract(vector[i], factor[k, i], vector[k])
        _multiply(vector[i], factor[i, i])


@inner
def inverse_root(features: NDArray, q: int) -> NDArray:
    """The inverse of the effects' Cholesky factor, which is the last ``q * q`` features."""
    start = len(features) - q * q
    inverse = np.zeros((q, q))
    for i in range(q):
        for j in range(i + 1):
            total = 1.0 if i == j else 0.0
            for k in range(j, i):
                total -= features[start + i * q + k] * inverse[k, j]
            inverse[i, j] = total / features[start + i * q + i]
    return inverse


@inner
def inverse_root_pullback(inverse: NDArray, gradient: NDArray, d_features: NDArray) -> None:
    """Add to the features' gradient, given that in the lower triangle of ``inverse_root``."""
    q = len(inverse)
    start = len(d_features) - q * q
    for a in range(q):
        for b in range(a + 1):
            for i in range(b, a + 1):
                for j in range(b, i + 1):
                    d_features[start + i * q + j] -= inverse[a, i] * gradient[a, b] * inverse[j, b]
