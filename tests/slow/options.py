"""The options of a model, what is refused before and after the fit, and cells that cover them."""

import random
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, product
from typing import Any, NamedTuple

import jm_bayes as jm

from .columns import HINGE, SPLINE
from .trial import SCHEDULE, WINDOW

type Cell = Mapping[str, str]

_TIMED = {"time": "time", "terminal": True}
_SCHEDULED = {"schedule": SCHEDULE}
_KINDS = "shared_intercept shared_slope shared_rate shared_trajectory value slope area average"

# For each choice that a model makes, its options and what they add to the specification.
OPTIONS: dict[str, dict[str, Any]] = {
    "family": {
        "gaussian": ("real", {}),
        "student_t": ("real", {}),
        "censored_gaussian": ("real", {"lower": "limit", "upper": 1.5}),
        "bernoulli": ("flag", {}),
        "binomial": ("successes", {"trials": "trials"}),
        "poisson": ("count", {"offset": "log(days)"}),
        "negative_binomial": ("count", {"offset": "log(days)"}),
        "gamma": ("size", {}),
        "beta": ("share", {}),
        "ordinal": ("grade", {}),
    },
    "residual": {"one SD": None, "residual formula": "arm + t"},
    "trajectory": {
        "line": ("t * arm", "t"),
        "random intercept": ("t + age", "1"),
        "square root": ("sqrt(t) * arm", "sqrt(t)"),
        "quadratic": ("t + I(t^2)", "t + I(t^2)"),
        "broken line": (f"t + {HINGE} * arm", f"t + {HINGE}"),
        "natural spline": (f"{SPLINE} * arm", SPLINE),
        "step function": ("t * dose", "t"),
        "visit covariate": ("t + dose", "t"),
    },
    "outcomes": {"one outcome": None, "correlated outcomes": "", "independent blocks": "second"},
    "effects": {"normal effects": "normal", "Student-t effects": "student_t"},
    "link": {kind: [kind] for kind in [*_KINDS.split(), "last_observed"]}
    | {"value and area": ["value", "area"]},
    "link option": {
        "plain": {},
        "by a factor": {"by": "arm"},
        "by a number": {"by": "age"},
        "lag": {"lag": 0.7},
        "fixed": {"fixed": 0.25},
    },
    "baseline": {
        "constant": None,
        "piecewise": (1.0, 2.0, 3.5),
        "weibull": None,
        "gompertz": None,
        "spline": (1.5, 3.5),
    },
    "strata": {"no strata": None, "strata": "site"},
    "follow-up": {
        "exact times": [_TIMED],
        "delayed entry": [_TIMED | {"entry": "entry"}],
        "interval censoring": [_TIMED | {"after": "after"}],
        "start-stop rows": [_TIMED | {"start": "start", "formula": "arm + treated"}],
        "schedule": [_SCHEDULED],
        "schedule with windows": [_SCHEDULED | {"window": WINDOW, "censor": "close"}],
        "schedule and death": [_SCHEDULED | {"window": WINDOW}, _TIMED],
    },
    "causes": {"one cause": False, "competing causes": True},
}
PLAIN = {choice: next(iter(options)) for choice, options in OPTIONS.items()}
_OF_MEAN = ("value", "slope", "area", "average", "value and area")


class Refusal(NamedTuple):
    """Options that do not combine: why, and words of the error."""

    these: tuple[str, ...]
    those: tuple[str, ...]
    reason: str
    message: str


