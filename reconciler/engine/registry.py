"""Kinds and file targets, built-in or not, are found through entry points."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType
from typing import TYPE_CHECKING

from reconciler.engine.marks import DIRECT
from reconciler.engine.task import Task
from reconciler.errors import ReconError, suggest

if TYPE_CHECKING:
    from reconciler.engine.target import FileTarget


@cache
def _entry_points() -> list[EntryPoint]:
    everything = entry_points()
    ours = [*everything.select(group="recon.kinds"), *everything.select(group="recon.targets")]
    return sorted(
        ours, key=lambda point: (not point.module.startswith("reconciler."), point.name != "iam")
    )  # most used first


def exported() -> Iterator[tuple[str, object]]:
    """Each entry point names a kind, or a module whose `__all__` lists kinds. They load as they are reached."""
    for point in _entry_points():
        if point.group == "recon.kinds":
            loaded = point.load()
            if isinstance(loaded, ModuleType):
                yield from ((name, getattr(loaded, name)) for name in loaded.__all__)
            else:
                yield loaded.__name__, loaded


def all_kinds() -> Iterator[type[Task]]:
    return (member for _, member in exported() if isinstance(member, type) and issubclass(member, Task))


@cache
def kind_named(name: str) -> type[Task]:
    for kind in all_kinds():
        if kind.__name__ == name:
            return kind
    remedy = suggest(name, (kind.__name__ for kind in all_kinds()), "`recon explain` lists the kinds.")
    raise ReconError(f"unknown kind {name!r}", remedy=remedy)


def file_targets() -> list[str]:
    return [point.name for point in _entry_points() if point.group == "recon.targets"]


def target_named(name: str) -> "type[FileTarget]":
    for point in _entry_points():
        if (point.group, point.name) == ("recon.targets", name):
            target: type[FileTarget] = point.load()
            return target
    if name == DIRECT:
        raise ReconError(f"the {DIRECT} target writes no files", remedy="Use `plan` and `apply`.")
    names = [DIRECT, *file_targets()]
    raise ReconError(f"unknown target {name!r}", remedy=suggest(name, names, f"The targets are: {', '.join(names)}."))
