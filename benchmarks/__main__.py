"""Run the benchmarks: ``python -m benchmarks [peers] [textbook] [calls]``."""

import argparse

from benchmarks import calls, side_by_side
from benchmarks.works import WORKS

SUITES = ("textbook", "peers", "calls")

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--works", nargs="+", choices=WORKS, help="only these models and data")
parser.add_argument("--tools", nargs="+", choices=side_by_side.TOOLS, help="only these packages")
parser.add_argument("--rscript", default="Rscript", help="the R that has the peers installed")
parser.add_argument("--subjects", type=int, nargs="+", default=[0, 10_000], help="0 is PBC")
options = parser.parse_args()
if set(options.suites) - set(SUITES):
    parser.error(f"Choose from {', '.join(SUITES)}.")

for suite in options.suites or SUITES:
    print(f"\n== {suite} ==", flush=True)
    if suite == "calls":
        calls.main(options.subjects)
        continue
    works = [
        name
        for name, work in WORKS.items()
        if work.shared == (suite == "textbook") and name in (options.works or WORKS)
    ]
    side_by_side.main(works, options.tools, options.seeds, options.rscript)
