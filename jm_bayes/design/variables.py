"""The free variables of a model: what has a prior, and how it moves the parameters."""

from dataclasses import dataclass, field

from jm_bayes.design.parameters import Parameter, Parameters
from jm_bayes.errors import InputError, suggest
from jm_bayes.spec import Prior

POSITIVE = ("lognormal", "half_normal", "half_student_t", "gamma", "exponential")


@dataclass
class Variable:
    """A quantity with a prior of its own.

    Its coordinate ``u`` is the quantity itself, or its logarithm under a positive prior. It adds
    ``u * linear[j] + exp(u) * exponential[j]`` to each ``theta[j]``.

    Attributes
    ----------
    position
        The parameter that it is named after.
    note
        How the quantity differs from that parameter, if it does.
    """

    position: int
    prior: Prior
    linear: dict[int, float] = field(default_factory=dict)
    exponential: dict[int, float] = field(default_factory=dict)
    note: str = ""


@dataclass
class Wiggle:
    """A direction in a baseline's coefficients, normal with that baseline's smoothing SD."""

    smoothing: int  # the position in theta of the log SD
    information: float  # roughly, the data's precision in this direction
    linear: dict[int, float]


@dataclass
class Priors:
    """All of a model's priors."""

    variables: list[Variable] = field(default_factory=list)
    wiggles: list[Wiggle] = field(default_factory=list)
    offset: dict[int, float] = field(default_factory=dict)  # added to theta
    lkj: list[float] = field(default_factory=list)  # the shape, for each block of effects


class PriorWriter:
    """Collects variables, with the user's priors in place of the defaults."""

    def __init__(self, parameters: Parameters, given: dict[str, Prior]) -> None:
        self.parameters, self.priors = parameters, Priors()
        self._given, self._unused = given, set(given)

    def override(self, position: int) -> Prior | None:
        """The user's prior for a parameter, or else for its whole block."""
        item = self.parameters.items[position]
        for key in (item.key, f"{item.submodel}.{item.block}"):
            if key in self._given:
                self._unused.discard(key)
                return self._given[key]
        return None

    def add(
        self,
        position: int,
        default: Prior,
        *,
        moves: dict[int, float] | None = None,
        exponential: dict[int, float] | None = None,
        note: str = "",
    ) -> None:
        """Give a parameter its prior. A step in it also ``moves`` other parameters."""
        item, given = self.parameters.items[position], self.override(position)
        prior, step = given or default, {position: 1.0, **(moves or {})}
        if prior.dist == "lkj":
            raise InputError(f"{item.key} is not a correlation, so cannot have an lkj prior.")
        if item.scale != "plain" and prior.dist not in POSITIVE:
            raise InputError(f"{item.key} is positive. Give it one of: {', '.join(POSITIVE)}.")
        if item.scale == "plain" and prior.dist in POSITIVE:
            variable = Variable(position, prior, exponential=step)
        else:
            variable = Variable(position, prior, step, exponential or {})
        variable.note = note or ("of its excess over 2" if item.scale == "df" else "")
        self.priors.variables.append(variable)

    def finish(self) -> Priors:
        """The priors, once every key of the user's has been used."""
        for key in sorted(self._unused):
            known = [name for item in self.parameters.items for name in _keys(item)]
            if key in known:
                raise InputError(f"The prior {key!r} would have no effect. Remove it.")
            raise InputError(f"The prior {key!r} matches no parameter. {suggest(key, known)}")
        return self.priors


def _keys(item: Parameter) -> tuple[str, str]:
    return item.key, f"{item.submodel}.{item.block}"
