"""The ``jm-bayes`` command. Its modules import the library only when they run."""

import gc
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from jm_bayes.cli import (
    checking,
    comparing,
    fitting,
    prediction,
    report,
    sensitivity,
    simulating,
    survival,
)
from jm_bayes.errors import InputError

app = App(
    name="jm-bayes",
    help="Joint models of repeated measures and dropout or death.",
    default_parameter=Parameter(negative_iterable=(), consume_multiple=True),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for command in (
    survival.demo,
    fitting.fit,
    fitting.summary,
    survival.survival,
    checking.check,
    comparing.compare,
    prediction.predict,
    prediction.evaluate,
    sensitivity.sensitivity,
    report.report,
    simulating.simulate,
):
    app.command(command)


def run() -> None:
    """Be the program: run the command line, and exit."""
    # Libraries make a million objects that never die. Searching those for garbage while they load,
    # and again at exit, would take a second.
    gc.set_threshold(50_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 2 for bad input, and 130 after Ctrl-C."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, exit_on_error=False)
            sys.stdout.flush()
        except CycloptsError:
            return 2
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("Interrupted before the result was written.", file=sys.stderr)
            return 130
        except BrokenPipeError:
            return 141
        except OSError as error:
            print(f"Error: {error}", file=sys.stderr)
            return 1
    return 0


def _show_warning(message: Warning | str, *where: Any, **ignored: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)
