"""The table that chooses each subject's sampling coordinates.

Gaussian outcomes give their exact precision and linear term. Every other part of the density adds
a fixed quadratic stand-in, its site, whose centre follows the parameters to first order. Sites
change only how well the sampler mixes, never what it samples.
"""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.coordinates import Coordinates
from jm_bayes.design.design import Design, Part
from jm_bayes.design.longitudinal import gaussian_conditional
from jm_bayes.design.table import NO_EFFECT, Table
from jm_bayes.kernels import batch
from jm_bayes.likelihood.conditional import Conditional, conditional
from jm_bayes.likelihood.subject import effects_gradient


def transport_table(
    coordinates: Coordinates, design: Design, x: NDArray, start: Conditional | None = None
) -> tuple[tuple[NDArray, NDArray], Conditional | None]:
    """The table of ``kernels.transport``, fitted at ``x``, and the conditional that it matches."""
    encoding, table = coordinates.encoding, Table(design.n_subjects)
    gaussian_conditional(encoding, design.gaussian, table)
    if design.conjugate:
        return table.arrays(), None

    q, one, features = design.n_effects, encoding.parameters.one, coordinates.features(x[None])
    centre = _variational(features, design, conditional(features, design, start, tolerance=0.3))
    others: list[Part] = [part for part in (design.visits, design.hazard) if part is not None]
    _, curvature = _expected(features, centre, others)
    values, vectors = np.linalg.eigh(curvature[0].transpose(2, 0, 1))
    half = np.linalg.solve(centre.root[0].T, vectors * np.sqrt(np.maximum(values, 0))[:, None])
    precision = np.einsum("nik,njk->ijn", half, half)
    for j, i in combinations_with_replacement(range(q), 2):
        table.add(i * q + j, (one, one, NO_EFFECT), precision[i, j])

    # The linear term puts the coordinates' centre on the conditional's.
    normal_law = design.law._replace(df=np.array([-1]))
    exact: list[Part] = [normal_law, *([] if design.gaussian is None else [design.gaussian])]
    pull = effects_gradient(features, centre.mode[:, None], exact)[1][0, 0]
    linear = np.einsum("ijn,jn->in", precision, centre.mode[0]) - pull
    for position, slope in _slopes(coordinates, x, centre, others):
        linear -= features[0, position] * slope
        for i in range(q):
            table.add(q * q + i, (position, one, NO_EFFECT), slope[i])
    for i in range(q):
        table.add(q * q + i, (one, one, NO_EFFECT), linear[i])
    return table.arrays(), centre


def sigma_points(q: int) -> NDArray:
    """A few points (point, effect) with the first three moments of a standard normal."""
    return np.sqrt(q) * np.vstack([np.eye(q), -np.eye(q)])


def sigma_curvature(gradients: NDArray) -> NDArray:
    """The mean curvature (draw, effect, effect, subject), from gradients at the sigma points."""
    q = gradients.shape[2]
    curvature = (gradients[:, q:] - gradients[:, :q]) / (2 * np.sqrt(q))
    return (curvature + curvature.transpose(0, 2, 1, 3)) / 2


def _expected(features: NDArray, centre: Conditional, parts: list[Part]) -> tuple[NDArray, NDArray]:
    """The gradient and curvature, in standard coordinates, averaged over the conditional."""
    q = centre.mode.shape[1]
    _, gradient = effects_gradient(features, centre.points(sigma_points(q)), parts)
    white = np.clip(np.nan_to_num(np.einsum("dikn,dmin->dmkn", centre.root, gradient)), -50, 50)
    return white.mean(axis=1), sigma_curvature(white)


def _variational(features: NDArray, design: Design, centre: Conditional) -> Conditional:
    """Move from the mode towards the best-fitting normal, by steps damped by half."""
    mode, root, log_det = centre
    for _ in range(3):
        gradient, curvature = _expected(features, centre, design.parts)
        damped = np.ascontiguousarray(curvature + np.eye(design.n_effects)[..., None]) / 2
        step = np.ascontiguousarray(gradient) / 2
        log_det += np.log(batch.whiten(damped, step, root))
        mode += np.einsum("dikn,dkn->din", root, np.clip(step, -1, 1))
    return centre


def _slopes(
    coordinates: Coordinates, x: NDArray, centre: Conditional, parts: list[Part]
) -> list[tuple[int, NDArray]]:
    """For each parameter that the parts read, how their mean gradient in the effects follows it."""
    parameters, q = coordinates.encoding.parameters, centre.mode.shape[1]
    read = {int(f) for part in parts for f in part.terms[:, 1:3].flat}  # type: ignore[union-attr]
    moving = coordinates.data["directions"].any(axis=0)
    positions = [
        p for p in range(len(parameters)) if moving[p] and read & {p, parameters.exponential(p)}
    ]
    if not positions:
        return []
    # Steps along the variables keep the centring, which steps along single parameters would not.
    features = coordinates.features(x + 1e-4 * np.vstack([np.zeros(len(x)), np.eye(len(x))]))
    steps = features[1:, positions] - features[0, positions]
    active = np.flatnonzero(steps.any(axis=1))
    points = centre.points(sigma_points(q))
    mean = np.array(
        [
            effects_gradient(features[[k]], points, parts)[1][0].mean(axis=0)
            for k in (0, *(active + 1))
        ]
    )
    size = np.abs(steps).max(axis=0)
    slopes = np.tensordot(
        np.linalg.pinv(steps[active] / size) / size[:, None], mean[1:] - mean[0], 1
    )
    return list(zip(positions, np.nan_to_num(slopes, posinf=0, neginf=0), strict=True))
