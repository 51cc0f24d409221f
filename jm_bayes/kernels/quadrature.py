"""Quadrature rules over time."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre as polynomials
from numpy.typing import NDArray


class Rule(NamedTuple):
    """A rule on the unit interval."""

    nodes: NDArray
    weights: NDArray
    running: NDArray  # running @ (weights * f(nodes)) integrates f from zero to each node


@cache
def legendre(order: int, grading: int = 1) -> Rule:
    """The Gauss-Legendre rule in ``u``, where ``t = u ** grading``.

    Grading crowds the nodes towards zero, which makes a power of ``t`` smooth enough to integrate.
    """
    roots, weights = polynomials.leggauss(order)
    lagrange = np.linalg.inv(polynomials.legvander(roots, order - 1))
    running = polynomials.legval(roots, polynomials.legint(lagrange, lbnd=-1)).T / weights
    u = (roots + 1) / 2
    return Rule(u**grading, weights / 2 * grading * u ** (grading - 1), running)
