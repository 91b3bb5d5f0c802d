"""What kinds see of a run: one provider in one region, with reads that all tasks share."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from reconciler.engine.marks import Mark, marked_id
from reconciler.engine.references import Unknown
from reconciler.engine.task import Task
from reconciler.errors import ReconError

if TYPE_CHECKING:
    from reconciler.engine.graph import Graph
    from reconciler.engine.run import Run

_T = TypeVar("_T", bound=Task)
_V = TypeVar("_V")
_LINGER = 0.02


class Provider:
    """A run's connection to one family of services. Making one must not touch the network."""

    name: ClassVar[str]
    attributes: ClassVar[Collection[str]] = ()
    """What `${{ name.attribute }}` can ask of it."""
    where_to_look: ClassVar[str] = "Check the id, and which server recon is pointed at."
    """The remedy for an id from outside the manifest that names nothing."""

    def __init__(self, run: "Run") -> None:
        self.run = run
        self.settings = run.graph.spec.settings.get(self.name)

    @staticmethod
    def mentions(text: str) -> Iterable[tuple[str, str]]:
        """The `Task.aliases` that occur in a text."""
        return ()

    @classmethod
    def sandbox(cls, graph: "Graph") -> AbstractContextManager[Mapping[str, Any]]:
        """Start a throwaway server, and give the deployment's fields that point at it alone."""
        raise ReconError(f"there is no sandbox for {cls.name}")

    def regions(self) -> Sequence[str | None]:
        """Where to look for leftovers. The first is the default."""
        return [None]

    def cloud(self, region: str | None) -> "Cloud":
        raise NotImplementedError

    def attribute(self, name: str, region: str | None) -> str:
        raise NotImplementedError

    def place(self) -> str:
        """Where this run is pointed. A saved plan holds only there."""
        return ""

    def check(self) -> None:
        """Raise ReconError if this is not where the deployment belongs."""

    def lease(self, wait: float) -> AbstractContextManager[object]:
        """Keep other applies of this deployment out, waiting up to `wait` seconds for one that is under way."""
        return nullcontext()

    def clear_abandoned_lease(self) -> None:
        """Remove what an apply that was killed at its very end left of its lease, where that does not go by itself."""


class Memo:
    """Results by key. Of the threads that ask for one at once, one computes it."""

    def __init__(self) -> None:
        self._results: dict[object, Future[Any]] = {}

    def __call__(self, key: object, compute: Callable[[], _V]) -> _V:
        if key not in self._results:
            mine: Future[_V] = Future()
            if self._results.setdefault(key, mine) is mine:
                try:
                    mine.set_result(compute())
                except BaseException as error:
                    mine.set_exception(error)
        value: _V = self._results[key].result()
        return value