REFUSED = [
    Refusal(
        ("residual formula",),
        tuple(OPTIONS["family"])[3:],
        "These families have no residual SD.",
        "has no 'residual'",
    ),
    Refusal(
        ("shared_slope", "shared_rate"),
        ("random intercept", "quadratic", "broken line", "natural spline"),
        "They need exactly one random effect on time. Use `shared_trajectory`.",
        "exactly one random effect on time",
    ),
    Refusal(
        ("slope",),
        ("random intercept",),
        "No random effect moves the slope, so it says nothing about a subject.",
        "needs a random effect",
    ),
    Refusal(
        ("slope",),
        ("square root",),
        "The slope is infinite at time zero.",
        "time zero",
    ),
    Refusal(
        _OF_MEAN,
        ("visit covariate",),
        "The mean is not defined between visits. List the column in `steps`, if it is one.",
        "not defined between visits",
    ),
    Refusal(
        ("shared_intercept", "shared_rate"),
        ("lag",),
        "They do not change with time.",
        "has no 'lag'",
    ),
]


class Limit(NamedTuple):
    """Uses of a fit that are refused if it has an option from each group.

    With ``arguments``, they are refused only until those are given.
    """

    uses: tuple[str, ...]
    groups: tuple[tuple[str, ...], ...]
    reason: str
    message: str
    arguments: Mapping[str, Any] = {}

    def applies(self, use: str, options: Iterable[str]) -> bool:
        return use in self.uses and all(set(group) & set(options) for group in self.groups)


# What the matrix does with each cell: the methods, and what their results are checked against.
USES = {
    "density": ("the log density", "the slow version, for each subject"),
    "summary": ("`summary`", "the stated parameters"),
    "storage": ("`save`, `load`", "the same summary, priors and log density"),
    "survival": ("`marginal_survival`", "the slow version's average over many subjects"),
    "simulation": ("`simulate`", "a score of zero in every parameter, once the tables are read"),
    "dropout check": ("`check_dropout`", "valid p-values and bands for every event and outcome"),
    "diagnosis": ("`diagnose`", "a verdict and a valid p-value from each check"),
    "LOO": ("`loo`", "the likelihood averaged over the slow version's law of the effects"),
    "prediction": ("`predict_survival`", "curves that fall from 1, and incidences that add up"),
    "mean": ("`population_means`", "the slow version's average"),
    "contrast": ("`contrast` of those who remain", "the slow version's averages in each arm"),
}
_UNSCHEDULED = ("exact times", "delayed entry", "interval censoring", "start-stop rows")
_DOSED = ("step function", "visit covariate")
_COUNTS = ("poisson", "negative_binomial")


def _held(uses: tuple[str, ...], *groups: tuple[str, ...], what: str, **at: float) -> Limit:
    reason = f"Hold {what} at a value with `at`."
    return Limit(uses, groups, reason, f"'{next(iter(at))}' changes within subjects", {"at": at})


_AVERAGES, _RECORDED = ("survival", "contrast"), ("last_observed",)
_OFFSET = {"what": "an offset that changes between visits", "days": 1.5}
LIMITS = [
    _held(_AVERAGES, ("start-stop rows",), what="the covariate that changes", treated=1.0),
    _held(("mean", "contrast"), _DOSED, what="the column", dose=0.5),
    _held(("survival",), _DOSED, (*_OF_MEAN, *_RECORDED), what="the column", dose=0.5),
    _held(("mean", "contrast"), _COUNTS, **_OFFSET),
    _held(("survival",), _COUNTS, _RECORDED, **_OFFSET),
    _held(_AVERAGES, ("binomial",), _RECORDED, what="trials that change between visits", trials=4),
    _held(
        _AVERAGES,
        ("censored_gaussian",),
        _RECORDED,
        what="a limit that changes between visits",
        limit=-0.3,
    ),
    Limit(
        (*_AVERAGES, "prediction"),
        (_RECORDED, _UNSCHEDULED),
        "Give `visit_times`, since the hazard depends on when values are recorded.",
        "'visit_times'",
        {"visit_times": SCHEDULE},
    ),
    Limit(
        ("simulation", "dropout check"),
        (("visit covariate",),),
        "The column is unknown at a visit that did not happen. List it in `steps`, if it is one.",
        "unknown at a visit that did not happen",
    ),
    Limit(
        ("prediction",),
        (_RECORDED, ("visit covariate", "censored_gaussian", "binomial", *_COUNTS)),
        "Values to come cannot be simulated if a covariate, limit, number of trials or offset "
        "changes between visits. List its column in `steps`.",
        "varies within subjects",
    ),
    Limit(
        ("mean", "contrast"),
        (("Student-t effects",), (*_COUNTS, "gamma")),
        "Under a log link the population mean is infinite.",
        "is infinite",
    ),
]
CHOICE_OF = {option: choice for choice, options in OPTIONS.items() for option in options}
_REFUSED_PAIRS = {frozenset(pair) for r in REFUSED for pair in product(r.these, r.those)}


