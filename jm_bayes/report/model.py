# ruff: noqa: RUF001
"""The section that states the model and its priors as equations."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import Markup

from jm_bayes.design.encoding import Encoding
from jm_bayes.design.event import EventEncoding, LinkEncoding
from jm_bayes.design.trajectory import time_columns
from jm_bayes.posterior.printing import model_lines
from jm_bayes.posterior.summary import prior_table
from jm_bayes.report.blocks import Block, Equations, Facts, Heading, Text, code, label, listed
from jm_bayes.report.notation import index, math, symbols, total
from jm_bayes.report.request import Request
from jm_bayes.results.record import Record

type Line = tuple[str, str, str, str]

# In these, @ is the mean trajectory and # the number of the outcome.
_LAWS = {
    "gaussian": "Normal(mean @, SD σ_[#])",
    "censored_gaussian": "Normal(mean @, SD σ_[#])",
    "student_t": "Student-t(df ν_[#], mean @, SD σ_[#])",
    "bernoulli": "Bernoulli(logit^[−1] @)",
    "binomial": "Binomial(n_[ij], logit^[−1] @)",
    "poisson": "Poisson(mean exp @)",
    "negative_binomial": "Negative binomial(mean exp @, size r_[#])",
    "gamma": "Gamma(mean exp @, shape a_[#])",
    "beta": "Beta(mean logit^[−1] @, precision φ_[#])",
}
_LINKS = {
    "value": "m_[#i](t)",
    "slope": "m′_[#i](t)",
    "area": "∫_[0]^[t] m_[#i](u) du",
    "average": "(t)^[−1] ∫_[0]^[t] m_[#i](u) du",
    "shared_trajectory": "d_[#i](t)",
    "shared_intercept": "d_[#i](0)",
    "last_observed": "y_[#i]^[last](t)",
}
_MEANINGS = {
    "value": "the current true value of {}",
    "slope": "the current slope of {}",
    "area": "the area under the trajectory of {} so far",
    "average": "the average of {} so far",
    "shared_trajectory": "the subject's current departure from the mean of {}",
    "shared_intercept": "the subject's departure from the mean of {} at time zero",
    "shared_slope": "the departure from the mean of {} that the subject's own slope has made",
    "shared_rate": "the subject's own slope of {}, less the mean slope",
    "last_observed": "the latest recorded value of {}, or the data's mean until there is one",
}
_BASELINES = {
    "constant": ("λ", ""),
    "piecewise": ("λ_[k]", "for a time in piece k"),
    "weibull": ("λ κ t^[κ − 1]", "Weibull"),
    "gompertz": ("λ exp(g t)", "Gompertz"),
    "spline": ("exp Σ_[k] θ_[k] B_[k](t)", "cubic B-splines"),
}
_PRIORS = {
    "normal": "Normal(mean {}, SD {})",
    "student_t": "Student-t(df {}, centre {}, scale {})",
    "half_normal": "Half-normal(scale {})",
    "half_student_t": "Half-t(df {}, scale {})",
    "lognormal": "Lognormal(log mean {}, log SD {})",
    "gamma": "Gamma(shape {}, rate {})",
    "exponential": "Exponential(rate {})",
    "lkj": "LKJ(shape {})",
}


def model(request: Request) -> Iterator[Block]:
    """Each outcome, the random effects, each hazard and the priors."""
    record = request.record
    encoding, names = record.encoding, symbols(record.encoding)
    yield Text(
        math(
            "Subject i has measurements y_[ij] at times t_[ij] ({}), and random effects b_[i]. "
            "The estimates use the same symbols.",
            code(record.spec.time),
        )
    )
    for k, outcome in enumerate(encoding.outcomes):
        yield Heading(f"Outcome: {outcome.name}")
        yield Equations(list(_outcome(encoding, k, names)))
    yield Heading("Random effects")
    yield Equations(list(_effects(encoding)))
    for k, event in enumerate(encoding.events):
        yield Heading(f"Hazard of {event.name}")
        yield Equations(list(_hazard(encoding, k, names)))
    yield Heading("As specified")
    yield Facts(list(_specified(record)))
    yield Heading("Priors")
    if record.method in ("ml", "given"):
        yield Text("None: " + ("the fit is by maximum likelihood." if record.estimate else _GIVEN))
    else:
        own = f", but for {listed(record.spec.priors)}" if record.spec.priors else ""
        yield Text(f"These are the defaults, which are scaled to the data{own}.")
        yield Equations(list(dict.fromkeys(_priors(record, names))))


_GIVEN = "the parameters were given."


def meaning(link: LinkEncoding) -> str:
    """A link in words."""
    words = _MEANINGS.get(link.spec.kind, "its own feature of {}").format(link.spec.outcome)
    return words + (f", lagged by {link.spec.lag:g}" if link.spec.lag else "")


def _terms(coefficients: Sequence[Markup], columns: Sequence[str]) -> list[Markup]:
    return [
        symbol if column == "Intercept" else Markup("{} {}").format(symbol, code(column))
        for symbol, column in zip(coefficients, columns, strict=True)
    ]


def _outcome(encoding: Encoding, position: int, names: list[Markup]) -> Iterator[Line]:
    outcome, find = encoding.outcomes[position], encoding.parameters.find
    spec, k = outcome.spec, index(position, len(encoding.outcomes))
    mean = f"m_[{k}i](t_[ij])"
    mean = mean if spec.offset is None else f"({mean} + o_[ij])"
    what = code(spec.response)
    if outcome.family.has_cuts:
        order = Markup("{} in the order {}").format(what, ", ".join(outcome.levels))
        yield math(f"logit P(y_[{k}ij] ≤ k)"), "=", math(f"c_[k] − {mean}"), order
    else:
        if outcome.levels:
            what = Markup("whether {} is {}").format(what, outcome.levels[-1])
        law = _LAWS.get(spec.family, f"{spec.family}(@)")
        law = law.replace("σ_[#]", "σ_[#ij]") if outcome.residual.names else law
        yield math(f"y_[{k}ij]"), "∼", math(law.replace("@", mean).replace("#", k)), what
    for left, given, remark in (
        ("n_[ij]", spec.trials, "trials"),
        ("o_[ij]", spec.offset, "offset"),
        ("lower limit", spec.lower, "a value at or below it is censored"),
        ("upper limit", spec.upper, "a value at or above it is censored"),
    ):
        if given is not None:
            yield math(left), "=", code(label(given)), remark
    fixed = _terms([names[p] for p in find("fixed", spec.name)], outcome.fixed.names)
    yield math(f"m_[{k}i](t)"), "=", total([*fixed, math(f"d_[{k}i](t)")]), "the true trajectory"
    random = _terms([math(f"b_[{e}i]") for e in outcome.effects], outcome.random.names)
    yield math(f"d_[{k}i](t)"), "=", total(random), "the subject's departure from the mean"
    if outcome.residual.names:
        logs = [math("log {}", names[p]) for p in find("residual", spec.name)]
        terms = _terms(logs, ["Intercept", *outcome.residual.names])
        yield math(f"log σ_[{k}ij]"), "=", total(terms), "the residual SD"


def _effects(encoding: Encoding) -> Iterator[Line]:
    blocks = np.unique(encoding.blocks)
    law = "Student-t(df ν_[b], " if encoding.law.has_df else "Normal("
    for block in blocks:
        own = np.flatnonzero(encoding.blocks == block)
        effects = ", ".join(f"b_[{k}i]" for k in own)
        remark = "independent between subjects" + " and blocks" * (len(blocks) > 1)
        if len(own) == 1:
            yield math(effects), "∼", math(f"{law}mean 0, SD s_[{own[0]}])"), remark
        else:
            yield math(f"({effects})"), "∼", math(f"{law}mean 0, covariance D)"), remark
    if encoding.parameters.pairs:
        yield math("D_[k,l]"), "=", math("s_[k] s_[l] ρ_[k,l]"), "SDs and correlations"


def _hazard(encoding: Encoding, position: int, names: list[Markup]) -> Iterator[Line]:
    event, k = encoding.events[position], index(position, len(encoding.events))
    coefficients = [names[p] for p in encoding.parameters.find("hazard", event.name)]
    terms = _terms(coefficients, event.covariates.names)
    positions = iter(encoding.parameters.find("association", event.name))
    features: list[Line] = []
    for number, link in enumerate(event.links, 1):
        feature = math(f"f_[{number}i](t)")
        features.append((feature, "=", _feature(encoding, link), meaning(link)))
        for term in _terms([names[next(positions)] for _ in link.terms], link.by.names):
            held = "" if link.spec.fixed is None else f"{link.spec.fixed:g}"
            terms.append(Markup("{} {}").format(term, feature))
            if held:
                features.append((term.partition(" ")[0], "=", held, "held fixed"))
    baseline = math(f"h_[0{k}](t)")
    hazard = math("{} exp({})", baseline, total(terms)) if terms else baseline
    yield math(f"h_[{k}i](t)"), "=", hazard, "" if event.links else "no link to the outcomes"
    yield from features
    yield baseline, "=", *_baseline(event)


def _feature(encoding: Encoding, link: LinkEncoding) -> Markup:
    outcome, kind = encoding.outcomes[link.outcome], link.spec.kind
    time = f"max(t − {link.spec.lag:g}, 0)" if link.spec.lag else "t"
    if kind in ("shared_slope", "shared_rate"):
        (column,) = time_columns(encoding.spec, outcome)
        slope = math(f"b_[{outcome.effects[column]}i]")
        when = math(f" at {time}" * bool(link.spec.lag))
        term = math("{} {}{}", slope, code(outcome.random.names[column]), when)
        return slope if kind == "shared_rate" else term
    if kind not in _LINKS:
        return code(link.label)
    text = _LINKS[kind].replace("#", index(link.outcome, len(encoding.outcomes)))
    text = text.replace("(t)", f"({time})").replace("^[t]", f"^[{time}]")
    return math(text.replace("(t)^", "t^").replace(" du", " d u"))


def _baseline(event: EventEncoding) -> tuple[str, str]:
    spec, knots = event.spec, [f"{knot:.4g}" for knot in event.edges[1:-1]]
    form, remark = _BASELINES.get(spec.baseline, (spec.baseline, ""))
    remarks = [remark, f"knots at {listed(knots)}" if knots else ""]
    remarks.append(f"one for each level of {spec.strata}" if spec.strata else "")
    return math(form), "; ".join(filter(None, remarks))


def _specified(record: Record) -> Iterator[tuple[str, str]]:
    names = record.spec.submodels
    lines = list(model_lines(record))
    starts = [0]
    for name in names[1:]:
        later = range(starts[-1] + 1, len(lines))
        starts.append(next(k for k in later if lines[k].startswith(f"{name}: ")))
    for name, start, end in zip(names, starts, [*starts[1:], None], strict=True):
        first, *rest = lines[start:end]
        yield name, "; ".join([first.removeprefix(f"{name}: "), *map(str.strip, rest)])


def _priors(record: Record, names: list[Markup]) -> Iterator[Line]:
    parameters, table = record.parameters, prior_table(record.problem)
    several = len(record.spec.outcomes) > 1 or len(record.spec.events) > 1
    smoothing = {
        item.submodel: names[k]
        for k, item in enumerate(parameters.items)
        if (item.block, item.term) == ("baseline", "smoothing_sd")
    }
    for k, (item, prior, note) in enumerate(
        zip(parameters.items, table["prior"], table["note"], strict=True)
    ):
        if (dist := prior.partition("(")[0]) not in _PRIORS:
            continue
        values = [
            smoothing[item.submodel] if value == "smoothing_sd" else value.replace("-", "−")
            for value in re.findall(r"=([^,)]+)", prior)
        ]
        left, remark = names[k], Markup("{} {}").format(code(item.term), note)
        if item.scale == "df":
            left, remark = math("{} − 2", left), code(item.term)
        elif item.block == "family" and note.startswith("of "):
            left = math("{} − {}", left, names[k - 1])
        elif item.block == "random_corr":
            left, remark = math("(ρ_[k,l])"), Markup("the correlation matrix of a block")
        elif item.block == "baseline" and note.startswith("of "):
            # These priors are on functions of the coefficients, so no one symbol stands for them.
            left, remark = Markup("baseline"), Markup("{}").format(note.removeprefix("of "))
        owner = Markup("{}: ").format(item.submodel) if several else Markup()
        yield left, "∼", Markup(_PRIORS[dist]).format(*values), owner + remark
