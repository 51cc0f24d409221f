"""Fitted survival and incidence, over what the follow-up shows by itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from jm_bayes.design.event import EventEncoding
from jm_bayes.errors import InputError
from jm_bayes.plots.style import GREY, band, colour, finish, new_axes, plain
from jm_bayes.posterior import nonparametric
from jm_bayes.posterior.population import Population, choose_events
from jm_bayes.posterior.summary import summarise
from jm_bayes.posterior.survival.marginal import marginal_survival
from jm_bayes.results.record import Record
from jm_bayes.tables.study import FollowUp

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

TIMES = 61  # along a smooth curve
_MOST_ROWS = 8  # of an at-risk table


def survival(
    record: Record,
    curves: xr.Dataset | None = None,
    *,
    by: str | None = None,
    event: str | None = None,
    plug_in: bool = False,
    at_risk: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Population survival and its 95% band, over the Kaplan-Meier estimate.

    Dropout from a schedule is seen only at the planned visits, so there the estimate is drawn as
    points. For interval-censored times it is drawn twice, with the events at either end.

    Parameters
    ----------
    curves
        A result of ``marginal_survival``, for its other options. The default spans follow-up. If
        it holds covariates ``at`` values, it describes no group in the data, and is drawn alone.
    by, event
        As for ``marginal_survival``, if there are no ``curves``.
    plug_in
        Add the curve at zero effects, to show how far it is from the population's.
    at_risk
        Add the numbers at risk.
    """
    curves, ax = _curves(record, curves, by, event), new_axes(ax)
    first = choose_events(record.encoding, curves.attrs["events"][0])[0]
    groups = list(_groups(record, curves, first))
    for k, (label, own, follow_up) in enumerate(groups):
        _band(ax, own["survival"], colour(k), "Joint model" if label is None else label)
        if plug_in:
            mean = own["plug_in_survival"].mean(["chain", "draw"])
            ax.plot(own["time"], mean, color=colour(k), linestyle="--", linewidth=1.3)
        _observed(ax, own, first, follow_up, nonparametric.kaplan_meier, colour(k))
    if plug_in:
        ax.plot([], [], color=GREY, linestyle="--", linewidth=1.3, label="At zero effects")
    ax.set_ylim(0, 1.02)
    y = f"Share free of {' or '.join(curves.attrs['events'])}"
    rows = [(label, follow_up, colour(k)) for k, (label, _, follow_up) in enumerate(groups)]
    return _finish(ax, record, curves, first, y, "Kaplan-Meier", rows if at_risk else [])


