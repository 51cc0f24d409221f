"""How kernels are compiled, and where their machine code is kept between runs."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from platformdirs import user_cache_path

from jm_bayes.kernels.linking import SelfContained

# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
_FAST = {"reassoc", "contract", "arcp", "nsz"}


def source_digest(folder: Path) -> str:
    """A digest that changes with any source file in a folder."""
    return sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()


# numba notices a change only in a function's own file, so each version has its own folder.
VERSION = source_digest(Path(__file__).parent)[:16]
FOLDER = Path(os.environ.get("JM_BAYES_CACHE") or user_cache_path("jm_bayes")) / VERSION


@cache
def _announce() -> None:
    logging.getLogger("jm_bayes").warning("Compiling for first use. Later runs skip this wait.")


class Cache(FunctionCache):
    """numba's disk cache, where a damaged or unwritable entry only costs a new compile."""

    def __init__(self, function: Callable, on_miss: Callable[[], None] = lambda: None) -> None:
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(FOLDER)  # type: ignore[attr-defined]
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = previous  # type: ignore[attr-defined]
        self._on_miss = on_miss

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            found = super().load_overload(sig, target_context)
        except Exception:
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            _announce()
            self._on_miss()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def kernel(function: Callable) -> Any:
    """Compile a function on arrays, which Python may call without holding its lock."""
    compiled: Any = numba.njit(  # type: ignore[call-overload]
        function, nogil=True, error_model="numpy", fastmath=_FAST, pipeline_class=SelfContained
    )
    compiled._cache = Cache(function)
    return compiled


def inner(function: Callable) -> Any:
    """Compile a function on arrays that only other kernels call."""
    return numba.njit(  # type: ignore[call-overload]
        function,
        error_model="numpy",
        fastmath=_FAST,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )


def scalar(function: Callable) -> Any:
    """Compile a function on numbers, in the order written, into its callers' loops."""
    return numba.njit(  # type: ignore[call-overload]
        function,
        error_model="numpy",
        fastmath={"contract"},
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
