"""Pictures of subjects' effects, their prediction lines, and the variance between them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.plots.style import GREY, band, colour, finish, new_axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 40  # subjects on an axis
_MOST_BANDS = 7
_LABELS = {
    "variance": "variance between subjects",
    "fanning": "change in the variance between subjects",
    "between": "variance between subjects",
    "within": "variance within subjects",
    "vpc": "share of the variance between subjects",
}


def subject_effects(effects: pd.DataFrame, term: str | None = None, ax: Axes | None = None) -> Axes:
    """One random effect for each subject, in rising order, with 95% intervals.

    ``effects`` is from ``Fit.subject_effects``. ``term`` defaults to the first; with several
    outcomes it is written ``outcome.term``.
    """
    name, rows = _effect(effects, term, 0)
    rows, ax = rows.sort_values("estimate"), new_axes(ax)
    rank = np.arange(1, len(rows) + 1)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.vlines(rank, rows["lower"], rows["upper"], color=colour(0), alpha=0.45, linewidth=1.2)
    ax.plot(rank, rows["estimate"], "o", color=colour(0), markersize=_size(len(rows)))
    if named := len(rows) <= _MOST_NAMED:
        ax.set_xticks(rank, [plain(subject) for subject in rows.index], rotation=90)
    return finish(ax, "subject" if named else "rank of subject", f"effect on {name}")


def intercepts_and_slopes(
    effects: pd.DataFrame, x: str | None = None, y: str | None = None, ax: Axes | None = None
) -> Axes:
    """One random effect against another, with a cross of 95% intervals for each subject.

    ``effects`` is from ``Fit.subject_effects``. ``x`` and ``y`` default to the first two terms.
    """
    (x_name, across), (y_name, up) = _effect(effects, x, 0), _effect(effects, y, 1)
    up, ax = up.reindex(across.index), new_axes(ax, (6.0, 5.0))
    style: dict[str, Any] = {"color": colour(0), "alpha": _faint(len(up)) / 2, "linewidth": 1}
    ax.axhline(0, color=GREY, linewidth=1)
    ax.axvline(0, color=GREY, linewidth=1)
    ax.hlines(up["estimate"], across["lower"], across["upper"], **style)
    ax.vlines(across["estimate"], up["lower"], up["upper"], **style)
    ax.plot(across["estimate"], up["estimate"], "o", color=colour(0), markersize=_size(len(up)))
    return finish(ax, f"effect on {x_name}", f"effect on {y_name}")


def subject_lines(lines: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each subject's line from ``Fit.subject_lines``. Up to seven get intervals and their data."""
    from matplotlib.collections import LineCollection

    ax, subjects = new_axes(ax), lines.sort_values("time").groupby("subject")
    if subjects.ngroups <= _MOST_BANDS:
        for k, (subject, own) in enumerate(subjects):
            interval = own["estimate"], own["lower"], own["upper"]
            band(ax, own["time"], *interval, color=colour(k), label=subject)
            if "observed" in own:
                ax.plot(own["time"], own["observed"], "o", color=colour(k), markersize=4)
    else:
        paths = [own.to_numpy() for _, own in subjects[["time", "estimate"]]]
        ax.add_collection(LineCollection(paths, color=colour(0), alpha=_faint(len(paths))))
        ax.autoscale_view()
    return finish(
        ax, lines.attrs.get("time", "time"), lines.attrs.get("outcome", "mean"), "subject"
    )


def variance(table: pd.DataFrame, quantity: str | None = None, ax: Axes | None = None) -> Axes:
    """A quantity from ``Fit.between_variance`` or ``Fit.variance_partition``, with its interval.

    The default is the variance partition coefficient if the table has it, and else the variance.
    """
    known = list(table["quantity"].unique())
    quantity = quantity or ("vpc" if "vpc" in known else known[0])
    if quantity not in known:
        raise InputError(f"The table has no quantity {quantity!r}. {suggest(quantity, known)}")
    rows, ax = table[table["quantity"] == quantity].sort_values("time"), new_axes(ax)
    band(ax, rows["time"], rows["estimate"], rows["lower"], rows["upper"])
    if quantity == "fanning":
        ax.axhline(0, color=GREY, linewidth=1)
    else:
        ax.set_ylim(0, 1 if quantity == "vpc" else None)
    return finish(ax, table.attrs.get("time", "time"), _LABELS[quantity])


def _effect(effects: pd.DataFrame, term: str | None, default: int) -> tuple[str, pd.DataFrame]:
    several = effects["outcome"].nunique() > 1
    names = effects["outcome"] + "." + effects["term"] if several else effects["term"]
    known = list(names.unique())
    if term is None and default >= len(known):
        raise InputError(f"This plot needs two random effects, and has only {first_few(known)}.")
    if term is not None and term not in known:
        raise InputError(f"There is no random effect {term!r}. {suggest(term, known)}")
    name = known[default] if term is None else term
    return name, effects[names == name].set_index("subject")


def _size(count: int) -> float:
    return 5.0 if count <= _MOST_NAMED else 2.5


def _faint(count: int) -> float:
    return float(np.clip(4 / np.sqrt(count), 0.05, 0.8))
