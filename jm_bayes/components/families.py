"""Outcome families: the distribution of a measurement given its linear predictor.

The log densities are in ``kernels.densities``, under each family's ``code``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.kernels import densities


class Context(NamedTuple):
    """What a family needs beside the linear predictor. All broadcast against it."""

    scale: NDArray | float = 1.0  # the residual SD, or the family's one positive parameter
    df: NDArray | float = np.inf
    cuts: NDArray = np.empty(0)  # with one more axis, last, over the cut points
    trials: NDArray | float = 1.0
    lower: NDArray | float = -np.inf
    upper: NDArray | float = np.inf


class Family:
    """A family with the identity link. Others override what differs."""

    code: int
    link = "identity"
    options: tuple[str, ...] = ()  # the keys of an outcome that it reads
    scale: str | None = None  # "sd", or the name of its positive parameter
    has_df = False
    has_cuts = False
    discrete = False
    support = "any finite number"

    def valid(self, values: NDArray, context: Context) -> NDArray:
        """Which values are in the support."""
        return np.isfinite(values)

    def working(self, values: NDArray, context: Context) -> NDArray:
        """The values, roughly on the scale of the linear predictor."""
        return values

    def observed(self, values: NDArray, context: Context) -> tuple[NDArray, NDArray | float]:
        """The values and marks that the log density takes."""
        return values, context.trials

    def mean(self, predictor: NDArray, context: Context) -> NDArray:
        """The expected response. A censored outcome's is that of the true, uncensored value."""
        return predictor

    def draw(self, rng: np.random.Generator, predictor: NDArray, context: Context) -> NDArray:
        """Random measurements, as they would be recorded."""
        raise NotImplementedError


def _counts(values: NDArray) -> NDArray:
    return (values >= 0) & (values == np.round(values))


class Gaussian(Family):
    code = densities.GAUSSIAN
    options: tuple[str, ...] = ("residual",)
    scale = "sd"

    def observed(self, values: NDArray, context: Context) -> tuple[NDArray, NDArray | float]:
        side = 1.0 * (values >= context.upper) - (values <= context.lower)
        return self.working(values, context), side

    def draw(self, rng: np.random.Generator, predictor: NDArray, context: Context) -> NDArray:
        return rng.normal(predictor, context.scale)


class StudentT(Gaussian):
    """Its scale is the residual SD, so the degrees of freedom stay above 2."""

    code = densities.STUDENT_T
    has_df = True

    def draw(self, rng: np.random.Generator, predictor: NDArray, context: Context) -> NDArray:
        noise = rng.standard_t(context.df, np.shape(predictor))
        return predictor + context.scale * np.sqrt(1 - 2 / context.df) * noise


class CensoredGaussian(Gaussian):
    options = ("residual", "lower", "upper")

    def working(self, values: NDArray, context: Context) -> NDArray:
        return np.clip(values, context.lower, context.upper)

    def draw(self, rng: np.random.Generator, predictor: NDArray, context: Context) -> NDArray:
        return self.working(super().draw(rng, predictor, context), context)


class Binomial(Family):
    """Its mean is the probability of success in one trial."""

    code = densities.BINOMIAL
    link = "logit"
    options: tuple[str, ...] = ("trials",)
    discrete = True
    support = "a whole number from 0 to the number of trials"

    def valid(self, values: NDArray, context: Context) -> NDArray:
        trials = np.asarray(context.trials)
        return _counts(values) & _counts(trials) & (values <= trials) & (trials > 0)

    def working(self, values: NDArray, context: Context) -> NDArray:
        return special.logit((values + 0.15) / (context.trials + 0.3))

    def mean(self, predictor: NDArray, context: Context) -> NDArray:
        return special.expit(predictor)

    def draw(self, rng: np.random.Generator, predictor: NDArray, context: Context) -> NDArray:
        trials = np.asarray(context.trials, dtype=np.int64)
        return np.asarray(rng.binomial(trials, self.mean(predictor, context)), dtype=float)


class Bernoulli(Binomial):
    code = densities.BERNOULLI
    options = ("levels",)
    support = "0 or 1"


