"""The normal approximation to each subject's effects, given their data and the parameters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.design import Design
from jm_bayes.kernels import batch
from jm_bayes.likelihood.subject import effects_gradient, subject_logp

_MOST_STEPS = 60
_DIFFERENCE = 1e-4


class Conditional(NamedTuple):
    """A normal law for each draw and subject: ``b = mode + root @ standard``."""

    mode: NDArray  # (draw, effect, subject)
    root: NDArray  # (draw, effect, effect, subject); not triangular
    log_det: NDArray  # (draw, subject): of ``root``

    def points(self, standard: NDArray) -> NDArray:
        """Effects (draw, point, effect, subject), from standard points shaped (point, effect)."""
        effects = np.matmul(standard, self.root).transpose(0, 2, 1, 3)
        return np.add(effects, self.mode[:, None], order="C")

    def take(self, subjects: NDArray) -> "Conditional":
        """The subjects at some positions."""
        return Conditional(*(array.take(subjects, -1) for array in self))


def conditional(
    features: NDArray, design: Design, start: Conditional | None = None, tolerance: float = 0.01
) -> Conditional:
    """Each subject's mode and curvature, by Newton's method on the whole log density.

    ``start`` may have one draw. Steps end once they are below ``tolerance`` conditional SDs.
    """
    draws, q, n, parts = len(features), design.n_effects, design.n_subjects, design.parts
    if start is None:
        root = features[:, -q * q :].reshape(draws, q, q, 1)
        log_det = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=-1)
        start = Conditional(np.zeros(1), root, log_det)
    shapes = ((draws, q, n), (draws, q, q, n), (draws, n))
    found = Conditional(*(np.broadcast_to(a, s).copy() for a, s in zip(start, shapes, strict=True)))
    mode, root, log_det = found
    stencil = np.vstack([np.zeros(q), _DIFFERENCE * np.eye(q)])
    for _ in range(_MOST_STEPS):
        logp, gradient = effects_gradient(features, found.points(stencil), parts)
        white = np.einsum("dikn,dmin->dmkn", root, gradient)
        curvature = np.nan_to_num((white[:, :1] - white[:, 1:]) / _DIFFERENCE, copy=False)
        step = np.nan_to_num(white[:, 0])
        growth = np.log(batch.whiten(curvature, step, root))
        log_det += growth
        length = np.sqrt(np.einsum("dkn,dkn->dn", step, step))
        move = np.einsum("dikn,dkn->din", root, step)
        # A short step cannot overshoot, so only long ones are checked and halved.
        worse = length > 0.5
        for _ in range(40):
            if not worse.any():
                break
            worse &= ~(subject_logp(features, (mode + move)[:, None], parts)[:, 0] >= logp[:, 0])
            move *= np.where(worse, 0.5, 1.0)[:, None]
        mode += move
        if length.max() < tolerance and growth.max() < 1:
            break
    return found
