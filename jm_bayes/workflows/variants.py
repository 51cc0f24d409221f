"""Models that differ from a fit's own in one assumption, fitted to the data that it holds."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from jm_bayes.components.links import LINKS
from jm_bayes.errors import ConvergenceWarning, InputError, first_few, suggest
from jm_bayes.posterior.population import choose_events
from jm_bayes.results.record import Record
from jm_bayes.spec import Link, Spec
from jm_bayes.tables import Study, needs
from jm_bayes.workflows.fitting import Settings, settings_of

LINK_OFF = "link off"

type Links = str | Link | Sequence[str | Link]


def link_off(record: Record) -> Spec:
    """The same model with no link in any hazard."""
    return _with_links(record, {event.name: () for event in record.spec.events})


def ignorable(record: Record) -> bool:
    """Whether the events depend on nothing but what was recorded."""
    links = (link.spec for event in record.encoding.events for link in event.links)
    return all(LINKS[link.kind].observed or link.fixed == 0 for link in links)


def other_links(record: Record, links: Links) -> tuple[str, Spec]:
    """The label and the model with these links in every hazard."""
    checked = choose_events(record.encoding, None)[0].spec.replace(links=links).links or ()
    spec = _with_links(record, {event.name: checked for event in record.spec.events})
    _check_columns(spec, record.study)
    return f"links: {' + '.join(map(_label, checked)) or 'none'}", spec


def other_law(record: Record, effects: str) -> tuple[str, Spec]:
    """The label and the model with another law of the effects."""
    spec = record.spec.replace(effects=effects)
    if spec.effects != record.spec.effects:
        priors = {key: prior for key, prior in spec.priors.items() if ".random_df" not in key}
        spec = spec.replace(priors=priors)
    return f"effects: {spec.effects}", spec


def fixed_associations(record: Record, values: Mapping[str, float]) -> tuple[str, Spec]:
    """The label and the model with some links' coefficients held."""
    links = {event.name: [link.spec for link in event.links] for event in record.encoding.events}
    places = [_find_link(record, name) for name in values]
    if len(set(places)) < len(places):
        raise InputError(f"{first_few(values)} name one association twice.")
    for (event, position), value in zip(places, values.values(), strict=True):
        links[event][position] = links[event][position].replace(fixed=value)
    label = ", ".join(f"{name} = {value:.10g}" for name, value in values.items())
    return label, _with_links(record, links)


def refit_settings(record: Record) -> Settings:
    """How to fit a variant: as the record was fitted."""
    if record.method == "given":
        raise InputError(
            "This needs the model fitted again with a change, and parameters that were given "
            "have no fit to repeat. Start from 'fit' in place of 'at'."
        )
    return settings_of(record)


def warn_of(label: str, notes: Sequence[str]) -> None:
    """Pass on what a variant's fit warned of."""
    for note in notes:
        warnings.warn(f"With {label}: {note}", ConvergenceWarning, stacklevel=4)


def _find_link(record: Record, name: str) -> tuple[str, int]:
    """The event and the position of the one link that a kind, a label or a prior's key names."""
    links = {
        f"{event.name}.association.{link.label}": (event.name, k, link)
        for event in record.encoding.events
        for k, link in enumerate(event.links)
    }
    found = [key for key, (*_, link) in links.items() if name in (key, link.label, link.spec.kind)]
    if not found:
        raise InputError(f"The model has no association {name!r}. {suggest(name, links)}")
    if len(found) > 1:
        raise InputError(f"{name!r} could be any of {first_few(found)}. Give one in full.")
    return links[found[0]][:2]


def _with_links(record: Record, links: Mapping[str, Sequence[Link]]) -> Spec:
    """The model with some events' links replaced, less the priors that then have no parameter."""
    spec = record.spec
    priors: dict[str, Any] = dict(spec.priors)
    for event in (event for event in record.encoding.events if event.name in links):
        free = [link for link in links[event.name] if link.fixed is None]
        kept = {
            term
            for old in event.links
            for new in free
            if old.spec == new.replace(outcome=new.outcome or old.spec.outcome)
            for term in old.terms
        }
        block = f"{event.name}.association"
        for term in {term for link in event.links for term in link.terms} - kept:
            priors.pop(f"{block}.{term}", None)
        if not free:
            priors.pop(block, None)
    events = [e.replace(links=links[e.name]) if e.name in links else e for e in spec.events]
    return spec.replace(events=events, priors=priors)


def _check_columns(spec: Spec, study: Study) -> None:
    for name in needs.groups(spec):
        if name not in study.subjects or study.subjects[name].isna().any():
            raise InputError(
                f"The fit does not hold {name!r} for every subject, so no link can be 'by' it. "
                "Name it in the model's 'keep', and fit again."
            )


def _label(link: Link) -> str:
    options = link.model_dump(exclude_defaults=True, exclude={"kind"})
    listed = ", ".join(f"{key}={value}" for key, value in options.items())
    return f"{link.kind}({listed})" if listed else link.kind
