"""A fit as one netCDF file that ArviZ opens.

Beside ArviZ's groups, the group ``jm_bayes`` holds theta and the subjects' data as arrays, and
everything else as JSON text. Nothing in it is ever run.
"""

from __future__ import annotations

import json
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import TypeAdapter

from jm_bayes.design.encoding import Encoding
from jm_bayes.design.variables import Priors
from jm_bayes.errors import InputError
from jm_bayes.inference.problem import Problem
from jm_bayes.results.files import replacing
from jm_bayes.results.labels import to_idata
from jm_bayes.results.record import Estimate, Method, Record
from jm_bayes.tables.study import FollowUp, Measurements, Periods, Study

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 1
_GROUP = "jm_bayes"


@dataclass(frozen=True)
class _Header:
    encoding: Encoding
    priors: Priors
    parameters: list[str]
    method: Method
    estimate: Estimate | None
    info: dict[str, Any]
    notes: tuple[str, ...]
    dropped: dict[str, int]
    censored: dict[str, int] = field(default_factory=dict)


def save(record: Record, path: str | PathLike[str]) -> None:
    """Write the fit as one netCDF file, which holds the subjects' ids and the columns in use.

    An existing file is replaced only once the new one is whole.
    """
    import xarray as xr

    study, tree = record.study, to_idata(record)
    header = _Header(
        record.encoding,
        record.problem.priors,
        record.parameters.keys,
        record.method,
        record.estimate,
        record.info,
        record.notes,
        study.dropped,
        study.censored,
    )
    text = TypeAdapter(_Header).dump_json(header, exclude={"encoding": {"spec": {"data"}}})
    tree.attrs["jm_bayes_format"] = FORMAT
    theta = {"theta": (("chain", "draw", "parameter"), record.theta)}
    tree[_GROUP] = xr.DataTree(xr.Dataset(theta, attrs={"header": text.decode()}))
    tables = {"subjects": _table(study.subjects, ids=study.ids)}
    for k, data in enumerate(study.outcomes):
        arrays = {name: getattr(data, name) for name in ("subject", "time", "planned", "value")}
        tables[f"outcome_{k}"] = _table(data.frame, **arrays)
    for k, follow_up in enumerate(study.follow_up):
        tables[f"follow_up_{k}"] = _table(pd.DataFrame(), **vars(follow_up))
    if (periods := study.periods) is not None:
        tables["periods"] = _table(periods.frame, subject=periods.subject, start=periods.start)
    for name, table in tables.items():
        tree[f"{_GROUP}/{name}"] = xr.DataTree(table)
    # HDF5 cannot close cleanly on a full disk, so it writes to memory.
    with _without_cluster():
        content = tree.to_netcdf(engine="h5netcdf")
    with replacing(path) as draft:
        draft.write_bytes(content)


def _without_cluster() -> AbstractContextManager:
    """While a Dask client is open, xarray asks its cluster for a lock, and fails for memory."""
    dask = sys.modules.get("dask")
    return dask.config.set(scheduler="synchronous") if dask else nullcontext()


def load(path: str | PathLike[str]) -> Record:
    """Read a saved fit."""
    import xarray as xr

    if not Path(path).is_file():
        raise InputError(f"There is no saved fit at {path}.")
    try:
        tree = xr.load_datatree(Path(path), engine="h5netcdf", phony_dims="sort")
    except Exception:
        raise InputError(f"{path} is not a saved fit, or it is damaged or cut short.") from None
    version = tree.attrs.get("jm_bayes_format")
    if not isinstance(version, int | np.integer):
        raise InputError(f"{path} was not saved by jm_bayes. For PyMC's draws, use from_idata.")
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this version reads up to {FORMAT}. Upgrade jm_bayes."
        )
    try:
        return _record(tree)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"The saved fit {path} is damaged: {error}") from None


def _record(tree: xr.DataTree) -> Record:
    own = tree[_GROUP]
    header = TypeAdapter(_Header).validate_python(json.loads(own.attrs["header"]))
    encoding, ids = header.encoding, own["subjects/ids"].to_numpy()
    outcomes = []
    for k, outcome in enumerate(encoding.outcomes):
        table = own[f"outcome_{k}"]
        arrays = _arrays(table, "time", "planned", "value")
        owners = _owners(table, len(ids))
        outcomes.append(Measurements(owners, *arrays, _frame(table), outcome.levels))  # type: ignore[call-arg, arg-type]
    follow_up = tuple(
        FollowUp(*_arrays(own[f"follow_up_{k}"], *(item.name for item in fields(FollowUp))))
        for k in range(len(encoding.spec.processes))
    )
    periods = None
    if "periods" in own:
        table = own["periods"]
        periods = Periods(_owners(table, len(ids)), table["start"].to_numpy(), _frame(table))
    ids = ids if ids.dtype.kind == "i" else ids.astype(object)
    study = Study(
        ids,
        _frame(own["subjects"]),
        tuple(outcomes),
        follow_up,
        periods,
        header.dropped,
        header.censored,
    )

    theta, effects = own["theta"].to_numpy(), None
    if header.parameters != encoding.parameters.keys or theta.shape[2] != len(header.parameters):
        raise ValueError("its draws do not match its model.")
    if "effects" in tree["posterior"]:
        effects = np.ascontiguousarray(tree["posterior/effects"].to_numpy().swapaxes(2, 3))
        if effects.shape != (*theta.shape[:2], len(encoding.effects), len(ids)):
            raise ValueError("its effects do not match its subjects.")
    statistics = tree["sample_stats"].data_vars if "sample_stats" in tree else {}
    return Record(
        Problem(encoding, header.priors, study),
        header.method,
        theta,
        effects,
        {str(name): values.to_numpy() for name, values in statistics.items()},
        header.estimate,
        header.info,
        header.notes,
    )


def _table(frame: pd.DataFrame, **arrays: NDArray) -> xr.Dataset:
    """Columns go by number, since netCDF restricts names, and text goes as codes."""
    import xarray as xr

    columns = []
    for k, (name, column) in enumerate(frame.items()):
        if column.dtype == np.float64:
            arrays[f"column_{k}"], levels = column.to_numpy(), None
        else:
            arrays[f"column_{k}"], found = pd.factorize(column)
            levels = found.tolist()
        columns.append({"name": name, "levels": levels})
    variables = {name: ("row", values) for name, values in arrays.items()}
    return xr.Dataset(variables, attrs={"columns": json.dumps(columns)})


def _frame(table: Any) -> pd.DataFrame:
    frame = pd.DataFrame(index=pd.RangeIndex(table.sizes["row"]))
    for k, column in enumerate(json.loads(table.attrs["columns"])):
        values = table[f"column_{k}"].to_numpy()
        if column["levels"] is not None:
            values = pd.Series(pd.Categorical.from_codes(values, column["levels"])).astype("str")
        frame[column["name"]] = values
    return frame


def _arrays(table: Any, *names: str) -> list[NDArray]:
    return [table[name].to_numpy() for name in names]


def _owners(table: Any, n: int) -> NDArray[np.int64]:
    owners = table["subject"].to_numpy().astype(np.int64)
    if (np.diff(owners, prepend=0, append=n - 1) < 0).any():
        raise ValueError("its rows do not match its subjects.")
    return owners
