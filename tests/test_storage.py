"""Saved fits, and the cache of compiled code."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from trials import QUICK, model, trial

import jm_bayes as jm

pytestmark = pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")
FORMAT_1 = Path(__file__).parent / "saved" / "format_1.nc"
ELPD = -261.872  # as it was when the file was saved


@pytest.fixture(scope="module")
def fit():
    visits, subjects = (table.assign(id=table["id"].map("{:03}".format)) for table in trial(40))
    joint = model("y ~ ns(t, 2) + arm").replace(data={"visits": "/private/folder/visits.csv"})
    return joint.fit(visits, subjects.assign(surname="Unused"), **QUICK | {"draws": 50})


def test_a_saved_fit_opens_whole_here_and_in_arviz(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = jm.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    assert loaded.notes == fit.notes != ()
    assert list(loaded.study.ids[:2]) == ["000", "001"]
    xr.testing.assert_identical(loaded.idata, fit.idata)
    xr.testing.assert_equal(loaded.marginal_survival([1, 4]), fit.marginal_survival([1, 4]))
    pd.testing.assert_frame_equal(loaded.prior_summary(), fit.prior_summary())
    opened = az.from_netcdf(tmp_path / "fit.nc")
    np.testing.assert_array_equal(opened["posterior/y.fixed"], fit.idata["posterior/y.fixed"])


def test_a_saved_fit_holds_no_unused_column_and_no_path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    content = (tmp_path / "fit.nc").read_bytes()
    assert b"control" in content
    assert not any(word in content for word in (b"surname", b"Unused", b"private"))


def test_format_1_opens_whole():
    fit = jm.load(FORMAT_1)
    saved = pd.read_csv(FORMAT_1.with_suffix(".csv"))
    pd.testing.assert_frame_equal(fit.summary(), saved, check_dtype=False, rtol=1e-6)
    assert (len(fit.study), fit.effects.shape[:3]) == (30, (2, 50, 3))
    assert fit.study.periods is not None
    assert fit.prior_summary()["prior"].str.startswith("normal(mu=0.5, sigma=2)").any()
    # The likelihood reads every table and encoding, so it holds only if they all open unchanged.
    assert fit.loo(progress=False).elpd == pytest.approx(ELPD, abs=0.02)


def test_files_that_are_not_whole_fits_are_refused(fit, tmp_path):
    path = tmp_path / "fit.nc"
    with pytest.raises(jm.InputError, match="no saved fit"):
        jm.load(path)
    fit.save(path)
    whole, tree = path.read_bytes(), xr.load_datatree(path)
    for content in (whole[: len(whole) // 2], b"", b"id,y\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(jm.InputError, match="not a saved fit, or it is damaged"):
            jm.load(path)
    fit.idata.to_netcdf(path)
    with pytest.raises(jm.InputError, match="not saved by jm_bayes"):
        jm.load(path)
    header = tree["jm_bayes"].attrs["header"]
    tree["jm_bayes"].attrs["header"] = header.replace("ns(t, 2)", "exec(t, 2)")
    tree.to_netcdf(path)
    with pytest.raises(jm.InputError, match="exec"):
        jm.load(path)
    tree.attrs["jm_bayes_format"] = 2
    tree.to_netcdf(path)
    with pytest.raises(jm.InputError, match="Upgrade"):
        jm.load(path)


def test_a_full_disk_leaves_the_earlier_file(fit, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "fit.nc"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(jm.InputError, match="No space left"):
        fit.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


_KERNEL = """
import numpy as np
from jm_bayes.kernels import batch
root = np.ones((1, 1, 1, 1))
print(batch.whiten(4 * root, np.ones((1, 1, 1)), root).item())
"""


def test_a_shared_damaged_or_unwritable_cache_costs_only_a_compile(tmp_path):
    def start(folder):
        environment = os.environ | {"JM_BAYES_CACHE": str(folder)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", _KERNEL], env=environment, **pipes)

    def compiled(process):
        output, errors = process.communicate()
        assert output == "0.5\n", errors
        return "Compiling" in errors

    assert any([compiled(process) for process in [start(tmp_path), start(tmp_path)]])  # noqa: C419
    assert not compiled(start(tmp_path))
    for pattern in ("*.nbc", "*.nbi"):
        for file in tmp_path.rglob(pattern):
            file.write_bytes(file.read_bytes()[:100])
        assert compiled(start(tmp_path))
        assert not compiled(start(tmp_path))
    (tmp_path / "file").touch()
    compiled(start(tmp_path / "file" / "cache"))
