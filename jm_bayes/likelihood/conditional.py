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

    def take(self, subjects: NDArray) -> Conditional:
        """The subjects at some positions."""
        return Conditional(*(array.take(subjects, -1) for array in self))


def conditional(
    features: NDArray, design: Design, start: Conditional | None = None, tolerance: float = 0.01
) -> Conditional:
    """Each subject's mode and curvature, by Newton's method on the whole log density.

    ``start`` may have one draw. A subject's steps at a draw end once they are below ``tolerance``
    conditional SDs, so no answer depends on the other subjects or draws.
    """
    draws, q, n = len(features), design.n_effects, design.n_subjects
    if start is None:
        root = features[:, -q * q :].reshape(draws, q, q, 1)
        log_det = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=-1)
        start = Conditional(np.zeros(1), root, log_det)
    shapes = ((draws, q, n), (draws, q, q, n), (draws, n))
    found = Conditional(*(np.broadcast_to(a, s).copy() for a, s in zip(start, shapes, strict=True)))
    _settle(features, design, found, np.ones((draws, n), bool), tolerance, _MOST_STEPS)
    return found


def _settle(
    features: NDArray,
    design: Design,
    found: Conditional,
    moving: NDArray,
    tolerance: float,
    steps: int,
) -> None:
    """Update ``found`` where it is ``moving``, shaped (draw, subject), until it is so nowhere."""
    for taken in range(steps):
        subjects = np.flatnonzero(moving.any(axis=0))
        if len(subjects) <= design.n_subjects / 2:
            if len(subjects):
                own, left = found.take(subjects), steps - taken
                _settle(features, design.take(subjects), own, moving[:, subjects], tolerance, left)
                for whole, part in zip(found, own, strict=True):
                    whole[..., subjects] = part
            return
        length, growth = _step(features, design, found, moving)
        moving = moving & ~((length < tolerance) & (growth < 1))


def _step(
    features: NDArray, design: Design, found: Conditional, moving: NDArray
) -> tuple[NDArray, NDArray]:
    """Take one Newton step. Returns its length in SDs, and the growth of ``log_det``."""
    (mode, root, log_det), q, parts = found, design.n_effects, design.parts
    stencil = np.vstack([np.zeros(q), _DIFFERENCE * np.eye(q)])
    logp, gradient = effects_gradient(features, found.points(stencil), parts)
    white = np.einsum("dikn,dmin->dmkn", root, gradient)
    curvature, step = (white[:, :1] - white[:, 1:]) / _DIFFERENCE, white[:, 0].copy()
    if not np.isfinite(curvature).all():
        curvature, step = np.nan_to_num(curvature), np.nan_to_num(step)
    if not moving.all():
        np.copyto(curvature, np.eye(q)[..., None], where=~moving[:, None, None])
        np.copyto(step, 0.0, where=~moving[:, None])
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
    return length, growth
