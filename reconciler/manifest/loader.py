"""Merges manifest files into one Deployment."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path as FilePath
from typing import Any

from reconciler.deployment import Deployment
from reconciler.documents import Document
from reconciler.engine import Task
from reconciler.engine.graph import located
from reconciler.engine.registry import kind_named
from reconciler.engine.structure import from_mapping
from reconciler.engine.task import Origin
from reconciler.errors import Path, Problem, ReconError, raise_any, suggest
from reconciler.files import read_text
from reconciler.manifest.sources import Reader, manifest_files, run_python
from reconciler.manifest.variables import Variables

Location = str | os.PathLike[str]

LIBRARY_ONLY = ("secrets", "profile", "session")
SECTIONS = ("variables", *(name for name in Deployment.fields() if name not in LIBRARY_ONLY))
_MERGED = ("variables", "tags", "defaults", "outputs", "secrets", "lifecycle_overrides")


def load(
    *paths: Location, variables: Mapping[str, Any] = {}, var_files: Location | Iterable[Location] = ()
) -> Deployment:
    """The deployment in some manifests, folders of them, and Python files."""
    given: dict[str, Any] = {}
    var_paths = list(map(FilePath, [var_files] if isinstance(var_files, str | os.PathLike) else var_files))
    for file in var_paths:
        text = read_text(file)
        try:
            values = Document(text, str(file)).only_part()
        except ReconError as error:
            raise ReconError(*map(_without_values, error.problems)) from None
        if not isinstance(values, dict):
            raise ReconError(Problem("must map each variable's name to its value", file=str(file), line=1))
        given |= values
    return _Loader(given | dict(variables)).load(manifest_files(paths or ["recon.yaml"], var_paths))


def _without_values(problem: Problem) -> Problem:
    """A password that starts with ! or * reads as a tag or an alias, which the message would quote."""
    if problem.message.startswith(("unknown tag", "*")):
        return problem._replace(message="has a value that starts with ! or *", remedy="Put it in quotes.")
    return problem


class _Loader:
    def __init__(self, given: dict[str, Any]) -> None:
        self.given = given
        self.settings: dict[str, Any] = {}
        self.origins: dict[tuple[str, ...], Origin] = {}
        self.entries: list[tuple[Any, Origin]] = []
        self.tasks: list[Task] = []
        self.problems: list[Problem] = []
        self.kindless: set[str] = set()
        """The names of the tasks that were left out for want of a known kind."""

    def load(self, files: list[FilePath]) -> Deployment:
        for document in self._documents([file for file in files if file.suffix != ".py"]):
            for part, content in enumerate(document.parts):
                self._add(content, Origin(document, part, ()))
        if not (self.origins or any(file.suffix == ".py" for file in files)):
            raise_any(Problem("holds no manifest", "Give it a `name` and `tasks`.", file=str(file)) for file in files)
        declared = self.settings.pop("variables", {})
        variables = Variables(declared, self.given)
        raise_any(self.origins["variables", str(each.path[1])].place(each) for each in variables.declaration_problems())
        for key, origin in self.origins.items():
            if key[:1] != ("variables",) and key:
                holder = self.settings[key[0]] if len(key) == 2 else self.settings
                try:
                    holder[key[-1]] = self._expanded_setting(variables, key, holder[key[-1]])
                except ReconError as error:
                    raise ReconError(*map(origin.place, error.problems)) from None
                self._collect(variables, origin)
        tasks = [task for entry, origin in self.entries if (task := self._task(entry, origin, variables))]
        self.settings["secrets"] = variables.secrets()
        for file in (file for file in files if file.suffix == ".py"):
            self._add_python(run_python(file), file)
        for name in self.given.keys() - declared.keys():
            if name in self.settings["secrets"]:
                self.settings["secrets"][name] = self.given[name]
            else:
                remedy = suggest(name, declared, "Add it to the manifest's `variables`.")
                self.problems.append(Problem(f"a value is given for {name}, which is not a variable", remedy))

        deployment = Deployment.unchecked(**self.settings, tasks=tasks + self.tasks, origins=self.origins)
        if self.problems:
            self._add_validation(deployment)
        raise_any(sorted(self.problems, key=lambda problem: (problem.file, problem.line)))
        return deployment

    def _documents(self, files: list[FilePath]) -> list[Document]:
        """A file that a manifest includes is not a manifest itself, though it may lie in the same folder."""
        reader = Reader()
        documents: dict[FilePath, Document] = {}
        faults: dict[FilePath, tuple[Problem, ...]] = {}
        for file in files:
            try:
                documents[file.resolve()] = reader.document(file)
            except ReconError as error:
                faults[file.resolve()] = error.problems
        # A manifest that was skipped would turn its tasks into leftovers, so one that has tasks never is.
        named = {*reader.included, *(path for document in documents.values() for path in _named_files(document))}
        included = {file for file in named if file not in documents or not any(_entries(documents[file]))}
        raise_any(problem for file, problems in faults.items() if file not in included for problem in problems)
        return [document for file, document in documents.items() if file not in included]

    def _add(self, content: Any, origin: Origin) -> None:
        if content is None or (isinstance(content, dict) and "recon_plan" in content and "tasks" not in content):
            return  # a saved plan may lie in the folder
        self.origins.setdefault((), origin)
        if not isinstance(content, dict):
            self._report(origin, "a manifest must be a mapping, with `name` and `tasks`")
            return
        for section, value in content.items():
            if section not in SECTIONS:
                remedy = suggest(section, SECTIONS, f"The sections are: {', '.join(SECTIONS)}.")
                self._report(origin, "unknown section", remedy, (section,))
            elif value is None:
                continue
            elif section == "tasks" and isinstance(value, list):
                self.entries += ((entry, origin._replace(path=("tasks", n))) for n, entry in enumerate(value))
            elif section == "tasks" or (section in _MERGED and not isinstance(value, dict)):
                self._report(origin, f"must be a {'list' if section == 'tasks' else 'mapping'}", path=(section,))
            else:
                for key, problem in self._merge(section, value):
                    self.origins.setdefault(key, origin)
                    self.problems += [origin.place(problem)] if problem else []

    def _merge(self, section: str, value: Any) -> Iterator[tuple[tuple[str, ...], Problem | None]]:
        holder = self.settings.setdefault(section, {}) if section in _MERGED else self.settings
        for name, item in value.items() if section in _MERGED else [(section, value)]:
            key = (section, name) if section in _MERGED else (section,)
            clash = None
            if holder.setdefault(name, item) != item:
                first = self.origins[key].place(Problem("", path=key)) if key in self.origins else None
                clash = Problem(
                    "is set twice, differently", f"It is also at {first.file}:{first.line}." if first else "", key
                )
            yield key, clash

    def _add_python(self, deployment: Deployment, file: FilePath) -> None:
        for field, value in deployment.set_fields():
            if field.name == "tasks":
                self.tasks += value
            else:
                self.problems += (
                    clash._replace(file=str(file)) for _, clash in self._merge(field.name, value) if clash
                )

    def _expanded_setting(self, variables: Variables, key: tuple[str, ...], value: Any) -> Any:
        if key[0] == "defaults" and isinstance(value, dict):
            with suppress(ReconError):  # validation reports an unknown kind
                return variables.expand_fields(kind_named(key[1]), value, key)
        return variables.expand(value, key)

    def _task(self, entry: Any, origin: Origin, variables: Variables) -> Task | None:
        if not (isinstance(entry, dict) and isinstance(entry.get("kind"), str)):
            self._report(origin, "a task must be a mapping with a `kind`", "`recon explain` lists the kinds.")
            return None
        try:
            kind = kind_named(entry["kind"])
            values = variables.expand_fields(kind, {key: value for key, value in entry.items() if key != "kind"})
        except ReconError as error:
            raise_any(origin.place(problem) for problem in error.problems if problem.path)
            self.problems += (origin.place(problem._replace(path=("kind",))) for problem in error.problems)
            self.kindless.add(str(entry.get("name")))
            return None
        task = from_mapping(kind, values, variables.problems).replaced(origin=origin)
        self.problems += (located(task, problem) for problem in variables.problems)
        variables.problems.clear()
        return task

    def _add_validation(self, deployment: Deployment) -> None:
        """So that all errors come at once, less those that only follow from one reported already."""
        reported = {(problem.task, problem.path) for problem in self.problems}
        misspelt = {(problem.task, problem.remedy) for problem in self.problems}
        unlinked = tuple(ending for name in self.kindless for ending in (f"is called {name!r}", f"/{name}"))
        try:
            deployment.graph()
        except ReconError as error:
            for problem in error.problems:
                meant = problem.path and (problem.task, f"Did you mean {problem.path[-1]!r}?") in misspelt
                if not (meant or problem.message.endswith(unlinked) or (problem.task, problem.path) in reported):
                    self.problems.append(problem)

    def _collect(self, variables: Variables, origin: Origin) -> None:
        self.problems += map(origin.place, variables.problems)
        variables.problems.clear()

    def _report(self, origin: Origin, message: str, remedy: str = "", path: Path = ()) -> None:
        self.problems.append(origin.place(Problem(message, remedy, path)))


def _entries(document: Document) -> Iterator[dict[str, Any]]:
    for content in document.parts:
        entries = content.get("tasks") if isinstance(content, dict) else None
        yield from (entry for entry in entries if isinstance(entry, dict)) if isinstance(entries, list) else ()


def _named_files(document: Document) -> Iterator[FilePath]:
    """Files that tasks name by path, such as a stack's template."""
    for entry in _entries(document):
        for field, value in entry.items():
            if field == "template" and type(value) is str and value.isprintable():
                yield (FilePath(document.file).parent / value).resolve()
