from . import datasets, plots
from .errors import ConvergenceWarning, ExtrapolationWarning, InputError
from .fit import Fit, load
from .model import JointModel
from .posterior.summary import summarise
from .spec import Event, Link, Outcome, Prior

__all__ = [
    "ConvergenceWarning",
    "Event",
    "ExtrapolationWarning",
    "Fit",
    "InputError",
    "JointModel",
    "Link",
    "Outcome",
    "Prior",
    "datasets",
    "load",
    "plots",
    "summarise",
]
