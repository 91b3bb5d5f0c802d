"""The files behind a manifest."""

import os
import runpy
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from reconciler.deployment import Deployment
from reconciler.documents import MAX_BYTES, Document
from reconciler.errors import Problem, ReconError
from reconciler.files import read_text

_SUFFIXES = (".yaml", ".yml", ".json")
_MOST_INCLUDED = 8 * MAX_BYTES


class FileText(str):
    """What `!file` read."""

    file: str


def manifest_files(paths: Iterable[str | os.PathLike[str]], var_files: Iterable[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    no_manifests = {file.resolve() for file in var_files}
    for path in map(Path, paths):
        if not path.exists():
            raise ReconError(
                Problem("does not exist", "Name a manifest with -f, or write one with `recon init`.", file=str(path))
            )
        inside = (each for each in path.iterdir() if each.suffix.lower() in _SUFFIXES and not each.name.startswith("."))
        manifests = (each for each in inside if each.is_file() and each.resolve() not in no_manifests)
        found = sorted(manifests) if path.is_dir() else [path]
        if not found:
            raise ReconError(Problem("holds no .yaml, .yml or .json file", file=str(path)))
        files |= {file.resolve(): file for file in found}
    return list(files.values())


class Reader:
    """Reads manifests and the files that they include."""

    def __init__(self) -> None:
        self.included: dict[Path, FileText] = {}
        self._included_size = 0

    def document(self, path: Path) -> Document:
        return Document(read_text(path), str(path), lambda tag, value: self._include(path.parent, tag, value))

    def _include(self, folder: Path, tag: str, name: Any) -> FileText:
        if tag != "!file" or not isinstance(name, str):
            raise ValueError(f"unknown tag {tag}: the only one is `!file PATH`")
        path = folder / name
        if (key := path.resolve()) not in self.included:
            try:
                self.included[key] = FileText(read_text(path))
            except ReconError as error:
                raise ValueError(f"!file {name} {error.problems[0].message}") from None
            self.included[key].file = str(path)
        text = self.included[key]
        if not text.strip():
            raise ValueError(f"!file {name} is empty; to mean 'nothing', say so in the manifest itself")
        self._included_size += len(text)
        if self._included_size > _MOST_INCLUDED:
            raise ValueError(f"!file includes more than the limit of {_MOST_INCLUDED // 2**20} MiB in all")
        return text


def run_python(path: Path) -> Deployment:
    """As with `python FILE`, the file can import its neighbours."""
    sys.path.insert(0, folder := str(path.parent.resolve()))
    try:
        deployment = runpy.run_path(str(path), run_name="__recon__").get("deployment")
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = (lines[-1] if lines else getattr(error, "lineno", 0)) or 0
        raise ReconError(Problem(f"{type(error).__name__}: {error}", file=str(path), line=line)) from None
    finally:
        sys.path.remove(folder)
    if not isinstance(deployment, Deployment):
        raise ReconError(Problem("must set `deployment` to a reconciler.Deployment", file=str(path)))
    return deployment
