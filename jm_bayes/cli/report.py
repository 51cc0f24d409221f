"""The command that writes a saved fit as one HTML page."""

import sys
from pathlib import Path

from jm_bayes.cli.inputs import assignments, open_fit
from jm_bayes.errors import InputError


def report(
    fit: Path,
    /,
    *,
    out: Path | None = None,
    by: str | None = None,
    reference: str | None = None,
    times: list[float] | None = None,
    at: list[str] | None = None,
    visit_times: list[float] | None = None,
    title: str | None = None,
    checks: bool = True,
    ids: bool = False,
    seed: int = 0,
    cores: int | None = None,
) -> None:
    """Write a saved fit as one HTML page, to send to a colleague.

    Parameters
    ----------
    fit
        The saved fit.
    out
        Where to write the page. The default is beside the fit, ending in .html.
    by
        The column with the arms. The default is the model's first with two to five values.
    reference
        The arm to compare with. The default is the first in sorted order.
    times
        When to tabulate means, risks and contrasts. The default is up to six within follow-up.
    at
        Covariates to hold at a value for everyone: age=50.
    visit_times
        When the outcome is measured, for a last_observed link.
    title
        The default names the outcomes and events.
    checks
        Run the dropout check and the diagnostics, which take most of the time.
    ids
        Let the page single subjects out: ids in verdicts, a point for each, groups of under five.
    seed
        The same seed gives the same page.
    cores
        The default is all of them.
    """
    from jm_bayes.report.page import check_path, write_report

    out = check_path(fit.parent / f"{fit.stem}.html" if out is None else out)
    if out.resolve() == fit.resolve():
        raise InputError(f"--out {out} would overwrite the fit. Choose another name.")
    write_report(
        open_fit(fit),
        out,
        by=by,
        reference=reference,
        times=times,
        at=assignments(at or ()),
        visit_times=visit_times,
        title=title,
        checks=checks,
        ids=ids,
        seed=seed,
        cores=cores,
    )
    print(f"Wrote {out}", file=sys.stderr)
