"""The state of one plan and its apply: connections, the values known so far, and whether to stop."""

import logging
import random
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from reconciler.engine import secrets
from reconciler.engine.cloud import Cloud, Memo, Provider
from reconciler.engine.failures import Stopped
from reconciler.engine.graph import Graph
from reconciler.engine.model import Model
from reconciler.engine.references import SECRETS, Reference, is_known, map_texts, resolve
from reconciler.engine.spec import Options
from reconciler.engine.structure import checked
from reconciler.engine.task import Outputs, Task
from reconciler.errors import Path, Problem, ReconError, raise_any

log = logging.getLogger("reconciler")
current_task: ContextVar[str] = ContextVar("current_task", default="")


class Event(NamedTuple):
    """Progress. `task` is empty where it concerns the whole run."""

    what: Literal["started", "done", "failed", "note"]
    task: str
    text: str


class Run:
    def __init__(self, graph: Graph, options: Options, listener: Callable[[Event], None] | None = None) -> None:
        self.graph, self.options, self.listener = graph, options, listener
        self.lock = threading.Lock()
        self.importing = False
        self.focus: Collection[Task] | None = None
        if options.only or options.observe:
            chosen = graph.closure(map(graph.full_id, options.only))
            # What hangs on a replaced thing must be put back, so it is part of the run.
            replaced = chosen.intersection(map(graph.full_id, options.replace))
            chosen |= graph.dependents(replaced)
            self.focus = [graph.tasks[task_id] for task_id in sorted(graph.closure(chosen))]
        self.made: set[str] = set()
        """Names, ids and ARNs of what this run created, which other services may not see yet."""
        self.write_guards: list[Callable[[], None]] = []
        """Each is asked before every write, and may raise."""
        self.closers: list[Callable[[], None]] = []
        """Each lets go of idle sockets or threads, which are opened again if they are needed."""
        self.stop_reason = ""
        self._stopping = threading.Event()
        self.providers: dict[str, Provider] = {name: provider(self) for name, provider in graph.providers.items()}
        self.forget_reads()
        for secret in filter(None, graph.secrets.values()):
            secrets.remember(secret)

    def close(self) -> None:
        """The garbage collector may come too late for a process that plans again and again."""
        for close in self.closers:
            close()

    def forget_reads(self) -> None:
        self._clouds = Memo()
        self.values: dict[str, dict[str, str]] = {}
        self.unsettled: dict[str, set[str]] = {}
        """Outputs in `values` that a planned update may move."""
        self.warnings: list[Problem] = []

    def region_of(self, task: Task) -> str | None:
        return task.region or self.providers[task.provider.name].regions()[0]

    def cloud(self, kind: type[Task] | Task, region: str | None = None) -> Cloud:
        provider = self.providers[kind.provider.name]
        region = (kind.region if isinstance(kind, Task) else region) or provider.regions()[0]
        return self._clouds((provider, region), lambda: provider.cloud(region))

    # Values

    def record(self, task: Task, outputs: Outputs) -> None:
        """Note the outputs of a live thing, or of a resolved task that is to be made."""
        values = {}
        for name in task.declared_outputs().keys() & task.fields().keys():
            if isinstance(value := getattr(task, name), str) and is_known(value):
                values[name] = value
        for name, value in outputs.items():
            if (output := task.output(name)) and output.sensitive:
                secrets.remember(value)
        self.values[task.task_id] = {**self.values.get(task.task_id, {}), **values, **outputs}

    def resolve(self, value: Any, task: Task | None = None, hopeful: bool = False) -> Any:
        """A declared value with what is known filled in. `hopeful` takes unsettled outputs as they are today."""

        def value_of(reference: Reference) -> str | None:
            source, attribute = reference
            if source == SECRETS:
                if (secret := self.graph.secrets[attribute]) is None and not self.options.destroy:
                    raise ReconError(f"the secret {attribute} has no value", remedy=f"Pass --var {attribute}=VALUE.")
                return secret
            if provider := self.providers.get(source):
                return provider.attribute(attribute, task.region if task else None)
            if attribute in self.unsettled.get(source, ()) and not hopeful:
                return None
            return self.values.get(source, {}).get(attribute)

        return map_texts(value, lambda text: resolve(text, value_of))

    def resolved(self, task: Task, hopeful: bool = False) -> Task:
        """The task with its references resolved, and the checks that waited for them made."""
        problems: list[Problem] = []
        values = {}
        for name in self.graph.templated.get(task.task_id, ()):
            value = self.resolve(getattr(task, name), task, hopeful)
            values[name] = _rechecked(task, name, value, problems, (name,))
        raise_any(problems)
        return task.replaced(**values)

    # Progress

    def tell(self, text: str, what: Literal["started", "done", "failed", "note"] = "note") -> None:
        event = Event(what, current_task.get(), secrets.redact(text))
        log.info(event.text, extra={"task": event.task, "step": what})
        if self.listener:
            self.listener(event)

    def warn(self, message: str, remedy: str = "") -> None:
        self.warnings.append(secrets.redacted(Problem(message, remedy, task=current_task.get())))

    def listing_denied(self, error: ReconError) -> None:
        """A search for leftovers was refused. That is a warning, unless they are to be pruned."""
        denial = error.problems[0].message
        if self.options.prune:
            raise ReconError(f"--prune needs every listing: {denial}", remedy=error.problems[0].remedy)
        self.warnings.append(Problem(f"leftovers may be missed: {denial}"))

    # Stopping

    def stop(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason
        self._stopping.set()

    def interrupt(self) -> None:
        self.stop("interrupted")
        self.tell("Interrupted: waiting for the calls in flight. Press Ctrl-C again to exit at once.")

    def sleep(self, seconds: float = 0) -> None:
        """Raises Stopped as soon as the run is stopping."""
        if self._stopping.wait(seconds) if seconds else self._stopping.is_set():
            raise Stopped(self.stop_reason)

    def before_write(self) -> None:
        for guard in self.write_guards:
            guard()
        self.sleep()

    def attempts(self, seconds: float, longest_pause: float = 5) -> Iterator[None]:
        """Yield at once, then after ever longer pauses with jitter, until the deadline."""
        deadline, pause = time.monotonic() + seconds, 0.04
        yield
        while (left := deadline - time.monotonic()) > 0:
            self.sleep(min(pause * random.uniform(0.5, 1), left))
            pause = min(pause * 1.6, longest_pause)
            yield


def _rechecked(holder: Model, name: str, value: Any, problems: list[Problem], path: Path) -> Any:
    def inner(item: Any, path: Path) -> Any:
        if isinstance(item, list):
            return [inner(each, (*path, index)) for index, each in enumerate(item)]
        if not isinstance(item, Model):
            return item
        return item.replaced(
            **{f.name: _rechecked(item, f.name, each, problems, (*path, f.name)) for f, each in item.set_fields()}
        )

    return checked(holder.fields()[name], inner(value, path), problems, path, is_known)
