"""Each subject's likelihood with the random effects integrated out.

The integral is centred on the subject's own conditional mode, and its rule rises through levels
until the answer stops moving.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.design import Design
from jm_bayes.kernels.elementary import LOG_2PI
from jm_bayes.likelihood.chunks import pieces, threaded
from jm_bayes.likelihood.conditional import Conditional, conditional
from jm_bayes.likelihood.rules import LEVELS, Rule, is_spherical, normal_rule, rotations
from jm_bayes.likelihood.subject import features_gradient, subject_logp

TOLERANCE = 2e-3  # in one subject's log likelihood
SUBJECTS = 512  # in a chunk
_CELLS = 400_000  # numbers in a chunk's effects
_DRAWS = 250  # in a thread's task
_PROBES = 4  # draws on which levels are chosen


class Integral(NamedTuple):
    """The marginal likelihood, and each subject's conditional as weighted points."""

    loglik: NDArray  # (draw, subject)
    effects: NDArray  # (draw, point, effect, subject)
    weights: NDArray  # (draw, point, subject), summing to 1 over points
    centre: Conditional


class Marginal(NamedTuple):
    """Marginal log likelihoods, and how accurate they are."""

    loglik: NDArray  # (draw, subject)
    error: NDArray  # (subject,): the root mean square change at the next level, on a few draws
    level: NDArray  # (subject,)


def first_centre(features: NDArray, design: Design) -> Conditional:
    """The conditional at the first row of features, as a start for all of them.

    With many effects each subject's axes are turned at random, so that errors cancel in a sum.
    """
    centre, q = conditional(features[:1], design), design.n_effects
    if not is_spherical(q, _heavy(design)):
        return centre
    turns = rotations(q, SUBJECTS)[np.arange(design.n_subjects) % SUBJECTS]
    return centre._replace(root=np.einsum("dikn,nkj->dijn", centre.root, turns, order="C"))


def integrate(
    features: NDArray,
    design: Design,
    level: int,
    start: Conditional | None = None,
    centring: float = 0.05,
) -> Integral:
    """Integrate for features shaped (draw, feature). ``centring`` is the modes' tolerance.

    Memory grows with draws, points and subjects together, so callers take them in chunks.
    """
    start = first_centre(features, design) if start is None else start
    centre = conditional(features, design, start, centring)
    points, log_weights = _rule(design, level)
    effects = centre.points(points)
    weights = subject_logp(features, effects, design.parts)
    weights += (log_weights + ((points**2 + LOG_2PI) / 2).sum(axis=1))[:, None]
    # Far out, a hazard that overflows can leave NaN where the density is zero.
    top = np.fmax(weights, -np.inf, out=weights).max(axis=1)
    weights -= top[:, None]
    total = np.exp(weights, out=weights).sum(axis=1)
    weights /= total[:, None]
    return Integral(top + np.log(total) + centre.log_det, effects, weights, centre)


def score(features: NDArray, design: Design, integral: Integral) -> NDArray:
    """The gradient (draw, feature) of the marginal log likelihood, summed over subjects."""
    effects, weights = integral.effects, integral.weights
    if not weights.all():
        # A weight of zero must not meet an infinite gradient.
        effects = np.where(weights[:, :, None] > 0, effects, integral.centre.mode[:, None])
    return features_gradient(features, effects, design.parts, weights)


def draws_at_once(design: Design, level: int) -> int:
    """How many draws of a design to integrate together, so that they stay in the cache."""
    return max(1, _CELLS // (_rule(design, level).points.size * design.n_subjects))


def integrals(
    features: NDArray, design: Design, level: int, start: Conditional, centring: float = 0.05
) -> Iterator[tuple[NDArray, NDArray, Design, Integral]]:
    """``integrate`` in chunks that fit the cache: their rows, subjects, design and integral."""
    most = min(SUBJECTS, 4 * _CELLS // _rule(design, level).points.size)
    for subjects in pieces(np.arange(design.n_subjects), most):
        own, centre = design.take(subjects), start.take(subjects)
        for rows in pieces(np.arange(len(features)), draws_at_once(own, level)):
            yield rows, subjects, own, integrate(features[rows], own, level, centre, centring)


def marginal_loglik(
    features: NDArray,
    design: Design,
    *,
    tolerance: float = TOLERANCE,
    level: int | NDArray | None = None,
    cores: int | None = None,
) -> Marginal:
    """Each subject's marginal log likelihood at each row of features, in flat working memory.

    Each subject's level rises until its answer moves by less than ``tolerance``, unless ``level``
    gives one for all or for each. ``error`` stays above it where the levels ran out. The result
    does not depend on ``cores``.
    """
    n, everything = design.n_subjects, np.arange(len(features))
    loglik, error, levels = np.empty((len(features), n)), np.empty(n), np.empty(n, np.int64)
    probes = features[np.unique(np.linspace(0, len(features) - 1, _PROBES).astype(int))]
    blocks = pieces(np.arange(n), 4 * SUBJECTS)

    def choose(subjects: NDArray) -> Conditional:
        own = design.take(subjects)
        start = first_centre(probes, own)
        given = None if level is None else np.broadcast_to(level, n)[subjects]
        levels[subjects], change = _levels(probes, own, start, tolerance, given)
        error[subjects] = np.sqrt(np.mean(change**2, axis=0))
        # Most of a rule's error is the same at every draw, and has one sign for most subjects.
        loglik[:, subjects] = change.mean(axis=0) if level is None else 0.0
        return start

    def fill(task: tuple[NDArray, Conditional, NDArray]) -> None:
        block, start, rows = task
        for own in np.unique(levels[block]):
            group = np.flatnonzero(levels[block] == own)
            values = _loglik(features[rows], design.take(block[group]), own, start.take(group))
            loglik[np.ix_(rows, block[group])] += values

    started = zip(blocks, threaded(choose, blocks, cores), strict=True)
    threaded(fill, [(*s, rows) for s in started for rows in pieces(everything, _DRAWS)], cores)
    return Marginal(loglik, error, levels)


def _heavy(design: Design) -> bool:
    return bool(design.law.df[0] >= 0)


def _rule(design: Design, level: int) -> Rule:
    return normal_rule(design.n_effects, 0 if design.conjugate else int(level), _heavy(design))


def _loglik(features: NDArray, design: Design, level: int, start: Conditional) -> NDArray:
    loglik = np.empty((len(features), design.n_subjects))
    for rows, subjects, _, integral in integrals(features, design, level, start):
        loglik[np.ix_(rows, subjects)] = integral.loglik
    return loglik


def _levels(
    probes: NDArray, design: Design, start: Conditional, tolerance: float, given: NDArray | None
) -> tuple[NDArray, NDArray]:
    """Each subject's first level that the next confirms, and the change (probe, subject) to it.

    A subject whose levels run out gets the last but one, and the change to the last.
    """
    n = design.n_subjects
    levels = np.zeros(n, np.int64) if given is None else given
    change, active = np.zeros((len(probes), n)), np.arange(n)
    if design.conjugate:
        return levels, change
    previous = _loglik(probes, design, 0, start)
    for level in range(1, LEVELS):
        current = _loglik(probes, design.take(active), level, start.take(active))
        change[:, active] = current - previous
        if given is None:
            levels[active] = level - 1
            moving = np.mean(change[:, active] ** 2, axis=0) > tolerance**2
        else:
            moving = given[active] >= level
        active, previous = active[moving], current[:, moving]
        if not len(active):
            break
    return levels, change
