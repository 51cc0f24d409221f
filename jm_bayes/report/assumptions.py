"""The sections on what the results rest on, and on how to repeat them."""

from collections.abc import Iterator
from importlib.metadata import version

from jm_bayes.report.blocks import Block, Facts, label, listed
from jm_bayes.report.model import meaning
from jm_bayes.report.request import Request
from jm_bayes.report.results import COMPETING_DRAWS, DRAWS
from jm_bayes.results.record import Record
from jm_bayes.workflows.variants import ignorable

_TERMINAL = {
    True: "The outcome ends at {}, so a mean had nobody left is hypothetical.",
    False: "The outcome goes on, unmeasured, after {}.",
    None: "The model does not say whether the outcome exists after {}.",
}


def assumptions(request: Request) -> Iterator[Block]:
    """What this model takes for granted."""
    yield Facts(list(_assumed(request.record)))


def _assumed(record: Record) -> Iterator[tuple[str, str]]:
    events = record.encoding.events
    if ignorable(record):
        text = (
            "Missing at random: given what was recorded, those who left would have gone on like "
            "those who stayed. The data cannot confirm this."
        )
    else:
        text = (
            "Leaving may depend on the unseen trajectory, but only through the links. After "
            "leaving, a subject's trajectory goes on as before, as if treatment were unchanged. "
            "The data cannot confirm either."
        )
    yield "Missing data", text + " This page holds no sensitivity analysis."
    for event in events:
        free = [meaning(link) for link in event.links if link.spec.fixed != 0]
        through = f"on the outcomes only through {'; and '.join(free)}" if free else "on no outcome"
        text = f"Its hazard depends {through}. Coefficients are constant over time."
        if event.spec.schedule is None:
            text += " " + _TERMINAL[event.spec.terminal].format(event.name)
        else:
            text += " It came between the last attended visit and the next planned one."
        if event.spec.entry or event.spec.start:
            text += " Results describe those who entered: selection before entry is not corrected."
        yield f"Event: {event.name}", text
    for group in (group for group in record.spec.processes if len(group) > 1):
        yield "Competing risks", f"Only the first of {listed(e.name for e in group)} is seen."
    text = (
        "When a subject is measured, and whether they miss a visit and return, says nothing more "
        "about them than was recorded."
    )
    yield "Visits", text + " The same holds for censoring." * bool(events)
    law = "Student-t" if record.encoding.law.has_df else "normal"
    text = (
        f"They are {law}, and independent of the covariates. Given them, a subject's measurements "
        "are independent: there is no further serial correlation."
    )
    yield "Random effects", text
    if record.method in ("ml", "laplace"):
        how = "" if record.method == "ml" else ", corrected by importance sampling"
        yield "Intervals", f"They rest on an approximation about the optimum{how}."


def provenance(request: Request) -> Iterator[Block]:
    """Settings, seeds and versions."""
    record, facts = request.record, []
    settings = {"method": record.method} | record.info.get("settings", {})
    settings |= {key: record.info[key] for key in ("target_accept", "thin") if key in record.info}
    if (seed := settings.pop("seed", None)) is not None:
        facts.append(("Seed of the fit", str(seed)))
    facts.append(("Settings", ", ".join(f"{k} = {label(v)}" for k, v in settings.items())))
    if versions := record.info.get("versions"):
        facts.append(("Fitted with", ", ".join(f"{k} {v}" for k, v in versions.items())))
    facts.append(("Reported with", f"jm-bayes {version('jm-bayes')}"))
    if request.checks:
        facts.append(("Seed of the checks", str(request.seed)))
    if request.visit_times is not None:
        facts.append(("Visits in simulated curves", listed(request.visit_times.tolist())))
    if len(record.flat_theta) > DRAWS:
        facts.append(("Pictures of curves", f"About {DRAWS} evenly spaced draws"))
    competing = any(len(group) > 1 for group in record.spec.processes)
    if competing and len(record.flat_theta) > COMPETING_DRAWS:
        facts.append(("Tables of competing risks", f"About {COMPETING_DRAWS:,} such draws"))
    yield Facts(facts)
