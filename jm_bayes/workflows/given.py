"""Parameters that the user states, as a table shaped like the summary."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.inference.problem import Problem
from jm_bayes.tables import Source, read_table

_COLUMNS = ("submodel", "block", "term", "estimate")


def given_theta(problem: Problem, parameters: Source | Mapping[str, float]) -> NDArray:
    """Theta from a table of ``submodel, block, term, estimate``, or a mapping by dotted name."""
    layout, values = problem.encoding.parameters, _values(parameters)
    for key in values.keys() - set(layout.keys):
        raise InputError(f"The model has no parameter {key!r}. {suggest(key, layout.keys)}")
    # A smoothing SD is part of a prior, and a fixed link has its value already.
    known = {item.key: 1.0 for item in layout.items if item.term == "smoothing_sd"}
    for event in problem.encoding.events:
        for link in (link for link in event.links if link.spec.fixed is not None):
            for key in (f"{event.name}.association.{term}" for term in link.terms):
                if values.setdefault(key, link.spec.fixed) != link.spec.fixed:  # type: ignore[arg-type]
                    raise InputError(f"The model fixes {key} at {link.spec.fixed:g}.")
    values = known | values
    if missing := [key for key in layout.keys if key not in values]:
        raise InputError(f"These parameters have no value: {first_few(missing, 12)}.")
    theta = layout.theta(np.array([values[key] for key in layout.keys]))
    for position in np.flatnonzero(~np.isfinite(theta)):
        item = layout.items[position]
        need = {"plain": "a finite number", "log": "positive", "df": "above 2"}[item.scale]
        raise InputError(f"{item.key} must be {need}, not {values[item.key]:g}.")
    for outcome in problem.encoding.outcomes:
        cuts = theta[layout.find("family", outcome.name)]
        if outcome.family.has_cuts and (np.diff(cuts) <= 0).any():
            raise InputError(f"The cut points of {outcome.name!r} must rise.")
    layout.root(theta)
    return theta


def _values(parameters: Source | Mapping[str, float]) -> dict[str, float]:
    if isinstance(parameters, Mapping):
        keys, numbers = pd.Series(list(parameters)), pd.Series(list(parameters.values()))
    else:
        table = (
            parameters if isinstance(parameters, pd.DataFrame) else read_table(parameters, _COLUMNS)
        )
        table = table.rename(columns=lambda name: str(name).strip().lower())
        for name in (name for name in _COLUMNS if name not in table):
            raise InputError(f"The table of parameters has no column {name!r}.")
        parts = (table[name].astype(str).fillna("") for name in _COLUMNS[:3])
        keys, numbers = pd.Series(map(".".join, zip(*parts, strict=True))), table["estimate"]
    if keys.duplicated().any():
        raise InputError(f"These parameters are given twice: {first_few(keys[keys.duplicated()])}.")
    values = pd.to_numeric(numbers, errors="coerce").astype(float)
    for k in np.flatnonzero(values.isna() & numbers.notna()):
        raise InputError(f"{keys[k]} must be a number, not {numbers.iloc[k]!r}.")
    return dict(zip(keys, values, strict=True))
