"""The population parameters of a model, in the user's units.

``theta`` holds them in the order of the summary, with positive ones as logarithms. Kernels read
``features``: theta, then ``exp(power * theta)``, then 1, then the Cholesky factor of the
effects' covariance, row by row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.errors import InputError


class Parameter(NamedTuple):
    """One row of the summary."""

    submodel: str
    block: str
    term: str
    # theta is the value itself, its logarithm, or the logarithm of its excess over 2.
    scale: Literal["plain", "log", "df"] = "plain"
    power: float = 0.0

    @property
    def key(self) -> str:
        """Its name in a table of priors."""
        return f"{self.submodel}.{self.block}.{self.term}"


def join_features(xp: Any, theta: Any, power: Any, root: Any) -> Any:
    """The features, from theta and the flattened factor. ``xp`` is NumPy or PyTensor."""
    one = xp.ones_like(theta[..., :1])
    return xp.concatenate([theta, xp.exp(power * theta), one, root], axis=-1)


@dataclass(frozen=True)
class Parameters:
    """The layout of theta. Arrays of theta may have any leading axes."""

    items: tuple[Parameter, ...]
    pairs: tuple[tuple[int, int], ...]  # the two effects, earlier first, of each correlation

    def __len__(self) -> int:
        return len(self.items)

    def find(self, block: str, submodel: str | None = None) -> NDArray[np.int64]:
        """The positions in theta of a block, for one submodel or for all."""
        chosen = [p.block == block and submodel in (None, p.submodel) for p in self.items]
        return np.flatnonzero(chosen)

    @cached_property
    def keys(self) -> list[str]:
        """Each parameter's ``submodel.block.term``."""
        return [p.key for p in self.items]

    @cached_property
    def blocks(self) -> dict[str, list[int]]:
        """The positions in theta of each ``submodel.block``."""
        blocks: dict[str, list[int]] = {}
        for position, p in enumerate(self.items):
            # PyMC and netCDF allow no slash in a name.
            blocks.setdefault(
                f"{p.submodel}.{p.block}".replace("/", "\N{DIVISION SLASH}"), []
            ).append(position)
        return blocks

    @cached_property
    def sds(self) -> NDArray[np.int64]:
        """The positions of the effects' log SDs."""
        return self.find("random_sd")

    @cached_property
    def power(self) -> NDArray:
        """What each parameter is multiplied by, in its exponential feature."""
        return np.array([p.power for p in self.items])

    @property
    def one(self) -> int:
        """The feature that is 1."""
        return 2 * len(self)

    def exponential(self, position: Any) -> Any:
        """The feature that is the exponential of a parameter."""
        return len(self) + position

    def report(self, theta: Any, xp: Any = np) -> Any:
        """The values that the summary shows."""
        logged, excess = self._scales
        with np.errstate(over="ignore"):
            return xp.where(logged, xp.exp(logged * theta) + excess, theta)

    def theta(self, reported: NDArray) -> NDArray:
        """The inverse of ``report``."""
        logged, excess = self._scales
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(logged, np.log(reported - excess), reported)

    def correlation(self, theta: NDArray) -> NDArray:
        """The correlation matrix of the effects."""
        matrix = np.tile(np.eye(len(self.sds)), (*theta.shape[:-1], 1, 1))
        for position, (i, j) in zip(self.find("random_corr"), self.pairs, strict=True):
            matrix[..., i, j] = matrix[..., j, i] = theta[..., position]
        return matrix

    def root(self, theta: NDArray) -> NDArray:
        """The lower Cholesky factor of the effects' covariance."""
        try:
            factor = np.linalg.cholesky(self.correlation(theta))
        except np.linalg.LinAlgError:
            raise InputError("The correlations of the effects are not positive definite.") from None
        return np.exp(theta[..., self.sds, None]) * factor

    def covariance(self, theta: NDArray) -> NDArray:
        """The covariance matrix of the effects."""
        sd = np.exp(theta[..., self.sds])
        return self.correlation(theta) * sd[..., :, None] * sd[..., None, :]

    def features(self, theta: NDArray) -> NDArray:
        """What the kernels read."""
        root = self.root(theta).reshape(*theta.shape[:-1], -1)
        return np.ascontiguousarray(join_features(np, theta, self.power, root))

    @cached_property
    def _scales(self) -> tuple[NDArray, NDArray]:
        scale = np.array([p.scale for p in self.items])
        return scale != "plain", 2.0 * (scale == "df")
