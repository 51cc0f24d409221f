"""Formulas in R's notation, read by our own parser so that none can run code.

A formula may have 5,000 characters and multiply out to 200 terms, each of at most 8 variables.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from jm_bayes.errors import InputError
from jm_bayes.spec.expression import Frame, Text, compute, length, read
from jm_bayes.spec.functions import check_expression
from jm_bayes.spec.syntax import Node, column_names, parse, quote, tokens
from jm_bayes.spec.terms import expand

__all__ = ["columns", "evaluate", "expression_columns", "quote", "split"]


@lru_cache(maxsize=1024)
def split(formula: str) -> tuple[str, str]:
    """The response and the right side of ``"response ~ terms"``."""
    tildes = [token.start() for token in tokens(formula) if token.group() == "~"]
    if len(tildes) == 1:
        response, rhs = formula[: tildes[0]].strip(), formula[tildes[0] + 1 :].strip()
        if response and rhs:
            return response, rhs
    raise InputError(
        f"The formula {formula!r} needs a response, one '~' and terms, as in 'log(bili) ~ year'."
    )


def columns(rhs: str) -> list[str]:
    """Check a right side, and list the data columns that it reads in order of first use."""
    return expand(rhs).columns


def expression_columns(text: str) -> list[str]:
    """Check an expression such as ``log(bili)``, and list the data columns that it reads."""
    return list(_expression(text)[1])


def evaluate(text: str, frame: Frame) -> NDArray:
    """The value of an expression in each row.

    Parameters
    ----------
    text
        An expression that learns nothing from the data, such as ``status == "yes"``.
    frame
        A DataFrame, or a mapping from names to columns.

    Returns
    -------
    ndarray
        A new float64 array with true and false as 1 and 0, or an object array of text. It is NaN
        where a value that it needs is missing. Values that are not finite raise no warning.
    """
    tree, names = _expression(text)
    values = compute(tree, {name: read(frame, name) for name in names})
    if isinstance(values, Text):
        return np.full(length(frame), values.lookup(values.levels, np.nan, object), dtype=object)
    return np.full(length(frame), values, dtype=float)


@lru_cache(maxsize=1024)
def _expression(text: str) -> tuple[Node, tuple[str, ...]]:
    tree = parse(text)
    check_expression(tree)
    return tree, tuple(column_names(tree))
