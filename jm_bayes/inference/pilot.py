"""A quick variational fit, which gives the sampler its coordinates, scales and starting points."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.builders.data import model_data
from jm_bayes.errors import InputError
from jm_bayes.inference.native import Target
from jm_bayes.inference.problem import Problem
from jm_bayes.likelihood.sites import sigma_curvature, sigma_points, transport_table

_MOST_STEPS, _PAIRS = 40, 8
_LONGEST_STEP = 2.0  # in any one of the population's coordinates
_NEGLIGIBLE = 0.05  # a share of the information on one direction
_MOST_DIRECTIONS = 12
_DIFFERENCE = 0.02  # in posterior SDs


class Pilot(NamedTuple):
    """The population's coordinates are roughly ``centre + standard normal @ spread``."""

    problem: Problem
    data: dict[str, NDArray]
    centre: NDArray
    spread: NDArray
    stretch: NDArray | None = None


def pilot(problem: Problem) -> Pilot:
    """Fit the population by Newton's method, with each subject's effects at opposite points.

    Their coordinates are refitted at each step. The result has accurate quadrature over time.
    """
    x = problem.coordinates.start()
    found = _climb(problem, x, 0.05 * np.eye(len(x)))
    finer = problem.accurate(problem.coordinates.features(found.centre[None]))
    return _stretch(found if finer is problem else _climb(finer, found.centre, found.spread))


def _stretch(found: Pilot) -> Pilot:
    """Find the directions of the population that change the subjects' spread, and follow them."""
    target, (q, n) = Target(found.data, found.centre, found.spread), found.data["z_size"]
    p = len(found.centre)
    if found.problem.design.conjugate or p * q * q * n > 5e7:
        return found

    def curvature(w: NDArray) -> NDArray:
        gradients = [target(np.append(w, np.repeat(z, n)))[1][p:] for z in sigma_points(q)]
        return sigma_curvature(np.reshape(gradients, (1, 2 * q, q, n)))[0]

    here = curvature(np.zeros(p))
    change = np.array([here - curvature(w) for w in _DIFFERENCE * np.eye(p)]) / _DIFFERENCE
    # Where a steep hazard inflates the curvature, it inflates the change as much.
    size = np.sqrt(np.fmax(np.einsum("iin->in", here), 1))
    change = np.clip(np.nan_to_num(change / (size * size[:, None])), -0.5, 0.5)
    information, directions = np.linalg.eigh(np.tensordot(change, change, ((1, 2, 3),) * 2) / 2)
    rotation = directions.T[::-1]
    count = min(np.sum(information > _NEGLIGIBLE), _MOST_DIRECTIONS)
    lower = np.tril(np.ones((q, q))) - np.eye(q) / 2
    stretch = np.tensordot(rotation[:count], change, 1) * lower[..., None]
    return found._replace(spread=rotation @ found.spread, stretch=stretch)


def _climb(problem: Problem, x: NDArray, spread: NDArray) -> Pilot:
    coordinates, design, centre = problem.coordinates, problem.design, None
    pairs = 1 if design.conjugate else _PAIRS
    z = np.random.default_rng(0).choice([-1.0, 1.0], (pairs, design.n_effects * design.n_subjects))
    for _ in range(_MOST_STEPS):
        table, centre = transport_table(coordinates, design, x, centre)
        data = model_data(coordinates, design, table)
        target = Target(data, x, spread)
        value, gradient = _bound(target, np.zeros(len(x)), z)
        if not np.isfinite(value):
            raise InputError(
                "The model's density is not finite at the centre of its priors. Check any priors "
                "and fixed links against the units of the data."
            )
        # One pair of points is enough for the curvature.
        moves = _DIFFERENCE * np.eye(len(x) + 1, len(x), -1)
        here, *nearby = (_bound(target, w, z[:1])[1] for w in moves)
        curvature = np.nan_to_num(here - np.array(nearby), posinf=0, neginf=0) / _DIFFERENCE
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        whiten = vectors / np.sqrt(np.maximum(np.abs(values), 0.01))
        step = whiten @ (gradient @ whiten)
        length = np.linalg.norm(gradient @ whiten)
        step *= min(1.0, _LONGEST_STEP / np.abs(step @ spread).max(initial=1e-300))
        for _ in range(30):
            if _bound(target, step, z)[0] >= value:
                x = target.frame.population(step)
                break
            step /= 2
        spread = np.linalg.qr(whiten.T @ spread, mode="r")
        if length < 0.5 and np.abs(np.log(np.abs(values) + 1e-9)).max() < 1:
            break
    return Pilot(problem, data, x, spread)


def _bound(target: Target, w: NDArray, z: NDArray) -> tuple[float, NDArray]:
    """An estimate of the variational bound, and its gradient in the population."""
    found = [target(np.concatenate([w, point])) for point in (*z, *-z)]
    values, gradients = zip(*((value, own[: len(w)]) for value, own in found), strict=True)
    return float(np.mean(values)), np.mean(gradients, axis=0)
