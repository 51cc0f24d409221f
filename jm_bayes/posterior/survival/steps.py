"""Integrals of the population's curves over time: incidences and areas, step by step."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.posterior.survival.paths import Curves, time_grid
from jm_bayes.posterior.survival.question import Question

# Gauss-Radau rules on (0, 1]. A node at the end serves the curves and their integrals at once.
_RADAU_2 = np.array([1 / 3, 1.0]), np.array([0.75, 0.25])
_RADAU_3 = (
    np.array([0.4 - 0.06**0.5, 0.4 + 0.06**0.5, 1.0]),
    np.array([16 - 6**0.5, 16 + 6**0.5, 4.0]) / 36,
)
_TOLERANCE = 1e-4  # between a step's fall in survival and the integral of its density
# Where a step is cut if it misses that. The frailest leave first, so the cuts crowd at its start.
_CUTS = np.array([0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])
_MOST_CUTS = 8


class Integrals(NamedTuple):
    """Integrals over each step, or up to each time."""

    incidence: NDArray  # (cause, draw, group, ...)
    area: NDArray  # (draw, group, ...), under the survival


def integrate(
    question: Question, times: NDArray, *, plug_in: bool = False
) -> tuple[Curves, Integrals]:
    """The curves at times that are not before the start, and their integrals from the start."""
    edges = time_grid(question.hazards, question.start, times, 16)
    rule = _RADAU_2 if len(edges) > 40 else _RADAU_3
    grid = np.union1d(edges, _nodes(edges[:-1], edges[1:], rule)[0])
    curves = question.curves(grid, plug_in=plug_in)
    steps = _steps(question, curves, grid, edges[:-1], edges[1:], rule, _MOST_CUTS)
    at, after = np.searchsorted(grid, times), np.searchsorted(edges, times)
    totals = (np.cumulative_sum(part, axis=-1, include_initial=True)[..., after] for part in steps)
    return Curves(*(part[..., at] for part in curves if part is not None)), Integrals(*totals)


def _nodes(low: NDArray, high: NDArray, rule: tuple[NDArray, NDArray]) -> tuple[NDArray, NDArray]:
    widths = (high - low)[:, None]
    return high[:, None] - widths * (1 - rule[0]), widths * rule[1]


def _steps(
    question: Question,
    curves: Curves,
    grid: NDArray,
    low: NDArray,
    high: NDArray,
    rule: tuple[NDArray, NDArray],
    cuts_left: int,
) -> Integrals:
    """The integrals over each step, from curves on a grid that holds its ends and nodes.

    The causes share each fall in survival by their densities, so that all add up to 1 exactly.
    """
    nodes, weights = _nodes(low, high, rule)
    at, survival = np.searchsorted(grid, nodes), np.minimum(curves.survival, 1.0)
    mass = (curves.density[..., at] * weights).sum(axis=-1)
    area = (survival[..., at] * weights).sum(axis=-1)
    fall = survival[..., np.searchsorted(grid, low)] - survival[..., at[:, -1]]
    rough = (np.abs(mass.sum(axis=0) - fall) > _TOLERANCE).any(axis=1)
    if cuts_left and rough.any():
        draws, steps = np.flatnonzero(rough.any(axis=1)), np.flatnonzero(rough.any(axis=0))
        few = replace(question, rows=question.rows.ravel()[None, draws])
        cuts = low[steps, None] * (1 - _CUTS) + high[steps, None] * _CUTS
        ends = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
        finer = np.union1d(cuts, _nodes(*ends, _RADAU_3)[0])
        parts = _steps(few, few.curves(finer), finer, *ends, _RADAU_3, cuts_left - 1)
        chosen = (..., *np.ix_(draws, np.arange(area.shape[1]), steps))
        for whole, part in zip((mass, area), parts, strict=True):
            whole[chosen] = part.reshape(*part.shape[:-1], len(steps), -1).sum(axis=-1)
    mass = np.maximum(mass, 1e-300)
    return Integrals(mass / mass.sum(axis=0) * fall, area)
