"""An outcome at given times, for effects shaped (draw, point, effect, subject)."""

import numpy as np
from numpy.typing import NDArray

from jm_bayes.components.families import Context
from jm_bayes.design.columns import check_finite
from jm_bayes.design.encoding import Encoding
from jm_bayes.tables import Study, needs

_BY_ROW = ("scale", "trials", "lower", "upper")


class Rows:
    """An outcome's design at the same times for each subject of a study.

    Results are shaped (draw, point, time, subject).
    """

    def __init__(self, encoding: Encoding, outcome: int, study: Study, times: NDArray) -> None:
        self._parameters, self._outcome = encoding.parameters, encoding.outcomes[outcome]
        self._shape = (len(times), len(study))
        trajectory = encoding.trajectory(outcome, study, np.arange(len(study)))
        columns = [encoding.spec.time, *needs.predictors(encoding.spec, self._outcome.spec)]
        grid = np.broadcast_to(times[:, None], self._shape)
        self._frame = trajectory.frame(columns, grid, inclusive=True)
        where, owners = (
            f"the times to predict {self._outcome.name!r}",
            np.tile(study.ids, len(times)),
        )
        for matrix in (self._outcome.fixed, self._outcome.random):
            check_finite(matrix.evaluate(self._frame), matrix.names, owners, where)
        self._random = self._outcome.random.evaluate(self._frame).reshape(*self._shape, -1)

    def predictor(self, theta: NDArray, effects: NDArray) -> NDArray:
        """The linear predictor."""
        value = self._spread(self._outcome.predictor(self._parameters, theta, self._frame))
        for column, effect in enumerate(self._outcome.effects):
            value = value + effects[:, :, None, effect] * self._random[..., column]
        return value

    def mean(self, theta: NDArray, predictor: NDArray) -> NDArray:
        """The mean on the scale of the response."""
        with np.errstate(over="ignore"):
            return self._outcome.family.mean(predictor, self._context(theta))

    def measure(self, theta: NDArray, predictor: NDArray, seed: list[int]) -> NDArray:
        """Random measurements. Each subject starts the same stream afresh."""
        values, context = np.empty(predictor.shape), self._context(theta)
        stream = np.random.SeedSequence(seed)
        for subject in (slice(k, k + 1) for k in range(self._shape[1])):
            own = context._replace(
                **{name: getattr(context, name)[..., subject] for name in _BY_ROW}
            )
            with np.errstate(over="ignore"):
                values[..., subject] = self._outcome.family.draw(
                    np.random.default_rng(stream), predictor[..., subject], own
                )
        return values

    def _context(self, theta: NDArray) -> Context:
        context = self._outcome.context(self._parameters, theta, self._frame)
        return context._replace(
            **{name: self._spread(getattr(context, name)) for name in _BY_ROW},
            df=np.reshape(context.df, (-1, 1, 1, 1)),
            cuts=context.cuts[:, None, None],
        )

    def _spread(self, values: NDArray) -> NDArray:
        return values.reshape(-1, 1, *self._shape)
