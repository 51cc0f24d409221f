"""Population averages, by brute force over many subjects who attend every planned visit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from . import families
from .density import Density, by_outcome, effect_blocks, trajectory_at
from .hazards import Hazard
from .people import Person, competing
from .trial import SCHEDULE

POINTS, CELLS = 4096, 100


def spread_effects(model: Any, values: Mapping) -> np.ndarray:
    """Effects (effect, point) spread evenly over their law."""
    blocks = effect_blocks(model, values)
    q = sum(len(members) for members, _, _ in blocks)
    chances = stats.qmc.Sobol(q + len(blocks), rng=1).random(POINTS).T
    effects = np.empty((q, POINTS))
    for (members, sd, correlation), mixing in zip(blocks, chances[q:], strict=True):
        root = np.linalg.cholesky(correlation * np.outer(sd, sd))
        effects[members] = root @ stats.norm.ppf(chances[members])
        if model.effects == "student_t":
            df = values[f"{model.outcomes[0].name}.random_df.df"]
            effects[members] *= np.sqrt((df - 2) / stats.chi2.ppf(mixing, df))
    return effects


class Cohort:
    """Subjects who share the covariates in ``row``, followed until ``end``.

    Attributes
    ----------
    mean
        Each one's expected first outcome at the end.
    incidence
        For each event, each one's chance of it before any event that competes with it.
    """

    def __init__(
        self, density: Density, values: Mapping, effects: np.ndarray, row: dict, end: float
    ) -> None:
        self._density, self._values, self._row, self._end = density, values, row, end
        model, rng = density.model, np.random.default_rng(row["id"])
        self._outcome = outcome = model.outcomes[0]
        own = by_outcome(model, values, effects)[outcome.name]

        def law(time: float) -> tuple[Any, pd.DataFrame]:
            rows = pd.DataFrame(row | {"t": time}, index=range(POINTS))
            mean = trajectory_at(outcome, values, rows, own)
            return families.distribution(outcome, values, rows, mean), rows

        last, rows = law(end)
        self.mean = last.mean() / families.option(outcome.trials, rows, 1)

        # Under delayed entry, nothing is recorded before the start of risk.
        start = density.edges(model.events[0])[0]
        self._times = np.array([time for time in SCHEDULE if start <= time < end])
        recorded = np.zeros((len(self._times), POINTS))
        if any(link.kind == "last_observed" for link in model.events[0].links):
            for k, (known, rows) in enumerate(map(law, self._times)):
                recorded[k] = np.clip(known.rvs(random_state=rng), *families.limits(outcome, rows))

        self.incidence = {}
        for event in {event.schedule: event for event in model.events}.values():
            self.incidence |= self._follow(competing(model, event), np.vstack([effects, recorded]))

    def _follow(self, events: list, inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Hazards are flat within cells, and their logs linear in the effects and the values."""
        basis = np.eye(len(inputs) + 1, len(inputs), -1)
        hazards = [[self._hazard(event, unit) for unit in basis] for event in events]
        start = self._density.edges(events[0])[0]
        breaks = [t for own in hazards for t in own[0].breaks if start < t < self._end]
        grid = np.union1d(start + (self._end - start) * np.linspace(0, 1, CELLS) ** 3, breaks)
        logs = np.log([[hazard((grid[1:] + grid[:-1]) / 2) for hazard in own] for own in hazards])
        logs = logs[:, :1] + inputs.T @ (logs[:, 1:] - logs[:, :1])
        steps = np.exp(np.clip(logs, -50, 50)) * np.diff(grid)
        total = steps.sum(axis=0)
        falls = -np.diff(np.exp(-total.cumsum(axis=1)), prepend=1)
        chances = (steps * (falls / total)).sum(axis=2)
        return {event.name: chance for event, chance in zip(events, chances, strict=True)}

    def _hazard(self, event: Any, inputs: np.ndarray) -> Hazard:
        density, (effects, recorded) = self._density, np.split(inputs, [-len(self._times)])
        visits = {"t": self._times, self._outcome.response: recorded}
        visits |= {name: np.full(len(recorded), self._row[name]) for name in density.model.steps}
        person = Person([self._row], dict.fromkeys(density.rows, visits))
        own = by_outcome(density.model, self._values, effects)
        edges = density.edges(event)
        return Hazard(density.model, event, self._values, edges, density.means, person, own)


def cohorts(density: Density, values: Mapping, at: Mapping, end: float) -> list[Cohort]:
    """One for each of the coarse trial's four equally common patterns. Arms alternate."""
    effects = spread_effects(density.model, values)
    return [Cohort(density, values, effects, p.row | dict(at), end) for p in density.people[:4]]
