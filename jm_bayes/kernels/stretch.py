"""The sampler's own coordinates ``w``, in which the model's posterior is close to standard normal.

The population's are ``centre + w @ spread``. Each subject's are multiplied by a triangular matrix
that follows the first few of the population's: the stronger a link, the narrower the effects.
Left out, that dependence makes a funnel. ``stretch`` is shaped (direction, row, column, subject),
and the matrix is their sum with the diagonal exponentiated.
"""

import math

import numpy as np
from numpy.typing import NDArray

from jm_bayes.kernels.elementary import exp
from jm_bayes.kernels.jit import inner

# The stretch is fitted near the centre, so it levels off this many SDs away.
_REACH = 8.0


@inner
def forward(
    w: NDArray, centre: NDArray, spread: NDArray, stretch: NDArray
) -> tuple[NDArray, float, NDArray]:
    """The model's coordinates, the log Jacobian up to a constant, and each subject's matrix."""
    p, (directions, q, _, n) = len(centre), stretch.shape
    x, matrix, log_jacobian = np.zeros(len(w)), np.zeros((q, q, n)), 0.0
    for j in range(p):
        x[j] = centre[j]
        for i in range(p):
            x[j] += w[i] * spread[i, j]
    v, z = w[p:].reshape((q, n)), x[p:].reshape((q, n))
    for direction in range(directions):
        amount = _REACH * math.tanh(w[direction] / _REACH)
        for i in range(q):
            for k in range(i + 1):
                for s in range(n):
                    matrix[i, k, s] += amount * stretch[direction, i, k, s]
    for i in range(q):
        for s in range(n):
            log_jacobian += matrix[i, i, s]
            matrix[i, i, s] = exp(matrix[i, i, s])
        for k in range(i + 1):
            for s in range(n):
                z[i, s] += matrix[i, k, s] * v[k, s]
    return x, log_jacobian, matrix


@inner
def pullback(
    w: NDArray, spread: NDArray, stretch: NDArray, matrix: NDArray, d_x: NDArray, d_w: NDArray
) -> bool:
    """Write the gradient in ``w``, the Jacobian's included, and say whether it is finite."""
    p, (directions, q, _, n) = len(spread), stretch.shape
    for i in range(len(w)):
        d_w[i] = 0.0
    for i in range(p):
        for j in range(p):
            d_w[i] += spread[i, j] * d_x[j]
    v, d_v, d_z = w[p:].reshape((q, n)), d_w[p:].reshape((q, n)), d_x[p:].reshape((q, n))
    for i in range(q):
        for k in range(i + 1):
            for s in range(n):
                d_v[k, s] += matrix[i, k, s] * d_z[i, s]
                pull = d_z[i, s] * v[k, s]
                matrix[i, k, s] = pull * matrix[i, k, s] + 1.0 if i == k else pull
    for direction in range(directions):
        total = 0.0
        for i in range(q):
            for k in range(i + 1):
                for s in range(n):
                    total += matrix[i, k, s] * stretch[direction, i, k, s]
        d_w[direction] += total * (1.0 - math.tanh(w[direction] / _REACH) ** 2)
    check = 0.0
    for i in range(len(w)):
        check += d_w[i]
    return math.isfinite(check)
