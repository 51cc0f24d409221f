"""From a model's free variables to its parameters, in NumPy or in PyTensor.

The variables come in a few vectors, one for each kind of prior, and everything else is data. So
one graph serves any formulas, data and prior values.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.design.encoding import Encoding
from jm_bayes.design.parameters import Parameters, join_features
from jm_bayes.design.variables import Priors, Variable

# The scale of the unbounded variables' priors, so that a step of 1 is small beside any of them.
REACH = 10.0
REAL_KINDS = ("normal", "student_t")
POSITIVE_KINDS = ("half_normal", "half_student_t", "gamma")
KINDS = (*REAL_KINDS, *POSITIVE_KINDS, "wiggle", "correlation")
# These are in the graph even when empty, so that default models all share it.
ALWAYS = ("normal", "half_student_t", "wiggle", "correlation")
_KIND_OF = {"lognormal": "normal", "exponential": "gamma"}


class Expanded(NamedTuple):
    """What the variables determine."""

    theta: Any  # with zeros for the correlations
    root: Any  # the Cholesky factor of the effects' covariance
    features: Any


def own_coordinates(xp: Any, data: Mapping[str, Any], variables: Mapping[str, Any]) -> Any:
    """Each ``Variable``'s coordinate in the user's units."""
    parts = [variables[kind] for kind in REAL_KINDS if kind in variables]
    parts += [xp.log(variables[kind]) for kind in POSITIVE_KINDS if kind in variables]
    return data["location"] + data["scale"] * xp.concatenate(parts, axis=-1)


def wiggle_sd(xp: Any, data: Mapping[str, Any], own: Any) -> Any:
    """The prior SD of the wiggles' variables: 1 where the data say little, and more where they
    say much, so that the posterior SD is near 1 for any amount of smoothing."""
    variance = xp.exp(2 * own[..., data["wiggle_smoothing"]])
    return xp.sqrt(1 + variance * data["wiggle_information"])


def expand(xp: Any, data: Mapping[str, Any], variables: Mapping[str, Any]) -> Expanded:
    """The parameters, from each kind's vector of variables. Leading axes are kept."""
    own = own_coordinates(xp, data, variables)
    smoothing = xp.exp(own[..., data["wiggle_smoothing"]])
    wiggles = variables["wiggle"] * smoothing / wiggle_sd(xp, data, own)
    inputs = xp.concatenate([own, xp.exp(data["exponential"] * own), wiggles], axis=-1)
    theta = data["offset"] + inputs @ data["directions"]

    # The LKJ law is that of independent partial correlations, each a stretched beta.
    zero = xp.zeros_like(own[..., :1])
    partial = xp.concatenate([2 * variables["correlation"] - 1, zero], axis=-1)
    partial = partial[..., data["partial_of_entry"]]
    remaining = xp.exp(xp.log1p(-(partial**2)) @ data["entries_before"])
    root = xp.exp(theta[..., data["sd_of_entry"]]) * (partial + data["diagonal"]) * remaining
    return Expanded(theta, root, join_features(xp, theta, data["power"], root))


def correlations(xp: Any, parameters: Parameters, theta: Any, root: Any) -> list[tuple[int, Any]]:
    """Each correlation's position in theta, and its value from the flattened Cholesky factor."""
    q = len(parameters.sds)
    rows = [
        root[..., i * q : (i + 1) * q] / xp.exp(theta[..., sd])[..., None]
        for i, sd in enumerate(parameters.sds.tolist())
    ]
    positions = parameters.find("random_corr").tolist()
    pairs = zip(positions, parameters.pairs, strict=True)
    return [(position, (rows[i] * rows[j]).sum(axis=-1)) for position, (i, j) in pairs]


