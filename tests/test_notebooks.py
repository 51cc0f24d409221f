"""The notebooks run, and are committed with their outputs."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.filterwarnings("error::jm_bayes.ExtrapolationWarning")
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_its_pictures(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    scope = {"__name__": "notebook"}
    for cell in cells:
        plt.close("all")
        exec(compile("".join(cell["source"]), path.name, "exec"), scope)
        pictures = [output for output in cell["outputs"] if "image/png" in output.get("data", {})]
        assert len(plt.get_fignums()) == len(pictures)
    plt.close("all")
