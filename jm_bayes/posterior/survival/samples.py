"""Survival averaged over subjects: the study's own, or simulated ones with simulated values."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.likelihood.sampling import new_effects
from jm_bayes.posterior.population import Patterns, Population
from jm_bayes.posterior.survival.paths import Curves, Paths, blocks, time_grid
from jm_bayes.results.record import Record
from jm_bayes.simulation.grid import HazardGrid
from jm_bayes.simulation.outcomes import draw_outcomes
from jm_bayes.simulation.plan import Planner, follow_until
from jm_bayes.tables.study import Study

_SUBJECTS, _DRAWS = 128, 500  # at once
_PLANNED = 500  # subjects in a simulated trial
_TRIALS_EACH, _TRIALS_IN_ALL = 4, 400  # at least


def own_curves(
    record: Record,
    hazards: Hazards,
    rows: NDArray,
    subjects: NDArray,
    start: NDArray,
    times: NDArray,
    seed: int,
) -> Iterator[tuple[slice, slice, NDArray, NDArray]]:
    """``Paths.own`` at the subjects' sampled effects, for slices of ``rows`` and ``subjects``."""
    # The slices do not depend on the times, so that effects drawn afresh do not either.
    for some in blocks(len(subjects), 1, _SUBJECTS):
        paths = Paths.build(hazards, subjects[some], start[some], times)
        for run in blocks(len(rows), 1, _DRAWS):
            effects = record.effects_at(rows[run], subjects[some], seed * 2**32 + some.start)
            features = record.features[rows[run]]
            for few in blocks(len(effects), paths.size):
                cumulative, hazard = paths.own(features[few], effects[few])
                first = run.start + few.start
                yield slice(first, first + len(cumulative)), some, cumulative, hazard


def over_subjects(
    record: Record,
    hazards: Hazards,
    rows: NDArray,
    population: Population,
    start: float,
    times: NDArray,
    seed: int,
) -> Curves:
    """The mean of the subjects' own curves in each group."""
    n, groups = len(population.group), np.arange(len(population.levels))[:, None]
    shares = (population.group == groups) / np.bincount(population.group)[:, None]
    causes = len(hazards.encoding.process(hazards.process))
    sums = np.zeros((1 + causes, len(rows), len(groups), len(times)))
    everyone = own_curves(record, hazards, rows, np.arange(n), np.full(n, start), times, seed)
    for run, some, cumulative, hazard in everyone:
        survival = np.exp(-cumulative)
        sums[0, run] += shares[:, some] @ survival
        sums[1:, run] += shares[:, some] @ (hazard * survival)
    return Curves(sums[0], sums[1:])


def over_simulated(
    hazards: Hazards,
    theta: NDArray,
    patterns: Patterns,
    start: float,
    times: NDArray,
    visit_times: NDArray,
    seed: int,
    *,
    plug_in: bool,
) -> Curves:
    """For hazards that read recorded values: the mean survival given simulated values."""
    encoding, rng = hazards.encoding, np.random.default_rng(seed)
    # A hazard is the mean over a moment, which ends at its time or begins at the start.
    moment = 1e-8 * max(hazards.span, times[-1])
    ends = np.maximum(times, start + moment)
    cuts = np.union1d(time_grid(hazards, start, ends, 4), np.maximum(ends - moment, start))
    repeats = max(_TRIALS_EACH, -(-_TRIALS_IN_ALL // len(theta)))
    causes = len(encoding.process(hazards.process))
    sums = np.zeros((2 + causes, len(theta), len(patterns.weights), len(times)))
    for group, weights in enumerate(patterns.weights):
        evenly = np.searchsorted(np.cumsum(weights), (np.arange(_PLANNED) + 0.5) / _PLANNED)
        plan = _plan(hazards, patterns.subjects[evenly], start, ends[-1], visit_times)
        grid = HazardGrid(encoding, plan, hazards.process, cuts[:, None])
        # The subjects' visits and so their cells are the same.
        cells = np.searchsorted(grid.edges[:, 0], ends) - 1
        widths = np.diff(grid.edges[:, 0])[cells, None]
        # Each draw has some trials, and perhaps one more at zero effects.
        trials = np.arange(len(theta) * (repeats + plug_in))
        for run in blocks(len(trials), grid.edges.size, 8_000_000):
            draw, repeat = np.divmod(trials[run], repeats + plug_in)
            effects = new_effects(encoding, theta[draw], _PLANNED, rng)
            effects[repeat == repeats] = 0.0
            values = draw_outcomes(encoding, plan, theta[draw], effects, rng)
            steps = grid.increments(encoding.parameters.features(theta[draw]), effects, values)
            survival = np.exp(-steps.sum(axis=0).cumsum(axis=1)[:, cells])
            hazard = np.minimum(steps[:, :, cells], 1e200) / widths
            means = np.vstack([survival.mean(axis=-1)[None], (hazard * survival).mean(axis=-1)])
            real = repeat < repeats
            np.add.at(
                sums[:-1, :, group].swapaxes(0, 1),
                draw[real],
                means[:, real].swapaxes(0, 1) / repeats,
            )
            sums[-1, draw[~real], group] = means[0, ~real]
    sums[[0, -1], ..., : np.searchsorted(times, start, side="right")] = 1.0
    return Curves(sums[0], sums[1:-1], sums[-1] if plug_in else None)


def _plan(
    hazards: Hazards, subjects: NDArray, start: float, end: float, visit_times: NDArray
) -> Study:
    """Subjects who attend every visit, and are at risk from start to end."""
    spec, study = hazards.encoding.spec, hazards.study
    first, last = np.full(len(subjects), start), np.full(len(subjects), end)
    timed = spec.processes[hazards.process][0].schedule is None
    entry = np.full(len(study), start if timed else 0.0)
    planner = Planner(spec, replace(study, follow_up=follow_until(spec, entry, entry)))
    plan = planner.plan(subjects, visit_times, end)
    return replace(
        plan, follow_up=tuple(replace(f, entry=first, left=last) for f in plan.follow_up)
    )
