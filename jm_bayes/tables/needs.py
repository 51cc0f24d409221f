"""Which columns a model reads, and for what."""

from collections.abc import Iterable

from jm_bayes.spec import Outcome, Spec
from jm_bayes.spec import formula as formulas
from jm_bayes.spec.terms import expand

_MEAN_LINKS = ("value", "slope", "area", "average")


def _distinct(names: Iterable[str | None], but: str | None = None) -> list[str]:
    return [name for name in dict.fromkeys(names) if name is not None and name != but]


def responses(outcome: Outcome) -> list[str]:
    """The columns on the left of an outcome's formula."""
    return list(formulas.expression_columns(outcome.response))


def options(outcome: Outcome) -> list[str]:
    """The columns in an outcome's offset, trials and limits."""
    return [name for text in outcome.expressions for name in formulas.expression_columns(text)]


def predictors(spec: Spec, outcome: Outcome) -> list[str]:
    """The columns that an outcome's formulas and options read, other than time."""
    sides = (outcome.fixed, spec.random(outcome), outcome.residual or "1")
    names = [name for side in sides for name in formulas.columns(side)]
    return _distinct(names + options(outcome), but=spec.time)


def hazards(spec: Spec) -> list[str]:
    """The columns in the hazards' formulas."""
    return _distinct(name for event in spec.events for name in formulas.columns(event.formula))


def groups(spec: Spec) -> list[str]:
    """The strata and the links' ``by`` columns."""
    by = [link.by for event in spec.events for link in event.links or ()]
    return _distinct([event.strata for event in spec.events] + by)


def linked(spec: Spec, outcome: Outcome) -> list[str]:
    """The columns that links need in order to follow an outcome between visits."""
    names: list[str] = []
    for event in spec.events:
        kinds = [link.kind for link in event.links or () if link.outcome in (None, outcome.name)]
        if kinds or event.links is None:
            names += formulas.columns(spec.random(outcome))
        if any(kind in _MEAN_LINKS for kind in kinds):
            names += formulas.columns(outcome.fixed)
    return _distinct(names, but=spec.time)


def covariates(spec: Spec) -> list[str]:
    """Every column that a formula, an option, a stratum or a link reads."""
    names = [name for outcome in spec.outcomes for name in predictors(spec, outcome)]
    return _distinct(names + hazards(spec) + groups(spec), but=spec.time)


def factors(spec: Spec) -> set[str]:
    """The columns in which words may stand among numbers: strata, and those inside ``factor()``."""
    sides = [event.formula for event in spec.events]
    for outcome in spec.outcomes:
        sides += [outcome.fixed, spec.random(outcome), outcome.residual or "1"]
    variables = [variable for side in sides for variable in expand(side).variables]
    declared = {name for item in variables if item.encoding == "factor" for name in item.columns}
    return declared.union(_distinct(event.strata for event in spec.events))


def of_visits(spec: Spec) -> list[str]:
    """The columns that only the visits table is expected to have, and the id."""
    names = [spec.subject]
    for outcome in spec.outcomes:
        names += [*(outcome.wide or (spec.time, *responses(outcome))), *(outcome.where or ())]
    return _distinct(names)


def of_subjects(spec: Spec) -> list[str]:
    """The columns that either table may have."""
    keys = ("time", "status", "entry", "after", "start", "censor")
    events = [getattr(event, key) for event in spec.events for key in keys]
    others = [*covariates(spec), *spec.keep, *(spec.where or ()), spec.origin]
    return _distinct([spec.subject, *events, *others])


def everything(spec: Spec) -> list[str]:
    """Every column that the model names."""
    left = [name for outcome in spec.outcomes for name in responses(outcome)]
    return _distinct([*of_visits(spec), *of_subjects(spec), *left, *spec.steps])
