"""Writing a file so that it is either whole or untouched."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from jm_bayes.errors import InputError


def check_writable(path: str | PathLike[str]) -> None:
    """Refuse a path that cannot be written, before any long work."""
    _draft(Path(path)).unlink()


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a draft beside ``path``, which replaces it only if the block ends well."""
    path = Path(path).resolve()
    draft = _draft(path)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        raise _refusal(path, error) from None
    finally:
        draft.unlink(missing_ok=True)


def _draft(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file.")
    draft = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        # A file that is replaced keeps its permissions, since a fit holds subjects' data.
        draft.touch(path.stat().st_mode & 0o777 if path.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise _refusal(path, error) from None
    return draft


def _refusal(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror or error}.")
