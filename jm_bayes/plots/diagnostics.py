"""A picture for each check of ``Fit.diagnose``."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jm_bayes.errors import InputError, suggest
from jm_bayes.plots.style import GREY, colour, finish, new_axes, new_panels, plain
from jm_bayes.posterior.convergence import HIGHEST_R_HAT, LOWEST_ESS
from jm_bayes.posterior.diagnostics.diagnose import Diagnosis
from jm_bayes.posterior.diagnostics.influence import LARGE_SHIFT

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LIMIT: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
_MOST_INSIDE = 4  # entries in a legend that lies over the data
_NAMED = 3  # subjects labelled in a picture


def diagnosis(result: Diagnosis, check: str | None = None, ax: Axes | None = None) -> Any:
    """Draw one check and return its Axes; or by default all that have a picture, as an array."""
    if check is not None:
        return _draw(result, check, ax)
    if ax is not None:
        raise InputError("One Axes holds one picture. Name the 'check' to draw on it.")
    rows = -(-len(result.details) // 2)
    panels = new_panels(rows, 2, (11.0, 3.4 * rows)).ravel()
    for spare in panels[len(result.details) :]:
        spare.remove()
    return np.array([_draw(result, *pair) for pair in zip(result.details, panels, strict=False)])


def _draw(result: Diagnosis, check: str, ax: Axes | None) -> Axes:
    table = result.table.set_index("check")
    if check not in table.index:
        raise InputError(f"There is no check {check!r}. {suggest(check, table.index)}")
    if check not in result.details:
        raise InputError(f"There is nothing to draw for {check}. {table['verdict'][check]}")
    ax, status = new_axes(ax), table["status"][check]
    _PICTURES[check](ax, result.details[check])
    if ax.get_legend() is not None and len(ax.get_legend_handles_labels()[0]) > _MOST_INSIDE:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title(f"{check}: {status}", loc="left", color=colour(1) if status == "warning" else "k")
    return ax


def _convergence(ax: Axes, table: pd.DataFrame) -> None:
    ax.plot(table["ess"], table["r_hat"], "o", color=colour(0), markersize=4)
    ax.axhline(HIGHEST_R_HAT, **_LIMIT)
    ax.axvline(LOWEST_ESS, **_LIMIT)
    ax.set_xlim(left=0)
    finish(ax, "effective sample size of each parameter", "R-hat")


def _trajectory(ax: Axes, table: pd.DataFrame) -> None:
    by = table.attrs["by"]
    ax.axhline(0, color=GREY, linewidth=1)
    ax.fill_between(table["time"], -table["limit"], table["limit"], color=GREY, alpha=0.15, lw=0)
    for k, (group, rows) in enumerate(table.groupby("group", sort=False)):
        ax.plot(rows["time"], rows["mean"], "o-", color=colour(k), label=by and plain(group))
    what = "mean effect in SDs" if by else "mean residual"
    finish(ax, table.attrs["time"], f"{what}, {table.attrs['outcome']}", by)


def _slopes(ax: Axes, table: pd.DataFrame) -> None:
    texts = {
        "reliability": "share of the slope that is measured",
        "agreement": "evidence for a slope of their own",
    }
    for k, (slope, rows) in enumerate(table.groupby("slope", sort=False)):
        rank = np.linspace(0, 100, len(rows))
        ax.plot(rank, np.sort(rows["value"]), color=colour(k), linewidth=2, label=plain(slope))
    kinds = list(table["quantity"].unique())
    if kinds == ["reliability"]:
        ax.set_ylim(-0.02, 1.02)
    finish(ax, "percentile of subjects", ", or\n".join(texts[kind] for kind in kinds))


def _associations(ax: Axes, table: pd.DataFrame) -> None:
    y, unit = -np.arange(len(table)), (table["prior_upper"] - table["prior_lower"]) / 2
    for prefix, name, color, width in (
        ("prior_", "prior", "#cfcfcf", 12),
        ("", "posterior", colour(0), 5),
    ):
        low, high = (
            (table[prefix + end] - table["prior_median"]) / unit for end in ("lower", "upper")
        )
        ax.hlines(y, low, high, color=color, linewidth=width, label=name)
    for height, name in zip(y, table["association"], strict=True):
        ax.annotate(plain(name), (-1, height), (0, 9), textcoords="offset points")
    ax.set(yticks=[], ylim=(0.5 - len(table), 1))
    finish(ax, "95% interval, in half-widths of the prior's from its median", "")
    ax.legend(frameon=False, loc="upper right", ncols=2)


def _hazards(ax: Axes, table: pd.DataFrame) -> None:
    several = table["event"].nunique() > 1
    for k, (event, rows) in enumerate(table.groupby("event", sort=False)):
        for occurred, label in ((False, f"not {event}" if several else "censored"), (True, event)):
            own = rows[rows["occurred"] == occurred]
            face = colour(k) if occurred else "none"
            style: dict[str, Any] = {"color": colour(k), "mfc": face, "ms": 3.5, "alpha": 0.6}
            ax.plot(own["time"], own["hazard_ratio"], "o", label=plain(label), **style)
    worst = table[table["flagged"]].sort_values("chance").head(_NAMED)
    _name(ax, worst["subject"], worst["time"], worst["hazard_ratio"])
    ax.axhline(1, color=GREY, linewidth=1)
    ax.set_yscale("log")
    finish(ax, f"end of follow-up ({table.attrs['time']})", "hazard ratio from own effects")


def _influence(ax: Axes, table: pd.DataFrame) -> None:
    for k, (parameter, rows) in enumerate(table.groupby("parameter", sort=False)):
        x, y = rows["pareto_k"].clip(upper=3), rows["shift_in_sds"]
        ax.plot(x, y, "o", color=colour(k), markersize=3.5, alpha=0.6, label=plain(parameter))
    order = table["shift_in_sds"].abs().sort_values(ascending=False).index
    worst = table.loc[order].drop_duplicates("subject").head(_NAMED)
    _name(ax, worst["subject"], worst["pareto_k"].clip(upper=3), worst["shift_in_sds"])
    for sign in (-1, 1):
        ax.axhline(sign * LARGE_SHIFT, **_LIMIT)
    ax.margins(x=0.08, y=0.4)
    finish(ax, "Pareto k", "shift without the subject, in SDs")


def _shape(ax: Axes, table: pd.DataFrame) -> None:
    for k, (quantity, rows) in enumerate(table.groupby("quantity", sort=False)):
        x = rows["expected"]
        ax.fill_between(x, rows["lower"] - x, rows["upper"] - x, color=colour(k), alpha=0.1, lw=0)
        ax.plot(x, rows["observed"] - x, color=colour(k), linewidth=2, label=plain(quantity))
    ax.axhline(0, color=GREY, linewidth=1)
    finish(ax, "expected normal score", "observed less expected")


def _name(ax: Axes, subjects: pd.Series, x: pd.Series, y: pd.Series) -> None:
    for subject, *point in zip(subjects, x, y, strict=True):
        ax.annotate(
            plain(subject), (point[0], point[1]), (4, 3), textcoords="offset points", size=8
        )


_PICTURES: dict[str, Callable[[Axes, pd.DataFrame], None]] = {
    "convergence": _convergence,
    "trajectory": _trajectory,
    "slopes": _slopes,
    "associations": _associations,
    "hazards": _hazards,
    "influence": _influence,
    "shape": _shape,
}
