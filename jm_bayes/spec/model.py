"""The specification of a whole joint model, the same in Python and in TOML."""

import tomllib
from collections import Counter
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from jm_bayes.components.laws import LAWS
from jm_bayes.errors import InputError, suggest
from jm_bayes.spec import formula as formulas
from jm_bayes.spec.base import Part, as_tuple, choose
from jm_bayes.spec.event import Event
from jm_bayes.spec.outcome import Filter, Outcome
from jm_bayes.spec.prior import Prior

type Names = Annotated[tuple[str, ...], BeforeValidator(as_tuple)]

# Competing events share one record of follow-up, so these keys must agree between them.
_FOLLOW_UP_KEYS = ("time", "entry", "after", "start", "schedule", "window", "censor")


class DataFiles(Part):
    """Where the tables are, when a fit is not given them."""

    visits: Path | None = None
    subjects: Path | None = None


class Spec(Part):
    """What a joint model is, apart from its data."""

    subject: str
    time: str
    outcomes: Annotated[tuple[Outcome, ...], BeforeValidator(as_tuple)] = Field(min_length=1)
    events: Annotated[tuple[Event, ...], BeforeValidator(as_tuple)] = ()
    effects: str = "normal"
    priors: dict[str, Prior] = Field(default_factory=dict)
    steps: Names = ()
    keep: Names = ()
    where: Filter | None = None
    origin: str | None = None
    unit: Literal["days", "weeks", "months", "years"] | None = None
    dates: str | None = None
    data: DataFiles = DataFiles()

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        """Read a model file. Its data paths are relative to the file."""
        path = Path(path)
        try:
            model = cls(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not a model file, which is TOML saved as UTF-8.") from None
        except ValueError as error:
            raise InputError(f"In the model file {path}: {error}") from None
        folder = path.absolute().parent
        files = {key: folder / expanduser(file) for key, file in model.data if file}
        return model.replace(data=files)

    def to_json(self) -> dict[str, Any]:
        """The fields that define the model. File paths are left out."""
        return self.model_dump(mode="json", exclude={"data"}, exclude_none=True)

    @property
    def submodels(self) -> list[str]:
        """The names of the outcomes, and then of the events."""
        return [outcome.name for outcome in self.outcomes] + [event.name for event in self.events]

    @property
    def processes(self) -> tuple[tuple[Event, ...], ...]:
        """The groups of competing events: the timed ones, then those on a schedule."""
        timed = tuple(event for event in self.events if event.schedule is None)
        scheduled = tuple(event for event in self.events if event.schedule is not None)
        return tuple(group for group in (timed, scheduled) if group)

    def random(self, outcome: Outcome) -> str:
        """The formula of an outcome's random effects."""
        return outcome.random or formulas.quote(self.time)

    @field_validator("effects")
    @classmethod
    def _effects(cls, name: str) -> str:
        return choose("law of the effects", name, tuple(LAWS))

    @model_validator(mode="after")
    def _check(self) -> Self:
        outcomes = [outcome.name for outcome in self.outcomes]
        for name, count in Counter(self.submodels).items():
            if count > 1:
                raise InputError(f"{count} submodels are named {name!r}. Give each its own 'name'.")
        for link in (link for event in self.events for link in event.links or ()):
            if link.outcome is not None and link.outcome not in outcomes:
                raise InputError(
                    f"A link names the unknown outcome {link.outcome!r}. "
                    + suggest(link.outcome, outcomes)
                )
        for first, *others in self.processes:
            for other, key in ((other, key) for other in others for key in _FOLLOW_UP_KEYS):
                if getattr(first, key) != getattr(other, key):
                    raise InputError(
                        f"The events {first.name!r} and {other.name!r} compete, "
                        f"so they need the same {key!r}."
                    )
        if (self.origin is None) != (self.unit is None):
            raise InputError("Times given as dates need both 'origin' and 'unit'.")
        if self.dates is not None and self.origin is None:
            raise InputError("'dates' has no meaning without 'origin' and 'unit'.")
        return self
