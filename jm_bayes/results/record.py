"""The frozen record of a fit, from which everything else follows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.encoding import Encoding
from jm_bayes.design.parameters import Parameters
from jm_bayes.errors import InputError
from jm_bayes.inference.problem import Problem
from jm_bayes.likelihood.sampling import draw_effects
from jm_bayes.spec import Spec
from jm_bayes.tables.study import Study

# "external" is anyone's draws of the built model, and "given" is one set of stated parameters.
type Method = Literal["nuts", "ml", "laplace", "external", "given"]


@dataclass(frozen=True)
class Estimate:
    """A maximum-likelihood fit. Each tuple has an entry for each parameter.

    ``theta`` is on the scale of ``Parameters``, and the rest are as reported. A parameter at a
    boundary has no standard error or interval.
    """

    theta: tuple[float, ...]
    se: tuple[float | None, ...]
    lower: tuple[float | None, ...]
    upper: tuple[float | None, ...]
    loglik: float
    n_parameters: int
    aic: float
    bic: float


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    """A model, its data, and draws of its parameters.

    Attributes
    ----------
    theta
        Shaped (chain, draw, parameter), on the scale of ``Parameters``.
    effects
        Shaped (chain, draw, effect, subject), if they were sampled and kept.
    statistics
        The sampler's statistics, each shaped (chain, draw).
    info
        Plain values: the settings and seed under ``"settings"``, versions, and times.
    notes
        What a reader must know before trusting the fit.
    """

    problem: Problem
    method: Method
    theta: NDArray
    effects: NDArray | None = None
    statistics: dict[str, NDArray] = field(default_factory=dict)
    estimate: Estimate | None = None
    info: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in (self.theta, self.effects):
            if array is not None:
                array.flags.writeable = False

    @property
    def spec(self) -> Spec:
        """The model as it was stated."""
        return self.problem.encoding.spec

    @property
    def encoding(self) -> Encoding:
        """The model as it was fitted."""
        return self.problem.encoding

    @property
    def parameters(self) -> Parameters:
        """The layout of theta."""
        return self.problem.encoding.parameters

    @property
    def study(self) -> Study:
        """The data."""
        return self.problem.study

    @property
    def flat_theta(self) -> NDArray:
        """Theta with the chains end to end, shaped (draw, parameter)."""
        return self.theta.reshape(-1, self.theta.shape[-1])

    @cached_property
    def features(self) -> NDArray:
        """What the kernels read, for each row of ``flat_theta``."""
        return self.parameters.features(self.flat_theta)

    def thin(self, draws: int | None) -> NDArray[np.int64]:
        """Rows of ``flat_theta``, shaped (chain, draw): all, or about ``draws`` evenly spaced."""
        chains, length = self.theta.shape[:2]
        if draws is not None and (not isinstance(draws, int | np.integer) or draws < 1):
            raise InputError(f"'draws' must be a positive whole number, not {draws!r}.")
        each = length if draws is None else min(length, -(-draws // chains))
        return np.arange(chains)[:, None] * length + np.arange(each) * length // each

    def effects_at(self, rows: NDArray, subjects: NDArray | None = None, seed: int = 0) -> NDArray:
        """The subjects' effects (row, effect, subject) that go with rows of ``flat_theta``.

        If the fit does not hold them, they are drawn from each subject's conditional.
        """
        if self.effects is not None:
            effects = self.effects.reshape(-1, *self.effects.shape[2:])
            if subjects is None:
                return effects[rows]
            return effects[np.ix_(rows, np.arange(effects.shape[1]), subjects)]
        design = self.problem.design if subjects is None else self.problem.design.take(subjects)
        rng = np.random.default_rng([seed, int(rows[0])])
        return draw_effects(self.features[rows], design, rng)