class Poisson(Family):
    code = densities.POISSON
    link = "log"
    options: tuple[str, ...] = ("offset",)
    discrete = True
    support = "a count"

    def valid(self, values: NDArray, context: Context) -> NDArray:
        return _counts(values)

    def working(self, values: NDArray, context: Context) -> NDArray:
        return np.log(values + 0.15)

    def mean(self, predictor: NDArray, context: Context) -> NDArray:
        return np.exp(predictor)

    def draw(self, rng: np.random.Generator, predictor: NDArray, context: Context) -> NDArray:
        # NumPy refuses means past the range of its integers.
        return np.asarray(rng.poisson(np.exp(np.minimum(predictor, 40))), dtype=float)


class NegativeBinomial(Poisson):
    """Variance ``mean + mean ** 2 / size``."""

    code = densities.NEGATIVE_BINOMIAL
    scale = "size"

    def draw(self, rng: np.random.Generator, predictor: NDArray, context: Context) -> NDArray:
        frailty = rng.gamma(context.scale, 1 / context.scale, np.shape(predictor))
        return super().draw(rng, predictor + np.log(frailty + np.finfo(float).tiny), context)


class Gamma(Family):
    """Variance ``mean ** 2 / shape``."""

    code = densities.GAMMA
    link = "log"
    scale = "shape"
    support = "positive"

    def valid(self, values: NDArray, context: Context) -> NDArray:
        return values > 0

    def working(self, values: NDArray, context: Context) -> NDArray:
        return np.log(values)

    def mean(self, predictor: NDArray, context: Context) -> NDArray:
        return np.exp(predictor)

    def draw(self, rng: np.random.Generator, predictor: NDArray, context: Context) -> NDArray:
        values = rng.gamma(context.scale, self.mean(predictor, context) / context.scale)
        return np.maximum(values, np.finfo(float).tiny)


class Beta(Family):
    """Variance ``mean * (1 - mean) / (1 + precision)``."""

    code = densities.BETA
    link = "logit"
    scale = "precision"
    support = "strictly between 0 and 1"

    def valid(self, values: NDArray, context: Context) -> NDArray:
        return (values > 0) & (values < 1)

    def working(self, values: NDArray, context: Context) -> NDArray:
        return special.logit(values)

    def mean(self, predictor: NDArray, context: Context) -> NDArray:
        return special.expit(predictor)

    def draw(self, rng: np.random.Generator, predictor: NDArray, context: Context) -> NDArray:
        tiny = np.finfo(float).tiny
        shapes = (context.scale * special.expit(sign * predictor) + tiny for sign in (1, -1))
        return np.clip(rng.beta(*shapes), tiny, np.nextafter(1, 0))


class Ordinal(Family):
    """Proportional odds: ``P(y <= k) = expit(cut_k - predictor)``. Its mean is that of the code."""

    code = densities.ORDINAL
    link = "logit"
    options = ("levels",)
    has_cuts = True
    discrete = True
    support = "one of its levels"

    def valid(self, values: NDArray, context: Context) -> NDArray:
        return _counts(values)

    def working(self, values: NDArray, context: Context) -> NDArray:
        return 2 * (values - values.mean()) / (values.std() or 1.0)

    def observed(self, values: NDArray, context: Context) -> tuple[NDArray, NDArray | float]:
        return values, 1.0 * (values == context.cuts.shape[-1]) - (values == 0)

    def mean(self, predictor: NDArray, context: Context) -> NDArray:
        return special.expit(predictor[..., None] - context.cuts).sum(axis=-1)

    def draw(self, rng: np.random.Generator, predictor: NDArray, context: Context) -> NDArray:
        return (rng.logistic(predictor)[..., None] > context.cuts).sum(axis=-1).astype(float)


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "student_t": StudentT(),
    "censored_gaussian": CensoredGaussian(),
    "bernoulli": Bernoulli(),
    "binomial": Binomial(),
    "poisson": Poisson(),
    "negative_binomial": NegativeBinomial(),
    "gamma": Gamma(),
    "beta": Beta(),
    "ordinal": Ordinal(),
}
