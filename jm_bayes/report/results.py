"""The sections on population curves, and on contrasts between the arms."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jm_bayes.errors import InputError
from jm_bayes.plots import curves as curve_plots
from jm_bayes.plots import effects as effect_plots
from jm_bayes.posterior.summary import summarise
from jm_bayes.posterior.survival.marginal import marginal_survival
from jm_bayes.posterior.survival.question import hazard_columns
from jm_bayes.posterior.treatment.contrasts import contrast, population_means
from jm_bayes.posterior.treatment.means import mean_columns
from jm_bayes.posterior.treatment.remaining import remaining_columns
from jm_bayes.report.blocks import Block, Heading, Table, Text, attempt, label, listed, numbers
from jm_bayes.report.figures import figure
from jm_bayes.report.privacy import SMALLEST_GROUP
from jm_bayes.report.request import Request
from jm_bayes.results.record import Record

DRAWS = 400  # behind a picture; a table has all the draws that its function would use
COMPETING_DRAWS = 1000  # but for competing risks, whose integrals over time are costly
_POINTS = 21  # along a mean with no planned times
_OBSERVED = "Bands are 95% intervals. The estimate from follow-up alone is drawn over them."


def curves(request: Request) -> Iterator[Block]:
    """Each outcome's mean, and each event's survival or incidence, by group."""
    record = request.record
    yield Text(
        "Curves are averaged over the random effects, and over the covariates of each group's own "
        f"subjects.{_held(request)}"
    )
    for k in range(len(record.spec.outcomes)):
        yield from _mean_heading(record, k)
        yield from attempt(_means(request, k))
    for process, events in enumerate(record.spec.processes):
        yield Heading(f"Time to {listed((event.name for event in events), 'or')}")
        # The default event stands for all of the first group. The second's are asked for by name.
        for name in [event.name for event in events] if process else [None]:
            yield from attempt(_survival(request, process, name))


def _mean_heading(record: Record, outcome: int) -> Iterator[Block]:
    """The heading, and the scale where the outcome's name does not give it."""
    encoded = record.encoding.outcomes[outcome]
    spec = encoded.spec
    yield Heading(f"Mean of {spec.name}")
    if spec.family == "bernoulli":
        yield Text(f"Means are the probability that {spec.response} is {encoded.levels[-1]}.")
    elif spec.trials is not None:
        yield Text(f"Means are the probability that one trial counts towards {spec.response}.")
    elif spec.name != spec.response:
        yield Text(f"Means are on the scale of {spec.response}.")


def _means(request: Request, outcome: int) -> Iterator[Block]:
    record, times = request.record, request.outcome_times(outcome)
    encoded, grid = record.encoding.outcomes[outcome], request.planned(outcome)
    if grid is None:
        first = record.study.outcomes[outcome].time.min()
        stepped = record.spec.time in encoded.fixed.factors
        grid = times if stepped else np.unique(np.linspace(first, times[-1], _POINTS))
    options: dict[str, Any] = {"by": request.by, "outcome": encoded.name}
    at = request.held(mean_columns(record, outcome))
    table = population_means(record, times, quantity="mean", at=at, **options)
    drawn = [population_means(record, grid, quantity="mean", at=at, draws=DRAWS, **options)]

    def remaining() -> Iterator[Block]:
        options["at"] = request.held(remaining_columns(record, outcome))
        options["visit_times"] = request.visits(*range(len(record.spec.processes)))
        try:
            drawn.append(
                population_means(record, grid, quantity="remaining", draws=DRAWS, **options)
            )
        except InputError as error:
            yield Text(f"The mean of those who remain: {error}", "omitted")

    omitted = list(remaining()) if record.spec.events else []
    caption = f"The mean of {encoded.name}" + " had nobody left" * bool(record.spec.events)
    others = " Dashes are those who remain, who are not a randomised group." * (len(drawn) > 1)

    def draw() -> Any:
        rows = pd.concat(drawn).drop(columns="note")
        if request.by is not None:
            rows["group"] = rows["group"].map(request.named)
        ax = effect_plots.population_means(rows)
        return ax.set_xlabel(effect_plots.plain(record.spec.time)).axes or ax

    yield figure(f"{caption}, with 95% bands.{_notes(table)}{others}", draw)
    yield from omitted
    yield _by_time(request, f"{caption}.{_notes(table)}", table, "group")


