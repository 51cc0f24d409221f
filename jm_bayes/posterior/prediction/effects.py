"""Each subject's effects given their history, as weighted points.

Every subject gets the same standard points, placed around their own mode, so no answer depends on
the other subjects.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.design.design import Design, Part
from jm_bayes.errors import InputError
from jm_bayes.likelihood.chunks import pieces, threaded
from jm_bayes.likelihood.conditional import conditional
from jm_bayes.likelihood.rules import Rule, rotations
from jm_bayes.likelihood.subject import subject_logp

_POINTS_AT_ONCE = 2048  # for each of _WIDTH subjects, over a chunk of draws
_WIDTH = 256
_PROPOSAL_DF = 4.0
_CENTRING = 0.1  # in conditional SDs


class Points(NamedTuple):
    """Standard points (draw, point, effect), and the log of what each stands for (draw, point)."""

    standard: NDArray
    log_volume: NDArray


def gridded(rule: Rule, draws: int) -> Points:
    """The same quadrature rule for every draw."""
    points, log_weights = rule
    arrays = points, log_weights + (points**2).sum(axis=1) / 2
    return Points(*(np.broadcast_to(array, (draws, *array.shape)) for array in arrays))


def turned(rule: Rule, draws: int) -> Points:
    """A spherical rule, turned another way for each draw so that the errors cancel."""
    standard, log_volume = gridded(rule, draws)
    return Points(standard @ rotations(standard.shape[2], draws), log_volume)


def scattered(q: int, count: int, draws: int, seed: int) -> Points:
    """Heavy-tailed Sobol points, which differ between draws so that their errors cancel."""
    from scipy.stats import qmc

    uniform = qmc.Sobol(q + 1, rng=seed).random_base2((count * draws - 1).bit_length())
    uniform = uniform[: count * draws].reshape(draws, count, q + 1) + 2.0**-31
    spread = 2 * special.gammaincinv(_PROPOSAL_DF / 2, uniform[..., q:]) / _PROPOSAL_DF
    points = special.ndtri(uniform[..., :q]) / np.sqrt(spread)
    return Points(points, (_PROPOSAL_DF + q) / 2 * np.log1p((points**2).sum(-1) / _PROPOSAL_DF))


class Folding:
    """Kernels vectorise over subjects, so a few are repeated, to take many points at once."""

    def __init__(self, subjects: int, points: int) -> None:
        self._shape = (points, subjects)
        rounds = -(-points // max(1, _WIDTH // subjects))
        self._points = np.resize(np.arange(points), (rounds, -(-points // rounds)))
        self.subjects = np.tile(np.arange(subjects), self._points.shape[1])

    def fold(self, effects: NDArray) -> NDArray:
        """Effects as ``logp`` takes them."""
        if self._points.shape[1] == 1:
            return effects
        folded = effects[:, self._points].swapaxes(2, 3)
        return folded.reshape(*folded.shape[:3], -1)

    def logp(self, features: NDArray, folded: NDArray, parts: list[Part]) -> NDArray:
        """The log density (draw, point, subject) of parts that were taken at ``subjects``."""
        points, subjects = self._shape
        return subject_logp(features, folded, parts).reshape(len(folded), -1, subjects)[:, :points]


def over_effects[T](
    function: Callable[[NDArray, NDArray, NDArray], T],
    features: NDArray,
    design: Design,
    points: Points,
    cores: int | None,
    *,
    same_chunks: bool = False,
) -> list[T]:
    """``function(rows, effects, weights)`` for each chunk of the rows of ``features``.

    Effects are shaped (draw, point, effect, subject). Weights (draw, point, subject) sum to 1.
    With ``same_chunks``, which random streams need, chunks ignore the number of subjects.
    """
    start = conditional(features[:1], design)
    folding = Folding(design.n_subjects, points.standard.shape[1])
    parts = design.take(folding.subjects).parts

    def run(rows: NDArray) -> T:
        centre = conditional(features[rows], design, start, _CENTRING)
        effects = centre.points(points.standard[rows, None])
        logp = folding.logp(features[rows], folding.fold(effects), parts)
        logp += points.log_volume[rows, :, None]
        # Far out in the tails a hazard overflows, and such a point has no weight.
        return function(rows, effects, special.softmax(np.fmax(logp, -np.inf, out=logp), axis=1))

    room = 1 if same_chunks else max(1, _WIDTH // (4 * design.n_subjects))
    size = _POINTS_AT_ONCE * room // points.standard.shape[1]
    return threaded(run, pieces(np.arange(len(features)), size), cores)


def check_counts(seed: int, cores: int | None) -> None:
    """Refuse a seed or a number of cores that cannot be used."""
    for name, value, least in (("seed", seed, 0), ("cores", 1 if cores is None else cores, 1)):
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{name!r} must be a whole number from {least} up, not {value!r}.")
