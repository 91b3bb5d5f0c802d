"""The base of the targets that write files."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from reconciler.engine.cloud import Memo
from reconciler.engine.graph import Graph, add_where_acyclic, located
from reconciler.engine.marks import Mark, marked_id
from reconciler.engine.task import Task
from reconciler.errors import Problem, ReconError, raise_any

_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False)


class Json(NamedTuple):
    """A document such as a policy. Each target writes it as text or as a structure, as it needs."""

    value: Any


def json_text(document: Json) -> str:
    return _COMPACT.encode(document.value)


class FileTarget:
    """Turns a graph into files, offline."""

    name: ClassVar[str]
    takes_over: ClassVar[bool] = False
    """Whether the files can import what exists already."""

    def __init__(self, graph: Graph, live: Mapping[str, Task] | None = None) -> None:
        """`live` holds what exists already, by task id, when the files are to take it over."""
        self.graph, self.live = graph, live or {}
        self.shared = Memo()
        self._emitted: dict[str, dict[Any, set[Any]]] = defaultdict(dict)

    def files(self) -> Mapping[str, str]:
        """The text of each file, by its path within the output folder."""
        raise NotImplementedError

    def earlier_files(self, folder: Path) -> Iterable[Path]:
        """What this deployment wrote into the folder before. Those that are not written again are removed, in order."""
        return ()

    def tasks(self) -> Iterator[Task]:
        """The tasks to create, by id, with their defaults and marks. They hold references: see `references.parse`."""
        for task_id in sorted(self.graph.tasks):
            task = self.graph.tasks[task_id]
            if task.is_wanted:
                mark = task.mark_as(Mark(self.graph.spec.name, marked_id(task_id), self.name, bool(task.protect)))
                complete = task.completed_by(self.live[task_id]) if task_id in self.live else task.with_defaults()
                yield complete.replaced(mark=mark if task.markable else None).marked()

    def for_each_task(self, emit: Callable[[Task], None]) -> None:
        """Call `emit` with each of `tasks`, and raise all that it refuses at once."""
        problems: list[Problem] = []
        for task in self.tasks():
            try:
                emit(task)
            except ReconError as error:
                problems += (located(task, problem) for problem in error.problems)
        raise_any(problems)

    def is_secret_output(self, name: str) -> bool:
        return any(path[1] == name for path in self.graph.secret_paths.get("", ()))

    def emitted(self, task: Task, address: Any, refers_to: set[Any]) -> None:
        """Note one of a task's resources, and those that its text refers to, for `unstated_order`."""
        self._emitted[task.task_id][address] = refers_to

    def unstated_order(self) -> Iterator[tuple[Any, list[Any]]]:
        """For each resource, the others that the graph puts first but that its text does not refer to.

        A target may fold one task into another's resource, so an order among tasks can be a cycle among resources.
        """
        needs = {address: set(used) for resources in self._emitted.values() for address, used in resources.items()}
        wishes: dict[Any, set[Any]] = {}
        for task_id, resources in self._emitted.items():
            needed = self._resources_before(task_id)
            for address, refers_to in resources.items():
                follows_sibling = not refers_to.isdisjoint(resources.keys() - {address})
                wishes[address] = set() if follows_sibling else needed - refers_to
        add_where_acyclic(needs, [(address, each) for address, unstated in wishes.items() for each in unstated])
        for address, unstated in wishes.items():
            if possible := unstated & needs[address]:
                yield address, sorted(possible, key=str)

    def _resources_before(self, task_id: str) -> set[Any]:
        """Order carries through the tasks that emit nothing."""
        found: set[Any] = set()
        pending, seen = [task_id], {task_id}
        while pending:
            for needed in self.graph.needs[pending.pop()] - seen:
                seen.add(needed)
                found.update(self._emitted.get(needed, ()))
                if needed not in self._emitted:
                    pending.append(needed)
        return found
