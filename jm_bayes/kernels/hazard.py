"""The log likelihood of event times.

Follow-up is cut into segments. Over each, a cause's hazard integrates to ``width * e ** level``,
times ``exprel(change)`` where the closed form holds; a quadrature node has no change. Row 0 of
the table is the log hazard at an exact event.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.kernels import terms
from jm_bayes.kernels.elementary import exp, exprel
from jm_bayes.kernels.jit import inner


class Data(NamedTuple):
    terms: NDArray
    values: NDArray
    # (segment, 3): the rows of its level, of the part of the level that is the same throughout
    # follow-up, and of its change (-1 for none). Those that subjects survived come first.
    segments: NDArray
    widths: NDArray  # (segment, subject)
    # (interval, 3): for events known only to an interval, the first segment, the number of
    # causes, and the number of segments of each cause
    intervals: NDArray
    causes: NDArray  # (interval, subject): the cause that came in the interval, or -1
    running: NDArray  # of the quadrature rule


@inner
def _cause_share(
    mass: NDArray, slope: NDArray, s: int, first: int, causes: int, nodes: int, cause: int,
    running: NDArray,
) -> float:  # fmt: skip
    """The log chance that an event in the interval had this cause. Adds its gradient to ``slope``.

    It is the integral of the cause's hazard times survival, over that of all the hazards.
    """
    order = len(running)
    total, survival = np.zeros(nodes), np.empty(nodes)
    for k in range(causes):
        for j in range(nodes):
            total[j] += mass[first + k * nodes + j, s]
    least = np.inf
    for j in range(nodes):
        piece, spent = j - j % order, 0.0
        for m in range(piece + order):
            spent += total[m] * (1.0 if m < piece else running[j - piece, m - piece])
        survival[j] = spent
        least = min(least, spent)
    own = every = 0.0
    for j in range(nodes):
        survival[j] = math.exp(least - survival[j])
        own += mass[first + cause * nodes + j, s] * survival[j]
        every += total[j] * survival[j]
    for m in range(nodes):
        shared = -survival[m] / every
        for j in range(m - m % order, nodes):
            piece = j - j % order
            d_spent = survival[j] * (total[j] / every - mass[first + cause * nodes + j, s] / own)
            shared += d_spent * (1.0 if m < piece else running[j - piece, m - piece])
        for k in range(causes):
            slope[first + k * nodes + m, s] += shared + (survival[m] / own if k == cause else 0.0)
    return math.log(own / every)


@inner
def _intervals(mass: NDArray, data: Data, out: NDArray) -> NDArray:
    """Add the log chance of each event known to an interval. Returns its gradient in ``mass``."""
    intervals, cause_of, running = data[4:]
    slope = np.empty(mass.shape)
    for interval in range(len(intervals)):
        first, causes, nodes = (
            intervals[interval, 0],
            intervals[interval, 1],
            intervals[interval, 2],
        )
        for s in range(len(out)):
            cause, total, d_total = cause_of[interval, s], 0.0, 0.0
            if cause >= 0:
                for g in range(first, first + causes * nodes):
                    total += mass[g, s]
                chance = -math.expm1(-total)
                out[s] += math.log(chance)
                d_total = (1.0 - chance) / chance
            for g in range(first, first + causes * nodes):
                slope[g, s] = d_total
            if cause >= 0 and causes > 1:
                out[s] += _cause_share(mass, slope, s, first, causes, nodes, cause, running)
    return slope


@inner
def logp(
    features: NDArray,
    effects: NDArray,
    data: Data,
    weight: NDArray,
    depth: int,
    out: NDArray,
    d_features: NDArray,
    d_effects: NDArray,
) -> None:
    """Add each subject's log likelihood to ``out``, and its weighted gradient to the other two."""
    index, values, segments, widths, intervals = data[:5]
    n, n_rows = len(out), 1
    for g in range(len(segments)):
        n_rows = max(n_rows, segments[g, 0] + 1, segments[g, 2] + 1)
    survived = intervals[0, 0] if len(intervals) else len(segments)
    rows = terms.expand(features, effects, index, values, n_rows)

    mass, d_change = np.empty(widths.shape), np.empty(widths.shape)
    for g in range(len(segments)):
        level, steady, change = segments[g, 0], segments[g, 1], segments[g, 2]
        if change < 0:
            for s in range(n):
                mass[g, s] = widths[g, s] * exp(rows[level, s] + rows[steady, s])
        else:
            for s in range(n):
                mean, d_mean = exprel(rows[level, s] + rows[steady, s], rows[change, s])
                mass[g, s], d_change[g, s] = widths[g, s] * mean, widths[g, s] * d_mean
        if g < survived:
            for s in range(n):
                out[s] -= mass[g, s]
    for s in range(n):
        out[s] += rows[0, s]
    slope = _intervals(mass, data, out) if len(intervals) else mass
    if depth == terms.VALUE:
        return

    # Each row is overwritten by the weighted derivative in it.
    pull = np.empty(n)
    for s in range(n):
        rows[0, s], pull[s] = weight[s], -weight[s]
    for g in range(len(segments)):
        level, steady, change = segments[g, 0], segments[g, 1], segments[g, 2]
        if g == 0 or steady != segments[g - 1, 1]:
            for s in range(n):
                rows[steady, s] = 0.0
        if g >= survived:
            for s in range(n):
                pull[s] = weight[s] * slope[g, s]
        for s in range(n):
            rows[level, s] = pull[s] * mass[g, s]
        for s in range(n):
            rows[steady, s] += pull[s] * mass[g, s]
        if change >= 0:
            for s in range(n):
                rows[change, s] = pull[s] * d_change[g, s]
    terms.pull_back(features, effects, index, values, rows, d_features, d_effects, depth)
