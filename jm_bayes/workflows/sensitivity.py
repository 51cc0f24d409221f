"""One contrast under several models of why subjects leave."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from os import PathLike
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from jm_bayes.components.links import LINKS
from jm_bayes.errors import InputError
from jm_bayes.posterior.outcomes import as_numbers
from jm_bayes.posterior.treatment.arms import Arms
from jm_bayes.posterior.treatment.contrasts import compared, differences
from jm_bayes.posterior.treatment.estimands import Estimands
from jm_bayes.results.record import Record
from jm_bayes.spec import Link, Spec
from jm_bayes.tables import Study
from jm_bayes.workflows import variants
from jm_bayes.workflows.executor import Executor, run_tasks
from jm_bayes.workflows.fitting import Settings, fit_study

AS_FITTED = "as fitted"
MOST_REFITS = 1000


def sensitivity(
    record: Record,
    arm: str,
    times: ArrayLike | None = None,
    *,
    quantity: str | Sequence[str] = "mean",
    reference: Any = None,
    at: Mapping[str, Any] | None = None,
    links: Sequence[variants.Links] = (),
    effects: str | Sequence[str] = (),
    associations: Mapping[str, ArrayLike] | None = None,
    outcome: str | None = None,
    event: str | None = None,
    since: float | None = None,
    start: float | None = None,
    visit_times: ArrayLike | None = None,
    draws: int | None = None,
    executor: Executor = None,
    store: str | PathLike[str] | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Set a contrast beside that of the same model with the link off, and of other variants.

    Each variant is fitted as this fit was, with its method and seed, to the data that it holds.

    Parameters
    ----------
    arm, times, quantity, reference, at, outcome, event, since, start, visit_times, draws
        As for ``contrast``.
    links
        A model for each entry, with that link or list of links in every hazard:
        ``["value", ["value", "slope"]]`` is two models.
    effects
        A model for each of these laws of the random effects.
    associations
        Values at which to hold links' coefficients, as in ``{"shared_slope": [-1, 0, 1]}``. A
        link is named by its kind, by its term in the summary, or as ``event.association.term``.
        Several links give every combination.
    executor
        Where to fit: this process, a ``concurrent.futures`` executor, a Dask client, or a Dask
        scheduler's address.
    store
        A folder that keeps each finished model's result, so that a rerun does only the rest.
    progress
        Whether to show a progress bar.

    Returns
    -------
    DataFrame
        The table of ``contrast`` for each ``model``, with a column for each of ``associations``.
        ``converged`` is false where that fit warned.
    """
    asked = Estimands.of(record, times, quantity, at, outcome, event, since, start, None, draws)
    arms = compared(record, asked, arm, reference)
    models, held = _models(record, links, effects, associations)
    settings = variants.refit_settings(record).replace(cores=None if executor is None else 1)
    # Each model gets the visit times only if it reads recorded values.
    timed = replace(asked, visit_times=visit_times)
    reading = [name for name, spec in {AS_FITTED: record.spec, **models}.items() if _reads(spec)]
    if visit_times is not None and not (reading and set(asked.quantities) - {"mean", "change"}):
        raise InputError("'visit_times' has no effect on these models and quantities.")
    own = timed if AS_FITTED in reading else asked
    results = {AS_FITTED: (differences(record, own, arms), record.notes)}
    tasks = {
        name: (spec, record.study, settings, timed if name in reading else asked, arms)
        for name, spec in models.items()
    }
    results |= run_tasks(_refit, tasks, executor=executor, store=store, progress=progress)
    for name in tasks:
        variants.warn_of(name, results[name][1])
    tables = {name: table.assign(converged=not notes) for name, (table, notes) in results.items()}
    table = pd.concat(tables, names=["model"]).reset_index(0).reset_index(drop=True)
    for place, name in enumerate(associations or (), 1):
        table.insert(place, name, table["model"].map({k: v[name] for k, v in held.items()}))
    return table


def _models(
    record: Record,
    links: Sequence[variants.Links],
    effects: str | Sequence[str],
    associations: Mapping[str, ArrayLike] | None,
) -> tuple[dict[str, Spec], dict[str, dict[str, float]]]:
    """Each variant by its label, and the values that those on the grid hold."""
    if not isinstance(associations, Mapping | None):
        raise InputError("'associations' maps links to values, as in {'shared_slope': [0, 1]}.")
    models, held = {}, {}
    if any(event.links for event in record.encoding.events):
        models[variants.LINK_OFF] = variants.link_off(record)
    for entry in [links] if isinstance(links, str | Link | dict) else links:
        models.update([variants.other_links(record, entry)])
    for law in [effects] if isinstance(effects, str) else effects:
        models.update([variants.other_law(record, law)])
    grid = {
        name: as_numbers(values, name).tolist() for name, values in (associations or {}).items()
    }
    if (count := math.prod(map(len, grid.values()))) > MOST_REFITS:
        raise InputError(f"That grid needs {count:,} fits, and the limit is {MOST_REFITS:,}.")
    for point in product(*grid.values()) if grid else ():
        values = dict(zip(grid, point, strict=True))
        label, spec = variants.fixed_associations(record, values)
        models[label], held[label] = spec, values
    if not models:
        raise InputError(
            "The model has no link to switch off. Give 'links' or 'effects' to vary, or call "
            "'contrast' for its own answer."
        )
    return models, held


def _reads(spec: Spec) -> bool:
    return any(LINKS[link.kind].observed for event in spec.events for link in event.links or ())


def _refit(
    spec: Spec, study: Study, settings: Settings, asked: Estimands, arms: Arms
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    record = fit_study(spec, study, settings)
    return differences(record, asked, arms), record.notes
