"""Pictures of treatment effects: means over time, contrasts side by side, and tipping points."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jm_bayes.errors import InputError
from jm_bayes.plots.style import GREY, band, colour, finish, new_axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NUMBERS = ("estimate", "lower", "upper")
_QUANTITIES = {"mean": "had nobody left", "remaining": "those who remain", "change": "change"}


def population_means(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The table of ``Fit.population_means``. Those who remain are dashed, with no band."""
    _require(table, ("quantity", "of", "time"), "population_means")
    ax, both = new_axes(ax), table["quantity"].nunique() > 1
    groups = table.groupby("group", sort=False) if "group" in table else [(None, table)]
    for k, (group, rows) in enumerate(groups):
        for quantity, curve in rows.sort_values("time").groupby("quantity"):
            names = [] if group is None else [plain(group)]
            label = ", ".join([*names, _QUANTITIES[str(quantity)]])
            if quantity == "remaining" and both:
                ax.plot(curve["time"], curve["estimate"], "--", color=colour(k), label=label)
            else:
                band(ax, curve["time"], *(curve[name] for name in _NUMBERS), color=colour(k))
                ax.lines[-1].set(label=label, marker="o" if len(curve) <= 12 else "", markersize=4)
    _caption(ax, table)
    return finish(ax, "time", table["of"].iloc[0])


def contrasts(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The rows of ``Fit.contrast``, ``sensitivity`` or ``ancova``, each with its 95% interval."""
    _require(table, ("arm", "reference", "time"), "contrast")
    keys = [name for name in ("quantity", "arm", "time", "model", "assumption") if name in table]
    varying = [name for name in keys if table[name].nunique() > 1] or keys[-1:]
    table = table.iloc[np.lexsort([pd.factorize(table[name])[0] for name in reversed(keys)])]
    ax, rows = new_axes(ax, (7.0, 1.4 + 0.32 * len(table))), np.arange(len(table))
    colours = [colour(k) for k in table.groupby(varying[:-1] or rows * 0, sort=False).ngroup()]
    ax.axvline(0, color=GREY, linewidth=1)
    ax.hlines(rows, table["lower"], table["upper"], colors=colours, linewidth=2)
    ax.scatter(table["estimate"], rows, c=colours, zorder=3)
    cells = [("time " if name == "time" else "") + table[name].map(plain) for name in varying]
    ax.set_yticks(rows, [", ".join(row) for row in zip(*cells, strict=True)])
    ax.set_ylim(len(table) - 0.4, -0.6)
    _caption(ax, table)
    what = (
        ""
        if "quantity" not in table or "quantity" in varying
        else f"{table['of'].iloc[0]} ({table['quantity'].iloc[0]}), "
    )
    when = "" if "time" in varying else f" at time {table['time'].iloc[0]:g}"
    return finish(ax, f"{what}{_versus(table)}{when}", "")


def tipping_point(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The table of ``Fit.tipping_point``: the effect and its 95% interval against the shift."""
    _require(table, ("arm", "reference", "delta", "reference_delta", "tipping"), "tipping_point")
    ax, curves = new_axes(ax), table.groupby(["arm", "reference_delta"], sort=False)
    ax.axhline(0, color=GREY, linewidth=1)
    for k, ((arm, shift), rows) in enumerate(curves):
        point, parts = rows.loc[rows["tipping"], "delta"], []
        if table["arm"].nunique() > 1:
            parts.append(plain(arm))
        if table["reference_delta"].any():
            parts.append(f"reference shifted by {shift:g}")
        parts.append(f"tips at {point.iloc[0]:.3g}" if len(point) else "does not tip")
        band(ax, rows["delta"], *(rows[name] for name in _NUMBERS), color=colour(k))
        ax.lines[-1].set_label(", ".join(parts))
        for delta in point:
            ax.axvline(delta, color=colour(k), linestyle=":", linewidth=1.2)
            ax.plot(delta, 0, "o", color=colour(k))
    _caption(ax, table)
    shifted = table["arm"].iloc[0] if table["arm"].nunique() == 1 else "the arm"
    return finish(ax, f"shift after dropout in {shifted}", _versus(table))


def _versus(table: pd.DataFrame) -> str:
    arm = table["arm"].iloc[0] if table["arm"].nunique() == 1 else "arm"
    names = [
        f"{name:g}" if isinstance(name, float) else name
        for name in (arm, table["reference"].iloc[0])
    ]
    return " \N{MINUS SIGN} ".join(map(str, names))


def _caption(ax: Axes, table: pd.DataFrame) -> None:
    notes = [note for note in table.get("note", pd.Series()).dropna().unique() if note]
    ax.set_title(plain("\n".join(notes)), loc="left", fontsize="small", color=GREY)


def _require(table: pd.DataFrame, columns: tuple[str, ...], source: str) -> None:
    if not isinstance(table, pd.DataFrame) or table.empty or {*columns, *_NUMBERS} - set(table):
        raise InputError(f"This plot takes rows of the table that {source!r} returns.")