def _survival(request: Request, process: int, event: str | None) -> Iterator[Block]:
    record, events = request.record, request.record.encoding.process(process)
    options: dict[str, Any] = {
        "by": request.by,
        "event": event,
        "at": request.held(hazard_columns(record, process)),
        "visit_times": request.visits(process),
    }
    grid = np.linspace(events[0].edges[0], events[0].edges[-1], curve_plots.TIMES)
    drawn = marginal_survival(record, grid, draws=DRAWS, **options)
    options["draws"] = COMPETING_DRAWS if len(events) > 1 else None
    stated = marginal_survival(record, request.event_times(process), **options)
    observed = "Bands are 95% intervals." if options["at"] else _OBSERVED
    if len(events) == 1:
        caption = f"The share free of {events[0].name}."
        yield figure(f"{caption} {observed}", curve_plots.survival, record, drawn)
        yield _by_time(request, caption, *_summarised(stated["survival"]))
        return
    for name in drawn["event"].values.tolist():
        caption, own = f"The cumulative incidence of {name}.", drawn.sel(event=[name])
        yield figure(f"{caption} {observed}", curve_plots.cumulative_incidence, record, own)
        incidence = stated["cumulative_incidence"].sel(event=name, drop=True)
        yield _by_time(request, caption, *_summarised(incidence))


def _summarised(draws: Any) -> tuple[pd.DataFrame, str]:
    """The user's column may be named as one of the summary's, so its dimension is renamed."""
    renamed = dict.fromkeys(draws.dims[2:-1], "group")
    return summarise(draws.rename(renamed)), "group"


def _by_time(request: Request, caption: str, table: pd.DataFrame, group: str) -> Table:
    labels = {"time": request.record.spec.time, group: request.by or ""}
    return numbers(caption, table.sort_values("time", kind="stable").drop(columns="sd"), labels)


def contrasts(request: Request) -> Iterator[Block]:
    """Each arm less the reference: in each outcome's mean, and in each event's risk."""
    record, arms = request.record, request.arms
    if arms is None:
        yield Text(
            "No arms were named, and the model's first column with two to five values, if it has "
            f"one, lacks {SMALLEST_GROUP} subjects at each. Give 'by' to compare arms.",
            "omitted",
        )
        return
    yield Text(
        f"Each level of {arms.column} less {request.named(arms.reference)}, with all subjects put "
        f"in each arm in turn. These are effects of treatment only if {arms.column} was "
        f"randomised.{_held(request)}"
    )
    for k, outcome in enumerate(record.spec.outcomes):
        yield from _mean_heading(record, k)
        options = {"outcome": outcome.name, "at": request.held(mean_columns(record, k))}
        caption = f"The difference in the mean of {outcome.name}"
        caption += " had nobody left" * bool(record.spec.events)
        yield from attempt(_contrast(request, caption, "mean", request.outcome_times(k), options))
    for process, events in enumerate(record.spec.processes):
        names = listed((event.name for event in events), "or")
        yield Heading(f"Time to {names}")
        yield from attempt(_event_contrasts(request, process, names))


def _event_contrasts(request: Request, process: int, names: str) -> Iterator[Block]:
    events, times = request.record.spec.processes[process], request.event_times(process)
    options: dict[str, Any] = {
        "at": request.held(hazard_columns(request.record, process)),
        "visit_times": request.visits(process),
        "draws": COMPETING_DRAWS if len(events) > 1 else None,
    }
    for event in events:
        quantity = "survival" if len(events) == 1 else "incidence"
        what = "share free" if len(events) == 1 else "cumulative incidence"
        caption = f"The difference in the {what} of {event.name}"
        yield from _contrast(request, caption, quantity, times, options | {"event": event.name})
    if events[0].schedule is None:
        caption = f"The difference in the mean time free of {names}, up to {times[-1]:g}"
        yield from _contrast(request, caption, "restricted_mean", times[-1:], options)


def _contrast(
    request: Request, caption: str, quantity: str, times: Any, options: dict[str, Any]
) -> Iterator[Block]:
    record, arms = request.record, request.arms
    assert arms is not None
    table = contrast(
        record, arms.column, times, quantity=quantity, reference=arms.reference, **options
    )
    table[["arm", "reference"]] = table[["arm", "reference"]].map(request.named)
    versus = table["arm"] + " \N{MINUS SIGN} " + table["reference"]
    labels = {"time": record.spec.time, "versus": "Contrast"}
    shown = table.assign(versus=versus).drop(columns="sd")
    yield numbers(f"{caption}.{_notes(table)}", shown, labels)
    if quantity == "mean" and len(table) > 1:
        yield figure(f"{caption}.", effect_plots.contrasts, table.drop(columns="note"))


def _notes(table: pd.DataFrame) -> str:
    return "".join(f" This is {note}." for note in table["note"].unique() if note)


def _held(request: Request) -> str:
    held = [f"{name} is held at {label(value)}" for name, value in request.at.items()]
    return f" Here {listed(held)}." if held else ""
