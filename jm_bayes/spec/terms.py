"""R's algebra of terms: what ``+ - * / : ^`` mean on the right side of a formula."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import or_
from typing import Any

from jm_bayes.errors import InputError
from jm_bayes.spec.functions import variable_parts
from jm_bayes.spec.syntax import COMPARISONS, Call, Column, Node, column_names, parse, write

MAX_TERMS = 200
MAX_ORDER = 8


@dataclass(frozen=True)
class Variable:
    """One of the things that a term multiplies: an expression, and how it is to be encoded."""

    label: str
    encoding: str
    expression: Node
    options: dict[str, Any]
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Terms:
    """An expanded right side. Each term lists positions in ``variables``; low orders come first."""

    intercept: bool
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]

    @property
    def columns(self) -> list[str]:
        """The data columns that are read, in order of first use."""
        return list(dict.fromkeys(name for item in self.variables for name in item.columns))


@lru_cache(maxsize=1024)
def expand(rhs: str) -> Terms:
    """Check a right side and multiply it out."""
    algebra = _Algebra()
    masks = sorted(algebra.terms(parse(rhs), adding=True), key=int.bit_count)
    found = list(algebra.variables.values())
    used = [bit for bit in range(len(found)) if any(mask >> bit & 1 for mask in masks)]
    terms = tuple(tuple(i for i, bit in enumerate(used) if mask >> bit & 1) for mask in masks)
    return Terms(algebra.intercept, tuple(found[bit] for bit in used), terms)


class _Algebra:
    """Holds a term as a bit mask over the variables, in their order of appearance."""

    def __init__(self) -> None:
        self.intercept = True
        self.variables: dict[str, Variable] = {}

    def terms(self, node: Node, adding: bool | None) -> list[int]:
        """The terms of a tree. ``adding`` is its sign, or ``None`` inside a product."""
        opposite = None if adding is None else not adding
        match node:
            case float() if node in (0, 1) and adding is not None:
                self.intercept = (node == 1) == adding
                return []
            case Call("(" | "+", (inner,)):
                return self.terms(inner, adding)
            case Call("-", (inner,)):
                if self.terms(inner, opposite):
                    raise InputError(f"{write(node)} removes nothing. To negate, use I().")
                return []
            case Call("+", (left, right)):
                return _distinct(self.terms(left, adding) + self.terms(right, adding))
            case Call("-", (left, right)):
                kept, removed = self.terms(left, adding), self.terms(right, opposite)
                return [term for term in kept if term not in removed]
            case Call(":" | "*" | "/" as operator, (left, right)):
                first, second = self.terms(left, None), self.terms(right, None)
                if operator == "/":
                    return _distinct(first + _cross([reduce(or_, first, 0)], second))
                return _distinct((first + second) * (operator == "*") + _cross(first, second))
            case Call("^", (base, float() as order)) if order >= 1 and order.is_integer():
                return self.power(node, self.terms(base, None), order)
            case Call("|"):
                raise InputError(
                    f"Random effects such as ({write(node)}) do not go in a formula. Give their "
                    "terms in the outcome's 'random', and the grouping column as 'subject'."
                )
            case Call(operator) if operator in (*COMPARISONS, "&", "!", "%in%", "^"):
                raise InputError(f"To use {write(node)} as a term, write I({write(node)}).")
        return [self.variable(node)]

    def power(self, node: Node, base: list[int], order: float) -> list[int]:
        if len(base) == 1 and order > 1:
            # R reads time^2 as time, which is never what was meant.
            raise InputError(f"For a power, write I({write(node)}).")
        terms = base
        for _ in range(min(int(order) - 1, MAX_ORDER)):
            terms, before = _cross(base, terms), terms
            if len(terms) == len(before):
                break
        return terms

    def variable(self, node: Node) -> int:
        text = write(node)
        if text not in self.variables:
            encoding, expression, options = variable_parts(node)
            columns = tuple(column_names(expression))
            if not columns:
                raise InputError(
                    f"The term {text} reads no column. Arithmetic goes inside I(), as in "
                    "I(2 * dose), and a column name with spaces or symbols in backticks."
                )
            label = node.name if isinstance(node, Column) else text
            self.variables[text] = Variable(label, encoding, expression, options, columns)
        return 1 << list(self.variables).index(text)


def _cross(first: list[int], second: list[int]) -> list[int]:
    terms = _distinct(left | right for left in first for right in second)
    if any(term.bit_count() > MAX_ORDER for term in terms):
        raise InputError(f"An interaction may join at most {MAX_ORDER} variables.")
    return terms


def _distinct(terms: Iterable[int]) -> list[int]:
    distinct = list(dict.fromkeys(terms))
    if len(distinct) > MAX_TERMS:
        raise InputError(f"A formula may have at most {MAX_TERMS} terms once multiplied out.")
    return distinct
