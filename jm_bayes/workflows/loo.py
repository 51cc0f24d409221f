"""Leave-one-subject-out cross-validation, with exact refits where importance sampling fails."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jm_bayes.errors import ConvergenceWarning, InputError, first_few
from jm_bayes.inference.problem import Problem
from jm_bayes.posterior.loo.estimate import held_out, psis_loo
from jm_bayes.results.record import Record
from jm_bayes.workflows.executor import Executor, run_tasks
from jm_bayes.workflows.fitting import Settings, fit_problem, settings_of

if TYPE_CHECKING:
    from jm_bayes.posterior.loo.elpd import SubjectLOO


def loo(
    record: Record,
    draws: int | None = 1000,
    *,
    refit: bool | Iterable[int | str] = False,
    seed: int | None = None,
    cores: int | None = None,
    executor: Executor = None,
    store: str | PathLike[str] | None = None,
    progress: bool = True,
) -> SubjectLOO:
    """How well the model predicts a new subject: PSIS-LOO that leaves out a whole subject.

    The random effects are integrated out. For ``method="ml"`` the draws are those of the normal
    approximation. See Vehtari, Gelman and Gabry (2017), Statistics and Computing 27:1413-1432.

    Parameters
    ----------
    draws
        About how many of the fit's draws to use, evenly spaced. ``None`` uses all.
    refit
        ``True`` fits the model again without each subject whose Pareto k is high, and a list of
        ids does so for those subjects. Refits keep the fit's settings, knots and priors.
    seed
        For the refits. The default is the fit's own.
    cores
        The default is all of them.
    executor, store, progress
        For the refits: a ``concurrent.futures`` executor, a Dask client or a scheduler's address;
        a folder that keeps finished ones, so that a rerun resumes; whether to show a bar.

    Returns
    -------
    SubjectLOO
        An ArviZ ``ELPDData``, so ``az.compare`` takes it. ``elpd`` is on the log scale, and higher
        is better. ``parts`` splits it into the outcomes and the events given the outcomes,
        ``by_subject`` has a row for each subject, and ``high_k`` names those not to be trusted.
    """
    cores = Settings(seed=seed, cores=cores).cores
    if refit is False:
        for name, given in {"seed": seed, "executor": executor, "store": store}.items():
            if given is not None:
                raise InputError(f"{name!r} applies only to exact refits. Give 'refit' too.")
    else:
        check_refittable(record)
    named = None if isinstance(refit, bool) else _known(record, refit)
    result, notes = psis_loo(record, draws, cores), list[str]()
    if refit is not False:
        result, notes = refitted(
            record,
            result,
            result.high_k if named is None else named,
            seed=seed,
            cores=cores,
            executor=executor,
            store=store,
            progress=progress,
        )
    for note in (*result.faults, *notes):
        warnings.warn(note, ConvergenceWarning, stacklevel=2)
    return result


def check_refittable(record: Record) -> None:
    """Refuse to refit draws that may have come from an extended model."""
    if record.method == "external":
        raise InputError("These draws came from another sampler, so they cannot be refitted here.")


def refitted(
    record: Record,
    result: SubjectLOO,
    ids: list,
    *,
    seed: int | None = None,
    cores: int | None,
    executor: Executor,
    store: str | PathLike[str] | None,
    progress: bool,
) -> tuple[SubjectLOO, list[str]]:
    """The result with exact values for some subjects, and a note on any refits that had faults."""
    table, settings = result.by_subject.copy(), settings_of(record).replace(cores=cores)
    settings = settings if seed is None else settings.replace(seed=seed)
    problem = replace(record.problem)  # without its cached arrays, which no task needs
    positions = table.index.get_indexer(pd.Index(ids)).tolist()
    tasks = {f"without {table.index[at]}": (problem, settings, at) for at in positions}
    done = run_tasks(_without, tasks, executor=executor, store=store, progress=progress)
    faults = {}
    for subject, (values, notes) in zip(ids, done.values(), strict=True):
        values["p"] = table.loc[subject, ["p", "elpd"]].sum() - values["elpd"]
        for column, value in (values | {"refitted": True}).items():
            table.loc[subject, column] = value
        if notes:
            faults[subject] = notes[0]
    first = list(faults.values())[:1]
    said = [f"The refits without subjects {first_few(faults)} warned. {note}" for note in first]
    return result.of(table, result.n_samples), said


def _without(problem: Problem, settings: Settings, subject: int) -> tuple[dict, tuple[str, ...]]:
    """One subject's predictive values from a fit to all the others, and that fit's notes."""
    study = problem.study
    others = study.take(np.delete(np.arange(len(study)), subject))
    seed = np.random.SeedSequence([settings.seed or 0, subject]).generate_state(1)[0]
    fit = fit_problem(replace(problem, study=others), settings.replace(seed=int(seed)))
    return held_out(fit, study.take([subject]), settings.cores).iloc[0].to_dict(), fit.notes


def _known(record: Record, wanted: Iterable[int | str]) -> list:
    if isinstance(wanted, str) or not isinstance(wanted, Iterable):
        raise InputError(f"'refit' must be True, False or a list of subjects' ids, not {wanted!r}.")
    ids = {str(subject): subject for subject in record.study.ids.tolist()}
    names = list(dict.fromkeys(map(str, wanted)))
    if unknown := [name for name in names if name not in ids]:
        raise InputError(
            f"'refit' names subjects that the fit does not have: {first_few(unknown)}."
        )
    return [ids[name] for name in names]
