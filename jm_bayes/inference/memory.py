"""The memory that a fit will need, estimated before it starts."""

import numpy as np
import psutil

from jm_bayes.design.design import Design
from jm_bayes.errors import InputError
from jm_bayes.inference.problem import Problem

_SAMPLE = 1000  # subjects whose arrays stand for everyone's
# Measured peaks, as multiples of the subjects' arrays and of the parameters' draws.
_COPIES_TO_SAMPLE, _COPIES_TO_OPTIMISE, _COPIES_OF_DRAWS = 12, 2.5, 5


def check_memory(problem: Problem, draws: int, *, sampled: bool) -> None:
    """Refuse a fit that this machine cannot hold. ``draws`` counts all chains and their tuning."""
    n = len(problem.study)
    if n <= _SAMPLE:
        design = problem.design
    else:
        design = Design.build(problem.encoding, problem.study.take(np.arange(0, n, n // _SAMPLE)))
    arrays = sum(array.nbytes for part in design.parts for array in part) * n / design.n_subjects
    for_subjects = arrays * (_COPIES_TO_SAMPLE if sampled else _COPIES_TO_OPTIMISE)
    for_draws = 8 * _COPIES_OF_DRAWS * draws * len(problem.encoding.parameters)
    needed, present = for_subjects + for_draws, psutil.virtual_memory().total
    if needed > present:
        advice = "Use method 'laplace'." if sampled else "Use fewer subjects, knots or effects."
        raise InputError(
            f"This fit needs about {needed / 1e9:.3g} GB of memory, and the machine has "
            f"{present / 1e9:.3g}. {'Ask for fewer draws.' if for_draws > for_subjects else advice}"
        )
