"""Whole studies, simulated from a plan with new random effects.

Given the effects, every planned visit's value is drawn first. A hazard reads only earlier values,
so drawing the events next, and then dropping the later visits, is the same as going visit by visit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.design.encoding import Encoding
from jm_bayes.design.trajectory import padded
from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.likelihood.sampling import new_effects
from jm_bayes.simulation.events import Crossing, accurate_cuts, exact_times, find_cells
from jm_bayes.simulation.grid import HazardGrid
from jm_bayes.simulation.outcomes import draw_outcomes
from jm_bayes.simulation.recording import record_dropout, record_timed
from jm_bayes.tables.study import FollowUp, Periods, Study

_CHUNK = 4096  # subjects


@dataclass(frozen=True)
class Replicates:
    """Studies that share a plan.

    Attributes
    ----------
    values, attended
        For each outcome, shaped (draw, planned visit).
    follow_up
        For each process, with ``left``, ``right`` and ``cause`` shaped (draw, subject).
    """

    plan: Study
    values: tuple[NDArray, ...]
    attended: tuple[NDArray, ...]
    follow_up: tuple[FollowUp, ...] = ()

    def study(self, draw: int) -> Study:
        """One of them, with the attended visits alone."""
        outcomes = tuple(
            replace(visits, value=values[draw]).rows(attended[draw])
            for visits, values, attended in zip(
                self.plan.outcomes, self.values, self.attended, strict=True
            )
        )
        follow_up = tuple(
            replace(f, left=f.left[draw], right=f.right[draw], cause=f.cause[draw])
            for f in self.follow_up
        )
        return replace(self.plan, outcomes=outcomes, follow_up=follow_up)


def replicate(
    encoding: Encoding,
    plan: Study,
    theta: NDArray,
    rng: np.random.Generator,
    *,
    effects: NDArray | None = None,
    cuts: NDArray | None = None,
    inspected: Sequence[float] | None = None,
) -> Replicates:
    """A study for each row of theta. It holds draws x subjects x visits, so give it chunks.

    Parameters
    ----------
    effects
        Shaped (draw, effect, subject). The default is new ones.
    cuts
        Without them, event times are exact, at the cost of a search for each draw. With them, an
        event is exactly placed among these times, the visits and the end of follow-up, and is
        interpolated in between.
    inspected
        For each timed cause, the share of its events that are interval-censored. The default is
        all of them if the model has an ``after`` column.
    """
    effects = new_effects(encoding, theta, len(plan), rng) if effects is None else effects
    values = draw_outcomes(encoding, plan, theta, effects, rng)
    drawn = Replicates(plan, values, tuple(np.ones(v.shape, bool) for v in values))
    features, groups = encoding.parameters.features(theta), encoding.spec.processes
    timed = dropout = None
    # Dropout goes first, since it stops the values that a timed event's hazard may read.
    for process, (event, *_) in reversed(list(enumerate(groups))):
        times = _latent_times(encoding, drawn, process, features, effects, cuts, rng)
        time, cause = times.min(axis=0), times.argmin(axis=0)
        attended = tuple(
            came & ((v.planned if event.schedule else v.time) < time[:, v.subject])
            for v, came in zip(plan.outcomes, drawn.attended, strict=True)
        )
        drawn = replace(drawn, attended=attended)
        if event.schedule:
            dropout = np.array(event.schedule), time, cause
        else:
            shares = inspected or [float(event.after is not None)] * len(times)
            timed = record_timed(plan, time, cause, rng.random(time.shape) < np.take(shares, cause))
    follow_up = [] if timed is None else [timed]
    if dropout is not None:
        follow_up.append(record_dropout(plan, *dropout, drawn.attended, timed))
    return replace(drawn, follow_up=tuple(follow_up))


def simulate_study(
    encoding: Encoding,
    plan: Study,
    theta: NDArray,
    rng: np.random.Generator,
    *,
    effects: NDArray | None = None,
    inspected: Sequence[float] | None = None,
) -> Study:
    """One study of any size with exact event times, for theta (parameter,).

    ``effects`` is shaped (effect, subject). The default is new ones.
    """
    parts, starts = [], range(0, len(plan), _CHUNK)
    for first in starts:
        chosen = np.arange(first, min(first + _CHUNK, len(plan)))
        own = None if effects is None else effects[None][..., chosen]
        part = plan.take(chosen)
        parts.append(
            replicate(encoding, part, theta[None], rng, effects=own, inspected=inspected).study(0)
        )
    outcomes = tuple(
        replace(
            same[0],
            subject=np.concatenate([v.subject + s for v, s in zip(same, starts, strict=True)]),
            frame=pd.concat([v.frame for v in same], ignore_index=True),
            **_joined(same, "time", "planned", "value"),
        )
        for same in zip(*(part.outcomes for part in parts), strict=True)
    )
    follow_up = tuple(
        FollowUp(**_joined(same, "entry", "left", "right", "cause", "limit"))
        for same in zip(*(part.follow_up for part in parts), strict=True)
    )
    periods = plan.periods
    if periods is not None:
        kept = periods.start < follow_up[0].end[periods.subject]
        kept |= np.diff(periods.subject, prepend=-1) > 0
        frame = periods.frame[kept].reset_index(drop=True)
        periods = Periods(periods.subject[kept], periods.start[kept], frame)
    return replace(plan, outcomes=outcomes, follow_up=follow_up, periods=periods, dropped={})


def _joined(parts: Sequence[object], *names: str) -> dict:
    return {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}


def _latent_times(
    encoding: Encoding,
    drawn: Replicates,
    process: int,
    features: NDArray,
    effects: NDArray,
    cuts: NDArray | None,
    rng: np.random.Generator,
) -> NDArray:
    """When each cause would come (cause, draw, subject); infinity if not within follow-up."""
    plan, events = drawn.plan, encoding.process(process)
    if cuts is None:
        edges = accurate_cuts(encoding, plan, process)
    else:
        everyone, planned = np.arange(len(plan)), events[0].spec.schedule is not None
        visits = [
            padded(v.subject, v.planned if planned else v.time, everyone) for v in plan.outcomes
        ]
        shared = np.concatenate([cuts, encoding.spec.processes[-1][0].schedule or ()])
        edges = np.vstack([np.repeat(shared[:, None], len(plan), axis=1), *visits])
    grid = HazardGrid(encoding, plan, process, edges)
    increments = grid.increments(features, effects, drawn.values, drawn.attended)
    target = rng.standard_exponential((len(events), len(features), len(plan)))
    crossing = find_cells(grid.edges, increments, target)
    times = crossing.times
    for draw in range(len(features) if cuts is None else 0):
        hazards = Hazards(encoding, drawn.study(draw), process)
        for cause in range(len(events)):
            own = Crossing(*(part[cause, draw] for part in crossing))
            times[cause, draw] = exact_times(hazards, cause, features[draw], effects[draw], own)
    return times