class Cloud:
    def __init__(self, provider: Provider, region: str | None) -> None:
        self.provider, self.region, self.run = provider, region, provider.run
        self.graph = self.run.graph
        self.owner = self.graph.spec.name
        self.shared = Memo()
        """`shared(key, read)` reads once for all who ask."""
        self.focus: Collection[Task] | None = self.run.focus
        self._batches: dict[Hashable, list[tuple[Any, Future[Any]]]] = {}
        self._turns: dict[Hashable, threading.Lock] = {}

    @property
    def sweeping(self) -> bool:
        """Whether reads must show everything that the deployment owns, declared or not."""
        return self.focus is None

    @property
    def importing(self) -> bool:
        """Whether reads must show everything, whoever owns it."""
        return self.run.importing

    def afresh(self, task: Task | None) -> "Cloud":
        """A view with nothing read yet, for looking again at one declared task, or else at all that is ours."""
        cloud = self.provider.cloud(self.region)
        cloud.focus = [self.graph.tasks[task.task_id]] if task else None
        return cloud

    def all(self, kind: type[_T]) -> Sequence[_T]:
        """What `kind.read` gives, as of the plan."""
        is_home = kind.regional or self.region == self.provider.regions()[0]
        home = self if is_home else self.run.cloud(kind)
        return home.shared(kind, lambda: list(kind.read(home)))

    def by_output(self, kind: type[_T], attribute: str, value: object) -> _T | None:
        def index() -> dict[object, _T]:
            return {(thing.outputs or {}).get(attribute, getattr(thing, attribute, None)): thing for thing in things}

        things = self.all(kind)
        return self.shared((kind, attribute), index).get(value)

    def match(self, task: _T) -> _T | None:
        """The live thing that carries this task's mark, or else its key. Two are an error."""

        def index() -> dict[Hashable, list[_T]]:
            found: dict[Hashable, list[_T]] = defaultdict(list)
            for thing in self.all(type(task)):
                if task.markable and thing.mark and thing.mark.owner == self.owner:
                    found["mark", thing.mark.task].append(thing)
                    other = self.graph.tasks.get(thing.mark.task_id)
                    if isinstance(other, type(task)) and other.writes:
                        continue  # it is that task's, even if another shares its Name tag
                found["key", thing.key()].append(thing)
            return found

        found = self.shared((type(task), Mark), index)
        matches = found.get(("mark", marked_id(task.task_id))) or found.get(("key", task.key()), [])
        if len(matches) > 1:
            candidates = ", ".join(sorted(str(thing.identity()) for thing in matches))
            remedy = "Delete all but one, or take the recon: marks and the name off the others."
            raise ReconError(f"matches {len(matches)} things: {candidates}", remedy=remedy)
        return matches[0] if matches else None

    def declared(self, kind: type[_T]) -> list[_T]:
        """The tasks of a kind that this view must find, with their references unresolved."""
        tasks = self.graph.of_kind(kind) if self.focus is None else [t for t in self.focus if isinstance(t, kind)]
        return [task for task in tasks if not kind.regional or self.run.region_of(task) == self.region]

    def wanted(self, kind: type[Task]) -> set[str]:
        """The names of a kind's declared tasks, and of the parents that tasks name, declared or not."""

        def collect() -> set[str]:
            named = [(task, task.name) for task in self.declared(kind)]
            for child in self.graph.kinds:
                if (field := child.parent_field()) and field.link and field.link.kind is kind:
                    for task in self.declared(child):
                        parent = self.graph.linked(value := getattr(task, field.name), kind)
                        named.append((task, parent.name if parent else value))
            names = (self.run.resolve(name, task) for task, name in named)
            return {name for name in names if not isinstance(name, Unknown)}

        return self.shared((kind, "wanted"), collect)

    def parent_of(self, thing: Task) -> Task | None:
        """The live parent of a live thing, or of a resolved task."""
        field = thing.parent_field()
        if not (field and field.link):
            return None
        return self.by_output(field.link.kind, field.link.attribute, getattr(thing, field.name))

    def batch(self, key: Hashable, item: Any, send: Callable[[list[Any]], _V]) -> _V:
        """Call `send` once for all the items that tasks bring under this key at about the same time.

        Each caller gets its result or its exception. Batches of one key go one at a time.
        """
        mine: Future[_V] = Future()
        with self.run.lock:
            self._batches.setdefault(key, []).append((item, mine))
            leader = len(self._batches[key]) == 1
            turn = self._turns.setdefault(key, threading.Lock())
        if leader:
            with turn:
                time.sleep(_LINGER)
                with self.run.lock:
                    batch = self._batches.pop(key)
                try:
                    result = send([item for item, _ in batch])
                except BaseException as error:
                    for _, future in batch:
                        future.set_exception(error)
                else:
                    for _, future in batch:
                        future.set_result(result)
        return mine.result()

    def wait(self, what: str, ready: Callable[[], _V | None], seconds: float = 600) -> _V:
        """Poll with back-off until `ready` gives something. Have it call `batch` to share one poll among waiters."""
        for _ in self.run.attempts(seconds):
            if result := ready():
                return result
        raise ReconError(f"gave up after {seconds:.0f} s waiting for {what}", remedy="Run again to keep waiting.")
