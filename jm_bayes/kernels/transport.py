"""The change of variables from standard coordinates to each subject's random effects.

With a subject's precision ``P = L L'`` and linear term ``h``, ``b = L^-T (L^-1 h + z)``. A table
of terms gives ``h`` and the data's share of ``P``: entry (i, j) of the lower triangle is row
``i * q + j``, and ``h`` is the ``q`` rows after those. They only choose the coordinates, so the
posterior is exact whatever they are.
"""

import math

import numpy as np
from numpy.typing import NDArray

from jm_bayes.kernels import terms, triangular
from jm_bayes.kernels.jit import inner


@inner
def forward(
    features: NDArray, z: NDArray, index: NDArray, values: NDArray
) -> tuple[NDArray, float, NDArray]:
    """The effects (effect, subject), the log Jacobian, and the work that the pullback reuses."""
    q, n = z.shape
    work = terms.expand(features, z, index, values, q * q + q).reshape((q + 1, q, n))
    inverse = triangular.inverse_root(features, q)
    for i in range(q):
        for j in range(i + 1):
            precision = 0.0
            for k in range(i, q):
                precision += inverse[k, i] * inverse[k, j]
            for s in range(n):
                work[i, j, s] += precision
    factor, centre = work[:q], work[q]
    triangular.cholesky(factor, 0.0)
    triangular.solve(factor, centre)
    effects = np.empty((q, n))
    log_jacobian = 0.0
    for i in range(q):
        for s in range(n):
            effects[i, s] = centre[i, s] + z[i, s]
        # One logarithm serves eight subjects.
        for first in range(0, n, 8):
            product = 1.0
            for s in range(first, min(first + 8, n)):
                product *= factor[i, i, s]
            log_jacobian += math.log(product)
    triangular.solve_transposed(factor, effects)
    return effects, log_jacobian, work


@inner
def pullback(
    features: NDArray,
    effects: NDArray,
    work: NDArray,
    d_effects: NDArray,
    d_log_jacobian: float,
    index: NDArray,
    values: NDArray,
) -> tuple[NDArray, NDArray]:
    """The gradients in the features and in ``z``."""
    q, n = effects.shape
    factor, centre = work[:q], work[q]
    d_z = d_effects.copy()
    triangular.solve(factor, d_z)
    d_work = np.zeros((q + 1, q, n))
    for i in range(q):
        for s in range(n):
            d_work[q, i, s] = d_z[i, s]
    triangular.solve_transposed(factor, d_work[q])
    for i in range(q):
        for j in range(i + 1):
            own = d_log_jacobian if i == j else 0.0
            for s in range(n):
                d_work[i, j, s] = -(
                    effects[i, s] * d_z[j, s]
                    + d_work[q, i, s] * centre[j, s]
                    + own * factor[i, i, s]
                )
    triangular.cholesky_pullback(factor, d_work[:q])

    d_features = np.zeros(len(features))
    d_rows = d_work.reshape((q * q + q, n))
    terms.pull_back(features, effects, index, values, d_rows, d_features, d_z, np.int64(terms.ALL))
    inverse = triangular.inverse_root(features, q)
    d_inverse = np.zeros((q, q))
    for i in range(q):
        for j in range(i + 1):
            total = 0.0
            for s in range(n):
                total += d_work[i, j, s]
            for k in range(i, q):
                d_inverse[k, i] += total * inverse[k, j]
                d_inverse[k, j] += total * inverse[k, i]
    triangular.inverse_root_pullback(inverse, d_inverse, d_features)
    return d_features, d_z
