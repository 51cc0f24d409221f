"""The manual's table of what combines with what. ``python -m slow.page`` rewrites it."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

from .options import LIMITS, OPTIONS, REFUSED, USES, allowed_pairs, covering

PATH = Path(__file__).parents[2] / "docs" / "combinations.md"


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def _limits(remedied: bool) -> str:
    rows = (
        (
            "; together with ".join(", ".join(group) for group in limit.groups),
            ", ".join(USES[use][0] for use in limit.uses),
            limit.reason,
        )
        for limit in LIMITS
        if bool(limit.arguments) == remedied
    )
    return _table(("a model with", "in", "what to do" if remedied else "why"), rows)


def page() -> str:
    """The page, as Markdown."""
    blocks = [
        "# What combines with what",
        "Take one option from each row. Any such model can be fitted and then used in every way, "
        "except as listed below. Each exception raises an `InputError` that gives its reason.",
        _table(("choice", "options"), ((name, ", ".join(own)) for name, own in OPTIONS.items())),
        "The [specification](specification.md) defines them. A step function is a column listed "
        "in `steps`, and a visit covariate is any other column that changes between visits. "
        "Interval censoring includes left censoring. On a schedule, competing causes are reasons "
        "for dropout.",
        "## Models that are refused",
        _table(
            ("any of", "with any of", "why"),
            ((", ".join(r.these), ", ".join(r.those), r.reason) for r in REFUSED),
        ),
        "## Results that need an argument",
        _limits(remedied=True),
        "## Results that are refused",
        _limits(remedied=False),
        "Refusals that depend on the data, or on how a formula is written, are on each result's "
        "own page.",
        "## How this is tested",
        f"`tests/test_combinations.py` builds {len(list(covering()))} models of a small trial. "
        f"Between them they hold all {len(allowed_pairs()):,} allowed pairs of options. Each is "
        "set at stated parameters, with no sampling, and goes through every row below.",
        _table(("use", "is checked against"), USES.values()),
        "The slow version, in `tests/slow`, shares no code with the library. This page is "
        "generated from `tests/slow/options.py` by `cd tests && python -m slow.page`.",
    ]
    wrapped = (b if b[0] in "#|" else textwrap.fill(b, 110, break_on_hyphens=False) for b in blocks)
    return "\n\n".join(wrapped) + "\n"


if __name__ == "__main__":
    PATH.write_text(page())
