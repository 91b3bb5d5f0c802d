"""The validated tasks of a deployment, and the order among them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, TypeVar

from reconciler.engine.cloud import Memo
from reconciler.engine.markers import To
from reconciler.engine.references import Reference, only_reference, parse, texts
from reconciler.engine.spec import Spec
from reconciler.engine.task import Task
from reconciler.errors import Path, Problem, ReconError, suggest

_T = TypeVar("_T", bound=Task)
_N = TypeVar("_N")


class Outside(NamedTuple):
    """A field's mention of something that the manifest does not declare."""

    path: Path
    link: To
    text: str


class Graph:
    """Tasks by id. In them, every link to another task is a reference, and every secret a variable."""

    def __init__(self, spec: Spec, tasks: dict[str, Task], lifecycles: Mapping[str, str]) -> None:
        self.spec, self.tasks, self.lifecycles = spec, tasks, lifecycles
        self.needs: dict[str, set[str]] = {task_id: set() for task_id in tasks}
        self.outputs: dict[str, Any] = {}
        self.secrets = dict(spec.secrets)
        self.secret_paths: dict[str, list[Path]] = defaultdict(list)
        self.outside: dict[str, list[Outside]] = defaultdict(list)
        self.templated: dict[str, set[str]] = defaultdict(set)
        """The fields of each task that hold references."""
        self.providers = {type_.name: type_ for type_ in (*spec.providers, *(t.provider for t in tasks.values()))}
        self.shared = Memo()
        """`shared(key, work)` spares each task of a kind the same survey of the others."""
        self._by_kind: dict[type, list[str]] = defaultdict(list)
        self._by_short_id: dict[str, list[str]] = defaultdict(list)
        self._linking: dict[tuple[type, str], dict[str, list[str]]] = {}
        for task_id, task in tasks.items():
            self._by_kind[type(task)].append(task_id)
            self._by_short_id[f"{type(task).__name__}/{task.name}"].append(task_id)

    @property
    def kinds(self) -> Collection[type[Task]]:
        return self._by_kind.keys()

    def of_kind(self, kind: type[_T]) -> list[_T]:
        return [self.tasks[task_id] for task_id in self._by_kind.get(kind, ())]  # type: ignore[misc]

    def linked(self, value: object, kind: type[_T]) -> _T | None:
        """The task that a link field's value stands for, unless that is outside the manifest."""
        reference = only_reference(value)
        task = self.tasks.get(reference.source) if reference else None
        return task if isinstance(task, kind) else None

    def linking(self, kind: type[_T], field: str, value: object) -> list[_T]:
        """The tasks of a kind whose link field holds this task, or this same declared value."""
        if (kind, field) not in self._linking:
            index = defaultdict(list)
            for task in self.of_kind(kind):
                held = getattr(task, field)
                for item in held if isinstance(held, list) else [held]:
                    index[_link_key(item)].append(task.task_id)
            self._linking[kind, field] = index
        return [self.tasks[task_id] for task_id in self._linking[kind, field].get(_link_key(value), ())]  # type: ignore[misc]

    def full_id(self, task_id: str) -> str:
        """A child may be named without its parent where only one has that name. Raises ReconError."""
        matches = [task_id] if task_id in self.tasks else self._by_short_id.get(task_id, [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ReconError(f"{task_id} is ambiguous", remedy=f"Write one of: {', '.join(matches)}.")
        otherwise = "Declare it, or correct the id." if "/" in task_id else "A task's id is Kind/name."
        raise ReconError(f"no task is called {task_id}", remedy=self.suggest(task_id, any_kind=True) or otherwise)

    def suggest(self, task_id: str, any_kind: bool = False) -> str:
        """A remedy that names the task that may be meant, if there is one."""
        if namesakes := [repr(each) for each in self.tasks if each.endswith(f"/{task_id}")]:
            return f"Did you mean {' or '.join(namesakes[:3])}?"
        # Scoring is slow, so a large manifest offers only the ids that sort near the misspelt one.
        ids = sorted((*self.tasks, task_id)) if len(self.tasks) > 500 else []
        near = ids[max(ids.index(task_id) - 100, 0) :][:200] if ids else self.tasks
        kind, _, name = task_id.partition("/")
        same_kind = [each.partition("/")[2] for each in near if each.startswith(f"{kind}/") and each != task_id]
        if same_kind or not any_kind:
            return suggest(name, same_kind).replace("mean '", f"mean '{kind}/")
        return suggest(task_id, (each for each in near if each != task_id))

    def output_sources(self) -> set[str]:
        parts = (part for _, text in texts(self.outputs) for part in parse(text))
        return {part.source for part in parts if isinstance(part, Reference)} & self.tasks.keys()

    def closure(self, task_ids: Iterable[str]) -> set[str]:
        """These tasks and all that they depend on."""
        return reachable(task_ids, self.needs.__getitem__)

    def dependents(self, task_ids: Iterable[str]) -> set[str]:
        """These tasks and all that depend on them."""
        needed_by: dict[str, set[str]] = defaultdict(set)
        for task_id, needed in self.needs.items():
            for each in needed:
                needed_by[each].add(task_id)
        return reachable(task_ids, needed_by.__getitem__)


def reachable(starts: Iterable[_N], neighbours: Callable[[_N], Iterable[_N]]) -> set[_N]:
    """These nodes, and all that a path leads to from them."""
    found = set(starts)
    pending = list(found)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found


def _link_key(value: object) -> str:
    if isinstance(value, Task):
        return value.task_id
    reference = only_reference(value)
    return reference.source if reference else str(value)


def located(task: Task, problem: Problem) -> Problem:
    called = type(task).__name__ if task.name is None else task.task_id
    problem = problem._replace(task=problem.task or called)
    return task.origin.place(problem) if task.origin else problem


def find_cycle(needs: Mapping[_N, Collection[_N]]) -> list[_N]:
    """A path that ends where it starts, each step needing the next; empty if there is none."""
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def add_where_acyclic(needs: dict[_N, set[_N]], wishes: Collection[tuple[_N, _N]]) -> None:
    """Add each (node, needed) edge, except those that would lie on a cycle."""
    new = {(node, needed) for node, needed in wishes if node != needed and needed not in needs[node]}
    for node, needed in new:
        needs[node].add(needed)
    if new and find_cycle(needs):
        import networkx

        groups: Iterable[set[_N]] = networkx.strongly_connected_components(networkx.DiGraph(needs))
        group_of = {node: number for number, group in enumerate(groups) for node in group}
        for node, needed in new:
            if group_of[node] == group_of[needed]:
                needs[node].discard(needed)
