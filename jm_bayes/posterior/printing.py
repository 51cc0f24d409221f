"""A fit as people read it, in a terminal or a notebook."""

from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jm_bayes.design.event import EventEncoding
from jm_bayes.errors import first_few
from jm_bayes.posterior.summary import covariances, hazard_ratios, summary
from jm_bayes.results.record import Record
from jm_bayes.tables import missing_patterns
from jm_bayes.tables.doubts import doubts

_METHODS = {
    "nuts": "sampled by NUTS",
    "ml": "fitted by maximum likelihood",
    "laplace": "fitted by the Laplace approximation",
    "external": "from given draws",
    "given": "at given parameters",
}
_MOST_PATTERNS = 12


class Section(NamedTuple):
    """A heading over some lines of text, a table, or both."""

    title: str
    lines: list[str]
    table: pd.DataFrame | None = None


def sections(record: Record) -> Iterator[Section]:
    """What a printed fit says, in order."""
    kind = "Joint model" if record.spec.events else "Mixed model"
    opening = [*counts(record), *_censored(record), *_run(record)]
    yield Section(f"{kind}, {_METHODS[record.method]}", opening)
    yield Section("Model", list(model_lines(record)))
    if any(event.schedule for event in record.spec.events):
        patterns = missing_patterns(record.spec, record.study, arm(record))
        patterns = patterns.sort_values("total", ascending=False, kind="stable")
        lines = ["X is an attended visit, and . a missed one."]
        if len(patterns) > _MOST_PATTERNS:
            lines.append(f"These are the {_MOST_PATTERNS} commonest of {len(patterns)} patterns.")
        yield Section("Missing-data patterns", lines, patterns.head(_MOST_PATTERNS).reset_index())
    yield Section("Parameters, with 95% intervals", [], summary(record))
    if len(ratios := hazard_ratios(record)):
        yield Section("Hazard ratios, per unit and per between-subject SD", [], ratios)
    yield Section("Variances and covariances of the random effects", [], covariances(record))
    if warnings := [*doubts(record.spec, record.study), *record.notes]:
        yield Section("Warnings", warnings)


def to_text(record: Record) -> str:
    """The fit as plain text."""
    return "\n\n".join(
        "\n".join([title, *(f"  {_plain(line)}" for line in lines)])
        + ("" if table is None else f"\n{text_table(table)}")
        for title, lines, table in sections(record)
    )


def to_html(record: Record) -> str:
    """The fit as HTML."""
    return "\n".join(
        f"<h4>{escape(title)}</h4><p>{'<br>'.join(map(escape, lines))}</p>"
        + ("" if table is None else rounded(table).to_html(index=False, border=0))
        for title, lines, table in sections(record)
    )


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """A table as text, to four figures, and without the columns that are empty."""
    shown = table.dropna(axis=1, how="all") if len(table) else table
    return pd.DataFrame({name: [_cell(name, v) for v in column] for name, column in shown.items()})


def text_table(table: pd.DataFrame) -> str:
    """A table in aligned columns, with text to the left and numbers to the right."""
    columns = []
    for name, cells in rounded(table).items():
        cells = [_plain(str(name)), *cells]  # type: ignore[assignment]
        width, number = max(map(len, cells)), pd.api.types.is_numeric_dtype(table[name])
        columns.append([cell.rjust(width) if number else cell.ljust(width) for cell in cells])
    return "\n".join(f"  {'  '.join(row)}".rstrip() for row in zip(*columns, strict=True))


