"""From a deployment to its graph, offline, with every error at once."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from reconciler.engine.graph import Graph, Outside, add_where_acyclic, find_cycle, located
from reconciler.engine.markers import Sensitive, To, Verbatim
from reconciler.engine.marks import digest
from reconciler.engine.model import Model
from reconciler.engine.references import OPEN, SECRETS, Reference, compose, label, parse, texts
from reconciler.engine.spec import Spec
from reconciler.engine.structure import structure
from reconciler.engine.task import Task
from reconciler.errors import Path, Problem, ReconError, dotted, raise_any, suggest

_NAME = re.compile(r'(?! )[^\x00-\x1f\x7f{}"\\]{1,1024}(?<! )')
_FORMS = "A reference is var.NAME, env.NAME, aws.NAME or Kind/name.attribute."


def build_graph(spec: Spec, lifecycles: Mapping[str, str] = {}) -> Graph:
    problems: list[Problem] = []
    tasks: dict[str, Task] = {}
    for declared in spec.tasks:
        found: list[Problem] = []
        task = _typed(declared, spec, lifecycles, found)
        if (twin := tasks.setdefault(task.task_id, task)) is not task and task.name is not None:
            first = located(twin, Problem(""))
            found.append(
                Problem("is declared twice", f"It is also at {first.file}:{first.line}." if first.file else "")
            )
        problems += (located(task, problem) for problem in found)

    graph = Graph(spec, tasks, lifecycles)
    for task in tasks.values():
        linker = _Linker(graph, task)
        tasks[task.task_id] = linker.task()
        problems += (located(task, problem) for problem in linker.problems)
    for name, value in spec.outputs.items():
        linker = _Linker(graph, None)
        graph.outputs[name] = linker.value(value, ("outputs", name))
        origin = spec.origins.get(("outputs", name))
        problems += (origin.place(problem) if origin else problem for problem in linker.problems)

    if not problems:  # checks among tasks may rely on each task being sound
        problems += _clashes(graph)
        for task in tasks.values():
            graph.needs[task.task_id].update(needed.task_id for needed in task.needs(graph))
            problems += (located(task, problem) for problem in task.validate_in(graph))
    if cycle := find_cycle(graph.needs):
        message = f"is in a dependency cycle: {' -> '.join(cycle)}"
        problems.append(located(tasks[cycle[0]], Problem(message, "Remove one of these references.")))
    raise_any(problems)
    add_where_acyclic(graph.needs, list(_mentions(graph)))
    return graph


def _typed(task: Task, spec: Spec, lifecycles: Mapping[str, str], problems: list[Problem]) -> Task:
    kind = type(task).__name__
    given = {name: value for name, value in spec.defaults.get(kind, {}).items() if getattr(task, name, name) is None}
    # Excusing denied calls is no permission to write what a task only reads.
    if kind in lifecycles and (task.writes or lifecycles[kind] != "WarnIfInsufficientAccess"):
        given["lifecycle"] = lifecycles[kind]
    task = structure(task.replaced(fixed_id=task.task_id, **given), problems)
    if isinstance(task.name, str) and not _NAME.fullmatch(label(task.name)):
        problems.append(Problem('must be one line, with no { } " \\ and no space at either end', path=("name",)))
    if task.region and not task.regional:
        problems.append(Problem(f"{kind} belongs to no region", "Remove it.", ("region",)))
    if task.state == "absent" and task.lifecycle.startswith("Exists"):
        problems.append(Problem(f"cannot be absent with the lifecycle {task.lifecycle}", path=("state",)))
    if not problems:
        try:
            return task.prepared(spec)
        except ReconError as error:
            problems += error.problems
    return task


class _Linker:
    """Turns one task's links into references, checks them, and records its edges and secrets."""

    def __init__(self, graph: Graph, task: Task | None) -> None:
        self.graph, self.subject = graph, task
        self.task_id = task.task_id if task else ""
        self.secret_paths = set(task.secret_paths()) if task else set()
        self.problems: list[Problem] = []

    def task(self) -> Task:
        assert self.subject is not None
        for index, needed in enumerate(self.subject.depends_on or ()):
            self._depend(needed.task_id if isinstance(needed, Task) else label(needed), ("depends_on", index))
        linked: Task = self.value(self.subject.replaced(depends_on=None), ())
        return linked

    def value(self, value: Any, path: Path, link: To | None = None, secret: bool = False) -> Any:
        secret = secret or path in self.secret_paths
        if isinstance(value, str):
            text = self._text(self._link(value, path, link) if link else value, path, secret)
            if link and (linked := self.graph.linked(text, link.kind)):
                self._check_region(linked, path)
            return text
        if isinstance(value, list | tuple):
            return [self.value(item, (*path, index), link, secret) for index, item in enumerate(value)]
        if isinstance(value, Mapping):
            return {
                self._text(key, (*path, key), False): self.value(item, (*path, key), None, secret)
                for key, item in value.items()
            }
        if isinstance(value, Task) and path:
            if link and isinstance(value, link.kind):
                return self.value(value.ref(link.attribute), path, link, secret)
            self.problems.append(Problem(f"cannot be the task {value.task_id}", path=path))
            return None
        if isinstance(value, Model):
            return self._model(value, path, secret)
        return value

    def _model(self, value: Model, path: Path, secret: bool) -> Model:
        known_before = len(self.problems)
        fields = {
            field.name: self.value(item, (*path, field.name), field.link, secret or Sensitive in field.flags)
            for field, item in value.set_fields()
            if Verbatim not in field.flags
        }
        # A shorthand stands for several fields that the user never wrote, and its one fault shows in each.
        found = [problem._replace(path=path) for problem in self.problems[known_before:]]
        if path and len(found) > 1 and len(set(found)) == 1:
            self.problems[known_before:] = found[:1]
        return value.replaced(**fields)

    def _link(self, text: str, path: Path, link: To) -> str:
        kind = link.kind.__name__
        task_id = f"{kind}/{label(text).removeprefix(f'{kind}/')}"
        if task_id in self.graph.tasks:
            return str(Reference(task_id, link.attribute))
        if not text and not link.parent:
            return text
        outside = link.kind.from_outside(text, link.attribute)
        if OPEN in text:
            return self._retargeted(text, link) or outside or text
        if outside:
            self.graph.outside[self.task_id].append(Outside(path, link, text))
            return str(outside)
        way_on = "Declare it, or give the id or ARN of one that exists outside the manifest."
        self.problems.append(Problem(f"no {kind} is called {text!r}", self.graph.suggest(task_id) or way_on, path))
        return text

    def _check_region(self, linked: Task, path: Path) -> None:
        """A task looks for what it links to in its own region. Offline, the default one may be unknown."""
        if self.subject and self.subject.regional and linked.regional:
            here, there = (task.region or self.graph.spec.region for task in (self.subject, linked))
            if here and there and here != there:
                remedy = f"Give this task `region: {there}`."
                self.problems.append(Problem(f"{linked.task_id} is in {there}, not in {here}", remedy, path))

    def _retargeted(self, text: str, link: To) -> str | None:
        """`role: ${{ IAMRole/x.arn }}` means that role, whichever attribute the field needs."""
        task = self.graph.linked(text, link.kind)
        return task.ref(link.attribute) if task else None

    def _text(self, text: str, path: Path, secret: bool) -> str:
        if OPEN not in text and not secret:
            return text
        try:
            parts = parse(text)
        except ValueError as error:
            self.problems.append(Problem(str(error), f"{_FORMS} For the text itself, write ${OPEN}.", path))
            return text
        self.graph.templated[self.task_id].add(str(path[0]))
        for index, part in enumerate(parts):
            if isinstance(part, Reference):
                parts[index] = self._reference(part, path)
            elif secret:
                parts[index] = self._variable(part, (*path, index) if index else path)
        if secret:
            self.graph.secret_paths[self.task_id].append(path)
        return compose(parts)

    def _variable(self, secret: str, path: Path) -> Reference:
        """A secret written in place becomes a variable, so that no file target can emit it."""
        place = f"{self.task_id}.{dotted(path)}"
        name = f"{re.sub(r'[^a-z0-9]+', '_', place.lower())[:80]}_{digest(place)}"
        self.graph.secrets[name] = secret
        return Reference(SECRETS, name)

    def _reference(self, reference: Reference, path: Path) -> Reference:
        source, attribute = reference
        provider = self.graph.providers.get(source)
        if path == ("name",) and not provider:
            self.problems.append(Problem("cannot hold a secret or a reference to a task", path=path))
        elif source == SECRETS or provider:
            known = provider.attributes if provider else self.graph.secrets
            if attribute not in known:
                self.problems.append(Problem(f"{source}.{attribute} is not defined", suggest(attribute, known), path))
            if not provider:
                self.graph.secret_paths[self.task_id].append(path)
        elif "/" not in source:
            remedy = self.graph.suggest(source, any_kind=True) or _FORMS
            self.problems.append(Problem(f"{source}.{attribute} is not defined", remedy, path))
        elif task := self._depend(source, path):
            output = task.output(attribute)
            if output is None:
                known = task.attributes()
                remedy = suggest(attribute, known, f"It has: {', '.join(known) or 'none'}.")
                self.problems.append(Problem(f"{task.task_id} has no attribute {attribute!r}", remedy, path))
            elif output.sensitive:
                self.graph.secret_paths[self.task_id].append(path)
            if task.state == "absent" and (self.subject is None or self.subject.state == "present"):
                remedy = "Remove the reference, or make this absent too."
                self.problems.append(Problem(f"refers to {task.task_id}, which is absent", remedy, path))
            return Reference(task.task_id, attribute)
        return reference

    def _depend(self, task_id: str, path: Path) -> Task | None:
        try:
            task_id = self.graph.full_id(task_id)
        except ReconError as error:
            self.problems += (problem._replace(path=path) for problem in error.problems)
            return None
        if self.subject:
            self.graph.needs[self.task_id].add(task_id)
        return self.graph.tasks[task_id]


def _clashes(graph: Graph) -> Iterator[Problem]:
    """Two tasks that would fight over one live thing."""
    seen: dict[object, Task] = {}
    for task in graph.tasks.values():
        region = task.region or graph.spec.region
        if (first := seen.setdefault((type(task), region, task.key()), task)) is not task:
            yield located(task, Problem(f"describes the same thing as {first.task_id}", "Keep one of them."))


def _mentions(graph: Graph) -> Iterator[tuple[str, str]]:
    """Edges from text that names a declared task without a reference, such as a literal ARN."""
    named = {alias: task for task in graph.tasks.values() if task.state == "present" for alias in task.aliases()}
    for task in graph.tasks.values() if named else ():
        own = [value for field, value in task.set_fields() if Verbatim not in field.flags]
        for _, text in texts([own, [outside.text for outside in graph.outside.get(task.task_id, ())]]):
            for alias in task.provider.mentions(text):
                if alias in named:
                    yield task.task_id, named[alias].task_id
