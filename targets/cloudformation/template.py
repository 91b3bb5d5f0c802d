"""Assembles template.json, and one more template for each further region."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from reconciler.engine.graph import Graph, find_cycle
from reconciler.engine.references import OPEN, SECRETS, Reference, compose, has_references, parse, texts
from reconciler.engine.target import FileTarget, Json, json_text
from reconciler.engine.task import Task
from reconciler.errors import Problem, ReconError
from reconciler.targets.cloudformation.resources import Cfn, description, logical_id, render

_PSEUDO_PARAMETERS = {"account_id": "AWS::AccountId", "region": "AWS::Region", "partition": "AWS::Partition"}
_SECTION_LIMITS = {"Parameters": 200, "Resources": 500, "Outputs": 200}
_FILE = re.compile(r"template(\.[a-z]+(-[a-z]+)+-\d+)?\.json")
_REGION = Reference("aws", "region")
_SAFE_IN_JSON = {
    "AllowedPattern": r'[^"\\\x00-\x1f]*',
    "ConstraintDescription": "It stands inside JSON text, so it cannot hold a quote, a backslash or a line break",
}


class CloudFormation(FileTarget):
    name = "cloudformation"

    def __init__(self, graph: Graph, live: Mapping[str, Task] | None = None) -> None:
        super().__init__(graph, live)
        self.companions: dict[str, str] = {}
        """Further files that a kind wants beside the template, each named after its resource's logical id."""
        self._templates: dict[str | None, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
        self._region: str | None = None
        self._used: set[str] = set()
        self._takes: dict[str | None, dict[str | None, Reference]] = defaultdict(dict)
        """For each template, the others whose outputs it needs, with one such value."""

    def files(self) -> Mapping[str, str]:
        self.for_each_task(self._add)
        for (region, name), needed in self.unstated_order():
            if here := [other for place, other in needed if place == region]:
                self._templates[region]["Resources"][name]["DependsOn"] = here
        templates = {region: sections for region, sections in self._templates.items() if sections["Resources"]}
        if not templates:
            raise ReconError("there is nothing to create, and a template needs at least one resource")
        for name, value in self.graph.outputs.items():
            self._add_output(name, value, None if None in templates else min(filter(None, templates)))
        if cycle := find_cycle(self._takes):
            values = ", ".join(str(self._takes[taker][giver]) for taker, giver in pairwise(cycle))
            message = f"the regions' templates need each other's outputs, so none can be deployed first: {values}"
            raise ReconError(message, remedy="Write one region's values out as text, or use another target.")
        files = {
            f"template{f'.{region}' if region else ''}.json": self._text(each) for region, each in templates.items()
        }
        return files | self.companions

    def earlier_files(self, folder: Path) -> Iterator[Path]:
        """A template is known by its description, and a companion by the resource that it is named after."""
        paths = sorted([*folder.glob("*.json"), *folder.glob("*.yaml")])
        for path in (each for each in paths if _FILE.fullmatch(each.name)):
            try:
                template = json.loads(path.read_bytes())
            except (OSError, ValueError):
                continue  # not ours to remove
            if isinstance(template, dict) and template.get("Description") == description(self.graph.spec.name):
                yield from (each for each in paths if each.stem in template.get("Resources", ()))
                yield path

    def holds(self, task: Task | None) -> bool:
        """Whether the template that is being written creates this task."""
        return bool(task and task.is_wanted and self._region_of(task) == self._region)

    def _region_of(self, task: Task) -> str | None:
        return None if task.region == self.graph.spec.region else task.region

    def _text(self, sections: dict[str, dict[str, Any]]) -> str:
        for name, limit in _SECTION_LIMITS.items():
            if (count := len(sections[name])) > limit:
                message = f"the template would hold {count} {name.lower()}, and CloudFormation allows {limit}"
                raise ReconError(message, remedy="Split the deployment, or use another target.")
        template = {"AWSTemplateFormatVersion": "2010-09-09", "Description": description(self.graph.spec.name)}
        content = template | {name: dict(sorted(sections[name].items())) for name in _SECTION_LIMITS if sections[name]}
        return json.dumps(content, indent=2) + "\n"

    def _add(self, task: Task) -> None:
        self._region = self._region_of(task)
        resources = self._templates[self._region]["Resources"]
        for resource in render(task, self):
            self._used = set()
            name, body = logical_id(task, resource.suffix), {"Type": resource.type}
            if name in resources:
                raise ReconError(f"would share the logical id {name}", remedy="Rename one of the tasks.")
            try:
                parts = self._encoded({"Properties": resource.properties, **resource.attributes})
            except ValueError as error:
                field = next((path for path, text in texts(task) if "{{resolve:" in text), ())
                raise ReconError(Problem(str(error), "Use another target.", field)) from None
            retained = {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain"} if task.protect else {}
            resources[name] = body | {key: part for key, part in parts.items() if part} | retained
            self.emitted(task, (self._region, name), {(self._region, used) for used in self._used})

    def _add_output(self, name: str, value: Any, fallback: str | None) -> None:
        """It goes in the template of the first task that it refers to, or else in that of the region `fallback`."""
        if self.is_secret_output(name):
            raise ReconError(
                f"outputs.{name} holds a secret, and CloudFormation shows outputs to all who can read the stack"
            )
        sources = (part.source for _, text in texts(value) for part in parse(text) if isinstance(part, Reference))
        first = next((self.graph.tasks[source] for source in sources if source in self.graph.tasks), None)
        self._region = self._region_of(first) if first and first.is_wanted else fallback
        output_id = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", name))
        if not output_id:
            raise ReconError(f"outputs.{name} needs a letter or a digit in its name", remedy="Rename it.")
        if any(output_id in sections["Outputs"] for sections in self._templates.values()):
            raise ReconError(f"two outputs would be called {output_id}", remedy=f"Rename outputs.{name}.")
        try:
            text = self._joined(self._text_from(None, value if isinstance(value, str) else json_text(Json(value))))
        except ValueError as error:
            raise ReconError(f"outputs.{name} {error}") from None
        self._templates[self._region]["Outputs"][output_id] = {"Value": text}

    def _encoded(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._joined(value)
        if isinstance(value, Json):
            return self._document_text(value) if _only_text_holds(value.value) else self._encoded(value.value)
        if isinstance(value, Mapping):
            if isinstance(target := value.get("Ref") or value.get("Fn::GetAtt", [None])[0], str) and len(value) == 1:
                self._used.add(target)
            return {self._key(key): self._encoded(item) for key, item in value.items() if item is not None}
        return [self._encoded(item) for item in value] if isinstance(value, list | tuple) else value

    def _document_text(self, document: Json) -> Any:
        """A template cannot escape a secret, so it must not take one that would change the document's structure."""
        text = json_text(document)
        for part in parse(text):
            if isinstance(part, Reference) and part.source == SECRETS:
                self._templates[self._region]["Parameters"][self.intrinsic(part)["Ref"]] |= _SAFE_IN_JSON
        return self._joined(text)

    def _text_from(self, region: str | None, text: str) -> str:
        """Another region's text, for the template that is being written, where AWS::Region means something else."""
        if region == self._region or _REGION not in (parts := parse(text)):
            return text
        if not (name := region or self.graph.spec.region):
            message = f"{_REGION} stands for the default region, which another region's template cannot tell"
            raise ReconError(message, remedy="Set the manifest's `region`, or pass --region.")
        return compose(name if part == _REGION else part for part in parts)

    def _key(self, key: str) -> str:
        if not isinstance(text := self._joined(key), str):
            raise ValueError(f"has a reference in the key {key}, which CloudFormation cannot express")
        return text

    def _joined(self, text: str) -> Any:
        if "{{resolve:" in text:
            raise ValueError("holds {{resolve:, which CloudFormation would expand, and has no way to escape")
        if OPEN not in text:
            return text
        parts = [part if isinstance(part, str) else self.intrinsic(part) for part in parse(text)]
        if len(parts) == 1:
            return parts[0]
        pieces = [_in_sub(part) for part in parts]
        return {"Fn::Join": ["", parts]} if None in pieces else {"Fn::Sub": "".join(filter(None, pieces))}

    def intrinsic(self, reference: Reference) -> Any:
        source, attribute = reference
        if source == "aws":
            return {"Ref": _PSEUDO_PARAMETERS[attribute]}
        if source == SECRETS:
            return self._parameter(logical_id(f"Secret/{attribute}"), f"The secret {attribute}", NoEcho=True)
        task = self.graph.tasks[source]
        if self.holds(task):
            return self._attribute(task, attribute)
        if attribute in task.fields() and isinstance(declared := getattr(task, attribute), str):
            return self._joined(self._text_from(self._region_of(task), declared))
        name, output = logical_id(task, attribute), task.output(attribute)
        if output and output.sensitive:
            return self._parameter(name, f"The {attribute} of {source}", NoEcho=True)
        if task.is_wanted:
            self._takes[self._region].setdefault(self._region_of(task), reference)
            self._templates[self._region_of(task)]["Outputs"][name] = {"Value": self._attribute(task, attribute)}
        elif attribute == "id" and (known := getattr(task, "existing_id", None)):
            return self._joined(known)
        return self._parameter(name, f"The {attribute} of {source}")

    def _attribute(self, task: Task, attribute: str) -> Any:
        output = task.output(attribute)
        marker = Cfn.among(output.names if output else ()) or Cfn()
        if marker.refusal:
            raise ReconError(f"{Reference(task.task_id, attribute)} is not available: {marker.refusal}")
        if marker.encode:
            return self._encoded(marker.encode(task))
        name = logical_id(task)
        self._used.add(name)
        return {"Ref": name} if marker.name == "Ref" else {"Fn::GetAtt": [name, marker.name or Cfn.habit(attribute)]}

    def _parameter(self, name: str, text: str, **more: bool) -> dict[str, str]:
        self._templates[self._region]["Parameters"].setdefault(name, {"Type": "String", "Description": text, **more})
        return {"Ref": name}


def _only_text_holds(document: Any) -> bool:
    """A template allows no null and no intrinsic in a key, and would read some keys as an intrinsic."""
    if isinstance(document, Mapping):
        odd_key = any(key == "Ref" or key.startswith("Fn::") or has_references(key) for key in document)
        return odd_key or _only_text_holds(list(document.values()))
    return any(map(_only_text_holds, document)) if isinstance(document, list | tuple) else document is None


def _in_sub(part: Any) -> str | None:
    """A part as Fn::Sub writes it; None if only Fn::Join can hold it unchanged."""
    if isinstance(part, str):
        return None if "${" in part or part.endswith("$") else part
    if "Ref" in part:
        return f"${{{part['Ref']}}}"
    return f"${{{'.'.join(part['Fn::GetAtt'])}}}" if "Fn::GetAtt" in part else None