def counts(record: Record) -> Iterator[str]:
    """The numbers of subjects, visits and events, and of what was left out."""
    study, encoding = record.study, record.encoding
    visits = sum(len(data.time) for data in study.outcomes)
    if len(study.outcomes) > 1:
        visits = len(np.unique(np.concatenate([d.subject + 1j * d.time for d in study.outcomes])))
    events = [(study.follow_up[e.process].cause == e.cause).sum() for e in encoding.events]
    yield f"{len(study):,} subjects, {visits:,} visits" + (
        f", {sum(events):,} events" * bool(events)
    )
    for outcome, data in zip(encoding.outcomes, study.outcomes, strict=True):
        dropped = study.dropped.get(outcome.name, 0)
        if dropped or len(study.outcomes) > 1:
            left_out = f", and {dropped:,} rows left out as missing" if dropped else ""
            yield f"{outcome.name}: {len(data.value):,} measurements{left_out}"
    if len(events) > 1:
        yield ", ".join(f"{e.name}: {n:,}" for e, n in zip(encoding.events, events, strict=True))
    if unmeasured := study.dropped.get("subjects"):
        yield f"{unmeasured:,} subjects with no measurements are left out"


def _censored(record: Record) -> Iterator[str]:
    if statuses := [f"{status} ({n:,})" for status, n in record.study.censored.items()]:
        yield f"counted as censored: {first_few(statuses, 12)}"


def model_lines(record: Record) -> Iterator[str]:
    """The model as it was fitted, with its defaults filled in."""
    for outcome in record.encoding.outcomes:
        spec = outcome.spec
        yield f"{spec.name}: {spec.formula}, {spec.family}"
        yield f"  random effects: {', '.join(outcome.random.names)} ({record.spec.effects})"
    for event in record.encoding.events:
        yield f"{event.name}: {_definition(event)}"
        yield f"  baseline: {event.spec.baseline}{_baseline(event)}"
        yield f"  covariates: {', '.join(event.covariates.names) or 'none'}"
        yield f"  links: {', '.join(t for link in event.links for t in link.terms) or 'none'}"
        if event.spec.entry:
            yield "  Entry is delayed. Selection before entry is not corrected."


def arm(record: Record) -> str | None:
    """The column that most likely marks the arms: the first in the model with few levels."""
    encoding, subjects = record.encoding, record.study.subjects
    matrices = [e.covariates for e in encoding.events] + [o.fixed for o in encoding.outcomes]
    names = [name for matrix in matrices for name in matrix.columns] + list(record.spec.keep)
    return next((n for n in names if n in subjects and 2 <= subjects[n].nunique() <= 5), None)


def _definition(event: EventEncoding) -> str:
    spec = event.spec
    status = spec.status and f"{spec.status} is {' or '.join(map(str, spec.codes or [1]))}"
    if spec.schedule is None:
        return f"{status}, at {spec.time}"
    schedule = f"dropout from the visits at {', '.join(f'{time:g}' for time in spec.schedule)}"
    return f"{schedule}, where {status}" if status else schedule


def _baseline(event: EventEncoding) -> str:
    knots = event.edges[1:-1]
    parts = [f"{len(knots)} knots" * bool(knots), "smoothed" * event.smoothed]
    parts.append(f"by {event.spec.strata}" if event.spec.strata else "")
    return "".join(f", {part}" for part in parts if part)


def _run(record: Record) -> Iterator[str]:
    if (estimate := record.estimate) is not None:
        criteria = f"AIC {estimate.aic:.1f}, BIC {estimate.bic:.1f}"
        yield f"log-likelihood {estimate.loglik:.3f}, {criteria}"
    elif record.method != "given":
        chains, draws = record.theta.shape[:2]
        parts = [f"{chains} chains of {draws:,} draws" if chains > 1 else f"{draws:,} draws"]
        if "diverging" in record.statistics:
            parts.append(f"{record.statistics['diverging'].sum()} divergences")
        if "pareto_k" in record.info:
            parts.append(f"Pareto k {record.info['pareto_k']:.2f}, ESS {record.info['ess']:,.0f}")
        if "settings" in record.info:
            parts.append(f"seed {record.info['settings']['seed']}")
        yield ", ".join(parts)


def _cell(column: Any, value: Any) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return _plain(str(value))
    if column == "r_hat":
        return f"{value:.3f}"
    return (
        f"{value:.0f}"
        if str(column).startswith("ess") or 1e3 <= abs(value) < 1e7
        else f"{value:.4g}"
    )


def _plain(text: str) -> str:
    """Text from the user's data must not steer their terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
