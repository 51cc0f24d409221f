"""A comparison of models."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jm_bayes.errors import InputError
from jm_bayes.plots.style import GREY, colour, new_axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Z = 1.96


def comparison(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each model's elpd less the best one's, and its two parts, with 95% intervals.

    Parameters
    ----------
    table
        The result of ``compare``.
    ax
        Where to draw. The default is a new figure.
    """
    if not isinstance(table, pd.DataFrame) or "event_diff" not in table:
        raise InputError("This plot takes the table that jm.compare returns.")
    ax = new_axes(ax, (7.5, 1.6 + 0.6 * len(table)))
    rows = np.arange(len(table))
    ax.axvline(0, color=GREY, linewidth=1, linestyle="--")
    series = [("whole subject", "elpd_diff", "dse", "black", 2.0)]
    if table["event_elpd"].any():
        series += [
            ("outcomes", "outcome_diff", "outcome_dse", colour(0), 1.2),
            ("events given outcomes", "event_diff", "event_dse", colour(1), 1.2),
        ]
    for k, (label, change, error, color, width) in enumerate(series):
        ax.errorbar(
            table[change],
            rows + 0.2 * (k - (len(series) - 1) / 2),
            xerr=_Z * table[error],
            fmt="o",
            color=color,
            linewidth=width,
            markersize=3 * width,
            label=label,
        )
    labels = [
        f"{plain(name)}\nweight {row['weight']:.2f}{', has warnings' * bool(row['warning'])}"
        for name, row in table.iterrows()
    ]
    ax.set_yticks(rows, labels)
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.grid(visible=False, axis="y")
    ax.set_xlabel("elpd less that of the best model, with 95% interval")
    if len(series) > 1:
        ax.legend(frameon=False, ncols=3, loc="lower right", bbox_to_anchor=(1, 1))
    return ax
