"""Subjects one by one: their measurements, and their hazards."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError
from jm_bayes.plots.curves import TIMES
from jm_bayes.plots.style import GREY, band, colour, finish, new_axes, plain
from jm_bayes.posterior.outcomes import choose_outcome
from jm_bayes.posterior.population import Population, choose_events
from jm_bayes.posterior.summary import describe
from jm_bayes.posterior.survival.conditional import find_subjects, subject_survival
from jm_bayes.posterior.survival.marginal import marginal_survival
from jm_bayes.posterior.survival.question import hazard_columns
from jm_bayes.posterior.treatment.means import had_nobody_left, mean_columns
from jm_bayes.results.record import Record
from jm_bayes.simulation.grid import observed_links

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS = 400
_MOST_LINES = 300
_DEFAULT_SUBJECTS = 6


def trajectories(
    record: Record,
    *,
    outcome: str | None = None,
    by: str | None = None,
    subjects: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Subjects' measurements, under the fitted population mean and its 95% band.

    The mean is that of everyone, had nobody left. When dropout is informative it parts from the
    measurements of those who stay. It is left out if a covariate of the mean changes with time.

    Parameters
    ----------
    outcome
        Its name, if the model has several.
    by
        A subjects' column, whose groups each get a colour and a mean.
    subjects
        The ids whose measurements are drawn. The default is up to 300, evenly spaced.
    """
    from matplotlib.collections import LineCollection

    study, k = record.study, choose_outcome(record, outcome)
    encoded, population = record.encoding.outcomes[k], Population.of(study, by)
    who = (
        _spread(len(study), _MOST_LINES) if subjects is None else find_subjects(study.ids, subjects)
    )
    shown, ax = study.take(who).outcomes[k], new_axes(ax)
    # A binomial mean is a share of the trials.
    values = (
        shown.value / encoded.context(record.parameters, record.flat_theta[0], shown.frame).trials
    )
    lines = np.split(
        np.column_stack([shown.time, values]), np.searchsorted(shown.subject, range(1, len(who)))
    )
    shades = np.array([GREY if by is None else colour(g) for g in population.group[who]])
    alpha = float(np.clip(2.5 / np.sqrt(len(who)), 0.14, 0.8))
    ax.add_collection(LineCollection(lines, colors=shades.tolist(), linewidths=0.7, alpha=alpha))
    ax.scatter(shown.time, values, s=4, c=shades[shown.subject].tolist(), alpha=alpha, linewidths=0)

    if set(mean_columns(record, k)) <= set(study.subjects):
        times = np.unique(study.outcomes[k].time)
        if record.spec.time not in encoded.fixed.factors | encoded.random.factors:
            times = np.linspace(times[0], times[-1], TIMES)
        theta = record.flat_theta[record.thin(_DRAWS).ravel()]
        mean = describe(had_nobody_left(record, k, population, times, theta))
        whole = "Population mean" + ", had nobody left" * bool(record.spec.events)
        for g, level in enumerate(population.levels.tolist()):
            drawn = (mean[name][g] for name in ("estimate", "lower", "upper"))
            band(ax, times, *drawn, color=colour(g), label=whole if by is None else level)
        if by is not None:
            ax.set_title(whole, loc="left", fontsize="medium")
    elif by is not None:
        for g, level in enumerate(population.levels.tolist()):
            ax.plot([], [], color=colour(g), label=plain(level))
    return finish(ax, record.spec.time, encoded.name, by)


def subject_hazards(
    record: Record,
    subjects: ArrayLike | None = None,
    *,
    event: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Some subjects' hazards while they were followed, beside the population's, on a log scale.

    Each line is a posterior median. It ends in a cross if the event came, and a circle if not.

    Parameters
    ----------
    subjects
        Their ids. The default is six, from the lowest hazard to the highest.
    event
        As for ``subject_survival``.
    """
    study, events = record.study, choose_events(record.encoding, event)
    process, edges = events[0].process, events[0].edges
    follow_up = study.follow_up[process]
    who = _range_of_risk(record, event) if subjects is None else find_subjects(study.ids, subjects)
    if len(who) > _MOST_LINES:
        raise InputError(f"{len(who)} subjects are too many to draw. The limit is {_MOST_LINES}.")
    grid, ax = np.linspace(edges[0], edges[-1], 2 * TIMES), new_axes(ax)
    ends = np.minimum(follow_up.end[who], edges[-1])
    times = np.union1d(grid, ends)
    hazards = _median_hazards(record, times, who, event)
    for k, (subject, hazard, end) in enumerate(zip(who, hazards, ends, strict=True)):
        followed = (times >= follow_up.entry[subject]) & (times <= end)
        came = follow_up.cause[subject] in [item.cause for item in events]
        label = plain(study.ids[subject]) if len(who) <= 12 else None
        ax.plot(times[followed], hazard[followed], color=colour(k), linewidth=1.4, label=label)
        ax.plot(end, hazard[times == end], "x" if came else "o", color=colour(k), mfc="white")

    steady = set(hazard_columns(record, process)) <= set(study.subjects)
    if steady and not any(observed_links(record.encoding, process)):
        curves = marginal_survival(record, grid, event=event, draws=_DRAWS)
        each = curves.get("cause_hazard", curves["hazard"].expand_dims("event"))
        mean = each.sum("event", skipna=False).mean(["chain", "draw"], skipna=False)
        ax.plot(grid, mean, color="black", linestyle="--", linewidth=1.8, label="Population")
    ax.set_yscale("log")
    y = f"Hazard of {' or '.join(item.name for item in events)}"
    return finish(ax, record.spec.time, y, record.spec.subject)


def _median_hazards(record: Record, times: NDArray, who: NDArray, event: str | None) -> NDArray:
    own = subject_survival(record, times, subjects=record.study.ids[who], event=event, draws=_DRAWS)
    return np.median(own["conditional_hazard"].to_numpy(), axis=(0, 1))


def _range_of_risk(record: Record, event: str | None) -> NDArray:
    """Subjects spread over the hazard at a time when most are still followed."""
    follow_up = record.study.follow_up[choose_events(record.encoding, event)[0].process]
    time = np.quantile(follow_up.end, 0.25, method="lower")
    followed = np.flatnonzero((follow_up.entry <= time) & (follow_up.end >= time))
    followed = followed[_spread(len(followed), _MOST_LINES)]
    ranked = followed[np.argsort(_median_hazards(record, np.array([time]), followed, event)[:, 0])]
    return ranked[_spread(len(ranked), _DEFAULT_SUBJECTS)]


def _spread(count: int, most: int) -> NDArray:
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.int64))
