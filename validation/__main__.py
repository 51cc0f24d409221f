"""Run the studies: ``python -m validation [name ...]``."""

import argparse
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import validation
from jm_bayes.errors import InputError, suggest


def studies() -> dict[str, Callable[..., None]]:
    """The ``main`` of every module that has one."""
    names = (module.name for module in pkgutil.iter_modules(validation.__path__))
    modules = {n: importlib.import_module(f"validation.{n}") for n in names if n[0] != "_"}
    return {name: module.main for name, module in modules.items() if hasattr(module, "main")}


def run(arguments: Sequence[str] | None = None) -> int:
    """Run the chosen studies, all to the end. The status is 1 if any missed a target."""
    known = studies()
    parser = argparse.ArgumentParser("python -m validation", description="Run the long studies.")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; all by default")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    parser.add_argument("--store", type=Path, help="a folder that keeps finished tasks, to resume")
    chosen = parser.parse_args(arguments)
    for name in (name for name in chosen.names if name not in known):
        parser.error(f"There is no study {name!r}. {suggest(name, known)}")
    missed = []
    for name in chosen.names or known:
        print(f"\n== {name} ==", flush=True)
        given = {"executor": chosen.scheduler, "store": chosen.store and chosen.store / name}
        options = {key: value for key, value in given.items() if value is not None}
        for key in options.keys() - inspect.signature(known[name]).parameters.keys():
            print(f"This study takes no {key}, so it runs without.", file=sys.stderr)
            del options[key]
        try:
            known[name](**options)
        except InputError as error:
            parser.error(str(error))
        except SystemExit as stop:
            if stop.code:
                missed.append(name)
    print(f"\nTargets missed in: {', '.join(missed)}." if missed else "\nEvery study passed.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(run())
