"""A ranked table from several models' leave-one-out results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

if TYPE_CHECKING:
    from jm_bayes.posterior.loo.elpd import SubjectLOO


def ranking(results: Mapping[str, SubjectLOO]) -> pd.DataFrame:
    """Models of the same subjects, best first, with each one's paired difference from the best."""
    from jm_bayes.posterior.loo.elpd import standard_error

    names = sorted(results, key=lambda name: -results[name].elpd)
    weights = stacking_weights(np.column_stack([results[name].elpd_i for name in names]))
    rows = []
    for rank, (name, weight) in enumerate(zip(names, weights, strict=True), start=1):
        own, best = results[name], results[names[0]]
        row = {"rank": rank, "elpd": own.elpd, "se": own.se, "p": own.p, "weight": weight}
        for part, error in (("elpd", "dse"), ("outcome", "outcome_dse"), ("event", "event_dse")):
            change = own.by_subject[part] - best.by_subject[part]
            row |= {f"{part}_diff": change.sum(), error: standard_error(change)}
        row |= {f"{part}_elpd": own.by_subject[part].sum() for part in ("outcome", "event")}
        rows.append(row | {"high_k": len(own.high_k)})
    return pd.DataFrame(rows, index=pd.Index(names, name="model"))


def stacking_weights(elpd: NDArray) -> NDArray:
    """The mixture of models that predicts best, from values shaped (subject, model)."""
    from scipy import optimize

    # Scaling a subject's densities leaves the best mixture as it is, and keeps them in range.
    density = np.exp(elpd - elpd.max(axis=1, keepdims=True))

    def loss(weights: NDArray) -> tuple[float, NDArray]:
        """With the weights' sum as a penalty, the minimum has a sum of 1 by itself."""
        mixed = density @ weights
        return weights.sum() - np.log(mixed).mean(), 1 - (1 / mixed) @ density / len(density)

    models = elpd.shape[1]
    found = optimize.minimize(
        loss,
        np.full(models, 1 / models),
        jac=True,
        method="SLSQP",
        bounds=[(1e-12, 1)] * models,
        options={"ftol": 1e-15, "maxiter": 1000},
    )
    weights = np.where(found.x < 1e-9, 0.0, found.x)
    return weights / weights.sum()
