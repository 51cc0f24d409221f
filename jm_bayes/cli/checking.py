"""The command that checks a saved fit."""

from pathlib import Path

from jm_bayes.cli.inputs import open_fit
from jm_bayes.cli.output import Format, show, write_figure
from jm_bayes.cli.simulating import make_folder


def check(
    fit: Path,
    /,
    *,
    by: str | None = None,
    replicates: int | None = None,
    priors: bool = False,
    plots: Path | None = None,
    seed: int = 0,
    cores: int | None = None,
    format: Format = "table",
) -> None:
    """Check a saved fit: its dropout against replicated studies, and the diagnostics.

    Parameters
    ----------
    fit
        The saved fit.
    by
        The column that gives the dropout check's groups. The default is the likely arm.
    replicates
        How many studies to simulate. The default is 1,000.
    priors
        Run the prior predictive check instead.
    plots
        A folder for the pictures: dropout.png and diagnosis.png, or priors.png.
    seed
        The same seed gives the same result.
    cores
        The default is all of them.
    format
        How to print the results. csv and json give one table.
    """
    import pandas as pd

    from jm_bayes.errors import InputError
    from jm_bayes.plots.checks import dropout_check, prior_check
    from jm_bayes.plots.diagnostics import diagnosis
    from jm_bayes.posterior.checks.dropout import check_dropout
    from jm_bayes.posterior.checks.prior import check_priors
    from jm_bayes.posterior.checks.replicates import REPLICATES
    from jm_bayes.posterior.diagnostics.diagnose import diagnose

    record, count = open_fit(fit), REPLICATES if replicates is None else replicates
    if plots is not None:
        make_folder(plots)
    results: list[tuple] = []
    if priors:
        if by is not None:
            raise InputError("--by is for the dropout check, not for --priors.")
        prior = check_priors(record, replicates=count, seed=seed, cores=cores)
        results.append(("priors", prior, prior.table, prior_check))
    else:
        # With no event there is nothing to replicate, and these options are refused.
        if record.spec.events or by is not None or replicates is not None:
            dropout = check_dropout(record, by=by, replicates=count, seed=seed, cores=cores)
            results.append(("dropout", dropout, dropout.verdicts(), dropout_check))
        found = diagnose(record, seed=seed, cores=cores)
        results.append(("diagnosis", found, found.table, diagnosis))

    if format == "table":
        print(*(result for _, result, _, _ in results), sep="\n\n")
    else:
        show(pd.concat([table for _, _, table, _ in results]), format)
    if plots is not None:
        for name, result, _, draw in results:
            write_figure(draw(result), plots / f"{name}.png")
