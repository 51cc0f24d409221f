"""Pictures of predictions for subjects, and of how well they are calibrated."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jm_bayes.errors import InputError
from jm_bayes.plots.style import GREY, band, colour, finish, new_axes, new_panels, plain
from jm_bayes.posterior.prediction.evaluation import Evaluation
from jm_bayes.posterior.prediction.updates import Updates

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def prediction_updates(updates: Updates, axes: Any = None) -> Any:
    """One subject's predictions as visits arrive, from ``Fit.predict_updates``.

    There is a column for each landmark, with a row for each outcome and a last one for events.
    Filled points are the measurements that a prediction uses, and open ones come later.

    Returns
    -------
    ndarray
        The Axes (row, column): ``axes`` if given.
    """
    landmarks, outcomes = updates.survival.landmark.unique(), updates.trajectory.outcome.unique()
    shape = (len(outcomes) + 1, len(landmarks))
    if axes is None:
        axes = new_panels(*shape, (1.5 + 2.6 * shape[1], 0.9 + 2.3 * shape[0]))
        axes[0, 0].figure.suptitle(plain(f"Subject {updates.subject}"))
    if np.size(axes) != shape[0] * shape[1]:
        raise InputError(f"'axes' must have {shape[0]} rows and {shape[1]} columns.")
    axes = np.reshape(axes, shape)
    for column, landmark in zip(axes.T, landmarks, strict=True):
        courses = updates.trajectory[updates.trajectory.landmark == landmark]
        for ax, name in zip(column, outcomes, strict=False):
            measured = updates.measurements[updates.measurements.outcome == name]
            _course(ax, courses[courses.outcome == name], measured, landmark)
        _chances(column[-1], updates.survival[updates.survival.landmark == landmark])
        column[0].set_title(plain(f"At {updates.time} {landmark:.3g}"), fontsize="medium")
        column[-1].set_xlabel(plain(updates.time))
        for ax, first in zip(column, axes[:, 0], strict=True):
            ax.axvline(landmark, color=GREY, linestyle=":", linewidth=1)
            if ax is not first:
                ax.sharey(first)
                ax.tick_params(labelleft=False)
            if ax is not axes[0, 0]:
                ax.sharex(axes[0, 0])
    for ax, label in zip(axes[:, 0], [*outcomes, "Probability"], strict=True):
        ax.set_ylabel(plain(label))
        ax.autoscale()
    axes[-1, 0].set_ylim(-0.02, 1.02)
    axes[-1, -1].legend(frameon=False, fontsize="small")
    return axes


def _course(ax: Axes, course: pd.DataFrame, measured: pd.DataFrame, landmark: float) -> None:
    band(ax, course.time, course.estimate, course.lower, course.upper)
    measured = measured[measured.time <= course.time.max()]
    used = measured.time <= landmark
    ax.plot(measured.time[used], measured.value[used], "o", color="black", markersize=4)
    ax.plot(measured.time[~used], measured.value[~used], "o", color=GREY, markersize=4, mfc="none")


def _chances(ax: Axes, table: pd.DataFrame) -> None:
    curves = [("Event-free", table[table.quantity == "survival"])]
    if "event" in table:
        curves += [(str(name), rows) for name, rows in table.groupby("event", sort=False)]
    for k, (name, rows) in enumerate(curves, start=1):
        band(ax, rows.time, rows.estimate, rows.lower, rows.upper, color=colour(k), label=name)


def calibration(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Observed against predicted risk in groups of subjects, with 95% intervals.

    Points above the diagonal are groups whose risk is underestimated.
    """
    ax, table = new_axes(ax, (5.2, 5.2)), evaluation.calibration
    top = min(1.0, 1.05 * max(table.upper.max(), table.predicted.max()))
    ax.plot([0, top], [0, top], color=GREY, linestyle="--", linewidth=1)
    several = table.event.nunique() > 1
    for k, (name, rows) in enumerate(table.groupby("event", sort=False)):
        ax.vlines(rows.predicted, rows.lower, rows.upper, color=colour(k), alpha=0.6)
        label = plain(name) if several else None
        ax.plot(rows.predicted, rows.observed, "o", color=colour(k), label=label, clip_on=False)
    window = f"Events after {evaluation.landmark:g}, up to {evaluation.horizon:g}"
    ax.set(xlim=(0, top), ylim=(0, top), aspect="equal", title=f"{window} ({evaluation.kind})")
    return finish(ax, "Predicted risk", "Observed risk")
