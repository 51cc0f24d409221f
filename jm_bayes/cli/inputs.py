"""Arguments that several commands take."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from jm_bayes.errors import InputError

if TYPE_CHECKING:
    from jm_bayes.fit import Fit


def open_fit(path: Path, *, warn: bool = True) -> Fit:
    """Load a saved fit, and repeat on standard error whatever it warned of."""
    from jm_bayes.fit import load
    from jm_bayes.workflows import fitting

    fit = load(path)
    if warn:
        fitting.warn(fit)
    return fit


def assignments(pairs: Iterable[str]) -> dict[str, str]:
    """A mapping from arguments such as ``drug=placebo``."""
    values: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or name.strip() in values:
            raise InputError(f"Give each column once, as NAME=VALUE, not {pair!r}.")
        values[name.strip()] = value.strip()
    return values
