"""The specification of an event and of its links to the outcomes."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from jm_bayes.components.baselines import BASELINES
from jm_bayes.components.links import LINKS
from jm_bayes.errors import InputError
from jm_bayes.spec import formula as formulas
from jm_bayes.spec.base import Part, as_tuple, choose
from jm_bayes.spec.outcome import Value

MAX_KNOTS = 50


class Link(Part):
    """A feature of an outcome that enters a hazard.

    Parameters
    ----------
    kind
        Which feature, as in ``"shared_slope"`` or ``"value"``.
    outcome
        The name of the outcome. The default is one such link for every outcome.
    by
        A covariate: a coefficient for each level of a factor, or an interaction with a number.
    lag
        Use the feature this long before each time, and its value at time zero until then.
    fixed
        Hold the coefficient at this value.
    """

    kind: str
    outcome: str | None = None
    by: str | None = None
    lag: float = Field(default=0.0, ge=0)
    fixed: float | None = None

    def __init__(self, kind: str | None = None, /, **fields: Any) -> None:
        super().__init__(**fields, **({} if kind is None else {"kind": kind}))

    @field_validator("kind")
    @classmethod
    def _kind(cls, name: str) -> str:
        return choose("link", name, tuple(LINKS))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lag and not LINKS[self.kind].timed:
            raise InputError(f"The {self.kind} link does not change with time, so has no 'lag'.")
        return self


class Event(Part):
    """An event, such as death or dropout, and its hazard.

    Give either ``time`` or ``schedule``.

    Parameters
    ----------
    name
        The label in results. The default is ``"event"``, or ``"dropout"`` with a schedule.
    time
        The column with the time of the event or of censoring.
    status
        The column that says what happened. With a schedule it is optional, and names a reason.
    codes
        The values of ``status`` that mean this event. Not needed for 0/1 or true/false.
    formula
        The covariates of the hazard, as in ``"drug + age"``.
    links
        The features of the outcomes in the hazard. ``[]`` switches the link off.
    baseline
        The form of the baseline hazard.
    knots
        The interior knots of a piecewise or spline baseline: their times, or how many.
    strata
        A column whose levels each have their own baseline.
    entry
        The column with the time at which each subject came under observation.
    after
        For interval censoring, the column with the last time known to be free of the event,
        which then came in (``after``, ``time``]. Empty, or equal to ``time``, means exact.
        Zero means left-censored.
    start
        For covariates that change, the column with the start of each row's period, which ends
        at ``time``. The subjects table then has one row for each period.
    schedule
        The planned visit times, from which dropout is derived.
    window
        How far a visit may be from a planned time and still count as that visit.
    censor
        With a schedule, the column with the end of each subject's possible follow-up.
    terminal
        Whether the outcome ceases to exist after the event, as it does after death.
    """

    name: str = ""
    time: str | None = None
    status: str | None = None
    codes: Annotated[tuple[Value, ...] | None, BeforeValidator(as_tuple)] = None
    formula: str = "1"
    links: tuple[Link, ...] | None = None
    baseline: str = "piecewise"
    knots: int | tuple[float, ...] | None = None
    strata: str | None = None
    entry: str | None = None
    after: str | None = None
    start: str | None = None
    schedule: tuple[float, ...] | None = None
    window: float | None = Field(default=None, gt=0)
    censor: str | None = None
    terminal: bool | None = None

    @field_validator("links", mode="before")
    @classmethod
    def _links(cls, links: Any) -> Any:
        links = as_tuple(links)
        if not isinstance(links, list | tuple):
            return links
        return [{"kind": link} if isinstance(link, str) else link for link in links]

    @field_validator("baseline")
    @classmethod
    def _baseline(cls, name: str) -> str:
        return choose("baseline", name, tuple(BASELINES))

    @field_validator("formula")
    @classmethod
    def _formula(cls, text: str) -> str:
        text = text.strip().removeprefix("~").strip() or "1"
        formulas.columns(text)
        return text

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.time is None) == (self.schedule is None):
            raise InputError("An event needs either 'time' or 'schedule', and not both.")
        if self.schedule is None:
            self._refuse(("window", "censor"), "without a 'schedule'")
            if self.status is None:
                raise InputError("An event with a 'time' needs a 'status' column.")
        else:
            self._refuse(("entry", "after", "start"), "with a 'schedule'")
            if self.terminal:
                raise InputError("Dropout on a 'schedule' cannot be 'terminal'.")
            if len(self.schedule) < 2 or self.schedule[0] < 0 or not _rising(self.schedule):
                raise InputError("'schedule' needs two or more rising times, none negative.")
        for name in formulas.columns(self.formula):
            if name in (self.time, self.status):
                raise InputError(
                    f"{name!r} records the event, so it cannot be a covariate of its hazard."
                )
        if self.status is None:
            self._refuse(("codes",), "without a 'status'")
        if self.codes == ():
            raise InputError("'codes' is empty. List the values of the status that mean the event.")
        if self.start is not None:
            self._refuse(("entry",), "with 'start': the first period's start is the entry")
        if not BASELINES[self.baseline].has_knots:
            self._refuse(("knots",), f"with a {self.baseline} baseline")
        count = len(self.knots) if isinstance(self.knots, tuple) else self.knots or 0
        if not 0 <= count <= MAX_KNOTS:
            raise InputError(f"A baseline may have 0 to {MAX_KNOTS} 'knots', not {count}.")
        if isinstance(self.knots, tuple) and not _rising((0.0, *self.knots)):
            raise InputError("'knots' must be positive and rising.")
        if not self.name:
            object.__setattr__(self, "name", "event" if self.schedule is None else "dropout")
        return self

    def _refuse(self, keys: tuple[str, ...], reason: str) -> None:
        for key in keys:
            if getattr(self, key) is not None:
                raise InputError(f"{key!r} has no meaning {reason}.")


def _rising(times: tuple[float, ...]) -> bool:
    return all(earlier < later for earlier, later in pairwise(times))
