"""The specification of a prior distribution."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from jm_bayes.errors import InputError
from jm_bayes.spec.base import Part, choose

ARGUMENTS = {
    "normal": ("mu", "sigma"),
    "student_t": ("nu", "mu", "sigma"),
    "half_normal": ("sigma",),
    "half_student_t": ("nu", "sigma"),
    "lognormal": ("mu", "sigma"),
    "gamma": ("alpha", "beta"),
    "exponential": ("lam",),
    "lkj": ("eta",),
}


class Prior(Part):
    """A prior distribution in the user's units, with PyMC's names for its arguments."""

    dist: str
    nu: float | None = Field(default=None, gt=0)
    mu: float | None = None
    sigma: float | None = Field(default=None, gt=0)
    alpha: float | None = Field(default=None, gt=0)
    beta: float | None = Field(default=None, gt=0)
    lam: float | None = Field(default=None, gt=0)
    eta: float | None = Field(default=None, gt=0)

    def __init__(self, dist: str | None = None, /, **fields: Any) -> None:
        super().__init__(**fields, **({} if dist is None else {"dist": dist}))

    @property
    def arguments(self) -> dict[str, float]:
        """The arguments that this distribution takes."""
        return {key: getattr(self, key) for key in ARGUMENTS[self.dist]}

    def __str__(self) -> str:
        listed = ", ".join(f"{key}={value:.4g}" for key, value in self.arguments.items())
        return f"{self.dist}({listed})"

    @field_validator("dist")
    @classmethod
    def _dist(cls, name: str) -> str:
        return choose("distribution", name, tuple(ARGUMENTS))

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {key for key, value in self if value is not None and key != "dist"}
        if given != set(ARGUMENTS[self.dist]):
            raise InputError(f"A {self.dist} prior takes {', '.join(ARGUMENTS[self.dist])}.")
        return self
