"""Laws of the random effects. Each has mean zero and the covariance D that results report."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import special


class Law(Protocol):
    """A scale mixture of normals: within a block, ``b = scale * chol(D) @ normal``."""

    has_df: bool

    def scale(self, probability: NDArray, df: NDArray | float) -> NDArray:
        """The quantile of the mixing scale."""


class Normal:
    has_df = False

    def scale(self, probability: NDArray, df: NDArray | float) -> NDArray:
        return np.ones(np.broadcast(probability, df).shape)


class StudentT:
    has_df = True

    def scale(self, probability: NDArray, df: NDArray | float) -> NDArray:
        return np.sqrt((df - 2) / special.chdtri(df, probability))


LAWS: dict[str, Law] = {"normal": Normal(), "student_t": StudentT()}
