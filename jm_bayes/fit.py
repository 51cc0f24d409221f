"""A fitted model. Each method is a function of the record, and is documented where it lives."""

from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Self

import pandas as pd

from jm_bayes.posterior import printing
from jm_bayes.posterior import summary as summaries
from jm_bayes.results import labels, storage
from jm_bayes.results.record import Record

if TYPE_CHECKING:
    import xarray as xr


class Fit(Record):
    """A fitted joint model. Get one from ``JointModel.fit`` or ``load``."""

    summary = summaries.summary
    hazard_ratios = summaries.hazard_ratios
    covariances = summaries.covariances
    save = storage.save
    __repr__ = printing.to_text
    _repr_html_ = printing.to_html

    @classmethod
    def of(cls, record: Record) -> Self:
        """Give a record these methods."""
        return cls(**{name: getattr(record, name) for name in record.__dataclass_fields__})

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws as an ArviZ DataTree, labelled and in the user's units."""
        return labels.to_idata(self)

    def prior_summary(self) -> pd.DataFrame:
        """Every prior, in the user's units."""
        return summaries.prior_table(self.problem)


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that ``Fit.save`` wrote. No code from the file is run."""
    return Fit.of(storage.load(path))
