"""A small, untidy trial with a column for every option, and plausible parameters for any model."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

SCHEDULE = (0.0, 1.0, 2.0, 4.0, 6.0)
WINDOW = 0.25
SIZE = 20


@cache
def _subjects() -> pd.DataFrame:
    rng, ids = np.random.default_rng(1), np.arange(SIZE)
    time = rng.uniform(0.3, 6.9, SIZE)
    # An event on a knot and a visit, one just at the next planned visit, and some completers.
    time[[1, 2, 3, 6, 7]] = 2.0, 4.0, 7.0, 6.5, 6.2
    return pd.DataFrame(
        {
            "id": ids,
            "arm": np.resize(["a", "b"], SIZE),
            "site": np.resize(["north", "north", "south", "south"], SIZE),
            "age": rng.normal(1, 0.7, SIZE),
            "time": time,
            "status": np.resize(["alive", "dead", "transplanted"], SIZE),
            "entry": np.where(ids % 4 == 0, 0.01, rng.uniform(0, 0.4, SIZE)) * np.minimum(time, 2),
            # Exact, left-censored, and in an interval.
            "after": time * np.resize([np.nan, 0, 0.6, 0.9, 0.3], SIZE),
            "reason": np.resize(["ill", "lost", "ill", "lost", "moved"], SIZE),
            "close": np.where(ids % 7 == 4, time + 0.1, np.nan),
        }
    )


@cache
def _visits() -> pd.DataFrame:
    rng, subjects = np.random.default_rng(2), _subjects()
    times = pd.DataFrame({"t": [*SCHEDULE, 2.6]})
    visits = subjects[["id", "arm", "age", "time"]].merge(times, how="cross")
    moved = (visits["t"] > 0) & (visits["id"] > 2) & (rng.random(len(visits)) < 0.3)
    visits["t"] += moved * rng.uniform(-0.2, 0.2, len(visits))
    attended = rng.random(len(visits)) < np.where(visits["t"].between(2.3, 3), 0.3, 0.9)
    stopped = (visits["id"] % 3 != 1) & (visits["id"] > 7) & (visits["t"] > visits["time"] / 2)
    kept = (attended | (visits["t"] == 0)) & ~stopped & (visits["t"] <= visits["time"])
    visits = visits[kept & ((visits["id"] != 2) | (visits["t"] < 3))].drop(columns="time")
    n = len(visits)
    trials = rng.integers(1, 9, n)
    responses = {
        "real": rng.normal(0.5, 1, n),
        "flag": rng.integers(0, 2, n),
        "successes": rng.binomial(trials, 0.5),
        "count": rng.poisson(1.5, n),
        "size": rng.gamma(3, 0.5, n),
        "share": rng.beta(2, 2, n),
        "grade": rng.integers(0, 4, n),
        "other": rng.normal(0, 1, n),
    }
    missed = np.where(visits["t"] > 0, 0.08, visits["id"] == 7)
    return visits.assign(
        **{name: np.where(rng.random(n) < missed, np.nan, y) for name, y in responses.items()},
        trials=trials,
        days=rng.uniform(0.5, 2, n),
        limit=rng.uniform(-0.6, 0, n),
        dose=rng.uniform(0, 1, n),
    )


def tables(model: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The visits and the subjects. One has no visits, where the model can use such a one."""
    visits, subjects = _visits(), _subjects()
    if model.events and not model.steps:
        visits = visits[visits["id"] != 5]
    if any(event.start for event in model.events):
        change = (subjects["entry"] + subjects["time"]) / 2
        switched = subjects["id"] % 4 > 0
        early = subjects.assign(start=subjects["entry"], time=change, status="alive", treated=0.0)
        late = subjects.assign(start=change.where(switched, subjects["entry"]), treated=1.0)
        subjects = pd.concat([early[switched], late], ignore_index=True)
    return visits, subjects


def coarse_tables(model: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The same with four patterns of covariates, and intervals that start at a visit."""
    visits, subjects = tables(model)
    if model.steps:
        # A simulated subject who left before their first value would have no step function.
        visits = visits.fillna(visits.groupby("id").bfill()[visits["t"] == 0])
    subjects = subjects.assign(age=subjects["site"].map({"north": 0.4, "south": 1.5}))
    earlier = visits.merge(subjects[["id", "after"]]).query("t <= after")
    return (
        visits.assign(age=visits["id"].map(subjects.groupby("id")["age"].first())),
        subjects.assign(after=subjects["id"].map(earlier.groupby("id")["t"].max())),
    )


def plausible(model: Any, seed: int = 0) -> dict[str, float]:
    """A value for each parameter, of a size that makes every one matter."""
    rng, values = np.random.default_rng(seed), {}
    for row in model.prior_summary(*tables(model)).itertuples():
        low, high = _range(row.block, row.term)
        fixed = row.prior.partition("fixed at ")[2]
        values[f"{row.submodel}.{row.block}.{row.term}"] = float(fixed or rng.uniform(low, high))
    return values


def _range(block: str, term: str) -> tuple[float, float]:
    pace = 0.1 if "t^2" in term else 0.4 if term.startswith(("t", "pmax", "area")) else 1.0
    if term == "df":
        return 4, 8
    if term.startswith("cut("):
        return int(term[4]) - 1.3, int(term[4]) - 0.7
    if block == "baseline":
        ranges = {"rate": (0.05, 0.2), "shap": (0.6, 1.6), "grow": (-0.3, 0.3), "spli": (-3, -1.5)}
        return ranges.get(term[:4], (0.2, 0.4))
    return {
        "fixed": (-0.5 * pace, 0.5 * pace),
        "residual": (0.7, 1.3),
        "family": (2, 6),
        "random_sd": (0.3 * pace, 0.7 * pace),
        "random_corr": (-0.3, 0.3),
        "hazard": (-0.6, 0.6),
        "association": (0.2 * pace, 0.6 * pace),
    }[block]