def cumulative_incidence(
    record: Record,
    curves: xr.Dataset | None = None,
    *,
    by: str | None = None,
    event: str | None = None,
    at_risk: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The chance of each event by each time and its 95% band, over the Aalen-Johansen estimate.

    The arguments are those of ``survival``. With one event, this is one minus its survival.
    """
    curves, ax = _curves(record, curves, by, event), new_axes(ax)
    names = curves["event"].values.tolist() if "event" in curves.dims else curves.attrs["events"]
    events = [choose_events(record.encoding, name)[0] for name in names]
    rows = []
    for g, (label, own, follow_up) in enumerate(_groups(record, curves, events[0])):
        for k, item in enumerate(events):
            shade = colour(g * len(events) + k)
            drawn = own.get("cumulative_incidence", own["dropout"].expand_dims(event=names[:1]))
            text = item.name if label is None else f"{item.name}, {label}"
            _band(ax, drawn.sel(event=item.name), shade, text)
            estimate = partial(nonparametric.aalen_johansen, cause=item.cause)
            _observed(ax, own, item, follow_up, estimate, shade)
        rows.append((label, follow_up, "black"))
    ax.set_ylim(bottom=0)
    rows = rows if at_risk else []
    return _finish(ax, record, curves, events[0], "Cumulative incidence", "Aalen-Johansen", rows)


def _curves(
    record: Record, curves: xr.Dataset | None, by: str | None, event: str | None
) -> xr.Dataset:
    if curves is None:
        edges = choose_events(record.encoding, event)[0].edges
        times = np.linspace(edges[0], edges[-1], TIMES)
        return marginal_survival(record, times, by=by, event=event)
    if by is not None or event is not None:
        raise InputError("With 'curves', give 'by' and 'event' to marginal_survival instead.")
    if "over" not in getattr(curves, "attrs", {}) or curves.sizes.get("time", 0) < 2:
        raise InputError("'curves' must be a result of marginal_survival at two or more times.")
    return curves.sortby("time")


def _groups(
    record: Record, curves: xr.Dataset, event: EventEncoding
) -> Iterator[tuple[str | None, xr.Dataset, FollowUp]]:
    """Each group's label, curves and follow-up."""
    follow_up = record.study.follow_up[event.process]
    population = Population.of(record.study, curves.attrs["by"] or None)
    if population.by is None:
        yield None, curves, follow_up
    for dimension, levels in population.coords.items():
        for level in np.atleast_1d(curves[dimension]).tolist():
            members = np.flatnonzero(levels[population.group] == level)
            own = curves.sel({dimension: level}) if dimension in curves.dims else curves
            yield f"{level:g}" if isinstance(level, float) else level, own, follow_up.take(members)


def _band(ax: Axes, draws: xr.DataArray, shade: str, label: str) -> None:
    table = summarise(draws)
    band(ax, *(table[k] for k in ("time", "estimate", "lower", "upper")), color=shade, label=label)


def _observed(
    ax: Axes,
    curves: xr.Dataset,
    event: EventEncoding,
    follow_up: FollowUp,
    estimate: Callable[..., nonparametric.Steps],
    shade: str,
) -> None:
    if curves.attrs["at"]:
        return
    start, end = curves.attrs["start"], min(float(curves["time"][-1]), follow_up.end.max())
    if event.spec.schedule:
        planned = [time for time in event.spec.schedule if time <= end]
        seen = estimate(follow_up, start=start)(planned)
        ax.plot(planned, seen, "o", color=shade, markerfacecolor="white", zorder=3, clip_on=False)
        return
    earliest = replace(follow_up, right=np.nextafter(follow_up.left, follow_up.right))
    for known in (follow_up, earliest)[: 1 + (event.spec.after is not None)]:
        steps = estimate(known, start=start)
        times = np.concatenate([[start], steps.times[steps.times < end], [max(start, end)]])
        ax.step(times, steps(times), where="post", color=shade, linewidth=0.9)


def _finish(
    ax: Axes,
    record: Record,
    curves: xr.Dataset,
    event: EventEncoding,
    y: str,
    estimator: str,
    rows: list[tuple[str | None, FollowUp, str]],
) -> Axes:
    ax.set_xlim(float(curves["time"][0]), float(curves["time"][-1]))
    if held := curves.attrs["at"]:
        ax.set_title(plain(f"At {held}"), loc="left", fontsize="medium")
    elif schedule := event.spec.schedule:
        ax.plot([], [], "o", color=GREY, markerfacecolor="white", label=f"{estimator}, at visits")
        if len(schedule) <= 12:
            ax.set_xticks([time for time in schedule if time <= ax.get_xlim()[1]])
    else:
        either = ", events at either end" * (event.spec.after is not None)
        ax.plot([], [], color=GREY, linewidth=0.9, label=estimator + either)
    if rows and not held and len(rows) <= _MOST_ROWS:
        _at_risk_table(ax, rows, after=event.spec.schedule is not None)
    return finish(ax, record.spec.time, y, curves.attrs["by"] or None)


def _at_risk_table(ax: Axes, rows: list[tuple[str | None, FollowUp, str]], after: bool) -> None:
    """With ``after``, those who missed a visit for good no longer count at it."""
    low, high = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
    ax.set_xticks(ticks)
    write = partial(ax.annotate, textcoords="offset points", fontsize="small", va="top")
    margin = partial(write, xy=(0, 0), xycoords="axes fraction", ha="right")
    margin("In the study" if after else "At risk", xytext=(-22, -32), fontweight="bold")
    for k, (label, follow_up, shade) in enumerate(rows):
        down = -46 - 13 * k
        margin(plain("All" if label is None else label), xytext=(-22, down), color=shade)
        counted = replace(follow_up, right=follow_up.left) if after else follow_up
        for tick, count in zip(ticks, nonparametric.at_risk(counted, ticks), strict=True):
            place = ("data", "axes fraction")
            write(f"{count:,}", (tick, 0), (0, down), place, ha="center", color=shade)
