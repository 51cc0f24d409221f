"""Random measurements at a plan's visits."""

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.encoding import Encoding
from jm_bayes.errors import InputError
from jm_bayes.tables.study import Study


def draw_outcomes(
    encoding: Encoding, plan: Study, theta: NDArray, effects: NDArray, rng: np.random.Generator
) -> tuple[NDArray, ...]:
    """Each outcome's values (draw, visit), residuals included.

    ``theta`` is shaped (draw, parameter), and ``effects`` (draw, effect, subject).
    """
    parameters, values = encoding.parameters, []
    for outcome, visits in zip(encoding.outcomes, plan.outcomes, strict=True):
        own = effects.take(visits.subject, axis=-1)
        with np.errstate(invalid="ignore", over="ignore"):
            predictor = outcome.predictor(parameters, theta, visits.frame, own)
            if (bad := ~np.isfinite(predictor).all(axis=0)).any():
                raise InputError(
                    f"The mean of {outcome.name!r} is not finite at time {visits.time[bad][0]:g}."
                )
            context = outcome.context(parameters, theta, visits.frame)
            values.append(outcome.family.draw(rng, predictor, context))
    return tuple(values)
