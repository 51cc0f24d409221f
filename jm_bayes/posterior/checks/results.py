"""What the results of predictive checks share."""

from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import pandas as pd

from jm_bayes.posterior.printing import rounded, text_table


class Reading(NamedTuple):
    """A check as people read it."""

    title: str
    table: pd.DataFrame
    verdict: list[str]


@dataclass(frozen=True, repr=False, eq=False)
class Check:
    """Statistics of a study beside those of its replicates.

    Attributes
    ----------
    time, by
        The names of the model's time, and of the column that gives the groups.
    """

    table: pd.DataFrame
    replicates: int
    time: str
    by: str | None

    def reading(self) -> Reading:
        """What the printed check says."""
        raise NotImplementedError

    def __repr__(self) -> str:
        title, table, verdict = self._reading()
        return "\n".join([title, text_table(table), *verdict])

    def _repr_html_(self) -> str:
        title, table, verdict = self._reading()
        cells = rounded(table).to_html(index=False, border=0)
        return f"<h4>{escape(title)}</h4>{cells}<p>{'<br>'.join(map(escape, verdict))}</p>"

    def _reading(self) -> Reading:
        title, table, verdict = self.reading()
        title += f": {self.replicates:,} replicates" + (f", by {self.by}" if self.by else "")
        # Names come from the user's data, so they are cleaned as a table's cells are.
        title, *verdict = rounded(pd.DataFrame({"line": [title, *verdict]}))["line"]
        return Reading(title, table, verdict)
