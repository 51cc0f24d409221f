"""The specification of a repeatedly measured outcome."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, field_validator, model_validator

from jm_bayes.components.families import FAMILIES
from jm_bayes.errors import InputError
from jm_bayes.spec import formula as formulas
from jm_bayes.spec.base import Part, choose, undot

type Value = bool | int | float | str
type Filter = Annotated[dict[str, Value | tuple[Value, ...]], BeforeValidator(undot)]


class Outcome(Part):
    """A repeatedly measured outcome and its mixed model.

    Parameters
    ----------
    formula
        The response and the fixed effects, as in ``"log(bili) ~ year * drug"``.
    name
        The label in results. The default is the response as written.
    random
        The random effects: ``"1"`` for an intercept alone. The default is an intercept and a
        slope on the model's time.
    family
        The distribution of a measurement given the effects.
    block
        Outcomes in different blocks have independent effects. By default all share one block.
    residual
        A formula for the log of the residual SD, as in ``"arm"``.
    offset
        An expression added to the linear predictor of a count, as in ``"log(days)"``.
    trials
        The number of trials of a binomial outcome: a number or an expression.
    lower, upper
        Detection limits of a censored outcome on the scale of the response: a number or an
        expression. A value at or past a limit is censored there.
    levels
        The categories of an ordinal or Bernoulli outcome, lowest first.
    wide
        For a table with a column per visit: the time of each column.
    where
        The rows that hold this outcome, as ``{column: value or values}``.
    """

    formula: str
    name: str = ""
    random: str | None = None
    family: str = "gaussian"
    block: str = ""
    residual: str | None = None
    offset: str | None = None
    trials: int | str | None = None
    lower: float | str | None = None
    upper: float | str | None = None
    levels: tuple[Value, ...] | None = None
    wide: Annotated[dict[str, float] | None, BeforeValidator(undot)] = None
    where: Filter | None = None

    def __init__(self, formula: str | None = None, /, **fields: Any) -> None:
        super().__init__(**fields, **({} if formula is None else {"formula": formula}))

    @property
    def response(self) -> str:
        """The left side of the formula."""
        return formulas.split(self.formula)[0]

    @property
    def fixed(self) -> str:
        """The right side of the formula."""
        return formulas.split(self.formula)[1]

    @property
    def expressions(self) -> list[str]:
        """The offset, trials and limits, where they are read from columns."""
        given = (self.offset, self.trials, self.lower, self.upper)
        return [text for text in given if isinstance(text, str)]

    @field_validator("family")
    @classmethod
    def _family(cls, name: str) -> str:
        return choose("family", name, tuple(FAMILIES))

    @field_validator("random", "residual")
    @classmethod
    def _one_sided(cls, text: str | None) -> str | None:
        return text and text.strip().removeprefix("~").strip()

    @model_validator(mode="after")
    def _check(self) -> Self:
        for text in (self.response, *self.expressions):
            formulas.expression_columns(text)
        for text in (self.fixed, self.random or "1", self.residual or "1"):
            formulas.columns(text)
        left = set(formulas.expression_columns(self.response))
        if left and left <= set(formulas.columns(self.fixed)):
            raise InputError(
                f"{self.response} is on both sides of {self.formula!r}. To adjust for its "
                "baseline value, give that a column of its own."
            )
        options = FAMILIES[self.family].options
        for key in ("residual", "offset", "trials", "lower", "upper", "levels"):
            if getattr(self, key) is not None and key not in options:
                takers = ", ".join(name for name, f in FAMILIES.items() if key in f.options)
                raise InputError(
                    f"The {self.family} family has no {key!r}. It applies to: {takers}."
                )
        if "trials" in options and self.trials is None:
            raise InputError("A binomial outcome needs 'trials': a number or a column.")
        if "lower" in options and self.lower is None and self.upper is None:
            raise InputError("A censored outcome needs a detection limit: 'lower' or 'upper'.")
        if not self.name:
            object.__setattr__(self, "name", self.response)
        return self
