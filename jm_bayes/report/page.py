"""The page: its sections in order, written to one file."""

from collections.abc import Mapping
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from numpy.typing import ArrayLike

from jm_bayes.errors import InputError
from jm_bayes.likelihood.chunks import on_cores
from jm_bayes.posterior import printing
from jm_bayes.report import assumptions, checks, data, estimates, model, results
from jm_bayes.report.blocks import Text, attempt, listed
from jm_bayes.report.privacy import counted, printable
from jm_bayes.report.request import Request
from jm_bayes.results.files import check_writable, replacing
from jm_bayes.results.record import Record

_SECTIONS = {
    "Data": data.data,
    "Model": model.model,
    "Convergence": estimates.convergence,
    "Estimates": estimates.estimates,
    "Curves": results.curves,
    "Contrasts": results.contrasts,
    "Checks": checks.checks,
    "Assumptions": assumptions.assumptions,
    "Versions and seed": assumptions.provenance,
}


def write_report(
    fit: Record,
    path: str | PathLike[str],
    *,
    by: str | None = None,
    reference: Any = None,
    times: ArrayLike | None = None,
    at: Mapping[str, Any] | None = None,
    visit_times: ArrayLike | None = None,
    title: str | None = None,
    checks: bool = True,
    ids: bool = False,
    seed: int = 0,
    cores: int | None = None,
) -> Path:
    """Write a fit as one HTML page, with no scripts, that needs no network. Nothing is refitted.

    A part that this fit cannot give is left out, and the page says why.

    Parameters
    ----------
    path
        Where to write. It must end in ``.html``.
    by
        The column with the arms. The default is the model's first with two to five values.
    reference
        The arm to compare with. The default is the first in sorted order.
    times
        When to tabulate means, risks and contrasts. The default is up to six planned visits, or
        else round times within follow-up.
    at, visit_times
        As for ``Fit.contrast``: covariates to hold at a value, and for a ``last_observed`` link
        when the outcome is recorded.
    title
        The default names the outcomes and events.
    checks
        Whether to run the dropout check and the diagnostics, which take most of the time.
    ids
        Whether the page may single subjects out: ids in verdicts, pictures with a point for each
        subject, and groups of under five.
    seed
        For the checks.
    cores
        The default is all of them.

    Returns
    -------
    Path
        The file.
    """
    if not isinstance(fit, Record):
        raise InputError(f"Give a fit, from 'fit' or 'load', not {type(fit).__name__}.")
    path = check_path(path)
    request = Request.of(fit, by, reference, times, at, visit_times, checks, ids, seed, cores)
    with on_cores(request.cores):
        page = _render(request, title)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def check_path(path: str | PathLike[str]) -> Path:
    """Refuse a path that is not a page's, so that a slip cannot replace a fit or a table."""
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write a report as {path.name!r}. End it in .html.")
    check_writable(path)
    return path


def _render(request: Request, title: str | None) -> str:
    record, folder = request.record, files(__package__)
    sections = {name: attempt(build(request)) for name, build in _SECTIONS.items()}
    warnings = {
        block.text: name
        for name, blocks in sections.items()
        for block in blocks
        if isinstance(block, Text) and block.tone == "warning"
    }
    opening = next(printing.sections(record))
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    page = environment.from_string((folder / "page.html.jinja").read_text("utf-8")).render(
        title=title or f"{opening.title.partition(',')[0]} of {listed(record.spec.submodels)}",
        method=opening.title,
        size=opening.lines[0],
        warnings=warnings,
        sections=sections,
        request=request,
        style=Markup((folder / "page.css").read_text("utf-8")),
    )
    return printable(counted(page))