def cell_of(*options: str) -> Cell:
    """The plainest model with these options."""
    return PLAIN | {CHOICE_OF[option]: option for option in options}


def model_of(*options: str) -> jm.JointModel:
    """The plainest model with these options, for the tables of ``trial``."""
    cell = cell_of(*options)
    chosen = {choice: OPTIONS[choice][option] for choice, option in cell.items()}
    (response, extras), (fixed, effects) = chosen["family"], chosen["trajectory"]
    own = {"random": effects, "family": cell["family"], "residual": chosen["residual"], **extras}
    outcomes = [jm.Outcome(f"{response} ~ {fixed}", name="y", **own)]
    links = [jm.Link(kind, outcome="y", **chosen["link option"]) for kind in chosen["link"]]
    if chosen["outcomes"] is not None:
        outcomes.append(jm.Outcome("other ~ t", random="1", block=chosen["outcomes"]))
        links.append(jm.Link("value", outcome="other"))

    follow_up, *others = chosen["follow-up"]
    timed = "time" in follow_up
    status, (first, second) = (
        ("status", ("dead", "transplanted")) if timed else ("reason", ("ill", "lost"))
    )
    shared = {"status": status, "formula": "arm"} | follow_up
    baseline = {"baseline": cell["baseline"], "knots": chosen["baseline"]}
    events = [
        jm.Event(name=first, codes=first, links=links, strata=chosen["strata"], **baseline | shared)
    ]
    simple = {"formula": "age", "links": [jm.Link("shared_intercept", outcome="y")]}
    if chosen["causes"]:
        events.append(jm.Event(name=second, codes=second, baseline="gompertz", **shared | simple))
    for other in others:
        events.append(
            jm.Event(
                name="dead", status="status", codes="dead", baseline="constant", **other | simple
            )
        )
    return jm.JointModel(
        subject="id",
        time="t",
        outcomes=outcomes,
        events=events,
        effects=chosen["effects"],
        steps=["dose"] * (cell["trajectory"] == "step function"),
    )


def allowed_pairs() -> list[frozenset[str]]:
    """Every two options of different choices that combine."""
    pairs = (pair for a, b in combinations(OPTIONS.values(), 2) for pair in product(a, b))
    return [pair for pair in map(frozenset, pairs) if pair not in _REFUSED_PAIRS]


def covering() -> Iterator[tuple[str, ...]]:
    """Cells that hold every allowed pair between them. Each greedily takes what is left."""
    rng, left = random.Random(0), dict.fromkeys(allowed_pairs())
    while left:
        # The two longest lists of options set the number of cells, so their pairs go first.
        cell = sorted(max(left, key=lambda pair: sum(len(OPTIONS[CHOICE_OF[o]]) for o in pair)))
        for options in OPTIONS.values():
            if not options.keys() & cell:
                gain = {
                    option: sum(frozenset((option, o)) in left for o in cell) + rng.random()
                    for option in options
                    if not any(frozenset((option, o)) in _REFUSED_PAIRS for o in cell)
                }
                cell.append(max(gain, key=gain.__getitem__))
        for pair in combinations(cell, 2):
            left.pop(frozenset(pair), None)
        yield tuple(sorted(cell, key=list(CHOICE_OF).index))
