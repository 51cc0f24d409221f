"""Where the library and the slow version meet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jm_bayes.likelihood.subject import subject_logp

from . import trial
from .density import Density


@dataclass
class Case:
    """A model of the small trial, at plausible parameters and effects (effect, subject)."""

    fit: Any
    slow: Density
    values: dict[str, float]
    effects: np.ndarray

    @classmethod
    def of(
        cls, model: Any, changes: Mapping[str, float] | None = None, source: Callable = trial.tables
    ) -> Self:
        values, tables = trial.plausible(model) | dict(changes or {}), source(model)
        sds = np.array([value for key, value in values.items() if ".random_sd." in key])
        effects = sds[:, None] * np.random.default_rng(0).normal(size=(len(sds), trial.SIZE))
        return cls(model.at(values, *tables), Density(model, *tables), values, effects)

    def named(self, theta: np.ndarray) -> dict[str, float]:
        """The library's vector of parameters, as the slow version takes them."""
        return dict(zip(self.fit.parameters.keys, self.fit.parameters.report(theta), strict=True))

    def logp(self) -> np.ndarray:
        """The library's log density of each subject."""
        parts = self.fit.problem.design.parts
        return subject_logp(self.fit.features, self.effects[None, None], parts)[0, 0]
