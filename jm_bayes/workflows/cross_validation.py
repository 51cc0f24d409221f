"""Scoring each subject by a fit that has not seen them."""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.design.design import Design
from jm_bayes.errors import ConvergenceWarning, InputError
from jm_bayes.inference.problem import Problem
from jm_bayes.posterior.population import choose_events
from jm_bayes.posterior.prediction.evaluate import cohort_of, mean_risks
from jm_bayes.posterior.prediction.evaluation import GROUPS, Cohort, Evaluation
from jm_bayes.posterior.prediction.survival import DRAWS, forecast
from jm_bayes.results.record import Record
from jm_bayes.workflows.executor import Executor, run_tasks
from jm_bayes.workflows.fitting import Settings, fit_problem, settings_of


def cross_validate(
    record: Record,
    landmark: float,
    horizon: float,
    *,
    folds: int = 5,
    event: str | None = None,
    groups: int = GROUPS,
    visit_times: ArrayLike | None = None,
    draws: int | None = DRAWS,
    seed: int = 0,
    cores: int | None = None,
    executor: Executor = None,
    progress: bool = True,
) -> Evaluation:
    """Score the fit's subjects as ``evaluate`` does, each by a refit that leaves them out.

    Each refit has the fit's method and settings, and learns its knots, scales and priors from its
    own subjects. The held-out risks of all folds are scored together.

    Parameters
    ----------
    landmark, horizon, event, groups, visit_times, draws, cores
        As for ``evaluate``.
    folds
        Into how many parts the subjects are split. The window's events are spread evenly.
    seed
        For the split, the refits and the predictions.
    executor
        Where the folds run: a ``concurrent.futures`` executor, a Dask client, or the address of a
        Dask scheduler. The default is this process. The result is the same.
    progress
        Whether to show a progress bar.

    Returns
    -------
    Evaluation
        Its ``risks`` also give each subject's ``fold``. Its ``notes`` name the folds that did
        not converge, and those that borrowed the encodings and priors of the whole fit, as when
        a level of a factor occurs only among the held-out subjects.
    """
    cohort, members = cohort_of(record, record.study, landmark, horizon, event, groups)
    process = choose_events(record.encoding, event)[0].process
    if record.method in ("given", "external"):
        raise InputError(
            "Cross-validation refits the model, so it needs a fit that JointModel.fit made. "
            "Score these parameters on new data with 'evaluate'."
        )
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= len(members):
        raise InputError(
            f"'folds' must be a whole number from 2 to the {len(members)} at risk, not {folds!r}."
        )
    # Faults in the options should show before the first refit.
    forecast(record, process, cohort.landmark, cohort.times, visit_times, draws, seed, cores)

    rng = np.random.default_rng(seed)
    fold = _split(len(record.study), members, cohort, folds, rng)
    problem, tasks = replace(record.problem), {}  # a copy has no cached arrays to send
    for k in range(folds):
        settings = settings_of(record).replace(seed=int(rng.integers(2**31)), cores=cores)
        parts = np.flatnonzero(fold != k), members[fold[members] == k]
        tasks[f"fold {k + 1}"] = (problem, settings, *parts, cohort, process, visit_times, draws)
    results = run_tasks(_fold, tasks, executor=executor, progress=progress)

    risks = np.empty((len(members), len(cohort.times), len(cohort.causes)))
    notes = []
    for k, (name, (held_out, borrowed, faults)) in enumerate(results.items()):
        risks[fold[members] == k] = held_out
        notes += [f"In {name}: {note}" for note in (*borrowed, *faults)]
        for fault in faults:
            warnings.warn(f"In {name}: {fault}", ConvergenceWarning, stacklevel=2)
    result = cohort.score(risks, "cross-validated", tuple(notes))
    numbers = np.tile(fold[members] + 1, len(cohort.causes))
    return replace(result, risks=result.risks.assign(fold=numbers))


def _split(
    n: int, members: NDArray, cohort: Cohort, folds: int, rng: np.random.Generator
) -> NDArray:
    """Deal subjects to folds, in order of what became of them in the window."""
    known, horizon = cohort.follow_up, cohort.times[-1]
    state = np.full(n, -3)
    state[members] = np.where(known.end <= horizon, known.cause, -2)
    fold = np.empty(n, np.int64)
    fold[np.lexsort((rng.random(n), state))] = np.arange(n) % folds
    return fold


def _fold(
    whole: Problem,
    settings: Settings,
    training: NDArray,
    held_out: NDArray,
    cohort: Cohort,
    process: int,
    visit_times: ArrayLike | None,
    draws: int | None,
) -> tuple[NDArray, tuple[str, ...], tuple[str, ...]]:
    """The held-out risks, why the encodings were borrowed if they were, and the refit's notes."""
    spec, borrowed = whole.encoding.spec, []
    study, test = whole.study.take(training), whole.study.take(held_out)
    try:
        problem = Problem.learn(spec, study, penalised=settings.method != "ml")
        Design.build(problem.encoding, test)
    except InputError as error:
        problem = replace(whole, study=study)
        borrowed.append(f"The whole fit's encodings and priors were used, because: {error}")
    refit = fit_problem(problem, settings)
    risks = mean_risks(
        refit, test, cohort, process, visit_times, draws, settings.seed or 0, settings.cores
    )
    return risks, tuple(borrowed), refit.notes
