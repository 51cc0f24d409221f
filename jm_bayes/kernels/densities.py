"""The log density of one measurement in each family, with all constants.

Each takes the value ``y``, a ``mark``, the linear predictor ``eta`` and two more predictors, and
returns the log density and its derivatives in those three predictors.

=================  ====================  =================  ===============
family             mark                  second             third
=================  ====================  =================  ===============
Gaussian           side it is censored   log SD
Student-t                                log SD             log(df - 2)
binomial           trials
negative binomial                        log size
gamma                                    log shape
beta                                     log precision
ordinal            -1 lowest, 1 highest  cut point below    cut point above
=================  ====================  =================  ===============
"""

import math

from jm_bayes.kernels.elementary import LOG_2PI, digamma, exp, softplus
from jm_bayes.kernels.jit import inner, scalar

type Density = tuple[float, float, float, float]

GAUSSIAN, STUDENT_T, BERNOULLI, BINOMIAL, POISSON, NEGATIVE_BINOMIAL, GAMMA, BETA, ORDINAL = range(
    9
)


@inner
def student_peak(excess: float, size: int) -> tuple[float, float]:
    """The log density at zero of a Student-t with unit covariance and ``2 + excess`` degrees of
    freedom, and its derivative in ``log(excess)``."""
    low, high = 1.0 + excess / 2, 1.0 + (excess + size) / 2
    if excess > 1e6:
        # The gamma functions cancel here, and their expansion is exact to rounding.
        first = size * (size + 2) / (4 * excess)
        return first - size / 2 * LOG_2PI, -first
    value = math.lgamma(high) - math.lgamma(low) - size / 2 * math.log(math.pi * excess)
    return value, excess / 2 * (digamma(high) - digamma(low)) - size / 2


@scalar
def student_fall(excess: float, size: int, distance: float) -> tuple[float, float, float]:
    """The rest of that log density at a squared distance, and its derivatives in the distance
    and in ``log(excess)``."""
    power, stretch = 1.0 + (excess + size) / 2, math.log1p(distance / excess)
    d_distance = -power / (excess + distance)
    return -power * stretch, d_distance, -excess / 2 * stretch - distance * d_distance


@scalar
def _log_normal_cdf(x: float) -> float:
    if x > -30.0:
        return math.log(0.5 * math.erfc(-x / math.sqrt(2.0)))
    r = 1.0 / (x * x)
    return -0.5 * (x * x + LOG_2PI) + math.log(-(1.0 - r * (1.0 - r * (3.0 - 15.0 * r))) / x)


@scalar
def _gaussian(y: float, side: float, eta: float, log_sd: float) -> Density:
    inverse_sd = exp(-log_sd)
    z = (y - eta) * inverse_sd
    log_density = -0.5 * (z * z + LOG_2PI)
    if side == 0.0:
        return log_density - log_sd, z * inverse_sd, z * z - 1.0, 0.0
    value = _log_normal_cdf(-side * z)
    pull = side * exp(log_density - value)
    return value, pull * inverse_sd, pull * z, 0.0


@scalar
def _student_t(y: float, eta: float, log_sd: float, log_excess: float) -> Density:
    inverse_sd, excess = exp(-log_sd), exp(log_excess)
    z = (y - eta) * inverse_sd
    peak, d_peak = student_peak(excess, 1)
    fall, d_distance, d_fall = student_fall(excess, 1, z * z)
    pull = -2.0 * z * d_distance
    return peak + fall - log_sd, pull * inverse_sd, pull * z - 1.0, d_peak + d_fall


@scalar
def bernoulli(y: float, trials: float, eta: float) -> tuple[float, float]:
    """The log probability of one order of ``y`` successes, and its derivative."""
    total, probability = softplus(eta)
    return y * eta - trials * total, y - trials * probability


@scalar
def _binomial(y: float, trials: float, eta: float) -> Density:
    value, d_eta = bernoulli(y, trials, eta)
    orders = math.lgamma(trials + 1.0) - math.lgamma(y + 1.0) - math.lgamma(trials - y + 1.0)
    return value + orders, d_eta, 0.0, 0.0


@scalar
def _poisson(y: float, eta: float) -> Density:
    mean = exp(eta)
    return y * eta - mean - math.lgamma(y + 1.0), y - mean, 0.0, 0.0


@scalar
def _negative_binomial(y: float, eta: float, log_size: float) -> Density:
    size = exp(log_size)
    if size > 1e9:
        return _poisson(y, eta)
    value, d_odds = bernoulli(y, y + size, eta - log_size)
    value += math.lgamma(y + size) - math.lgamma(size) - math.lgamma(y + 1.0)
    d_size = digamma(y + size) - digamma(size) - softplus(eta - log_size)[0]
    return value, d_odds, size * d_size - d_odds, 0.0


@scalar
def _gamma(y: float, eta: float, log_shape: float) -> Density:
    shape, log_y = exp(log_shape), math.log(y)
    ratio = exp(log_y - eta)
    core = log_shape + log_y - eta - ratio
    value = shape * core - log_y - math.lgamma(shape)
    return value, shape * (ratio - 1.0), shape * (core + 1.0 - digamma(shape)), 0.0


@scalar
def _beta(y: float, eta: float, log_precision: float) -> Density:
    precision = exp(log_precision)
    a, b = precision * softplus(eta)[1], precision * softplus(-eta)[1]
    log_y, log_rest = math.log(y), math.log1p(-y)
    value = math.lgamma(precision) - math.lgamma(a) - math.lgamma(b)
    value += (a - 1.0) * log_y + (b - 1.0) * log_rest
    d_a, d_b = log_y - digamma(a), log_rest - digamma(b)
    d_precision = precision * digamma(precision) + a * d_a + b * d_b
    return value, a * b / precision * (d_a - d_b), d_precision, 0.0


@scalar
def _ordinal(end: float, eta: float, below: float, above: float) -> Density:
    value = d_below = d_above = 0.0
    if end >= 0.0:
        over, chance = softplus(below - eta)
        value, d_below = -over, -chance
    if end <= 0.0:
        under, d_above = softplus(eta - above)
        value -= under
    d_gap = 0.0
    if end == 0.0:
        value += math.log(-math.expm1(below - above))
        d_gap = 1.0 / math.expm1(above - below)
    return value, -d_below - d_above, d_below - d_gap, d_above + d_gap


@inner
def density(code: int, y: float, mark: float, eta: float, second: float, third: float) -> Density:
    """The log density in the family with this code, and its three derivatives."""
    if code == GAUSSIAN:
        return _gaussian(y, mark, eta, second)
    if code == STUDENT_T:
        return _student_t(y, eta, second, third)
    if code == POISSON:
        return _poisson(y, eta)
    if code == NEGATIVE_BINOMIAL:
        return _negative_binomial(y, eta, second)
    if code == GAMMA:
        return _gamma(y, eta, second)
    if code == BETA:
        return _beta(y, eta, second)
    if code == ORDINAL:
        return _ordinal(mark, eta, second, third)
    return _binomial(y, mark, eta)
