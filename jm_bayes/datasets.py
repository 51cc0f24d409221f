"""Example data. The README beside the files gives their columns, sources and licences."""

from pathlib import Path

import pandas as pd

__all__ = ["btheb", "pbc", "sleepstudy"]


def pbc() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The Mayo Clinic trial of D-penicillamine in primary biliary cirrhosis.

    Returns
    -------
    visits
        1,945 rows: ``id``, ``year``, ``bili``, ``albumin``, ``prothrombin``, ``ascites`` and more.
    subjects
        312 rows: ``id``, ``years``, ``status`` (alive, transplanted or dead), ``died`` (1 for
        death alone), ``drug``, ``age`` and ``sex``.
    """
    return _read("pbc_visits"), _read("pbc_subjects")


def btheb() -> pd.DataFrame:
    """Beat the Blues, a trial of therapy for depression, with one row for each of 100 patients.

    The columns are ``id``, ``drug``, ``length``, ``treatment``, and the depression scores
    ``bdi.pre``, ``bdi.2m``, ``bdi.3m``, ``bdi.5m`` and ``bdi.8m``, which are missing after dropout.
    """
    return _read("btheb")


def sleepstudy() -> pd.DataFrame:
    """Reaction times of 18 people over 10 days of a sleep restriction study.

    The columns are ``Subject``, ``Days`` and ``Reaction``, in milliseconds.
    """
    return _read("sleepstudy")


def _read(name: str) -> pd.DataFrame:
    # A wheel has the files inside the package, and a checkout has them beside it.
    package = Path(__file__).parent
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return pd.read_csv(folder / f"{name}.csv")
