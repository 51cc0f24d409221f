"""A model and a plan with no data at all, from what the user states."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.components.baselines import BASELINES
from jm_bayes.components.families import FAMILIES
from jm_bayes.design.encoding import Encoding
from jm_bayes.design.outcome import recording
from jm_bayes.errors import InputError, first_few
from jm_bayes.simulation.arguments import read_count
from jm_bayes.simulation.grid import observed_links
from jm_bayes.simulation.plan import Planner, check_visits, follow_until, scheduled
from jm_bayes.spec import Outcome, Spec
from jm_bayes.spec.functions import SCALINGS, unpack
from jm_bayes.spec.syntax import Call, parse, walk, write
from jm_bayes.tables import Source, needs
from jm_bayes.tables.column import spell
from jm_bayes.tables.covariates import frame_of
from jm_bayes.tables.ids import MAX_SUBJECTS, read_ids
from jm_bayes.tables.joined import select
from jm_bayes.tables.study import Measurements, Study
from jm_bayes.tables.table import Table

_FROM_A_FIT = "Or simulate from a fit, or from model.at(...), which learn it from data."


def stated_visits(spec: Spec, visit_times: NDArray | None) -> NDArray:
    """The times of the visits; by default those that the model itself names."""
    event = scheduled(spec)
    wide = np.unique([time for o in spec.outcomes for time in (o.wide or {}).values()])
    if visit_times is None:
        if not len(wide) and event is None:
            raise InputError("Give 'visit_times', since the model has no schedule.")
        visit_times = wide if len(wide) or event is None else np.array(event.schedule)
    if len(wide) and len(extra := np.setdiff1d(visit_times, wide)):
        raise InputError(f"No wide column holds a visit at {first_few(map(spell, extra))}.")
    if event is not None:
        later = np.array(event.schedule)[int(event.schedule[0] == 0) :]  # type: ignore[index]
        if len(lacking := np.setdiff1d(later, visit_times)):
            raise InputError(
                f"'visit_times' lacks the planned visits at {first_few(map(spell, lacking))}, "
                "so dropout could not be read from the visits."
            )
    return visit_times


def checked_plan(spec: Spec, plan: Study) -> Study:
    """The plan with only the visits that its tables can hold, if they can show its follow-up."""
    for (event, *_), known in zip(spec.processes, plan.follow_up, strict=True):
        if event.schedule is None and (late := known.entry > known.left).any():
            raise InputError(
                f"Follow-up would end before entry, which is as late as "
                f"{known.entry[late].max():g}. Give a later 'end'."
            )
        alone = len(spec.processes) == 1 and event.censor is None
        if event.schedule and alone and (known.limit < event.schedule[-1]).any():
            raise InputError(
                f"An end before the last planned visit, at {event.schedule[-1]:g}, would be read "
                f"as dropout. Give {event.name!r} a 'censor' column, or follow everyone until then."
            )
    outcomes = tuple(
        visits.rows(np.isin(visits.time, list(outcome.wide.values()))) if outcome.wide else visits
        for outcome, visits in zip(spec.outcomes, plan.outcomes, strict=True)
    )
    if not all(len(visits.time) for visits in outcomes):
        raise InputError("No visit lies between entry and the end. Check 'visit_times' and 'end'.")
    return replace(plan, outcomes=outcomes)


def stated_plan(
    spec: Spec, subjects: int | Source, visit_times: NDArray, end: float | str
) -> tuple[Encoding, Study]:
    """The model's layout, and the plan for some subjects. ``end`` may name one of their columns."""
    _refuse_learnt(spec)
    table = _open(spec, subjects, end)
    check_visits(len(table) * len(visit_times))
    n, ends = len(table), _times(table, end) if isinstance(end, str) else np.full(len(table), end)
    entry, limit = np.zeros(n), np.full(n, np.inf)
    for event in spec.events:
        if event.entry or event.start in table:
            entry = _times(table, str(event.entry or event.start))
        if event.censor and event.censor in table:
            limit = np.fmin(table.numbers(event.censor), np.inf)
            table.refuse(limit < 0, event.censor, "is negative")
    blank = tuple(_no_visits(outcome) for outcome in spec.outcomes)
    study = Study(
        _ids(spec, table), _covariates(spec, table), blank, follow_until(spec, entry, ends)
    )
    plan = Planner(spec, study).plan(np.arange(n), visit_times, ends)
    outcomes = tuple(v.rows(v.time <= limit[v.subject]) for v in plan.outcomes)
    plan = replace(plan, outcomes=outcomes, follow_up=follow_until(spec, entry, ends, limit))
    return _encode(spec, plan := checked_plan(spec, plan)), plan


