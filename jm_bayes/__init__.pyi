from . import datasets, plots
from .errors import ConvergenceWarning, ExtrapolationWarning, InputError
from .fit import Fit, load
from .model import JointModel
from .posterior.prediction.own_risks import evaluate
from .posterior.summary import summarise
from .posterior.survival.conditional import survival_curves
from .posterior.treatment.pooling import pool
from .report.page import write_report
from .spec import Event, Link, Outcome, Prior
from .workflows.compare import compare
from .workflows.likelihood_ratio import likelihood_ratio
from .workflows.simulating import simulate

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
    "compare",
    "datasets",
    "evaluate",
    "likelihood_ratio",
    "load",
    "plots",
    "pool",
    "simulate",
    "summarise",
    "survival_curves",
    "write_report",
]
