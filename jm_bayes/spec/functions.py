"""The allow-list: which functions a formula may call, and with what arguments."""

import math
from collections.abc import Callable
from typing import Any

from jm_bayes.errors import InputError, suggest
from jm_bayes.spec.expression import ELEMENTWISE, compute, level_name
from jm_bayes.spec.syntax import Call, Column, Node, column_names, write

MAX_BASIS = 50

SCALINGS = ("scale", "center")
FACTORS = ("factor", "as.factor", "C", "relevel")
_SPLINE = ("df", "knots", "Boundary.knots")
# Functions that learn from the data, with their options. The first number is how many of these
# may be given by position.
_LEARNT: dict[str, tuple[int, tuple[str, ...]]] = {
    "scale": (2, ("center", "scale")),
    "center": (0, ()),
    "factor": (1, ("levels", "ref")),
    "as.factor": (0, ()),
    "C": (0, ("levels", "ref")),
    "relevel": (1, ("ref",)),
    "poly": (1, ("degree", "raw")),
    "ns": (2, _SPLINE),
    "bs": (3, ("df", "knots", "degree", "Boundary.knots")),
}
_ALIASES = {"B": "Boundary.knots", "boundary_knots": "Boundary.knots"}
_HINTS = {
    ":": "':' joins terms, and has no meaning inside an expression.",
    "c": "A list of values belongs after %in%, or in an option such as knots=.",
    "offset": "Give an offset in the outcome's 'offset', not in its formula.",
    "strata": "Give strata in the event's 'strata', not in its formula.",
    "cbind": "Give the successes as the response, and their total in the outcome's 'trials'.",
    "Surv": "Give the event's columns in its 'time' and 'status'.",
}


def check_expression(node: Node, *, scalings: bool = False) -> None:
    """Refuse all but elementwise functions and, if ``scalings``, ``scale`` and ``center``."""
    if not isinstance(node, Call):
        return
    name, arguments = node.function, node.arguments
    if name in SCALINGS and scalings:
        arguments = (unpack(node)[0],)
    elif name in _LEARNT:
        place = "on the right side of a formula" if name in SCALINGS else "as a term of a formula"
        raise InputError(f"{name}() can only be used {place}, which {write(node)} is not.")
    elif name == "%in%":
        if len({isinstance(value, str) for value in constants(arguments[1])}) != 1:
            raise InputError(f"In {write(node)}, list either numbers or text.")
        arguments = arguments[:1]
    elif name not in ELEMENTWISE:
        known = [key for key in (*ELEMENTWISE, *_LEARNT) if key[0].isalpha()]
        raise InputError(
            _HINTS.get(name) or f"Unknown function {name!r} in a formula. {suggest(name, known)}"
        )
    else:
        _, fewest, most = ELEMENTWISE[name]
        if node.keywords or not fewest <= len(arguments) <= most:
            count = str(fewest) if fewest == most else f"{fewest} to {most}"
            raise InputError(f"{name}() takes {count} unnamed argument(s), unlike {write(node)}.")
    for argument in arguments:
        check_expression(argument, scalings=scalings)


def variable_parts(node: Node) -> tuple[str, Node, dict[str, Any]]:
    """Check one variable of a term, and take it apart.

    Returns
    -------
    encoding
        ``"factor"``, ``"poly"``, ``"ns"`` or ``"bs"``; empty for a plain expression.
    expression
        What is encoded.
    options
        The encoding's options.
    """
    encoding = ""
    options: dict[str, Any] = {}
    if isinstance(node, Call) and node.function in _LEARNT and node.function not in SCALINGS:
        encoding = "factor" if node.function in FACTORS else node.function
        node, options = unpack(node)
        while encoding == "factor" and isinstance(node, Call) and node.function in FACTORS:
            node, inner = unpack(node)
            options = inner | options
    check_expression(node, scalings=True)
    return encoding, node, options


def unpack(call: Call) -> tuple[Node, dict[str, Any]]:
    """The first argument of a function that learns from the data, and its checked options."""
    positional, names = _LEARNT[call.function]
    if not 1 <= len(call.arguments) <= 1 + positional:
        named = f" Its options are {', '.join(f'{name}=' for name in names)}." if names else ""
        raise InputError(f"Wrong number of arguments in {write(call)}.{named}")
    options: dict[str, Any] = {}
    for key, node in (*zip(names, call.arguments[1:], strict=False), *call.keywords):
        key = _ALIASES.get(key, key)
        if key not in names:
            raise InputError(f"Unknown option {key!r} in {write(call)}. {suggest(key, names)}")
        if key in options:
            raise InputError(f"{key!r} is given twice in {write(call)}.")
        read, wanted = _OPTIONS[key]
        if key in ("raw", "center", "scale") and node in (Column("T"), Column("F")):
            node = node == Column("T")
        options[key] = read(constants(node))
        if options[key] is None:
            raise InputError(f"In {write(call)}, {key!r} must be {wanted}.")
    if call.function == "relevel" and not options:
        raise InputError(f"{write(call)} needs a reference level, as in relevel(arm, ref='a').")
    if "df" in options and "knots" in options:
        raise InputError(f"Give either 'df' or 'knots' in {write(call)}, not both.")
    return call.arguments[0], options


def constants(node: Node) -> list[bool | float | str]:
    """The values of a constant, or of a list of them."""
    listed = isinstance(node, Call) and node.function == "c" and not node.keywords
    values: list[bool | float | str] = []
    for item in node.arguments if isinstance(node, Call) and listed else (node,):
        check_expression(item)
        if column_names(item):
            raise InputError(f"Expected a constant, not {write(item)}. Put text in quotes.")
        value = item if isinstance(item, bool | str) else compute(item, {})
        if not isinstance(value, bool | float | str):
            raise InputError(f"Expected a number or plain text, not {write(item)}.")
        values.append(value if isinstance(value, bool | str) else float(value))
    return values


def _numbers(values: list) -> tuple[float, ...] | None:
    finite = all(isinstance(value, float) and math.isfinite(value) for value in values)
    return tuple(sorted(values)) if finite and len(values) <= MAX_BASIS else None


def _count(values: list) -> int | None:
    whole = _numbers(values) and len(values) == 1 and values[0] in range(1, MAX_BASIS + 1)
    return int(values[0]) if whole else None


def _interval(values: list) -> tuple[float, ...] | None:
    return _numbers(values) if len(values) == len(set(values)) == 2 else None


def _flag(values: list) -> bool | None:
    return values[0] if len(values) == 1 and isinstance(values[0], bool) else None


def _flag_or_number(values: list) -> bool | float | None:
    return values[0] if len(values) == 1 and _numbers(values) else _flag(values)


def _levels(values: list) -> tuple[str, ...] | None:
    names = tuple(map(level_name, values))
    return names if len(names) == len(set(names)) > 1 else None


def _level(values: list) -> str | None:
    return level_name(values[0]) if len(values) == 1 else None


_OPTIONS: dict[str, tuple[Callable[[list], Any], str]] = {
    "df": (_count, f"a whole number from 1 to {MAX_BASIS}"),
    "degree": (_count, f"a whole number from 1 to {MAX_BASIS}"),
    "knots": (_numbers, f"at most {MAX_BASIS} numbers, as in c(1, 3)"),
    "Boundary.knots": (_interval, "two different numbers, as in c(0, 10)"),
    "raw": (_flag, "TRUE or FALSE"),
    "center": (_flag_or_number, "TRUE, FALSE or a number"),
    "scale": (_flag_or_number, "TRUE, FALSE or a number"),
    "levels": (_levels, "two or more different levels"),
    "ref": (_level, "one level"),
}
