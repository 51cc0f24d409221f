from .checks import dropout_check, prior_check
from .curves import cumulative_incidence, survival
from .diagnostics import diagnosis
from .effects import contrasts, population_means, tipping_point
from .individuals import subject_hazards, trajectories
from .mixed import intercepts_and_slopes, subject_effects, subject_lines, variance
from .prediction import calibration, prediction_updates
from .ranking import comparison

__all__ = [
    "calibration",
    "comparison",
    "contrasts",
    "cumulative_incidence",
    "diagnosis",
    "dropout_check",
    "intercepts_and_slopes",
    "population_means",
    "prediction_updates",
    "prior_check",
    "subject_effects",
    "subject_hazards",
    "subject_lines",
    "survival",
    "tipping_point",
    "trajectories",
    "variance",
]
