"""Elementary functions without branches or library calls, so that loops over them vectorise."""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from jm_bayes.kernels.jit import scalar

LOG_2PI = math.log(2 * math.pi)

_LOG2_E = 1 / math.log(2)
_LOG2_HIGH = float.fromhex("0x1.62e42feep-1")
_LOG2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_EXP_SERIES = tuple(1 / math.factorial(k) for k in reversed(range(13)))
_RAMP_SERIES = tuple(1 / (math.factorial(k) * (k + 2)) for k in reversed(range(9)))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in reversed(range(16)))


@intrinsic
def _power_of_two(typing_context: Any, rounded: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = context.get_value_type(types.int64)
        exponent = builder.add(builder.bitcast(arguments[0], integer), integer(1023))
        return builder.bitcast(builder.shl(exponent, integer(52)), arguments[0].type)

    return types.float64(types.float64), generate


@scalar
def _polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    total = 0.0
    for k in range(len(coefficients)):
        total = total * x + coefficients[k]
    return total


@scalar
def exp(x: float) -> float:
    """``e ** x``, held between ``e ** -700`` and ``e ** 500`` so that products stay finite."""
    x = -700.0 if x < -700.0 else x
    x = 500.0 if x > 500.0 else x
    rounded = x * _LOG2_E + _ROUNDER
    whole = rounded - _ROUNDER
    rest = (x - whole * _LOG2_HIGH) - whole * _LOG2_LOW
    return _polynomial(rest, _EXP_SERIES) * _power_of_two(rounded)  # type: ignore[call-arg]


@scalar
def exprel(level: float, change: float) -> tuple[float, float]:
    """``e ** level * (e ** change - 1) / change``, and its derivative in ``change``.

    It works down from the higher end, so nothing overflows or cancels, at zero included.
    """
    fall = -abs(change)
    low = exp(fall)
    direct = (low * (fall - 1.0) + 1.0) / (fall * fall)
    series = _polynomial(fall, _RAMP_SERIES)
    ramp = series if fall > -0.1 else direct
    mean = low - fall * ramp
    top = exp(level + (change if change > 0.0 else 0.0))
    return top * mean, top * (mean - ramp if change > 0.0 else ramp)


@scalar
def softplus(x: float) -> tuple[float, float]:
    """``log(1 + e ** x)``, and its derivative, the logistic function."""
    small = exp(-abs(x))
    ratio = small / (2.0 + small)
    log1p = ratio * _polynomial(ratio * ratio, _ATANH_SERIES)
    return log1p + (x if x > 0.0 else 0.0), (1.0 if x > 0.0 else small) / (1.0 + small)


@scalar
def digamma(x: float) -> float:
    """The derivative of the log gamma function, for positive ``x``."""
    total = 0.0
    while x < 10.0:
        total -= 1.0 / x
        x += 1.0
    r = 1.0 / (x * x)
    tail = r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))
    return total + math.log(x) - 0.5 / x - tail
