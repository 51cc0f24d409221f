"""Small simulated trials, made without the library."""

import numpy as np
import pandas as pd

import jm_bayes as jm

QUICK = {"chains": 2, "draws": 300, "seed": 1, "progress": False}


def trial(n=80, seed=0, slope_sd=0.4, times=(0, 1, 2, 3, 4), end=5.0):
    """Visits and subjects from the shared-slope model, with rate 0.15, g0 = 0.4 and g1 = 0.6."""
    rng = np.random.default_rng(seed)
    arm = np.array(["control", "active"])[np.arange(n) % 2]
    intercept, slope = rng.normal(0, 1, n), rng.normal(0, slope_sd, n)
    level, growth = 0.15 * np.exp(0.4 * intercept - 0.3 * (arm == "active")), 0.6 * slope + 1e-12
    reach = 1 + rng.exponential(size=n) * growth / level
    event = np.where(reach > 0, np.log(np.abs(reach)) / growth, np.inf)
    subjects = pd.DataFrame(
        {"id": np.arange(n), "arm": arm, "end": np.minimum(event, end), "died": 1 * (event < end)}
    )
    who, time = np.repeat(np.arange(n), len(times)), np.tile(np.array(times, float), n)
    y = 10 - 0.5 * time + intercept[who] + slope[who] * time + rng.normal(0, 0.5, len(who))
    visits = pd.DataFrame({"id": who, "t": time, "y": y})
    return visits[time <= subjects["end"].to_numpy()[who]], subjects


def model(formula="y ~ t", random=None, priors=None, **event):
    return jm.JointModel(
        subject="id",
        time="t",
        outcomes=[jm.Outcome(formula, name="y", random=random)],
        events=[jm.Event(**{"time": "end", "status": "died", "formula": "arm", **event})],
        priors=priors or {},
    )
