"""The models and data that every package fits."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

type Tables = tuple[pd.DataFrame, pd.DataFrame]


@dataclass(frozen=True)
class Work:
    """Outcomes with a random intercept and slope on ``time``, and an event at ``end``.

    With ``shared`` the hazard has the shared links and a constant baseline. Otherwise it has value
    links and a spline. The outcome ``ascites`` is binary.
    """

    data: Callable[[], Tables | None]
    formulas: tuple[str, ...]
    covariate: str
    shared: bool = False


def _pbc() -> Tables:
    from jm_bayes.datasets import pbc

    visits, subjects = pbc()
    visits = visits.rename(columns={"year": "time"})[
        ["id", "time", "bili", "prothrombin", "ascites"]
    ]
    subjects = subjects.assign(end=subjects["years"], event=1 * (subjects["status"] != "alive"))
    return visits, subjects[["id", "end", "event", "sex", "drug"]]


def _aids() -> Tables | None:
    """The ``aids`` table of R's JM package, if ``JM_BAYES_REFERENCE_DATA`` has it as CSV."""
    path = Path(os.environ.get("JM_BAYES_REFERENCE_DATA", "")) / "aids.csv"
    if not path.exists():
        return None
    names = {"patient": "id", "obstime": "time", "Time": "end", "death": "event"}
    table = pd.read_csv(path).drop(columns="event").rename(columns=names)
    return table[["id", "time", "CD4"]], table[["id", "end", "event", "drug"]].drop_duplicates()


def _simulated(n: int) -> Tables:
    from benchmarks.large import simulate

    visits, subjects = simulate(n)
    subjects = subjects.rename(columns={"years": "end", "died": "event"}).astype({"event": int})
    return visits.rename(columns={"year": "time"}), subjects


_THREE = ("log(bili) ~ time * sex", "prothrombin ~ time * sex", "ascites ~ time + sex")
WORKS = {
    "pbc-shared": Work(_pbc, ("log(bili) ~ time",), "drug", shared=True),
    "aids-shared": Work(_aids, ("CD4 ~ time + time:drug",), "drug", shared=True),
    "pbc": Work(_pbc, _THREE[:1], "sex"),
    "aids": Work(_aids, ("CD4 ~ time + time:drug",), "drug"),
    "pbc-three": Work(_pbc, _THREE, "sex"),
    "simulated-1000": Work(partial(_simulated, 1000), ("y ~ time + time:treated",), "treated"),
    "simulated-3000": Work(partial(_simulated, 3000), ("y ~ time + time:treated",), "treated"),
}
