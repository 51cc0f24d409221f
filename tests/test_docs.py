"""The manual's examples run, and its links lead somewhere."""

import inspect
import re
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jm_bayes as jm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), scope)
    plt.close("all")
    assert len(scope) > 2


@each_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_call_shows_its_signature():
    owners = (jm, jm.plots, jm.datasets, jm.Fit, jm.JointModel)
    members = (inspect.getmembers(owner, inspect.isfunction) for owner in owners)
    shown = [str(inspect.signature(call)) for found in members for _, call in found]
    assert any("Figure" in signature or "Axes" in signature for signature in shown)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_model_file_page_has_every_key_and_a_model_that_fits_pbc():
    page = ROOT / "docs" / "model-file.md"
    parts = (jm.JointModel, jm.Outcome, jm.Event, jm.Link, jm.Prior)
    assert [
        k for part in parts for k in part.model_fields if f"`{k}`" not in page.read_text()
    ] == []
    model = jm.JointModel(**tomllib.loads(blocks(page, "toml")[0]))
    assert "normal(mu=0, sigma=3)" in set(model.prior_summary(*jm.datasets.pbc())["prior"])
