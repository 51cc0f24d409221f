"""The section on whether the model fits."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
from markupsafe import Markup

from jm_bayes.plots.checks import dropout_check
from jm_bayes.plots.diagnostics import diagnosis
from jm_bayes.posterior.checks.dropout import check_dropout
from jm_bayes.posterior.diagnostics.diagnose import diagnose
from jm_bayes.report.blocks import Block, Heading, Table, Text, attempt, listed
from jm_bayes.report.figures import figure
from jm_bayes.report.request import Request

# These pictures have a point for each subject.
_BY_SUBJECT = ("hazards", "influence")


def checks(request: Request) -> Iterator[Block]:
    """The study beside its replicates, and the diagnostics."""
    if not request.checks:
        yield Text("The checks were switched off for this report.", "omitted")
        return
    yield Text(
        "A check that is ok found nothing, which a small study makes likely. No check can show "
        "that data are missing at random."
    )
    yield Heading("Dropout against replicated studies")
    yield from attempt(_dropout(request))
    yield Heading("Diagnostics")
    yield from attempt(_diagnostics(request))


def _dropout(request: Request) -> Iterator[Block]:
    by: Any = request.by or False
    result = check_dropout(request.record, by=by, seed=request.seed, cores=request.cores)
    verdict = result.reading().verdict[0]
    yield Text(f"Dropout check: {verdict}", "warning" if result.fires else "ok")
    caption = (
        f"The study against {result.replicates:,} replicates with new random effects. Each "
        "p-value allows for the other comparisons."
    )
    yield _verdicts(caption, result.verdicts())
    caption = "The study, over the median and 95% band of its replicates. P-values are unadjusted."
    yield figure(caption, dropout_check, result)


def _diagnostics(request: Request) -> Iterator[Block]:
    result = diagnose(request.record, seed=request.seed, cores=request.cores)
    table = result.table[result.table["check"] != "convergence"]
    if len(warned := table.loc[table["status"] == "warning", "check"]):
        yield Text(f"Diagnostics that warn: {listed(warned)}.", "warning")
    yield _verdicts(" ".join(["Diagnostics. Tests warn at the 1% level.", *result.notes]), table)
    hidden = ("convergence", *(() if request.ids else _BY_SUBJECT))
    details = {name: rows for name, rows in result.details.items() if name not in hidden}
    caption = f"The diagnostics of {listed(details)}."
    yield figure(caption, diagnosis, replace(result, details=details))


def _verdicts(caption: str, table: pd.DataFrame) -> Table:
    rows = [
        (
            check,
            Markup('<span class="status {}">{}</span>').format(status.replace(" ", "-"), status),
            "" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}",
            verdict,
        )
        for check, status, p, verdict in table[["check", "status", "p_value", "verdict"]].values
    ]
    shown = 3 + table["verdict"].any()
    headers, numeric = ["Check", "Status", "p", "Verdict"], [False, False, True, False]
    return Table(caption, headers[:shown], [row[:shown] for row in rows], numeric[:shown])
