"""Trials in which one of three things explains dropout, drawn without the package's simulator."""

import numpy as np
import pandas as pd
from scipy import special

import jm_bayes as jm

VISITS = np.arange(6.0)
INTERCEPT_SD, SLOPE_SD, RESIDUAL_SD, RATE = 1.0, 0.3, 0.7, 0.1
_MIDDLE = VISITS.mean()
# The between-subject SD of what enters the hazard, in the middle of the trial.
SPREADS = {
    "shared_intercept": INTERCEPT_SD,
    "shared_slope": SLOPE_SD * _MIDDLE,
    "last_observed": float(np.linalg.norm([INTERCEPT_SD, SLOPE_SD * _MIDDLE, RESIDUAL_SD])),
}


def model(link: str) -> jm.JointModel:
    """The model with one link, or with ``"none"``."""
    links = [] if link == "none" else [link]
    return jm.JointModel(
        subject="id",
        time="time",
        outcomes=[jm.Outcome("y ~ time")],
        events=[jm.Event(schedule=VISITS.tolist(), links=links, baseline="constant")],
    )


def trial(link: str, hazard_ratio: float, n: int, seed: int) -> pd.DataFrame:
    """The attended visits of ``n`` subjects. The hazard ratio is per SD of the link."""
    rng = np.random.default_rng(seed)
    level, slope = rng.normal(0, INTERCEPT_SD, (n, 1)), rng.normal(0, SLOPE_SD, (n, 1))
    y = 0.5 + level + (slope - 0.2) * VISITS + rng.normal(0, RESIDUAL_SD, (n, len(VISITS)))
    g = np.log(hazard_ratio) / SPREADS[link]
    # The hazard integrated over each gap, whose length is 1.
    gaps = {
        "shared_intercept": np.exp(g * level),
        "shared_slope": np.exp(g * slope * VISITS[:-1]) * special.exprel(g * slope),
        "last_observed": np.exp(g * y[:, :-1]),
    }[link]
    leaves = rng.exponential(size=(n, len(VISITS) - 1)) < RATE * gaps
    subject, visit = np.nonzero(np.insert(leaves, 0, False, axis=1).cumsum(axis=1) == 0)
    return pd.DataFrame({"id": subject, "time": VISITS[visit], "y": y[subject, visit]})
