"""Fixtures that the tests share."""

import os
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pytest

# Set in the environment so that commands run by the tests open no window either.
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(scope="session")
def reference() -> Callable[[str], pd.DataFrame]:
    """A reader of the published data sets, by file name without ``.csv``."""
    folder = os.environ.get("JM_BAYES_REFERENCE_DATA")
    if not folder:
        pytest.skip("JM_BAYES_REFERENCE_DATA does not name a folder of reference data")
    return lambda name: pd.read_csv(Path(folder) / f"{name.removesuffix('.csv')}.csv")
