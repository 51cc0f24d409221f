"""Reading and checking the tables of visits and subjects."""

from jm_bayes.tables.dropout import missing_patterns
from jm_bayes.tables.read import read_history, read_study
from jm_bayes.tables.study import FollowUp, Measurements, Periods, Study
from jm_bayes.tables.table import Source, read_table

__all__ = [
    "FollowUp",
    "Measurements",
    "Periods",
    "Source",
    "Study",
    "missing_patterns",
    "read_history",
    "read_study",
    "read_table",
]
