"""The commands that fit and summarise, and what all commands share."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from trials import trial

import jm_bayes as jm
from jm_bayes.cli import main
from jm_bayes.cli.output import show
from jm_bayes.workflows import fitting

MODEL = """
subject = "id"
time = "t"
data = { visits = "visits.csv", subjects = "subjects.csv" }
outcomes = [{ formula = "y ~ t" }]
events = [{ time = "end", status = "died", formula = "arm" }]
"""
SHORT = ["--chains", "2", "--draws", "100", "--seed", "1"]


@pytest.fixture
def folder(tmp_path):
    for name, table in zip(("visits", "subjects"), trial(), strict=True):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "model.toml").write_text(MODEL)
    return tmp_path


def run(*arguments):
    return main([str(argument) for argument in arguments])


def test_help_imports_nothing_heavy():
    code = "import sys, jm_bayes.cli as c; c.main(['--help']); print(sorted(sys.modules))"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "survival" in output
    assert not any(f"'{name}'" in output for name in ("pymc", "numba", "pandas", "matplotlib"))


def test_fit_and_summary_give_the_librarys_numbers(folder, capsys):
    out = folder / "fit.nc"
    assert run("fit", folder / "model.toml", "--out", out, *SHORT, "--format", "csv") == 0
    printed = capsys.readouterr()
    expected = jm.load(out).summary()
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed.out)), expected)
    assert "Sampling" in printed.err
    assert run("summary", out, "--format", "json") == 0
    printed = capsys.readouterr()
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(printed.out)), expected)
    assert "Warning: The effective sample size" in printed.err
    assert run("summary", out, "--priors") == 0
    assert "lkj(eta=2)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "missing/fit.nc"], "Cannot write"),
        (["--out", "visits.csv"], "would overwrite an input"),
        (["--visits", "none.csv"], "none.csv"),
        (["--method", "vi"], "vi"),
    ],
)
def test_bad_input_exits_2_before_sampling(folder, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    monkeypatch.delattr(fitting, "fit_problem")
    assert run("fit", "model.toml", *arguments) == 2
    assert message in capsys.readouterr().err


def test_a_faulty_model_file_is_named(folder, capsys):
    (folder / "model.toml").write_text(MODEL.replace("status", "statuss"))
    assert run("fit", folder / "model.toml") == 2
    assert (
        "model.toml: events 1: Unknown key 'statuss'. Did you mean 'status'"
        in capsys.readouterr().err
    )


def test_an_interrupt_leaves_the_earlier_output(folder, monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    (folder / "fit.nc").write_bytes(b"earlier")
    monkeypatch.setattr(fitting.nuts, "sample", interrupted)
    assert run("fit", folder / "model.toml", "--out", folder / "fit.nc") == 130
    assert (folder / "fit.nc").read_bytes() == b"earlier"


def test_text_in_csv_is_not_a_formula(capsys):
    show(pd.DataFrame({"=name": ["=1+1", "@cell", "plain"], "value": [-1.0, 2, 3]}), "csv")
    assert capsys.readouterr().out == "'=name,value\n'=1+1,-1.0\n'@cell,2.0\nplain,3.0\n"


def test_column_names_with_dots_need_no_quotes(folder):
    keys = '"y ~ t", wide = { Y.t0 = 0, Y.t1 = 1 }, where = { per.protocol = 1 }'
    (folder / "model.toml").write_text(MODEL.replace('"y ~ t"', keys))
    (outcome,) = jm.JointModel.from_toml(folder / "model.toml").outcomes
    assert (outcome.wide, outcome.where) == ({"Y.t0": 0, "Y.t1": 1}, {"per.protocol": 1})


def test_a_model_file_may_name_the_home_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder / "home"))
    (folder / "model.toml").write_text(MODEL.replace("visits.csv", "~/visits.csv"))
    assert jm.JointModel.from_toml(folder / "model.toml").data.visits == folder / "home/visits.csv"


def test_a_saved_fit_is_not_a_model_file(folder, capsys):
    (folder / "fit.nc").write_bytes(b"\x89HDF")
    assert run("fit", folder / "fit.nc") == 2
    assert "fit.nc is not a model file" in capsys.readouterr().err


def test_a_full_disk_under_standard_output(capsys, monkeypatch):
    def full(text):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(sys.stdout, "write", full)
    assert run("--help") == 1
    assert "No space left" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["survival", "predict"])
@pytest.mark.parametrize("plot", ["curves.pgf", "missing/curves.png"])
def test_a_picture_is_checked_before_the_fit_is_opened(tmp_path, capsys, command, plot):
    assert run(command, tmp_path / "fit.nc", "--times", 1, "--plot", tmp_path / plot) == 2
    assert "Cannot write" in capsys.readouterr().err
