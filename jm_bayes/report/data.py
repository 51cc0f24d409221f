"""The section on the data: who was measured, and who left."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from numpy.typing import NDArray

from jm_bayes.posterior.printing import counts
from jm_bayes.report.blocks import Block, Table, Text, code, label, listed
from jm_bayes.report.request import Request
from jm_bayes.tables import missing_patterns, needs
from jm_bayes.tables.doubts import doubts

_MOST_PATTERNS, _MOST_LEVELS, _MOST_VALUES = 12, 8, 5
_DOTS = str.maketrans("X.", "\N{BLACK CIRCLE}\N{WHITE CIRCLE}")

type Row = tuple[str, Callable[[NDArray], str]]  # a label, and its cell for a mask of subjects


def data(request: Request) -> Iterator[Block]:
    """Counts by group, attendance, and the patterns of missed visits."""
    record = request.record
    yield Text(" ".join(f"{line}." for line in counts(record)))
    yield from (Text(doubt, "warning") for doubt in doubts(record.spec, record.study))
    yield from _filters(request)
    if request.by is not None and request.guessed:
        yield Text(
            Markup(
                "Results are grouped by {}. No column was named as the arm, and this is the "
                "model's first with two to five values."
            ).format(code(request.by))
        )
    yield _table(request, "Subjects, measurements and events.", "", list(_study(request)))
    for outcome, seen in enumerate(record.study.outcomes):
        if (planned := request.planned(outcome)) is not None:
            everyone, name = np.arange(len(record.study)), record.spec.outcomes[outcome].name
            rows = [
                (label(time), _share(np.isin(everyone, seen.subject[seen.planned == time])))
                for time in planned.tolist()
            ]
            caption = f"Subjects with a measurement of {name} at each visit."
            yield _table(request, caption, record.spec.time, rows)
    if schedule := next((event.schedule for event in record.spec.events if event.schedule), None):
        yield _patterns(request, schedule)


def _filters(request: Request) -> Iterator[Text]:
    spec = request.record.spec
    owners = [("The model", spec.where), *((o.name, o.where) for o in spec.outcomes)]
    for owner, where in owners:
        for column, given in (where or {}).items():
            values = given if isinstance(given, tuple) else (given,)
            # A long list is likely to be of subjects, under whichever column.
            hidden = not request.ids and (column == spec.subject or len(values) > _MOST_VALUES)
            which = f"in a list of {len(values)}" if hidden else listed(values, "or")
            yield Text(Markup("{} uses rows where {} is {}.").format(owner, code(column), which))


def _table(request: Request, caption: str, corner: str, rows: list[Row]) -> Table:
    groups = [("All", np.ones(len(request.record.study), bool))]
    if (arms := request.arms) is not None:
        own = sorted((level, arms.codes == k) for k, level in enumerate(arms.levels))
        groups = [(request.named(level), members) for level, members in own] + groups
    cells = [[name, *(cell(members) for _, members in groups)] for name, cell in rows]
    headers = [corner, *(name for name, _ in groups)]
    return Table(caption, headers, cells, [False, *[True] * len(groups)])


def _study(request: Request) -> Iterator[Row]:
    record, study = request.record, request.record.study
    yield "Subjects", lambda members: f"{members.sum():,}"
    for name in dict.fromkeys(needs.covariates(record.spec)):
        if name == request.by or name not in study.subjects:
            continue
        column = study.subjects[name]
        if column.dtype == np.float64 and column.nunique() > 2:
            yield f"{name}, mean (SD)", _mean(column)
        elif column.nunique() <= _MOST_LEVELS:
            for level in sorted(column.dropna().unique()):
                yield f"{name}: {label(level)}", _share((column == level).to_numpy())
    for outcome, seen in zip(record.spec.outcomes, study.outcomes, strict=True):
        each = np.bincount(seen.subject, minlength=len(study))
        yield f"Measurements of {outcome.name} per subject, median (quartiles)", _median(each)
    for process, known in enumerate(study.follow_up):
        events = record.encoding.process(process)
        if events[0].spec.schedule is None:
            name = f"Time under follow-up ({record.spec.time}), median (quartiles)"
            yield name, _median(known.end - known.entry)
        for event in events:
            yield f"Had {event.name}", _share(known.cause == event.cause)
        yield f"No {listed((e.name for e in events), 'or')} seen", _share(known.cause < 0)


def _share(chosen: NDArray) -> Callable[[NDArray], str]:
    return lambda members: f"{chosen[members].sum():,} ({chosen[members].mean():.0%})"


def _mean(column: pd.Series) -> Callable[[NDArray], str]:
    return lambda members: f"{column[members].mean():.4g} ({column[members].std():.4g})"


def _median(values: NDArray) -> Callable[[NDArray], str]:
    def cell(members: NDArray) -> str:
        low, middle, high = (
            label(float(f"{value:.3g}"))
            for value in np.quantile(values[members], [0.25, 0.5, 0.75])
        )
        return f"{middle} ({low} to {high})"

    return cell


def _patterns(request: Request, schedule: tuple[float, ...]) -> Table:
    record = request.record
    table = missing_patterns(record.spec, record.study, request.by)
    table = table.iloc[np.argsort(-table.to_numpy()[:, -1], kind="stable")]
    dots = Markup('<span class="pattern">{}</span>')
    rows: list[list[Any]] = [
        [dots.format(pattern.translate(_DOTS)), *numbers]
        for pattern, numbers in zip(table.index, table.to_numpy()[:_MOST_PATTERNS], strict=False)
    ]
    if len(rest := table.to_numpy()[_MOST_PATTERNS:]):
        rows.append([f"{len(rest):,} more", *rest.sum(axis=0)])
    caption = (
        f"Patterns of attended (\N{BLACK CIRCLE}) and missed (\N{WHITE CIRCLE}) visits, at "
        f"{record.spec.time} {listed(schedule)}."
    )
    headers = ["Pattern", *map(request.named, table.columns[:-1]), "All"]
    cells = [[first, *(f"{count:,}" for count in others)] for first, *others in rows]
    return Table(caption, headers, cells, [False, *[True] * table.shape[1]])
