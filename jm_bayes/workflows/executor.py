"""Running independent tasks: in this process, in a pool, or on a Dask cluster."""

from __future__ import annotations

import concurrent.futures as futures
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING

from jm_bayes.errors import InputError
from jm_bayes.inference.progress import progress_bar
from jm_bayes.workflows.store import Store

if TYPE_CHECKING:
    from distributed import Client

type Executor = futures.Executor | Client | str | None

_CONNECT_SECONDS = 10


def run_tasks[T](
    function: Callable[..., T],
    tasks: Mapping[str, tuple],
    *,
    executor: Executor = None,
    store: str | PathLike[str] | None = None,
    progress: bool = False,
) -> dict[str, T]:
    """Call ``function(*arguments)`` for each named task.

    Parameters
    ----------
    function
        Its result must depend on its arguments alone, so anything random takes its seed there.
    tasks
        The arguments of each task, by the task's name.
    executor
        ``None`` for this process, a ``concurrent.futures`` executor, a Dask client, or the address
        of a Dask scheduler.
    store
        A folder that keeps each result as it comes, so that a rerun does only what is left. A
        result is reused only while the function's source file, the version of jm_bayes and the
        task's arguments are unchanged. Results may be made of numbers, text, ``None``, arrays,
        DataFrames, lists, tuples, and dicts with text keys.
    progress
        Whether to show a progress bar.

    Returns
    -------
    dict
        The results by name, in the order of ``tasks``.
    """
    kept = None if store is None else Store(store, function, tasks)
    results: dict[str, T] = {} if kept is None else kept.finished()
    left = {name: arguments for name, arguments in tasks.items() if name not in results}
    with (
        connected(executor) as pool,
        progress_bar("Tasks", len(tasks), progress and bool(left)) as advance,
        closing(as_finished(function, left, pool)) as finished,
    ):
        advance(len(results))
        for name, result in finished:
            results[name] = result if kept is None else kept.keep(name, result)
            advance(len(results))
    return {name: results[name] for name in tasks}


@contextmanager
def connected(executor: Executor) -> Iterator[futures.Executor | None]:
    """Yield an executor as ``concurrent.futures`` has them, to serve many calls of ``run_tasks``.

    Only a connection that was opened here is closed.
    """
    if executor is None or isinstance(executor, futures.Executor):
        yield executor
    elif isinstance(executor, str):
        with _client(executor) as client, connected(client) as pool:
            yield pool
    elif hasattr(executor, "get_executor"):
        if not executor.nthreads():
            warnings.warn("The Dask scheduler has no workers. Tasks wait for one.", stacklevel=1)
        yield executor.get_executor(pure=False)
    else:
        raise InputError(
            "'executor' must be None, a concurrent.futures executor, a Dask client or the address "
            f"of a Dask scheduler, not {executor!r}."
        )


def as_finished[T](
    function: Callable[..., T], tasks: Mapping[str, tuple], pool: futures.Executor | None
) -> Generator[tuple[str, T]]:
    """Yield each task's name and result as it ends. An error, or closing, cancels the others."""
    # Dask looks inside arguments for tasks of its own, but not inside a partial.
    calls = {name: partial(function, *arguments) for name, arguments in tasks.items()}
    if pool is None:
        yield from (_named(name, call) for name, call in calls.items())
        return
    waiting = {pool.submit(call): name for name, call in calls.items()}
    try:
        for future in futures.as_completed(waiting):
            yield _named(waiting.pop(future), future.result)
    finally:
        for future in waiting:
            future.cancel()


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Make an error say which task it came from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {name!r}: {error}") from error
    except Exception as error:
        error.add_note(f"In the task {name!r}.")
        raise


def _named[T](name: str, result: Callable[[], T]) -> tuple[str, T]:
    with naming(name):
        return name, result()


def _client(address: str) -> Client:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'A scheduler needs Dask. In a clone of jm_bayes, run: pip install ".[dask]"'
        ) from None
    if not address.strip():
        raise InputError("The scheduler's address is empty. It looks like tcp://127.0.0.1:8786.")
    try:
        return Client(address, set_as_default=False, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None
