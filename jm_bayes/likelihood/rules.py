"""Rules that average over a standard normal in several dimensions, at rising levels of accuracy."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

LEVELS = 6
# Gauss-Hermite orders at each level, by the number of effects.
_ORDERS = {
    1: (7, 11, 17, 27, 45, 75),
    2: (3, 5, 7, 11, 19, 33),
    3: (3, 5, 7, 10, 14, 21),
    4: (3, 4, 6, 8, 10, 13),
}
# For more effects: the number of radii, and the most turned copies of the sphere's rule at one.
_SHELLS = ((2, 1), (3, 2), (5, 4), (7, 10), (9, 28), (12, 80))
_MOST_DIRECTIONS = 5000
# How fast each level's points spread out when tails are heavy.
_STRETCH = (0.0, 0.2, 0.3, 0.35, 0.35, 0.35)
_NEGLIGIBLE = 1e-14


class Rule(NamedTuple):
    """Points (point, effect) and log weights that average over a standard normal."""

    points: NDArray
    log_weights: NDArray


@cache
def normal_rule(q: int, level: int, heavy: bool = False) -> Rule:
    """A rule for ``q`` effects, exact to degree 5 at least for up to 7 of them.

    Levels run from 0 to ``LEVELS - 1``. A ``heavy`` rule gives up that exactness to reach further
    out, for integrands that grow against the normal as a Student-t density does.
    """
    points, weights = _spherical(q, level) if is_spherical(q, heavy) else _product(q, level)
    log_weights = np.log(weights)
    if heavy and (rate := _STRETCH[level]):
        near, points = points, np.sinh(rate * points) / rate
        log_weights += (np.log(np.cosh(rate * near)) + (near**2 - points**2) / 2).sum(axis=1)
    return Rule(points, special.log_softmax(log_weights))


@cache
def rotations(q: int, count: int) -> NDArray:
    """Uniformly random orthogonal matrices (count, q, q), the same in every run."""
    factor, triangle = np.linalg.qr(np.random.default_rng(q).standard_normal((count, q, q)))
    return factor * np.sign(np.diagonal(triangle, axis1=1, axis2=2))[:, None]


def is_spherical(q: int, heavy: bool) -> bool:
    """Whether the rules for ``q`` effects have no preferred axes, and so may be turned."""
    # Heavy tails run out in ridges, which a sphere's few directions miss.
    return q > (4 if heavy else 3)


def _product(q: int, level: int) -> tuple[NDArray, NDArray]:
    order = _ORDERS[q][level]
    nodes, weights = special.roots_hermitenorm(order)
    grid = np.indices((order,) * q).reshape(q, -1).T
    weights = (weights / weights.sum())[grid].prod(axis=1)
    return nodes[grid[weights > _NEGLIGIBLE]], weights[weights > _NEGLIGIBLE]


def _spherical(q: int, level: int) -> tuple[NDArray, NDArray]:
    """Gauss-Laguerre radii, each with differently turned copies of a rule on the sphere."""
    (directions, shares), (order, most) = _sphere(q), _SHELLS[level]
    squares, weights = special.roots_genlaguerre(order, q / 2 - 1)
    most = min(most, _MOST_DIRECTIONS // len(directions) + level)
    copies = np.ceil(most * np.cbrt(weights / weights.max())).astype(int)
    radii, weights = np.repeat(np.sqrt(2 * squares), copies), np.repeat(weights / copies, copies)
    points = radii[:, None, None] * (directions @ rotations(q, len(radii)))
    return points.reshape(-1, q), np.outer(weights, shares).ravel()


def _sphere(q: int) -> tuple[NDArray, NDArray]:
    """Mysovskikh's rule: a regular simplex's corners and edge midpoints, and their opposites."""
    corners = np.linalg.svd(np.eye(q + 1) - 1 / (q + 1))[0][:, :q]
    i, j = np.triu_indices(q + 1, 1)
    points = np.vstack([corners, corners[i] + corners[j]])
    shares = np.repeat([q * (7 - q) / 2, 2 * (q - 1) ** 2 / q], [q + 1, len(i)])
    # Past 7 effects the corners' weight is negative. Without them the rule has degree 3.
    points, shares = points[shares > 0], shares[shares > 0]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return np.vstack([points, -points]), np.tile(shares, 2)
