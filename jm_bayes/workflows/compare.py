"""Ranking models by how well they predict a subject who was left out."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

import pandas as pd

from jm_bayes.errors import ConvergenceWarning, InputError
from jm_bayes.posterior.loo.estimate import psis_loo
from jm_bayes.posterior.loo.pointwise import check_draws, thin
from jm_bayes.posterior.loo.ranking import ranking
from jm_bayes.tables import Source
from jm_bayes.workflows.candidates import Candidate, Models, fits, named, read_candidate
from jm_bayes.workflows.comparable import difference
from jm_bayes.workflows.executor import Executor, connected, naming, run_tasks
from jm_bayes.workflows.fitting import Settings
from jm_bayes.workflows.loo import check_refittable, refitted
from jm_bayes.workflows.store import writable_folder


def compare(
    models: Models,
    visits: Source | None = None,
    subjects: Source | None = None,
    *,
    method: Literal["nuts", "ml", "laplace"] | None = None,
    seed: int | None = None,
    draws: int | None = None,
    chains: int | None = None,
    tune: int | None = None,
    target_accept: float | None = None,
    loo_draws: int | None = 1000,
    refit: bool = False,
    store: str | PathLike[str] | None = None,
    cores: int | None = None,
    executor: Executor = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Rank models of the same data by leave-one-subject-out cross-validation.

    Models whose subjects, data, response scale or events differ are refused. No comparison of fit
    can show that data are missing at random.

    Parameters
    ----------
    models
        By name: fits, ``JointModel`` objects, model files (``.toml``) or saved fits. A list of
        files names each by its stem.
    visits, subjects, method, seed, draws, chains, tune, target_accept
        As in ``JointModel.fit``, for the models that are not fitted yet.
    loo_draws
        About how many draws of each fit to use. ``None`` uses all.
    refit
        Whether to fit again without each subject whose Pareto k is high.
    store
        A folder for the fits made here, which hold subjects' data. A fit in it is reused only
        while the model, the data, the settings and the version of jm_bayes are unchanged.
    cores
        For each fit. The default is all of them.
    executor
        A ``concurrent.futures`` executor, a Dask client, or a scheduler's address.
    progress
        Whether to show a progress bar.

    Returns
    -------
    DataFrame
        Indexed by model, best first: ``rank`` from 1; ``elpd`` and its ``se``; ``p``, the effective
        number of parameters; the stacking ``weight``; ``elpd_diff`` from the best, with its
        standard error ``dse``; the same for the outcomes (``outcome_diff, outcome_dse``) and for
        the events given the outcomes (``event_diff, event_dse``); those parts' ``outcome_elpd`` and
        ``event_elpd``; the number of subjects with ``high_k``; and any ``warning``.
    """
    fitting: dict[str, Any] = {
        "method": method,
        "seed": seed,
        "draws": draws,
        "chains": chains,
        "tune": tune,
        "target_accept": target_accept,
    }
    settings = Settings(cores=cores, **{k: v for k, v in fitting.items() if v is not None})
    check_draws(loo_draws)
    if not isinstance(refit, bool):
        raise InputError(f"'refit' must be True or False, not {refit!r}.")
    candidates = {}
    for name, model in named(models).items():
        with naming(name):
            candidates[name] = read_candidate(model, visits, subjects, settings)
            if (record := candidates[name].record) is not None:
                thin(record, loo_draws)
                if refit:
                    check_refittable(record)
    unused = {"visits": visits, "subjects": subjects, **fitting, "store": None if refit else store}
    _check(candidates, [key for key, value in unused.items() if value is not None])
    folder = None if store is None else writable_folder(store)

    with connected(executor) as pool:
        # Sampled effects are most of a fit's size, and are integrated out here.
        records = {
            name: replace(record, effects=None)
            for name, record in fits(candidates, settings, folder, pool, progress)
        }
        tasks = {name: (records[name], loo_draws, cores) for name in candidates}
        results = run_tasks(psis_loo, tasks, executor=pool)
        notes = {name: list(records[name].notes) for name in candidates}
        for name in candidates if refit else ():
            with naming(name):
                results[name], more = refitted(
                    records[name],
                    results[name],
                    results[name].high_k,
                    cores=cores,
                    executor=pool,
                    store=folder and folder / "refits",
                    progress=progress,
                )
            notes[name] += more
    faults = {name: [*results[name].faults, *notes[name]] for name in candidates}
    for name, own in faults.items():
        for fault in own:
            warnings.warn(f"In {name!r}: {fault}", ConvergenceWarning, stacklevel=2)
    return ranking(results).assign(warning=pd.Series(faults).str.join(" "))


def _check(candidates: Mapping[str, Candidate], fitting_options: list[str]) -> None:
    if fitting_options and all(one.record is not None for one in candidates.values()):
        hint = " Did you mean 'loo_draws'?" * (fitting_options[0] == "draws")
        raise InputError(
            f"Every model is fitted already, so {fitting_options[0]!r} has no use.{hint}"
        )
    (first, one), *others = candidates.items()
    for name, other in others:
        if reason := difference(one.spec, one.study, other.spec, other.study):
            raise InputError(f"{first!r} and {name!r} cannot be compared: {reason}")
