"""A study beside its posterior or prior replicates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jm_bayes.errors import InputError, suggest
from jm_bayes.plots.style import GREY, colour, finish, new_axes, new_panels, plain
from jm_bayes.posterior.checks.dropout import DropoutCheck
from jm_bayes.posterior.checks.prior import PriorCheck
from jm_bayes.posterior.checks.replicates import KEYS
from jm_bayes.posterior.checks.results import Check
from jm_bayes.posterior.checks.tallies import THIRDS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AXES = {
    "dropout": "cumulative incidence of {event}",
    "mean": "mean {outcome} of those who remain",
    "sd": "SD of {outcome} among those who remain",
    "level": "chance of {event} in a period",
    "slope": "chance of {event} in a period",
}
_LINES = 40  # prior replicates that are drawn one by one


def dropout_check(
    result: DropoutCheck,
    comparison: str | None = None,
    ax: Axes | None = None,
    *,
    event: str | None = None,
    outcome: str | None = None,
) -> Any:
    """Draw the observed values over the replicates' 95% bands, with a panel for each comparison.

    ``comparison`` (``"dropout"``, ``"mean"``, ``"level"`` or ``"slope"``), ``event`` and
    ``outcome`` choose some. Returns the Axes if there is one panel, and otherwise an array.
    """
    panels = _panels(result, (comparison, event, outcome), ax)
    verdicts = result.summary.fillna("").set_index(KEYS)
    for axes, rows in panels:
        verdict: Any = verdicts.loc[tuple(rows[KEYS].fillna("").iloc[0])]
        title = f"p = {verdict['p_value']:.2g}" + (": misfit" if verdict["fires"] else "")
        axes.set_title(title, loc="left", color=colour(1) if verdict["fires"] else "k")
    return _returned(panels)


def prior_check(
    result: PriorCheck,
    comparison: str | None = None,
    ax: Axes | None = None,
    *,
    event: str | None = None,
    outcome: str | None = None,
) -> Any:
    """Draw the observed values over the priors' 95% bands and a few prior replicates.

    ``comparison`` (``"dropout"``, ``"mean"`` or ``"sd"``), ``event`` and ``outcome`` choose some
    panels. Returns the Axes if there is one, and otherwise an array.
    """
    panels = _panels(result, (comparison, event, outcome), ax)
    for axes, rows in panels:
        lines, limits = result.draws[rows.index].to_numpy()[:_LINES].T, axes.get_ylim()
        axes.plot(rows["time"], lines, color=colour(0), alpha=0.25, linewidth=0.6, zorder=1)
        axes.set_ylim(limits)
    return _returned(panels)


def _panels(
    result: Check, chosen: tuple[str | None, ...], ax: Axes | None
) -> list[tuple[Axes, pd.DataFrame]]:
    table = result.table
    for key, value in zip(KEYS, chosen, strict=True):
        if value is not None:
            if value not in (known := table[key].dropna().unique()):
                raise InputError(f"There is no {key} {value!r} to draw. {suggest(value, known)}")
            table = table[table[key] == value]
    parts = [rows for _, rows in table.groupby(KEYS, sort=False, dropna=False)]
    if len(parts) == 1:
        grid = [new_axes(ax)]
    elif ax is not None:
        raise InputError("One Axes holds one panel. Name its 'comparison', 'event' and 'outcome'.")
    else:
        columns = 2 if len(parts) in (2, 4) else 3
        height = -(-len(parts) // columns)
        grid = list(new_panels(height, columns, (4.6 * columns, 3.6 * height)).flat)
        for spare in grid[len(parts) :]:
            spare.remove()
    for axes, rows in zip(grid, parts, strict=False):
        (_over_time if rows["time"].notna().all() else _over_thirds)(axes, rows, result)
    _key(grid[0])
    return list(zip(grid, parts, strict=False))


def _over_time(ax: Axes, table: pd.DataFrame, result: Check) -> None:
    groups = [(None, table)] if result.by is None else table.groupby("group", sort=False)
    order = [] if result.by is None else list(result.table["group"].dropna().unique())
    for group, rows in groups:
        shade, time = colour(order.index(group) if order else 0), rows["time"]
        ax.fill_between(time, rows["lower"], rows["upper"], color=shade, alpha=0.18, linewidth=0)
        ax.plot(time, rows["replicated"], "--", color=shade, linewidth=1)
        label, ink = (plain(group), shade) if order else (None, "k")
        ax.plot(time, rows["observed"], "o-", color=ink, markersize=4, label=label)
    first = table.iloc[0]
    finish(ax, result.time, _AXES[first["comparison"]].format_map(first), result.by)


def _over_thirds(ax: Axes, rows: pd.DataFrame, result: Check) -> None:
    x, first = np.array([THIRDS.index(third) for third in rows["third"]]), rows.iloc[0]
    ax.bar(x, rows["upper"] - rows["lower"], 0.5, bottom=rows["lower"], color=GREY, alpha=0.25)
    ax.hlines(rows["replicated"], x - 0.25, x + 0.25, color=GREY, linestyle="--", linewidth=1)
    ax.plot(x, rows["observed"], "o-", color="k")
    ax.set_xticks(range(len(THIRDS)), THIRDS)
    ax.set_ylim(0, 1.08 * rows[["upper", "observed"]].to_numpy().max() or 1)
    label = f"earlier {first['comparison']} of {first['outcome']}, in thirds"
    finish(ax, label, _AXES[first["comparison"]].format_map(first))


def _key(ax: Axes) -> None:
    ax.plot([], "o-", color="k", markersize=4, label="observed")
    ax.plot([], "--", color=GREY, linewidth=1, label="replicates: median and 95%")
    ax.legend(frameon=False, fontsize="small")


def _returned(panels: list[tuple[Axes, pd.DataFrame]]) -> Any:
    return panels[0][0] if len(panels) == 1 else np.array([axes for axes, _ in panels])
