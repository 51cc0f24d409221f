"""The fits that integrate the effects out and climb: maximum likelihood, and Laplace."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jm_bayes.inference import laplace
from jm_bayes.inference.ml import wald
from jm_bayes.inference.mode import STAGES, find_mode
from jm_bayes.inference.problem import Problem
from jm_bayes.inference.progress import progress_bar
from jm_bayes.inference.shards import Starmap, on_threads
from jm_bayes.results.record import Estimate, Record
from jm_bayes.workflows.executor import Executor, connected, run_tasks

if TYPE_CHECKING:
    from jm_bayes.workflows.fitting import Settings

DRAWS = 4000
# Each draw of a Laplace fit is a pass over the subjects, so by default large studies take fewer.
FEWEST_DRAWS, _SUBJECT_DRAWS = 600, 10_000_000


def fit_ml(
    problem: Problem, settings: Settings, progress: bool, executor: Executor = None
) -> Record:
    """Maximise the likelihood, and draw from the normal approximation at its top."""
    with (
        _workers(executor, settings.cores) as starmap,
        progress_bar("Maximising", STAGES, progress) as update,
        np.errstate(all="ignore"),
    ):
        mode = find_mode(problem, False, starmap, update)
        normal = wald(mode.point)
    problem, loglik, size = mode.point.likelihood.problem, mode.point.value, len(normal.x)
    study = problem.study
    count = len(study) if problem.encoding.events else sum(len(o.value) for o in study.outcomes)
    se, lower, upper = (_stated(values) for values in normal.intervals())
    estimate = Estimate(
        tuple(normal.theta(normal.x).tolist()),
        se,
        lower,
        upper,
        loglik,
        size,
        aic=2 * size - 2 * loglik,
        bic=float(size * np.log(count) - 2 * loglik),
    )
    theta = normal.draw(settings.draws or DRAWS, np.random.default_rng(settings.seed))
    info = {"loglik_error": mode.change, "converged": mode.converged}
    notes = (*mode.faults(), *normal.notes())
    return Record(problem, "ml", theta[None], estimate=estimate, info=info, notes=notes)


def fit_laplace(
    problem: Problem, settings: Settings, progress: bool, executor: Executor = None
) -> Record:
    """Find the mode of the marginal posterior, and draw about it by importance sampling."""
    draws = settings.draws or min(DRAWS, max(FEWEST_DRAWS, _SUBJECT_DRAWS // len(problem.study)))
    with (
        _workers(executor, settings.cores) as starmap,
        progress_bar("Fitting", STAGES + laplace.BATCHES, progress) as update,
        np.errstate(all="ignore"),
    ):
        mode, rng = find_mode(problem, True, starmap, update), np.random.default_rng(settings.seed)
        found = laplace.sample(mode, draws, rng, lambda done: update(STAGES + done))
    problem = mode.point.likelihood.problem
    info = {"pareto_k": found.pareto_k, "ess": found.ess}
    theta, notes = problem.coordinates.theta(found.x), (*mode.faults(), *found.faults())
    return Record(problem, "laplace", theta[None], info=info, notes=notes)


@contextmanager
def _workers(executor: Executor, cores: int | None) -> Iterator[Starmap]:
    with connected(executor) as pool:

        def starmap(function: Callable[..., Any], tasks: Sequence[tuple]) -> list:
            named = {f"shard {k}": task for k, task in enumerate(tasks)}
            return list(run_tasks(function, named, executor=pool).values())

        yield on_threads(cores) if pool is None else starmap


def _stated(values: NDArray) -> tuple[float | None, ...]:
    return tuple(value if np.isfinite(value) else None for value in values.tolist())
