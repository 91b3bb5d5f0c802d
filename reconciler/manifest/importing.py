"""A manifest, written from what exists."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import yaml

from reconciler.deployment import Deployment
from reconciler.engine import Local, Model, Required, Sensitive, Task, To, Unordered, Verbatim
from reconciler.engine.graph import add_where_acyclic
from reconciler.engine.markers import Private
from reconciler.engine.references import Reference, escape, map_texts, texts
from reconciler.engine.registry import all_kinds, kind_named
from reconciler.engine.run import Run
from reconciler.engine.spec import Options
from reconciler.engine.structure import from_mapping
from reconciler.errors import Problem, ReconError
from reconciler.manifest.survey import Selection, Survey

Entry = dict[str, Any]
_ID = re.compile(r"\b([a-z]+)-[0-9a-f]{8,17}\b")
_TELLING_OUTPUTS = ("arn", "dns_name")
"""Text that equals one of these can only mean that thing."""


class Imported(NamedTuple):
    text: str
    tasks: int
    skipped: Sequence[str]
    warnings: Sequence[Problem]


def import_manifest(deployment: Deployment, selection: Selection) -> Imported:
    """`deployment` has no tasks: it gives the name, and where to look."""
    kinds = list(map(kind_named, selection.kinds)) or [k for k in all_kinds() if k.provider.name == selection.provider]
    graph = deployment.graph()
    graph.providers = {kind.provider.name: kind.provider for kind in kinds}
    run = Run(graph, Options())
    run.importing = True
    header: Entry = {"name": deployment.name}
    for provider in run.providers.values():
        provider.check()
    if aws := run.providers.get("aws"):
        header |= {"region": aws.regions()[0], "account": aws.attribute("account_id", None)}

    survey = Survey(run, selection)
    things = survey.chosen()
    while True:
        writer = _Writer(survey, things)
        entries = writer.entries()
        if not (faulty := _faults(deployment.replaced(region=header.get("region")), entries)):
            break
        for thing, problem in faulty.items():
            survey.skip(thing, f"a manifest cannot say it: {problem}")
        # Adopted without one of its children, a parent would show that child as a leftover.
        sharing = {survey.parent(thing) for thing in faulty if not thing.markable}
        gone = set(map(_listed, faulty))
        things = [
            thing.replaced(exclusive=False) if _listed(thing) in sharing else thing
            for thing in things
            if thing not in faulty and survey.parent(thing) not in gone
        ]
    counted = Counter(survey.skipped + writer.left_out)
    skipped = sorted(line if count == 1 else f"{line} ({count} of them)" for line, count in counted.items())
    header |= _take_shared_tags(entries)
    return Imported(_as_yaml(header, list(entries.values()), skipped), len(entries), skipped, run.warnings)


def _take_shared_tags(entries: dict[Task, Entry]) -> Entry:
    """Tags that several things have, and none lacks, become the deployment's."""
    taggable = [entry for thing, entry in entries.items() if "tags" in thing.fields()]
    counts = Counter(tag for entry in taggable for tag in entry.get("tags", {}).items())
    shared = dict(tag for tag, count in counts.items() if count == len(taggable) > 2)
    for entry in taggable:
        if own := {key: value for key, value in entry.pop("tags", {}).items() if key not in shared}:
            entry["tags"] = own
    return {"tags": shared} if shared else {}


def _listed(thing: Task) -> Task:
    """The thing as it was before it was read in full, which is what links lead to."""
    return getattr(thing, "listed", thing)


