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
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from numpy.typing import NDArray

from jm_bayes.kernels import jit, stretch
from jm_bayes.kernels.linking import SelfContained

type Structure = tuple[tuple[str, str, int], ...]  # each array's name, type and rank

_DOUBLES = types.CPointer(types.float64)
_LOGP = (types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr), types.int64
_KEEP = (types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr), types.int64

# The first three arrays are the ``Frame``. nutpie treats a positive return value as a divergence.
_CALLBACK = """
def {name}(size, position, gradient, logp, user_data):
    table = carray(user_data, ({count}, 5), np.int64)
{arrays}
    w = carray(position, size)
    x, log_jacobian, matrix = stretch.forward(w, a0, a1, a2)
    d_x, end = np.empty(size), np.int64(0)
{variables}
    found = density({arguments})
    logp[0] = found[0].item() + log_jacobian
{gradients}
    finite = stretch.pullback(w, a1, a2, matrix, d_x, carray(gradient, size))
    return 0 if finite and np.isfinite(logp[0]) else 1
"""


class Frame(NamedTuple):
    """The arrays of ``kernels.stretch``, from the sampler's coordinates to the model's."""

    centre: NDArray
    spread: NDArray
    stretch: NDArray

    def population(self, w: NDArray) -> NDArray:
        """The population's coordinates ``x``, for ``w`` with any leading axes."""
        return self.centre + w[..., : len(self.centre)] @ self.spread


class Target:
    """A model's log density at ``w``: the population's coordinates, and then the subjects'."""

    def __init__(
        self,
        data: Mapping[str, NDArray],
        centre: NDArray,
        spread: NDArray,
        stretch: NDArray | None = None,
    ) -> None:
        q, n = data["z_size"]
        arrays = centre, spread, np.empty((0, q, q, n)) if stretch is None else stretch
        self.frame = Frame(*(np.array(array, float, order="C") for array in arrays))
        self.size = len(centre) + int(q * n)
        self._arrays = [*self.frame, *data.values()]
        rows = [(array.ctypes.data, *array.shape, 0, 0, 0)[:5] for array in self._arrays]
        self.table = np.array(rows, np.int64)
        self.callback = _callback(tuple((name, a.dtype.name, a.ndim) for name, a in data.items()))
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
        self._call = prototype(self.callback.address or 0)

    def __call__(self, w: NDArray) -> tuple[float, NDArray]:
        """The log density and its gradient. Where either is not finite, the density is -inf."""
        w, out = np.require(w, float, "C").reshape(self.size), np.empty(self.size + 1)
        address = out.ctypes.data
        failed = self._call(self.size, w.ctypes.data, address + 8, address, self.table.ctypes.data)
        return (-np.inf if failed else float(out[0])), out[1:]


@cache
def _callback(structure: Structure) -> CFunc:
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
    scope = {**globals(), "carray": numba.carray, "stretch": stretch}
    exec(compile(_source(name, structure), __file__, "exec"), scope)

    def build() -> None:
        from jm_bayes.builders.density import numba_density

        scope["density"] = numba_density(
            {name: np.ones((2,) * rank, dtype) for name, dtype, rank in structure}
        )

    return _compile(scope[name], _LOGP, jit.Cache(scope[name], on_miss=build))


def _source(name: str, structure: Structure) -> str:
    kinds = [("float64", 1), ("float64", 2), ("float64", 4), *(item[1:] for item in structure)]
    arrays = [
        f"    a{k} = carray(_pointer(table[{k}, 0]), "
        f"({''.join(f'table[{k}, {axis + 1}], ' for axis in range(rank))}), np.{dtype})"
        for k, (dtype, rank) in enumerate(kinds)
    ]
    # Each variable has an array that gives its shape. The last variable is the matrix z.
    shapes = [k for k, (key, *_) in enumerate(structure, 3) if key.endswith("_size")]
    *vectors, z = shapes
    arguments = [*(f"x{k}" for k in vectors), f"x{z}.reshape((a{z}[0], a{z}[1]))"]
    return _CALLBACK.format(
        name=name,
        count=len(kinds),
        arrays="\n".join(arrays),
        variables="\n".join(f"    x{k}, d{k}, end = _next(x, d_x, end, a{k})" for k in shapes),
        arguments=", ".join([*arguments, *(f"a{k}" for k in range(3, len(kinds)))]),
        gradients="\n".join(f"    _copy(found[{j}], d{k})" for j, k in enumerate(shapes, 1)),
    )


@jit.inner
def _next(x: NDArray, d_x: NDArray, start: int, shape: NDArray) -> tuple[NDArray, NDArray, int]:
    """The next variable's parts of ``x`` and of its gradient, and where they end."""
    end = start + shape.prod()
    return x[start:end], d_x[start:end], end


@jit.inner
def _copy(source: NDArray, target: NDArray) -> None:
    for k, value in enumerate(source.flat):
        target[k] = value


def _keep(size: int, kept: int, position: Any, out: Any, user_data: Any) -> int:
    for k in range(kept):
        out[k] = position[k]
    return 0


@cache
def keep_callback() -> CFunc:
    """The callback with which nutpie records the first coordinates of each draw."""
    return _compile(_keep, _KEEP, jit.Cache(_keep))


def _compile(function: Any, signature: tuple, disk: jit.Cache) -> CFunc:
    compiled: Any = CFunc(function, signature, {}, {"error_model": "numpy"}, SelfContained)
    compiled._cache = disk
    compiled.compile()
    return compiled


@intrinsic
def _pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate
