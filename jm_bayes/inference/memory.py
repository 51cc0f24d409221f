"""The memory that a fit will need, estimated before it starts."""

import psutil

from jm_bayes.errors import InputError
from jm_bayes.inference.problem import Problem

# Measured peaks, as multiples of the subjects' arrays and of the parameters' draws.
_COPIES_TO_SAMPLE, _COPIES_TO_OPTIMISE, _COPIES_OF_DRAWS = 12, 2.5, 5


def check_memory(problem: Problem, draws: int, *, sampled: bool) -> None:
    """Refuse a fit that this machine cannot hold. ``draws`` counts all chains and their tuning."""
    n, design = len(problem.study), problem.sample().design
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
