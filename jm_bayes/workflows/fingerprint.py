"""A digest of what a value holds, the same in every process."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel


def fingerprint(value: Any) -> str:
    """A digest of plain values, arrays, DataFrames, dataclasses and specifications.

    The ``Path`` of a file counts with its contents, and a function with its source file.
    """
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(len(piece).to_bytes(8) + piece)
    return digest.hexdigest()[:32]


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | int | float | range):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield f"{value.dtype.str}{value.shape}".encode()
        yield value.tobytes()
    else:
        parts = _parts(value)
        yield f"[{len(parts)}".encode()
        for part in parts:
            yield from _pieces(part)


def _parts(value: Any) -> list:
    match value:
        case list() | tuple():
            return list(value)
        case Mapping():
            return list(value.items())
        case set() | frozenset():
            return sorted(map(fingerprint, value))
        case np.ndarray():
            return [value.shape, repr(value.tolist())]
        case pd.DataFrame():
            return [value.index, *((name, c.dtype, c.to_numpy()) for name, c in value.items())]
        case pd.Series():
            return [value.to_frame()]
        case pd.Index():
            return [list(value.names), value.dtype, value.to_numpy()]
        case pd.CategoricalDtype():
            return [value.categories, value.ordered]
        case np.dtype() | pd.api.extensions.ExtensionDtype():
            return [str(value)]
        case Path():
            return [str(value), value.read_bytes() if value.is_file() else None]
        case BaseModel():
            return list(value)
        case partial():
            return [value.func, value.args, value.keywords]
    if hasattr(value, "__qualname__") and "<" not in value.__qualname__:
        owner = getattr(value, "__self__", None)
        owner = None if inspect.ismodule(owner) else owner
        return [getattr(value, "__module__", None), value.__qualname__, owner, _source(value)]
    if is_dataclass(value):
        return [type(value), *(getattr(value, item.name) for item in fields(value))]
    raise TypeError(f"Cannot tell whether {value!r} has changed, so its results cannot be stored.")


def _source(function: Any) -> str:
    """The text of a function's file, or in a notebook of its cell."""
    with suppress(OSError, TypeError):
        if not inspect.isclass(function):
            return "".join(inspect.findsource(inspect.unwrap(function))[0])
    return ""
