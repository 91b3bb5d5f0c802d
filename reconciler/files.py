"""Reading and writing the user's files."""

import os
from pathlib import Path

from reconciler.documents import MAX_BYTES
from reconciler.errors import Problem, ReconError


def read_text(path: Path) -> str:
    """UTF-8 text, less any byte order mark, with every line ending as a line feed."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ReconError(Problem(f"cannot be read: {error.strerror}", file=str(path))) from None
    except UnicodeDecodeError:
        raise ReconError(Problem("is not UTF-8 text", "Save it as UTF-8.", file=str(path))) from None
    if len(text) > MAX_BYTES:
        raise ReconError(Problem(f"is larger than the limit of {MAX_BYTES // 2**20} MiB", "Split it.", file=str(path)))
    return text


def write_text(path: Path, text: str, mode: int = 0o666) -> None:
    """Write the whole file or, if killed, none of it."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
                file.write(text)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ReconError(Problem(f"cannot be written: {error.strerror}", file=str(path))) from None


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise ReconError(Problem(f"cannot be removed: {error.strerror}", file=str(path))) from None
