"""Sampling with nutpie's NUTS."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.inference.native import Target, keep_callback
from jm_bayes.inference.pilot import Pilot
from jm_bayes.inference.progress import progress_bar
from jm_bayes.kernels import batch
from jm_bayes.likelihood.chunks import available_cores

# Past this many numbers the subjects' effects are not kept, and are redrawn when they are needed.
MOST_EFFECT_DRAWS = 25_000_000

# The statistics that are kept: nutpie's names, and ArviZ's.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


class Draws(NamedTuple):
    """What the sampler returns. Each array starts with the axes (chain, draw)."""

    theta: NDArray
    effects: NDArray | None  # (chain, draw, effect, subject)
    statistics: dict[str, NDArray]
    seconds: float


@dataclass(frozen=True)
class _Model:
    """What ``nutpie.sample`` asks of a compiled model."""

    target: Target
    kept: int

    @property
    def n_dim(self) -> int:
        return self.target.size

    def _start(self, seed: int) -> NDArray:
        rng, population = np.random.default_rng(seed), len(self.target.frame.centre)
        # Chains start wider apart than the posterior is, so that R-hat means something.
        spread = rng.uniform(-2, 2, population)
        return np.concatenate([spread, rng.standard_normal(self.n_dim - population)])

    def _make_sampler(self, settings: Any, init_mean: Any, cores: int, *rest: Any) -> Any:
        from nutpie import _lib

        table, sizes = self.target.table.ctypes.data, {"w_dim": self.kept}
        model = _lib.PyMcModel(
            _lib.LogpFunc(self.target.callback.address, table, self),
            _lib.ExpandFunc(self.n_dim, self.kept, keep_callback().address, table, self),
            _lib.PyVariable.new_variables(
                ["w"], ["float64"], [[self.kept]], sizes, {"w": ["w_dim"]}
            ),
            self.n_dim,
            sizes,
            {},
            self._start,
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *rest)


def sample(
    pilot: Pilot,
    *,
    chains: int,
    draws: int,
    tune: int,
    target_accept: float,
    seed: int,
    thin: int = 1,
    cores: int | None = None,
    title: str = "",
) -> Draws:
    """Run the chains to their end. An interrupt stops them and is raised, with no draws.

    One draw in ``thin`` is kept. With a ``title`` there is a progress bar.
    """
    import nutpie

    problem, target = pilot.problem, Target(pilot.data, pilot.centre, pilot.spread, pilot.stretch)
    population = len(pilot.centre)
    keep_effects = chains * (thin * draws + tune) * (target.size - population) <= MOST_EFFECT_DRAWS
    model = _Model(target, target.size if keep_effects else population)
    began = time.perf_counter()
    with progress_bar(title, chains * (thin * draws + tune), bool(title)) as update:
        sampler = nutpie.sample(  # type: ignore[call-overload]
            model,
            chains=chains,
            draws=thin * draws,
            tune=tune,
            target_accept=target_accept,
            seed=seed,
            cores=min(chains, cores or available_cores()),
            progress_bar=False,
            progress_callback=_reporter(update) if title else None,
            return_raw_trace=True,
            blocking=False,
        )
        try:
            recorded, statistics = sampler.wait().get_arrow_trace()
        except BaseException:
            with suppress(Exception):
                sampler.cancel()
            raise
    seconds = time.perf_counter() - began

    w = np.stack([_column(chain, "w").reshape(-1, model.kept)[tune::thin] for chain in recorded])
    if w.shape[:2] != (chains, draws):
        raise RuntimeError("The sampler stopped before its chains were complete.")
    x, effects = target.frame.population(w), None
    if keep_effects:
        effects = np.empty((chains, draws, *pilot.data["z_size"]))
        table = pilot.data["transport_terms"], pilot.data["transport_values"]
        for chain, features in enumerate(problem.coordinates.features(x)):
            batch.to_effects(w[chain], tuple(target.frame), features, table, effects[chain])
    kept = {}
    for theirs, ours in _STATISTICS.items():
        values = np.stack([_column(chain, theirs)[tune:] for chain in statistics])
        # A kept draw answers for the faults of those that follow it unkept.
        values = values.reshape(chains, draws, thin)
        kept[ours] = values.any(axis=2) if values.dtype == bool else values[..., 0]
    return Draws(problem.coordinates.theta(x), effects, kept, seconds)


def _reporter(update: Callable[[int], None]) -> Callable[[list], None]:
    return lambda chains: update(sum(chain.finished_draws for chain in chains))


def _column(batch: Any, name: str) -> NDArray:
    import pyarrow

    column = pyarrow.record_batch(batch).column(name)
    return (column.flatten() if name == "w" else column).to_numpy(zero_copy_only=False)
