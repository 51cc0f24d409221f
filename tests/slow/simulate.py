"""Trials drawn from the slow version of the model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from . import families
from .density import by_outcome, effect_laws, effect_names, trajectory_at
from .hazards import Hazard
from .people import read_people

# Cells of the hazard's grid, which are narrower near zero. The hazard is flat within each.
CELLS = 2000


def simulate(
    model: Any, values: Mapping, n: int, times: Sequence[float], rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Visits at ``times`` until the first event, for two arms followed to the last of them.

    The subjects' ``status`` is the name of the event or ``"none"``, and ``time`` is when it came.
    """
    subjects = pd.DataFrame({"id": np.arange(n), "arm": np.resize(["a", "b"], n)})
    effects = np.empty((len(effect_names(model, values)), n))
    for members, law in effect_laws(model, values):
        effects[members] = law.rvs(n, random_state=rng).T
    visits = subjects.merge(pd.DataFrame({"t": np.array(times, float)}), how="cross")
    for outcome in model.outcomes:
        own = by_outcome(model, values, effects[:, visits["id"]])[outcome.name]
        mean = trajectory_at(outcome, values, visits, own)
        drawn = families.distribution(outcome, values, visits, mean).rvs(random_state=rng)
        visits[outcome.response] = np.clip(drawn, *families.limits(outcome, visits))

    end = float(times[-1])
    knots = [knot for event in model.events for knot in event.knots or ()]
    grid = np.union1d(end * np.linspace(0, 1, CELLS + 1) ** 3, [*times, *knots])
    middles, widths = (grid[1:] + grid[:-1]) / 2, np.diff(grid)
    means = {outcome.name: visits[outcome.response].mean() for outcome in model.outcomes}
    time, status = np.full(n, end), np.full(n, "none", object)
    for k, person in enumerate(read_people(model, visits, subjects)):
        own = by_outcome(model, values, effects[:, k])
        for event in model.events:
            edges = [0.0, *(event.knots or ()), end]
            rate = Hazard(model, event, values, edges, means, person, own)(middles)
            spent = np.append(0, np.cumsum(rate * widths))
            when = np.interp(rng.exponential(), spent, grid, right=np.inf)
            if when < time[k]:
                time[k], status[k] = when, event.name
    return visits[visits["t"] <= time[visits["id"]]], subjects.assign(time=time, status=status)
