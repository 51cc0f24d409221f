"""The model's log density as a native callback, compiled once and kept on disk.

The callback finds its data through a table of addresses and shapes, so it serves any data set.
When it is already on disk, PyMC is not even imported.
"""

import ctypes
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from numpy.typing import NDArray

from jm_bayes.kernels import jit

_DOUBLES = types.CPointer(types.float64)
_LOGP = (types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr), types.int64
_KEEP = (types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr), types.int64

# The first two arrays place and scale the population's coordinates. nutpie treats a positive
# return value as a divergence.
_CALLBACK = """
def {name}(size, position, gradient, logp, user_data):
    table = carray(user_data, ({count}, 3), np.int64)
{arrays}
    x = _place(carray(position, size), a0, a1)
    value, d_x = density(x, {arguments})
    logp[0] = value.item()
    return 0 if _unplace(d_x, a1, carray(gradient, size)) and np.isfinite(logp[0]) else 1
"""


class Target:
    """A model's log density at ``w``, where the population's ``x = centre + w @ spread``.

    The subjects' coordinates follow the population's in ``w``, unchanged.
    """

    def __init__(self, data: Mapping[str, NDArray], centre: NDArray, spread: NDArray) -> None:
        self.centre, self.spread = np.array(centre, float), np.array(spread, float, order="C")
        self.size = len(centre) + int(np.prod(data["z_size"]))
        self._arrays = [self.centre, self.spread, *data.values()]
        self.table = np.array([(a.ctypes.data, *a.shape, 0)[:3] for a in self._arrays], np.int64)
        self.callback = _callback(_Structure(data))
        self._call = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)(
            self.callback.address
        )

    def __call__(self, w: NDArray) -> tuple[float, NDArray]:
        """The log density and its gradient. Where either is not finite, the density is -inf."""
        w, out = np.require(w, float, "C").reshape(self.size), np.empty(self.size + 1)
        address = out.ctypes.data
        failed = self._call(self.size, w.ctypes.data, address + 8, address, self.table.ctypes.data)
        return (-np.inf if failed else float(out[0])), out[1:]

    def population(self, w: NDArray) -> NDArray:
        """The population's coordinates ``x``, for ``w`` with any leading axes."""
        return self.centre + w[..., : len(self.centre)] @ self.spread


class _Structure(tuple):
    """The names, types and ranks of a model's arrays. It carries one example of them."""

    example: Mapping[str, NDArray]

    def __new__(cls, data: Mapping[str, NDArray]) -> "_Structure":
        self = super().__new__(cls, [(name, a.dtype.name, a.ndim) for name, a in data.items()])
        self.example = {name: np.ones((2,) * a.ndim, a.dtype) for name, a in data.items()}
        return self


@cache
def _callback(structure: _Structure) -> CFunc:
    package = Path(__file__).parents[1]
    sources = [Path(__file__), package / "design/coordinates.py", package / "design/parameters.py"]
    identity = [
        structure,
        jit.source_digest(package / "builders"),
        version("pymc"),
        version("pytensor"),
    ]
    digest = sha256(repr(identity + [path.read_bytes() for path in sources]).encode())
    name = f"logp_{digest.hexdigest()[:16]}"
    kinds = [("float64", 1), ("float64", 2), *(item[1:] for item in structure)]
    lines = [
        f"    a{k} = carray(_pointer(table[{k}, 0]), "
        f"({''.join(f'table[{k}, {axis + 1}], ' for axis in range(rank))}), np.{dtype})"
        for k, (dtype, rank) in enumerate(kinds)
    ]
    arguments = ", ".join(f"a{k}" for k in range(2, len(kinds)))
    source = _CALLBACK.format(
        name=name, count=len(kinds), arrays="\n".join(lines), arguments=arguments
    )
    scope = {**globals(), "carray": numba.carray}
    exec(compile(source, __file__, "exec"), scope)

    def build() -> None:
        from jm_bayes.builders.density import flat_density

        scope["density"] = flat_density(structure.example)

    return _compile(scope[name], _LOGP, jit.Cache(scope[name], on_miss=build))


def _keep(size: int, kept: int, position: Any, out: Any, user_data: Any) -> int:
    for k in range(kept):
        out[k] = position[k]
    return 0


@cache
def keep_callback() -> CFunc:
    """The callback with which nutpie records the first coordinates of each draw."""
    return _compile(_keep, _KEEP, jit.Cache(_keep))


def _compile(function: Any, signature: tuple, disk: jit.Cache) -> CFunc:
    compiled = CFunc(function, signature, locals={}, options={"error_model": "numpy"})
    compiled._cache = disk
    compiled.compile()
    return compiled


@intrinsic
def _pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


@jit.inner
def _place(w: NDArray, centre: NDArray, spread: NDArray) -> NDArray:
    x = w.copy()
    for j in range(len(centre)):
        x[j] = centre[j]
    for i in range(len(centre)):
        step = w[i]
        for j in range(len(centre)):
            x[j] += step * spread[i, j]
    return x


@jit.inner
def _unplace(d_x: NDArray, spread: NDArray, out: NDArray) -> bool:
    """Write the gradient in ``w``, and say whether it is finite."""
    check = 0.0
    for i in range(len(out)):
        out[i] = d_x[i]
        check += d_x[i]
    for i in range(len(spread)):
        total = 0.0
        for j in range(len(spread)):
            total += spread[i, j] * d_x[j]
        out[i] = total
    return bool(np.isfinite(check))
