"""What is learnt of an outcome from the training data: its matrices and its rough sizes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.components.families import FAMILIES, Context, Family
from jm_bayes.components.links import Typical
from jm_bayes.design.columns import check_finite, measure
from jm_bayes.design.formula import Matrix
from jm_bayes.design.parameters import Parameter, Parameters
from jm_bayes.errors import InputError
from jm_bayes.spec import Outcome, Spec
from jm_bayes.spec import formula as formulas
from jm_bayes.tables.study import Measurements


@dataclass(frozen=True)
class OutcomeEncoding:
    """How an outcome's rows become arrays.

    Attributes
    ----------
    fixed, random, residual
        The matrices. ``residual`` has no intercept, so no columns unless it has a formula.
    first_effect
        Where its random effects start among all of the model's.
    levels
        The categories of a Bernoulli or ordinal outcome.
    """

    spec: Outcome
    fixed: Matrix
    random: Matrix
    residual: Matrix
    first_effect: int
    levels: tuple[str, ...]
    typical: Typical

    @classmethod
    def learn(
        cls, model: Spec, spec: Outcome, data: Measurements, ids: NDArray, first_effect: int
    ) -> Self:
        """Learn the encodings from all of an outcome's measurements."""
        family = FAMILIES[spec.family]
        fixed = Matrix.learn(spec.fixed, data.frame, intercept=not family.has_cuts)
        random = Matrix.learn(model.random(spec), data.frame)
        residual = Matrix.learn(spec.residual or "1", data.frame, intercept=False)
        if not random.names:
            raise InputError(f"The outcome {spec.name!r} needs a random effect, as in random='1'.")
        where, owners = f"the visits of {spec.name!r}", ids[data.subject]
        for matrix in (fixed, residual, random):
            check_finite(matrix.evaluate(data.frame), matrix.names, owners, where)
        offset = _option(spec.offset, 0.0, data.frame)
        check_finite(offset[:, None], [str(spec.offset)], owners, where)

        working = family.working(data.value, recording(spec, data.frame)) - offset
        counts = np.maximum(np.bincount(data.subject), 1)
        within = working - (np.bincount(data.subject, working) / counts)[data.subject]
        repeats = len(working) - len(np.unique(data.subject))
        if family.scale and np.abs(within).max() <= 1e-14 * np.abs(working).max():
            found = "never changes within a subject" if repeats else "has one value a subject"
            raise InputError(
                f"The outcome {spec.name!r} {found}, so its variation within subjects cannot be "
                "told from that between them. A mixed model needs repeated measurements."
            )
        spread = float(working.std()) or 1.0
        change = float(np.sqrt(within @ within / max(repeats, 1))) or spread
        if family.link != "identity":
            spread, change = max(spread, 1.0), max(change, 0.5)
        sizes = measure(random.evaluate(data.frame), random.names, f"the effects of {spec.name!r}")
        timed = [model.time in reads for reads in random.reads]
        typical = Typical(
            mean=float(working.mean()),
            spread=spread,
            change=change,
            duration=float(data.time.std() or np.abs(data.time).max()) or 1.0,
            slope=change / float(sizes.spread[np.argmax(timed)]),
            recorded_mean=float(data.value.mean()),
            recorded_spread=float(data.value.std()) or 1.0,
        )
        return cls(spec, fixed, random, residual, first_effect, data.levels, typical)

    @property
    def name(self) -> str:
        """The outcome's label in results."""
        return self.spec.name

    @property
    def family(self) -> Family:
        """The distribution of a measurement."""
        return FAMILIES[self.spec.family]

    @property
    def effects(self) -> NDArray[np.int64]:
        """The positions of its random effects among all of the model's."""
        return self.first_effect + np.arange(len(self.random.names))

    @property
    def conjugate(self) -> bool:
        """Whether it enters through sufficient statistics."""
        return self.spec.family == "gaussian" and not self.residual.names

    def parameters(self) -> list[Parameter]:
        """Its rows of the summary, but for correlations."""
        name, family = self.name, self.family
        items = [Parameter(name, "fixed", term) for term in self.fixed.names]
        if family.scale == "sd":
            items.append(Parameter(name, "residual", "sd", "log", -2.0 * self.conjugate))
            items += [
                Parameter(name, "residual", f"sd_ratio({term})", "log")
                for term in self.residual.names
            ]
        elif family.scale:
            items.append(Parameter(name, "family", family.scale, "log"))
        if family.has_df:
            items.append(Parameter(name, "family", "df", "df"))
        if family.has_cuts:
            pairs = zip(self.levels, self.levels[1:], strict=False)
            items += [Parameter(name, "family", f"cut({low}|{high})") for low, high in pairs]
        return items + [Parameter(name, "random_sd", term, "log") for term in self.random.names]

    def offset(self, frame: pd.DataFrame) -> NDArray:
        """What is added to the linear predictor of each row."""
        return _option(self.spec.offset, 0.0, frame)

    def log_scale(self, parameters: Parameters, frame: pd.DataFrame) -> tuple[NDArray, NDArray]:
        """The positions in theta, and the columns (row, position), of the family's log scale."""
        if self.family.scale is None:
            return np.empty(0, np.int64), np.empty((len(frame), 0))
        columns = np.column_stack([np.ones(len(frame)), self.residual.evaluate(frame)])
        block = "residual" if self.family.scale == "sd" else "family"
        return parameters.find(block, self.name), columns

    def predictor(
        self,
        parameters: Parameters,
        theta: NDArray,
        frame: pd.DataFrame,
        effects: NDArray | None = None,
    ) -> NDArray:
        """The linear predictor (..., row), offset included.

        ``theta`` is shaped (..., parameter), and ``effects`` (..., effect, row) over all of the
        model's effects. Without them it is the fixed part.
        """
        beta = theta[..., parameters.find("fixed", self.name)]
        value = beta @ self.fixed.evaluate(frame).T + self.offset(frame)
        if effects is None:
            return value
        random = self.random.evaluate(frame)
        return value + np.einsum("...kr,rk->...r", effects[..., self.effects, :], random)

    def context(self, parameters: Parameters, theta: NDArray, frame: pd.DataFrame) -> Context:
        """What the family needs beside a predictor shaped (..., row)."""
        positions, columns = self.log_scale(parameters, frame)
        own = parameters.report(theta)[..., parameters.find("family", self.name)]
        return recording(self.spec, frame)._replace(
            scale=np.exp(theta[..., positions] @ columns.T),
            df=own if self.family.has_df else np.inf,
            cuts=own[..., None, :],
        )


def recording(spec: Outcome, frame: pd.DataFrame) -> Context:
    """The trials and detection limits of each row."""
    return Context(
        trials=_option(spec.trials, 1.0, frame),
        lower=_option(spec.lower, -np.inf, frame),
        upper=_option(spec.upper, np.inf, frame),
    )


def _option(given: float | str | None, default: float, frame: pd.DataFrame) -> NDArray:
    value = formulas.evaluate(given, frame) if isinstance(given, str) else given
    return np.broadcast_to(np.asarray(default if value is None else value, float), len(frame))
