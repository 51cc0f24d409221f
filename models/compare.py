"""Compare the links of each example: ``python models/compare.py [pbc] [btheb] [options]``.

A set of models is the files here whose names share a first word, so a new file joins its set.
Fits and a picture go in ``out/compare``, and a rerun fits only what has changed. Any option of
``jm-bayes compare`` is passed on.
"""

import sys
from itertools import takewhile
from pathlib import Path

from jm_bayes.cli import main as jm_bayes

FOLDER = Path(__file__).parent
OUT = Path("out/compare")


def main(arguments: list[str]) -> int:
    """Compare each named set, or all of them. The exit status is that of the command."""
    known = sorted({path.stem.partition("_")[0] for path in FOLDER.glob("*_*.toml")})
    names = list(takewhile(lambda word: not word.startswith("-"), arguments))
    options = arguments[len(names) :]
    if {"-h", "--help"} & set(options):
        print(__doc__)
        return jm_bayes(["compare", "--help"])
    if unknown := [name for name in names if name not in known]:
        print(f"Error: no set is named {unknown[0]!r}. Choose from {known}.", file=sys.stderr)
        return 2
    OUT.mkdir(parents=True, exist_ok=True)
    given = {option.partition("=")[0].removeprefix("--").removeprefix("no-") for option in options}
    for name in names or known:
        files = [str(path) for path in sorted(FOLDER.glob(f"{name}_*.toml"))]
        defaults = {"seed": 1, "refit": True, "store": OUT / "fits", "plot": OUT / f"{name}.png"}
        rest = [f"--{key}={value}" for key, value in defaults.items() if key not in given]
        print(f"\n{name}: {len(files)} models", file=sys.stderr)
        if status := jm_bayes(["compare", *files, *rest, *options]):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
