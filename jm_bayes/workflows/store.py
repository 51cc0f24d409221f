"""Finished tasks in a folder: one NumPy archive each, with nothing pickled."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError
from jm_bayes.results.files import check_writable, replacing
from jm_bayes.workflows.fingerprint import fingerprint


class Store:
    """The results of one function's tasks. A file is named by a digest of all that made it."""

    def __init__(
        self, folder: str | PathLike[str], function: Callable, tasks: Mapping[str, tuple]
    ) -> None:
        made = writable_folder(folder)
        code = fingerprint([function, version("jm-bayes")])
        self._paths = {
            name: made / f"{fingerprint([code, name, arguments])}.npz"
            for name, arguments in tasks.items()
        }

    def finished(self) -> dict[str, Any]:
        """The results that are there. A damaged file counts as none."""
        results = {}
        for name, path in self._paths.items():
            with suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
                results[name] = _read(path)
        return results

    def keep(self, name: str, result: Any) -> Any:
        """Write a result, and return it as a rerun will find it."""
        arrays: list[NDArray] = []
        layout = json.dumps(_pack(result, arrays))
        with replacing(self._paths[name]) as draft:
            np.savez(draft, *arrays, layout=layout, allow_pickle=False)
        return _read(self._paths[name])


def writable_folder(folder: str | PathLike[str]) -> Path:
    """Make a folder if need be, and refuse one that cannot be written."""
    path = Path(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from None
    check_writable(path / "task")
    return path


def _read(path: Path) -> Any:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return _unpack(json.loads(archive["layout"].item()), archive)


def _pack(value: Any, arrays: list[NDArray]) -> Any:
    """JSON for a value, in which each container is ``[kind, content]`` and arrays go by number."""
    match value:
        case np.generic():
            return _pack(value.item(), arrays)
        case None | str() | int() | float():
            return value
        case list() | tuple():
            kind = "list" if isinstance(value, list) else "tuple"
            return [kind, [_pack(item, arrays) for item in value]]
        case dict() if all(isinstance(key, str) for key in value):
            return ["dict", {key: _pack(item, arrays) for key, item in value.items()}]
        case np.ndarray() if value.dtype == object:
            return ["objects", _pack(value.tolist(), arrays)]
        case np.ndarray():
            arrays.append(value)
            return ["array", len(arrays) - 1]
        case pd.DataFrame():
            arrays.append(np.frombuffer(value.to_parquet(), np.uint8))
            return ["frame", len(arrays) - 1]
    raise TypeError(
        f"A stored result cannot hold this {type(value).__name__}. Return numbers, text, arrays, "
        "DataFrames, lists, tuples, or dicts with text keys."
    )


def _unpack(packed: Any, archive: Mapping[str, NDArray]) -> Any:
    match packed:
        case ["list", items]:
            return [_unpack(item, archive) for item in items]
        case ["tuple", items]:
            return tuple(_unpack(item, archive) for item in items)
        case ["dict", items]:
            return {key: _unpack(item, archive) for key, item in items.items()}
        case ["objects", items]:
            return np.array(_unpack(items, archive), dtype=object)
        case ["array", number]:
            return archive[f"arr_{number}"]
        case ["frame", number]:
            return pd.read_parquet(io.BytesIO(archive[f"arr_{number}"].tobytes()))
    return packed
