from .curves import cumulative_incidence, survival
from .diagnostics import diagnosis
from .individuals import subject_hazards, trajectories
from .mixed import intercepts_and_slopes, subject_effects, subject_lines, variance
from .prediction import calibration, prediction_updates
from .ranking import comparison

__all__ = [
    "calibration",
    "comparison",
    "cumulative_incidence",
    "diagnosis",
    "intercepts_and_slopes",
    "prediction_updates",
    "subject_effects",
    "subject_hazards",
    "subject_lines",
    "survival",
    "trajectories",
    "variance",
]