class _Writer:
    def __init__(self, survey: Survey, things: list[Task]) -> None:
        self.survey, self.things = survey, things
        self.left_out: list[str] = []
        self.names = self._names()
        self._by_output = {
            value: (thing, output)
            for thing in things
            for output in _TELLING_OUTPUTS
            if (value := (thing.outputs or {}).get(output))
        }
        self._needs: dict[Task, set[Task]] = {_listed(thing): set() for thing in things}

    def entries(self) -> dict[Task, Entry]:
        """By service, and in the order of their links, so that the file reads from the ground up."""
        keys = Counter((type(thing), thing.key()) for thing in self.things)
        entries = {}
        for thing in self.things:
            name = self.names[_listed(thing)]
            entry: Entry = {"kind": type(thing).__name__, "name": escape(name)} | self._fields(thing, thing)
            if "existing_id" in thing.fields():
                named = (entry.get("tags") or {}).get("Name") == name
                if named:
                    del entry["tags"]["Name"]
                found_by_name = named or Local not in thing.fields()["name"].flags
                if not found_by_name or keys[type(thing), thing.key()] > 1:
                    entry["existing_id"] = (thing.outputs or {})["id"]
            if thing.mark and thing.mark.protect:
                entry["protect"] = True
            entries[thing] = {field: value for field, value in entry.items() if value != {} or field != "tags"}
        self._refer_by_output(entries)
        depth: dict[Task, int] = {}
        for each in TopologicalSorter(self._needs).static_order():
            depth[each] = max((depth[needed] + 1 for needed in self._needs[each]), default=0)

        heights = {thing.service: depth[thing] for thing in sorted(depth, key=depth.__getitem__)}

        def place(thing: Task) -> tuple[int, str, int, str, str]:
            parent = None if thing.markable else self.survey.parent(thing)
            if parent in depth and parent:
                return *place(parent)[:4], self._id(thing)
            return heights[thing.service], thing.service, depth[_listed(thing)], self._id(thing), ""

        return {thing: entries[thing] for thing in sorted(entries, key=place)}

    def _names(self) -> dict[Task, str]:
        names, used = {}, set()
        by_id = {(thing.outputs or {}).get("id"): thing for thing in self.things}

        def readable(found: re.Match[str]) -> str:
            """In place of an id: the name of its thing, or else that thing's address or place."""
            if not (thing := by_id.get(found[0])) or thing.name != found[0]:
                return thing.name if thing else found[0]
            known = {field.name: value for field, value in thing.set_fields()} | dict(thing.outputs or {})
            telling = next(filter(None, map(known.get, ("cidr", "subnet", "vpc", "public_ip"))), None)
            return f"{found[1]}-{_ID.sub(readable, telling.replace('/', '_'))}" if telling else found[0]

        for thing in sorted(self.things, key=lambda thing: str(thing.identity())):
            name = thing.name
            if Local in thing.fields()["name"].flags:  # the name is only a label, and so is ours to choose
                ours = thing.mark and thing.mark.kind == type(thing).__name__ and not thing.parent_field()
                name = thing.mark.task_id.partition("/")[2] if ours and thing.mark else name
                name = _ID.sub(readable, name)
                name = stem = re.sub(r'[\x00-\x1f\x7f{}"\\$]+', "-", name).strip() or "unnamed"
                scope = type(thing), self.survey.parent(thing)
                for number in range(2, len(self.things) + 2):
                    if (scope, name) not in used:
                        break
                    name = f"{stem}-{number}"
                used.add((scope, name))
            names[_listed(thing)] = name
        return names

    def _id(self, thing: Task) -> str:
        parent = self.survey.parent(thing)
        prefix = f"{self._id(parent).partition('/')[2]}/" if parent in self.names and parent else ""
        return f"{type(thing).__name__}/{prefix}{self.names[_listed(thing)]}"

    def _fields(self, model: Model, thing: Task) -> Entry:
        entry = {}
        rank = {thing.parent_field(): -1, thing.fields().get("tags"): 1}
        for field, value in sorted(model.set_fields(), key=lambda item: rank.get(item[0], 0)):
            if model is thing and field.name in Task.fields():
                continue
            if (Local in field.flags and field.name not in ("exclusive", "force_destroy")) or Sensitive in field.flags:
                continue
            if field.is_default(value) and not (field.mandatory or field.on_create or Required in field.flags):
                continue
            if Private in field.flags:
                self.left_out.append(f"the {field.name} of {self._id(thing)}: it may hold secrets")
            elif (written := self._value(value, field.link, thing)) != {} or not isinstance(value, Model):
                is_set = field.link and Unordered in field.flags
                entry[field.name] = sorted(written) if is_set else written
        return entry

    def _value(self, value: Any, link: To | None, thing: Task) -> Any:
        if isinstance(value, Model):
            return self._fields(value, thing)
        if isinstance(value, list | tuple):
            return [self._value(item, link, thing) for item in value]
        target = link and self.survey.linked(link.kind, link.attribute, value)
        if link and target in self.names and target:
            self._needs[_listed(thing)] |= {target} - {_listed(thing)}
            return self._id(target).partition("/")[2]
        if link and target and not link.kind.from_outside(value, link.attribute):
            return (target.outputs or {}).get("arn", value)
        return map_texts(value, escape)

    def _refer_by_output(self, entries: dict[Task, Entry]) -> None:
        """ARNs and DNS names in text become references too, unless that would close a cycle."""

        def target_of(text: str) -> tuple[Task | None, str, str]:
            start = text if text in self._by_output else text.partition("/")[0]  # as of an object, in a bucket
            target, output = self._by_output.get(start, (None, ""))
            return target, output, text.removeprefix(start)

        wishes = [
            (_listed(thing), _listed(target))
            for thing, entry in entries.items()
            for _, text in texts(entry)
            if (target := target_of(text)[0])
        ]
        add_where_acyclic(self._needs, wishes)

        def referring(needed: set[Task], text: str) -> str:
            target, output, rest = target_of(text)
            return f"{Reference(self._id(target), output)}{rest}" if target and _listed(target) in needed else text

        for thing, entry in entries.items():
            for name in entry.keys() - {field.name for field in thing.fields().values() if Verbatim in field.flags}:
                entry[name] = map_texts(entry[name], partial(referring, self._needs[_listed(thing)]))


def _faults(deployment: Deployment, entries: dict[Task, Entry]) -> dict[Task, str]:
    """The things whose entries would not validate."""
    tasks = {
        thing: from_mapping(type(thing), {key: value for key, value in entry.items() if key != "kind"}, [])
        for thing, entry in entries.items()
    }
    # These go first and alone: until then, the children of namesakes cannot be told apart.
    first: dict[str, Task] = {}
    if namesakes := {
        thing: f"{thing.identity()} has the same name as {kept.identity()}, so import it as another deployment"
        for thing, task in tasks.items()
        if not thing.parent_field() and (kept := first.setdefault(task.task_id, thing)) is not thing
    }:
        return namesakes
    try:
        deployment.replaced(tasks=list(tasks.values())).graph()
    except ReconError as error:
        by_id = {task.task_id: thing for thing, task in tasks.items()}
        if not all(problem.task in by_id for problem in error.problems):
            raise
        return {by_id[problem.task]: str(problem._replace(task="", remedy="")) for problem in error.problems}
    return {}


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), "|" if "\n" in text else None)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        is_short = all(isinstance(item, str) for item in items) and len(str(items)) < 60
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)


_Dumper.add_representer(list, _Dumper.represent_items)
_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(dict, _Dumper.represent_dict)


def _as_yaml(header: Entry, entries: list[Entry], skipped: list[str]) -> str:
    def dump(value: Any) -> str:
        return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)

    comments = "".join(f"#   {line if line.isprintable() else ascii(line)}\n" for line in skipped)
    tasks = "\n".join(dump([entry]) for entry in entries)
    return f"{dump(header)}\ntasks:\n{tasks}" + (f"\n# Not imported:\n{comments}" if skipped else "")