@dataclass(frozen=True)
class Coordinates:
    """A model's population parameters as one unconstrained vector ``x``.

    It holds each kind's variables in turn, positive ones as logarithms and correlations as logits.
    """

    encoding: Encoding
    priors: Priors

    @cached_property
    def variables(self) -> list[Variable]:
        """The variables in the order of ``x``. Wiggles and correlations follow them."""
        return sorted(self.priors.variables, key=lambda v: KINDS.index(_kind(v)))

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The length of each kind's vector."""
        sizes = {kind: sum(_kind(v) == kind for v in self.variables) for kind in KINDS}
        sizes |= {
            "wiggle": len(self.priors.wiggles),
            "correlation": len(self.encoding.parameters.pairs),
        }
        return {kind: size for kind, size in sizes.items() if size or kind in ALWAYS}

    def __len__(self) -> int:
        return sum(self.sizes.values())

    @cached_property
    def data(self) -> dict[str, NDArray]:
        """The arrays that ``expand`` and the priors read."""
        parameters, variables, wiggles = (
            self.encoding.parameters,
            self.variables,
            self.priors.wiggles,
        )
        steps = [v.linear for v in variables] + [v.exponential for v in variables]
        dense = np.zeros((len(steps) + len(wiggles) + 1, len(parameters)))
        for row, step in enumerate([*steps, *(w.linear for w in wiggles), self.priors.offset]):
            dense[row, list(step)] = list(step.values())
        location, scale = np.array([_standardise(v) for v in variables]).T.copy()
        named = [v.position for v in variables]
        data = {
            "location": location,
            "scale": scale,
            "exponential": np.array([float(bool(v.exponential)) for v in variables]),
            "directions": dense[:-1],
            "offset": dense[-1],
            "power": parameters.power,
            "wiggle_smoothing": np.array([named.index(w.smoothing) for w in wiggles], np.int64),
            "wiggle_information": np.array([w.information for w in wiggles], float),
            **self._correlation_data(),
        }
        for kind in ("student_t", "half_student_t", "gamma"):
            if kind in self.sizes:
                shapes = [v.prior.nu or v.prior.alpha or 1.0 for v in variables if _kind(v) == kind]
                data[f"{kind}_shape"] = np.array(shapes, float)
        return data

    def split(self, x: NDArray) -> dict[str, NDArray]:
        """Each kind's variables, on their own scale, from ``x`` shaped (..., coordinate)."""
        parts = np.split(x, np.cumsum(list(self.sizes.values()))[:-1], axis=-1)
        variables = dict(zip(self.sizes, parts, strict=True))
        variables |= {kind: np.exp(variables[kind]) for kind in POSITIVE_KINDS if kind in variables}
        return variables | {"correlation": 1 / (1 + np.exp(-variables["correlation"]))}

    def features(self, x: NDArray) -> NDArray:
        """What the kernels read."""
        return np.ascontiguousarray(expand(np, self.data, self.split(x)).features)

    def theta(self, x: NDArray) -> NDArray:
        """The parameters, correlations included."""
        theta, root, _ = expand(np, self.data, self.split(x))
        for position, value in correlations(np, self.encoding.parameters, theta, root):
            theta[..., position] = value
        return theta

    def jacobian(self, x: NDArray) -> NDArray:
        """The derivative of the features in ``x``, shaped (coordinate, feature)."""
        # A complex step gives derivatives to full precision.
        return self.features(x + 1e-30j * np.eye(len(x))).imag * 1e30

    def start(self) -> NDArray:
        """A rough first guess: priors' centres, with SDs a little below their priors' scales."""
        x = np.zeros(len(self))
        for k, variable in enumerate(self.variables):
            if _kind(variable) == "gamma":
                x[k] = special.digamma(variable.prior.alpha or 1.0)
            elif _kind(variable) in POSITIVE_KINDS:
                x[k] = -1.0
        return x

    def _correlation_data(self) -> dict[str, NDArray]:
        parameters, blocks = self.encoding.parameters, self.encoding.blocks
        q = len(blocks)
        partial = np.full((q, q), len(parameters.pairs))
        shapes = []
        for k, (i, j) in enumerate(parameters.pairs):
            partial[j, i] = k
            later = np.sum(blocks[i + 1 :] == blocks[i])
            shapes.append(self.priors.lkj[blocks[i]] + (later - 1) / 2)
        return {
            "correlation_shape": np.array(shapes, float),
            "partial_of_entry": partial.ravel(),
            "sd_of_entry": np.repeat(parameters.sds, q),
            "diagonal": np.eye(q).ravel(),
            "entries_before": np.kron(np.eye(q), np.triu(np.ones((q, q)), 1)) / 2,
        }


def _kind(variable: Variable) -> str:
    return _KIND_OF.get(variable.prior.dist, variable.prior.dist)


def _standardise(variable: Variable) -> tuple[float, float]:
    """The location and scale from a standard variable to a ``Variable``'s coordinate."""
    arguments = variable.prior.arguments
    if _kind(variable) in REAL_KINDS:
        return arguments["mu"], arguments["sigma"] / REACH
    if _kind(variable) == "gamma":
        return -np.log(arguments.get("beta") or arguments["lam"]), 1.0
    return np.log(arguments["sigma"]), 1.0
