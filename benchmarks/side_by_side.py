"""Each package on the same models and data, one process after another, with 4 chains."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks.works import WORKS, Work

TOOLS = ("jm_bayes-cold", "jm_bayes", "pymc-centred", "pymc-noncentred", "JMbayes2", "rstanarm")
_R_TOOLS = ("JMbayes2", "rstanarm")
CHAINS = 4


def main(works: Sequence[str], tools: Sequence[str] | None, seeds: int, rscript: str) -> None:
    """Print every run, and then the medians over seeds."""
    installed = [tool for tool in tools or TOOLS if tool not in _R_TOOLS or _has(rscript, tool)]
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for work in works:
            if (tables := WORKS[work].data()) is None:
                print(f"{work}: no data. Set JM_BAYES_REFERENCE_DATA.")
                continue
            for table, file in zip(tables, ("visits.csv", "subjects.csv"), strict=True):
                table.to_csv(folder / file, index=False)
            for tool in (t for t in installed if not (t in _R_TOOLS and WORKS[work].shared)):
                cold = tool.endswith("-cold")
                if tool == "jm_bayes":
                    _run(tool, work, 0, folder, rscript)  # fills the caches
                for seed in range(1, 2 if cold else seeds + 1):
                    rows.append(
                        {"work": work, "tool": tool} | _run(tool, work, seed, folder, rscript)
                    )
                    print(json.dumps(rows[-1]), flush=True)
    if rows:
        runs = pd.DataFrame(rows).groupby(["work", "tool"], sort=False)
        table = runs.median(numeric_only=True).assign(r_hat=runs["r_hat"].max())
        print(table.join(runs["associations"].first()).round(3).to_string())


def measure(command: Sequence[str], **environment: str) -> tuple[float, float, str]:
    """A command's wall time, the peak memory in GB of its largest process, and its output."""
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command, stdout=output, stderr=errors, env=os.environ | environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if status:
            raise RuntimeError(f"{' '.join(command)} failed:\n{errors.read()}")
        return seconds, usage.ru_maxrss / 1e6, output.read()


def _has(rscript: str, package: str) -> bool:
    command = [rscript, "-e", f"library({package})"]
    found = shutil.which(rscript) and not subprocess.run(command, capture_output=True).returncode
    if not found:
        print(f"{package} is not installed, so it is left out.")
    return bool(found)


def _run(tool: str, name: str, seed: int, folder: Path, rscript: str) -> dict:
    # Chains already fill the cores, so threads inside BLAS would only compete with them.
    environment = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"} if tool in _R_TOOLS else {}
    if tool.endswith("-cold"):
        empty = tempfile.mkdtemp(dir=folder)
        environment = {"JM_BAYES_CACHE": empty, "PYTENSOR_FLAGS": f"base_compiledir={empty}"}
    command = _command(tool.removesuffix("-cold"), name, WORKS[name], seed, folder, rscript)
    process, memory, output = measure(command, **environment)
    times = json.loads(output.splitlines()[-1])
    return (
        {"process_s": process, "memory_gb": memory} | times | _mixing(folder / "draws.csv", times)
    )


def _command(tool: str, name: str, work: Work, seed: int, folder: Path, rscript: str) -> list[str]:
    if tool not in _R_TOOLS:
        return [sys.executable, "-m", "benchmarks.fit_once", tool, name, str(seed), str(folder)]
    script, cores = str(Path(__file__).with_name("fit_once.R")), os.process_cpu_count()
    return [
        rscript,
        script,
        tool,
        str(seed),
        str(cores),
        str(folder),
        work.covariate,
        *work.formulas,
    ]


def _mixing(path: Path, times: dict) -> dict:
    """Every package's draws, with the chains end to end, are judged by the same code."""
    from arviz_stats.base import array_stats

    table = pd.read_csv(path)
    draws = table.to_numpy().reshape(CHAINS, -1, table.shape[1])
    ess = float(array_stats.ess(draws, 0, 1).min())
    associations = table.filter(like="association")
    return {
        "ess": ess,
        "ess_per_s": ess / times["fit_s"],
        **({"ess_per_sampling_s": ess / times["sampling_s"]} if "sampling_s" in times else {}),
        "r_hat": float(array_stats.rhat(draws, 0, 1).max()),
        "associations": ", ".join(
            f"{c.mean():.3f} ({c.std():.3f})" for _, c in associations.items()
        ),
    }
