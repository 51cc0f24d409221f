"""From simulated values back to the column that a response such as ``log(bili)`` reads."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.components.families import FAMILIES
from jm_bayes.design.outcome import recording
from jm_bayes.errors import InputError
from jm_bayes.spec import Outcome
from jm_bayes.spec import formula as formulas
from jm_bayes.spec.expression import compute, read
from jm_bayes.spec.syntax import Call, Column, Node, column_names, parse
from jm_bayes.tables.study import Measurements

# By function, number of arguments and place of the unknown one: that argument, from the result
# and the other argument.
_INVERSES: dict[tuple[str, int, int], Callable[..., NDArray]] = {
    **{(name, 1, 0): np.positive for name in ("I", "(", "as.numeric", "+")},
    ("-", 1, 0): np.negative,
    ("log", 1, 0): np.exp,
    ("log2", 1, 0): np.exp2,
    ("log10", 1, 0): lambda y: 10**y,
    ("log1p", 1, 0): np.expm1,
    ("exp", 1, 0): np.log,
    ("sqrt", 1, 0): np.square,
    ("log", 2, 0): lambda y, base: base**y,
    ("+", 2, 0): np.subtract,
    ("+", 2, 1): np.subtract,
    ("-", 2, 0): np.add,
    ("-", 2, 1): lambda y, other: other - y,
    ("*", 2, 0): np.divide,
    ("*", 2, 1): np.divide,
    ("/", 2, 0): np.multiply,
    ("/", 2, 1): lambda y, other: other / y,
    ("^", 2, 0): lambda y, power: y ** (1 / power),
    ("^", 2, 1): lambda y, base: np.log(y) / np.log(base),
}


def response_column(
    outcome: Outcome, visits: Measurements, known: pd.DataFrame
) -> tuple[str, NDArray]:
    """The name and cells of the column from which the model would read these values.

    ``known`` has the covariates, with a row for each value.
    """
    tree = parse(outcome.response)
    unknown = [name for name in column_names(tree) if name not in known]
    if len(unknown) != 1:
        raise _refusal(outcome, "it must read exactly one column that is not a covariate")
    name, values = unknown[0], visits.value
    if visits.levels:
        values = _levels(visits.levels)[values.astype(np.int64)]
    if isinstance(tree, Column):
        return name, values
    if values.dtype.kind == "O":
        raise _refusal(outcome, "its levels do not say what the column held")
    if (label := _compared_label(tree)) is not None:
        return name, np.where(values == 1, label, f"not {label}").astype(object)

    # A value at a detection limit must not be rounded back to the measurable side of it.
    context = recording(outcome, visits.frame)
    side = 1.0 * (values >= context.upper) - (values <= context.lower)
    with np.errstate(all="ignore"):
        cells = _solve(outcome, tree, name, values + side * 1e-12 * (1 + np.abs(values)), known)
    family, back = (
        FAMILIES[outcome.family],
        formulas.evaluate(
            outcome.response,
            {**dict(known.items()), name: cells},
        ),
    )
    close = 0.0 if family.discrete else 1e-9 * (np.abs(values) + np.abs(values).mean())
    if (bad := ~(np.abs(back - values) <= close)).any():
        raise _refusal(outcome, f"no value of {name!r} gives the simulated {values[bad][0]:.4g}")
    return name, cells


def _levels(levels: tuple[str, ...]) -> NDArray:
    numbers = pd.to_numeric(pd.Series(levels), errors="coerce")
    return np.array(levels, dtype=object) if numbers.isna().any() else numbers.to_numpy(float)


def _compared_label(node: Node) -> str | None:
    """The text in a response of the form ``column == "text"``."""
    match node:
        case Call("I" | "(" | "as.numeric", (inner,)):
            return _compared_label(inner)
        case Call("==", (Column(), str(label)) | (str(label), Column())):
            return label
    return None


def _solve(
    outcome: Outcome, node: Node, name: str, values: NDArray, known: pd.DataFrame
) -> NDArray:
    while isinstance(node, Call):
        places = [k for k, item in enumerate(node.arguments) if name in column_names(item)]
        inverse = _INVERSES.get((node.function, len(node.arguments), places[0]))
        if inverse is None or len(places) > 1:
            raise _refusal(outcome, f"it cannot be solved for {name!r}")
        others = [
            compute(item, {column: read(known, column) for column in column_names(item)})
            for k, item in enumerate(node.arguments)
            if k != places[0]
        ]
        node, values = node.arguments[places[0]], inverse(values, *others)
    return values


def _refusal(outcome: Outcome, reason: str) -> InputError:
    return InputError(
        f"The response {outcome.response} cannot be simulated as a table, because {reason}. "
        "Make it a column of its own, and name that in the formula."
    )
