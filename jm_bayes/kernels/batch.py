"""The kernels, run over many draws of the parameters and many points in the effects.

Features are shaped (draw, feature), effects (draw, point, effect, subject), and weights and log
densities (draw, point, subject).
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from jm_bayes.kernels import gaussian, hazard, law, stretch, transport, triangular, visits
from jm_bayes.kernels.jit import kernel


@numba.njit(inline="always")
def _each(logp: Any, data: tuple, arrays: tuple, depth: int) -> None:
    features, effects, weight, out, d_features, d_effects = arrays
    for d in range(out.shape[0]):
        for m in range(out.shape[1]):
            # An axis of length one is shared by all draws, or by all points.
            logp(
                features[d],
                effects[d % effects.shape[0], m],
                data,
                weight[d % weight.shape[0], m % weight.shape[1]],
                depth,
                out[d, m],
                d_features[d],
                d_effects[d % d_effects.shape[0], m % d_effects.shape[1]],
            )


@kernel
def _law(data: tuple, arrays: tuple, depth: int) -> None:
    _each(law.logp, data, arrays, depth)


@kernel
def _gaussian(data: tuple, arrays: tuple, depth: int) -> None:
    _each(gaussian.logp, data, arrays, depth)


@kernel
def _visits(data: tuple, arrays: tuple, depth: int) -> None:
    _each(visits.logp, data, arrays, depth)


@kernel
def _hazard(data: tuple, arrays: tuple, depth: int) -> None:
    _each(hazard.logp, data, arrays, depth)


LOGP = {law.Data: _law, gaussian.Data: _gaussian, visits.Data: _visits, hazard.Data: _hazard}


@kernel
def to_effects(w: NDArray, frame: tuple, features: NDArray, table: tuple, out: NDArray) -> None:
    """Write the effects (draw, effect, subject) at the sampler's coordinates."""
    _, q, n = out.shape
    for d in range(len(w)):
        z = stretch.forward(w[d], *frame)[0][len(frame[0]) :].reshape((q, n))
        effects = transport.forward(features[d], z, *table)[0]
        for i in range(q):
            for s in range(n):
                out[d, i, s] = effects[i, s]


@kernel
def whiten(curvature: NDArray, gradient: NDArray, root: NDArray) -> NDArray:
    """Change coordinates ``b = root @ a`` so that the curvature in ``a`` becomes the identity.

    Overwrites all three, shaped (draw, ..., subject). Returns the factor by which the
    determinant of ``root`` changed.
    """
    growth = np.ones((len(root), root.shape[3]))
    for d in range(len(root)):
        triangular.cholesky(curvature[d], np.float64(1e-2))
        triangular.solve(curvature[d], gradient[d])
        for i in range(root.shape[1]):
            triangular.solve(curvature[d], root[d, i])
            for s in range(root.shape[3]):
                growth[d, s] *= curvature[d, i, i, s]
    return growth
