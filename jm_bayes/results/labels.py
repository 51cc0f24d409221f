"""A fit's draws as a labelled ArviZ DataTree, and anyone's draws as a fit's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jm_bayes.errors import InputError
from jm_bayes.inference.problem import Problem
from jm_bayes.results.record import Record

if TYPE_CHECKING:
    import xarray as xr


def to_idata(record: Record) -> xr.DataTree:
    """The draws as an ArviZ DataTree, in the user's units.

    ``posterior`` has a variable for each ``submodel.block`` of the summary, over its terms, and
    ``effects`` over subjects where the fit holds them. ``sample_stats`` has the sampler's.
    """
    import xarray as xr

    parameters, sample = record.parameters, ("chain", "draw")
    reported = parameters.report(record.theta)
    coords = {name: np.arange(size) for name, size in zip(sample, reported.shape, strict=False)}
    posterior = xr.Dataset(coords=coords)
    for name, positions in parameters.blocks.items():
        terms = [parameters.items[position].term for position in positions]
        posterior.coords[f"{name}.term"] = terms
        posterior[name] = (*sample, f"{name}.term"), reported[..., positions]
    if record.effects is not None:
        posterior = posterior.assign_coords(
            subject=record.study.ids, effect=list(record.encoding.effects)
        )
        posterior["effects"] = (*sample, "subject", "effect"), record.effects.swapaxes(2, 3)
    groups = {"posterior": posterior}
    if record.statistics:
        statistics = {name: (sample, values) for name, values in record.statistics.items()}
        groups["sample_stats"] = xr.Dataset(statistics, coords)
    return xr.DataTree.from_dict(groups)


def from_idata(idata: Any, problem: Problem) -> tuple[NDArray, NDArray | None, dict[str, NDArray]]:
    """Theta, the effects and the sampler's statistics, from draws of the built model."""
    parameters = problem.encoding.parameters
    try:
        posterior = idata["posterior"]
        if "theta" in posterior:
            theta = _labelled(posterior["theta"], parameter=parameters.keys)
        else:
            theta = np.empty((posterior.sizes["chain"], posterior.sizes["draw"], len(parameters)))
            for name, positions in parameters.blocks.items():
                terms = [parameters.items[position].term for position in positions]
                theta[..., positions] = _labelled(posterior[name], **{f"{name}.term": terms})
            theta = parameters.theta(theta)
        effects = None
        if "effects" in posterior:
            names = list(problem.encoding.effects)
            effects = _labelled(posterior["effects"], effect=names, subject=problem.study.ids)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"These draws are not of this model and these data ({error}). Sample the result of "
            "build() on the same tables, and keep its deterministic variables."
        ) from None
    if not np.isfinite(theta).all():
        raise InputError("Some draws are missing or not finite. Was the sampler interrupted?")
    statistics = idata["sample_stats"].data_vars if "sample_stats" in idata else {}
    kept = {k: v.to_numpy() for k, v in statistics.items() if v.dims == ("chain", "draw")}
    return theta, effects, {k: v for k, v in kept.items() if v.dtype.kind in "biuf"}


def _labelled(values: xr.DataArray, **labels: Any) -> NDArray:
    if any(values.sizes[name] != len(wanted) for name, wanted in labels.items()):
        raise ValueError(f"{values.name!r} has another size")
    return np.array(values.sel(labels).transpose("chain", "draw", *labels), order="C")