def _open(spec: Spec, subjects: int | Source, end: float | str) -> Table:
    names = [*needs.of_subjects(spec), *([end] if isinstance(end, str) else [])]
    if isinstance(subjects, int | float | np.number):
        n = read_count(subjects, "subjects", 1, MAX_SUBJECTS)
        wanted = [*needs.covariates(spec), *spec.keep, *(e.entry for e in spec.events if e.entry)]
        if wanted := wanted + ([end] if isinstance(end, str) else []):
            raise InputError(
                f"Give a table of subjects with {first_few(map(repr, wanted), 12)}, not a count."
            )
        subjects = pd.DataFrame({spec.subject: np.arange(1, n + 1)})
    table = Table.open(subjects, "subjects table", spec.subject, names, names)
    where = {name: values for name, values in (spec.where or {}).items() if name in table}
    table = table.take(select(table, where, required=True) & ~table.blank())
    if not len(table):
        raise InputError("The subjects table has no rows.")
    return table


def _ids(spec: Spec, table: Table) -> NDArray:
    if spec.subject not in table:
        return np.arange(1, len(table) + 1)
    ids, codes = read_ids(table, spec.subject)
    advice = "Give one row for each subject. For start-stop rows, simulate from model.at(...)."
    table.refuse(np.bincount(codes)[codes] > 1, spec.subject, "is repeated", advice)
    return ids.to_numpy()[codes]


def _covariates(spec: Spec, table: Table) -> pd.DataFrame:
    model, factors, columns = needs.covariates(spec), needs.factors(spec), {}
    if spec.time in (*needs.hazards(spec), *needs.groups(spec), *spec.keep):
        raise InputError(
            f"{spec.time!r} is the time of the visits, so only an outcome can read it."
        )
    for name in [*model, *spec.keep]:
        columns[name] = table.typed(name, factor=name in factors or name not in model)
        if name in model:
            table.refuse(~np.isfinite(columns[name].values), name, "is missing or not finite")
    return frame_of(columns, len(table))


def _times(table: Table, name: str) -> NDArray:
    times = table.numbers(name)
    table.refuse(~np.isfinite(times) | (times < 0), name, "is missing, infinite or negative")
    return times


def _no_visits(outcome: Outcome) -> Measurements:
    levels: tuple[str, ...] = ()
    if "levels" in (family := FAMILIES[outcome.family]).options:
        if outcome.levels is None and family.has_cuts:
            raise InputError(f"State the 'levels' of {outcome.name!r}. {_FROM_A_FIT}")
        levels = tuple(map(spell, outcome.levels or (0, 1)))
    none = np.empty(0)
    return Measurements(none.astype(np.int64), none, none, none, pd.DataFrame(), levels)


def _encode(spec: Spec, plan: Study) -> Encoding:
    """Learn from made-up values, on which nothing but the priors' scales may depend."""
    rng, outcomes = np.random.default_rng(0), []
    for outcome, visits in zip(spec.outcomes, plan.outcomes, strict=True):
        context, family = recording(outcome, visits.frame), FAMILIES[outcome.family]
        if "trials" in family.options and not family.valid(visits.value, context).all():
            raise InputError(f"The 'trials' of {outcome.name!r} must be positive whole numbers.")
        outcomes.append(replace(visits, value=rng.uniform(0.2, 0.8, len(visits.time))))
    made_up = replace(plan, outcomes=tuple(outcomes))
    encoding, everyone = Encoding.learn(spec, made_up), np.arange(len(plan))
    for process, (event, *_) in enumerate(spec.processes):
        start = np.nextafter(plan.follow_up[process].entry, np.inf)[None]
        for link, _ in observed_links(encoding, process):
            path = encoding.trajectory(
                link.outcome, made_up, everyone, planned=bool(event.schedule)
            )
            if np.any(link.rows(path, start).constant == path.typical.recorded_mean):
                raise InputError(
                    f"Until there is a value, the link {link.label} uses the mean of the data. "
                    f"Plan a visit at the start of risk, and use no lag. {_FROM_A_FIT}"
                )
    return encoding


def _refuse_learnt(spec: Spec) -> None:
    """Refuse knots and scales that come from data, since they set what the parameters mean."""
    sides = [event.formula for event in spec.events]
    for outcome in spec.outcomes:
        sides += [outcome.fixed, spec.random(outcome), outcome.residual or "1"]
    for call in (node for side in sides for node in walk(parse(side)) if isinstance(node, Call)):
        if call.function in ("ns", "bs", "poly", *SCALINGS) and (
            advice := _unstated(call.function, unpack(call)[1])
        ):
            raise InputError(f"{write(call)} depends on the data. State {advice}. {_FROM_A_FIT}")
    for event in spec.events:
        baseline = BASELINES[event.baseline]
        at_visits = event.knots is None and event.schedule and baseline.smoothing == 1
        if baseline.has_knots and not isinstance(event.knots, tuple) and not at_visits:
            raise InputError(
                f"The knots of the {event.baseline} baseline of {event.name!r} depend on the data. "
                f"List their times in 'knots', or choose a baseline without any. {_FROM_A_FIT}"
            )


def _unstated(function: str, options: dict[str, Any]) -> str:
    if function == "poly":
        return "" if options.get("raw") else "raw=TRUE"
    if function in SCALINGS:
        learnt = any(options.get(key, True) is True for key in ("center", "scale"))
        return "the numbers, as in I((x - 50) / 10)" if learnt else ""
    stated = "Boundary.knots" in options and "df" not in options
    return "" if stated else "knots= and Boundary.knots= in place of df"
