"""Whether the model gives some subjects a hazard that cannot be believed."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import first_few
from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.posterior.diagnostics.finding import LEVEL, Finding, adjusted, judge
from jm_bayes.posterior.subjects import effect_rows, effects_in_chunks
from jm_bayes.results.record import Record

HIGHEST_RATIO = 1000.0
_DRAWS = 200
_WIDTH = 4  # keeps a chunk to about a thousand subjects, where the kernel is fastest


def check_hazards(record: Record, seed: int) -> Finding:
    """Look for huge hazard ratios while at risk, and for fates that are all but ruled out."""
    if not record.encoding.events:
        return Finding("not applicable", "The model has no event.")
    rows, everyone = effect_rows(record, _DRAWS), np.arange(len(record.study))
    table = pd.concat(
        [
            _subjects(record, process, record.features[rows], group, effects)
            for group, effects in effects_in_chunks(record, rows, everyone, seed, _WIDTH)
            for process in range(len(record.study.follow_up))
        ],
        ignore_index=True,
    )
    # Each subject could be extreme on either side.
    tests = 2 * len(record.study) * len(record.study.follow_up)
    unlikely, huge = table["chance"] * tests < LEVEL, table["hazard_ratio"] > HIGHEST_RATIO
    table["flagged"], faults = unlikely | huge, []
    if huge.any():
        worst = table[huge].sort_values("hazard_ratio", ascending=False)
        faults.append(
            f"Their effects multiply the hazard by up to {worst['hazard_ratio'].iloc[0]:.2g} "
            f"while they are at risk, for subjects {first_few(worst['subject'])}."
        )
    if unlikely.any():
        worst = table[unlikely].sort_values("chance")
        faults.append(
            f"The model gives a chance as low as {worst['chance'].iloc[0]:.1g} of lasting so long, "
            f"or of an event so soon, for subjects {first_few(worst['subject'])}."
        )
    table.attrs = {"time": record.spec.time}
    low, high = table["hazard_ratio"].min(), table["hazard_ratio"].max()
    ratios = (
        f" At the end of their follow-up, their effects multiply their hazards by {low:.3g} to "
        f"{high:.3g}."
    )
    return judge(
        faults,
        "Check their data, the links and the baseline.",
        "No subject's hazard or fate is implausible." + ratios * bool(low < high),
        table,
        adjusted(table["chance"].min(), tests),
    )


def fate(
    record: Record, process: int, features: NDArray, subjects: NDArray, effects: NDArray
) -> NDArray:
    """The chance (draw, subject) of lasting so long or, if smaller, of an event so soon."""
    known = record.study.follow_up[process].take(subjects)
    hazards = Hazards(record.encoding, record.study, process)
    lasted, by_end = (
        hazards.cumulative(subjects, known.entry, end)(features, effects[:, None])[:, 0]
        for end in (known.left, known.end)
    )
    ended = (known.cause >= 0) & (known.end > known.entry)
    return np.minimum(np.exp(-lasted), np.where(ended, -np.expm1(-by_end), 1.0))


def _subjects(
    record: Record, process: int, features: NDArray, subjects: NDArray, effects: NDArray
) -> pd.DataFrame:
    """A row for each cause, and each subject who was ever at risk."""
    known = record.study.follow_up[process].take(subjects)
    at_risk = np.flatnonzero(known.end > known.entry)
    if not len(at_risk):
        return pd.DataFrame()
    known, subjects, effects = known.take(at_risk), subjects[at_risk], effects[..., at_risk]
    hazards, tables = Hazards(record.encoding, record.study, process), []
    chance = fate(record, process, features, subjects, effects).mean(axis=0)
    own_and_none = np.stack([effects, np.zeros_like(effects)], axis=1)
    for event in record.encoding.process(process):
        logs = hazards.log_hazard(subjects, known.end, event.cause)(features, own_and_none)
        columns = {
            "event": event.name,
            "subject": record.study.ids[subjects],
            "time": known.end,
            "occurred": known.cause == event.cause,
            "hazard_ratio": np.exp(np.minimum(np.median(logs[:, 0] - logs[:, 1], axis=0), 700)),
            "chance": chance,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables)
