"""The sections on convergence and on the parameters."""

from collections.abc import Iterator

import pandas as pd

from jm_bayes.posterior.convergence import HIGHEST_R_HAT, LOWEST_ESS
from jm_bayes.posterior.summary import covariances, hazard_ratios
from jm_bayes.report.blocks import Block, Facts, Heading, Text, numbers
from jm_bayes.report.figures import figure, traces
from jm_bayes.report.notation import symbols
from jm_bayes.report.request import Request

_TRACES = 4
_BLOCKS = {
    "fixed": "Fixed effect",
    "residual": "Residual",
    "family": "Family",
    "random_sd": "SD of effect",
    "random_corr": "Correlation",
    "random_df": "Tails of effects",
    "hazard": "Covariate",
    "association": "Association",
}
_READING = {
    "ml": "Estimates are at the maximum, with standard errors and 95% Wald intervals.",
    "given": "The parameters were given, so nothing on this page has an interval.",
}


def convergence(request: Request) -> Iterator[Block]:
    """The fit's own warnings, and the numbers behind them."""
    record, table = request.record, request.summary
    yield from (Text(note, "warning") for note in record.notes)
    if record.method == "given":
        yield Text("The parameters were given, not fitted.", "omitted")
        return
    if not record.notes:
        yield Text("The fit passed its checks of convergence.", "ok")
    yield Facts(list(_facts(request)))
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1).dropna()
    if len(ess):
        worst = ess.nsmallest(_TRACES).index.tolist()
        caption = "The chains, after tuning, for the parameters with the least effective draws."
        yield figure(caption, traces, record, worst)


def _facts(request: Request) -> Iterator[tuple[str, str]]:
    record, table = request.record, request.summary
    if (estimate := record.estimate) is not None:
        yield "Log likelihood", f"{estimate.loglik:.3f}, with {estimate.n_parameters} parameters"
        yield "AIC, BIC", f"{estimate.aic:.1f}, {estimate.bic:.1f}"
    chains, draws = record.theta.shape[:2]
    each = f" in each of {chains} chains" * (chains > 1)
    yield "Draws", f"{draws:,}{each}" + " from the normal approximation" * (estimate is not None)
    if "pareto_k" in record.info:
        yield "Pareto k of the weights", f"{record.info['pareto_k']:.2f}"
        yield "Effective sample size", f"{record.info['ess']:,.0f}"
    if table["r_hat"].notna().any():
        yield "Largest R-hat", f"{table['r_hat'].max():.3f} (at most {HIGHEST_R_HAT} is wanted)"
    if table["ess_bulk"].notna().any():
        least = table[["ess_bulk", "ess_tail"]].min(axis=None)
        yield "Least effective sample size", f"{least:,.0f} (at least {LOWEST_ESS} is wanted)"
    if "diverging" in record.statistics:
        yield "Divergences", f"{record.statistics['diverging'].sum():,}"


def estimates(request: Request) -> Iterator[Block]:
    """Every parameter, with hazard ratios and the effects' covariances."""
    record, table = request.record, request.summary
    posterior = "Estimates are posterior means, with SDs and equal-tailed 95% intervals."
    yield Text(f"{_READING.get(record.method, posterior)} All are in the data's units.")
    table = table.assign(
        symbol=pd.Series(symbols(record.encoding), dtype=object), kind=table["block"].map(_BLOCKS)
    )
    labels = {"symbol": "", "kind": "", "term": "Term"}

    def parameters(caption: str, rows: pd.DataFrame) -> Block:
        shown = numbers(caption, rows, labels)
        if record.estimate is None:
            return shown
        return shown._replace(headers=["SE" if text == "SD" else text for text in shown.headers])

    for outcome in record.encoding.outcomes:
        yield Heading(f"Outcome: {outcome.name}")
        link = outcome.family.link
        scale = "" if link == "identity" else f" Effects are on the {link} scale."
        rows = table[table["submodel"] == outcome.name]
        yield parameters(f"The mixed model of {outcome.name}.{scale}", rows)
    caption = "Variances and covariances of the random effects."
    yield numbers(caption, covariances(record).drop(columns="sd"), {"term": "Term"})

    ratios = hazard_ratios(record)
    for event in record.encoding.events:
        yield Heading(f"Hazard of {event.name}")
        rows = table[table["submodel"] == event.name]
        baseline = rows["block"] == "baseline"
        if len(own := ratios[ratios["event"] == event.name]):
            when = own["time"].map(lambda time: "" if pd.isna(time) else f", at time {time:.3g}")
            caption = (
                "Hazard ratios, with the other covariates and the links held fixed: per unit, and "
                "per SD of a link between subjects."
            )
            yield numbers(
                caption, own.assign(per=own["per"] + when), {"term": "Term", "per": "Per"}
            )
            yield parameters("Log hazard ratios.", rows[~baseline])
        caption = "The baseline hazard, with every covariate and link at zero."
        yield parameters(caption, rows[baseline])
