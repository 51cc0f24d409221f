"""What a check reports."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import pandas as pd

# A check's tests share this level, so that a sound model seldom gets any warning at all.
LEVEL = 0.01


class Finding(NamedTuple):
    """A verdict in words, and the numbers behind it."""

    status: Literal["ok", "warning", "not applicable"]
    verdict: str
    details: pd.DataFrame | None = None
    p_value: float = float("nan")


def adjusted(p_value: float, tests: int) -> float:
    """Bonferroni's p-value for one of several tests."""
    return min(1.0, float(p_value) * tests)


def judge(
    faults: Sequence[str],
    remedy: str,
    otherwise: str,
    details: pd.DataFrame | None,
    p_value: float = float("nan"),
) -> Finding:
    """A warning with the first few faults and their remedy, if there are any."""
    if not faults:
        return Finding("ok", otherwise, details, p_value)
    more = [f"Other such findings: {len(faults) - 3}."] * (len(faults) > 3)
    return Finding("warning", " ".join([*faults[:3], *more, remedy]).strip(), details, p_value)
