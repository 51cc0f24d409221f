"""The same joint models as a PyMC user would write them, with the effects centred or not."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.interpolate import BSpline

from benchmarks.works import Work
from jm_bayes.design.formula import Matrix
from jm_bayes.spec import formula as formulas


def build(
    work: Work, visits: pd.DataFrame, subjects: pd.DataFrame, *, centred: bool
) -> tuple[pm.Model, list[str]]:
    """The model, and the names of its population parameters other than a spline's."""
    n, q = len(subjects), 2 * len(work.formulas)
    end, event = subjects["end"].to_numpy(float), subjects["event"].to_numpy(float)
    rows = visits.merge(subjects.assign(subject=np.arange(n)), on="id").astype({"time": float})
    covariate = Matrix.learn(work.covariate, subjects, intercept=False).evaluate(subjects)[:, 0]
    # Each subject's end of follow-up, and then 15 Gauss-Legendre nodes before it.
    nodes, weights = np.polynomial.legendre.leggauss(15)
    times = np.vstack([end, end * (nodes[:, None] + 1) / 2])
    grid = pd.concat([subjects] * len(times)).assign(time=times.ravel())
    names = ["sd", "correlation", "gamma", "association"]

    with pm.Model() as model:
        root, correlation, sd = pm.LKJCholeskyCov("root", n=q, eta=2, sd_dist=pm.HalfNormal.dist(5))
        pm.Deterministic("sd", sd)
        pm.Deterministic("correlation", correlation[np.triu_indices(q, 1)])
        if centred:
            b = pm.MvNormal("b", mu=np.zeros(q), chol=root, shape=(n, q))
        else:
            b = pm.Normal("z", shape=(n, q)) @ root.T
        values = []
        for k, formula in enumerate(work.formulas):
            response, fixed = formulas.split(formula)
            seen = rows[~np.isnan(formulas.evaluate(response, rows))]
            y, matrix = formulas.evaluate(response, seen), Matrix.learn(fixed, seen)
            beta = pm.Normal(f"beta{k}", 0, 10, shape=len(matrix.names))
            who, level, slope = seen["subject"].to_numpy(), b[:, 2 * k], b[:, 2 * k + 1]
            mean = matrix.evaluate(seen) @ beta + level[who] + slope[who] * seen["time"].to_numpy()
            if response == "ascites":
                pm.Bernoulli(f"y{k}", logit_p=mean, observed=y)
            else:
                pm.Normal(f"y{k}", mean, pm.HalfNormal(f"sigma{k}", 5), observed=y)
                names.append(f"sigma{k}")
            names.append(f"beta{k}")
            value = (matrix.evaluate(grid) @ beta).reshape(times.shape) + level + slope * times
            values.append(value - (0 if response == "ascites" else y.mean()))

        risk = pm.Normal("gamma", 0, 2.5) * (covariate - covariate.mean())
        association = pm.Normal("association", 0, 1, shape=2 if work.shared else len(values))
        if work.shared:
            risk += pm.Normal("log_rate", -3, 2.5) + association[0] * b[:, 0]
            names.append("log_rate")
            change = association[1] * b[:, 1] * end
            safe = pt.where(abs(change) < 1e-8, 1e-8, change)
            pm.Potential(
                "events", event * (risk + change) - pt.exp(risk) * end * pt.expm1(safe) / safe
            )
        else:
            basis = BSpline(np.arange(-3, 11) / 7 * end.max(), np.eye(10), 3)(times)
            bends = pm.HalfNormal("smoothing", 0.25) * pm.Normal("bends", shape=8)
            steps = pt.cumsum(pt.concatenate([pm.Normal("trend", 0, 0.5, shape=1), bends]))
            spline = pm.Normal("level", -3, 2.5) + pt.concatenate([[0.0], pt.cumsum(steps)])
            log_hazard = (
                risk + basis @ spline + sum(association[k] * v for k, v in enumerate(values))
            )
            pm.Potential(
                "events", event * log_hazard[0] - end / 2 * (weights @ pt.exp(log_hazard[1:]))
            )
    return model, names
