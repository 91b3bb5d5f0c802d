"""Assembles main.tf.json."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from reconciler.engine.graph import Graph
from reconciler.engine.references import OPEN, SECRETS, Reference, escape, parse
from reconciler.engine.target import FileTarget, Json, json_text
from reconciler.engine.task import Task
from reconciler.errors import Problem, ReconError
from reconciler.targets.terraform.blocks import (
    Block,
    Call,
    Expression,
    Tf,
    TfData,
    local_name,
    lookup,
    provider_arguments,
    render,
)

_VERSIONS = {"aws": ">= 6.0", "consul": ">= 2.20"}
_IN_QUOTES = {code: f"\\u{code:04x}" for code in range(32)} | str.maketrans({"\n": r"\n", '"': r"\"", "\\": r"\\"})
_LONE_RETURN = re.compile(r"\r(?!\n)")
_RESERVED_NAMES = ("source", "version", "providers", "count", "for_each", "lifecycle", "depends_on", "locals")
_PROVIDER_DATA = {
    Reference("aws", "account_id"): ("aws_caller_identity", "account_id"),
    Reference("aws", "partition"): ("aws_partition", "partition"),
    Reference("aws", "region"): ("aws_region", "region"),
}


class Terraform(FileTarget):
    name = "terraform"
    takes_over = True

    def __init__(self, graph: Graph, live: Mapping[str, Task] | None = None) -> None:
        super().__init__(graph, live)
        self._blocks: dict[str, dict[str, dict[str, Any]]] = {"data": defaultdict(dict), "resource": defaultdict(dict)}
        self._variables: dict[str, Any] = {}
        self._imports: dict[str, str] = {}
        self._task: Task | None = None
        self._used: set[str] = set()

    def files(self) -> Mapping[str, str]:
        self.for_each_task(self._add)
        for address, needed in self.unstated_order():
            type_, name = address.split(".")
            self._blocks["resource"][type_][name]["depends_on"] = needed
        self._task = None
        outputs = {
            name: {"value": self._encoded(value)} | ({"sensitive": True} if self.is_secret_output(name) else {})
            for name, value in self.graph.outputs.items()
        }
        types = (*self._blocks["resource"], *self._blocks["data"])
        providers = sorted({type_.partition("_")[0] for type_ in types} - {"terraform"})
        sources = {name: {"source": f"registry.terraform.io/hashicorp/{name}"} for name in providers}
        for name in sources.keys() & _VERSIONS.keys():
            sources[name]["version"] = _VERSIONS[name]
        arguments = {name: provider_arguments(self.graph.spec.settings.get(name)) for name in providers}
        module: dict[str, Any] = {
            "//": f"Written by recon from the deployment {self.graph.spec.name}. Edit the manifest, not this file.",
            "terraform": sources and {"required_providers": sources},
            "provider": {name: self._encoded(body) for name, body in arguments.items() if body},
            "variable": dict(sorted(self._variables.items())),
            **{section: dict(sorted(blocks.items())) for section, blocks in self._blocks.items()},
            "import": [{"to": address, "id": import_id} for address, import_id in self._imports.items()],
            "output": outputs,
        }
        content = {section: blocks for section, blocks in module.items() if blocks}
        return {"main.tf.json": json.dumps(content, indent=2, ensure_ascii=False) + "\n"}

    def address(self, task: Task, type_: str = "", suffix: str = "") -> str:
        return f"{type_ or Tf.type_of(task)}.{local_name(task, suffix)}"

    def data(self, task: Task, block: Block) -> str:
        """Add a data source that a task needs, and give its address."""
        name = local_name(task, type(task).__name__)
        self._blocks["data"][block.type][name] = self._body(task, block)
        return f"data.{block.type}.{name}"

    def current(self, type_: str, attribute: str) -> str:
        """The expression for an attribute of a data source that describes the provider's own place."""
        self._blocks["data"][type_]["current"] = {}
        return f"data.{type_}.current.{attribute}"

    def _add(self, task: Task) -> None:
        self._task = task
        for block in render(task, self):
            self._used = set()
            name, body = local_name(block.named_after or task, block.suffix), self._body(task, block)
            if name in self._blocks["resource"][block.type] and not block.named_after:
                raise ReconError(f"would share the address {block.type}.{name}", remedy="Rename one of the tasks.")
            body = self._blocks["resource"][block.type].setdefault(name, body)
            if task.protect:
                body["lifecycle"] = {"prevent_destroy": True, **body.get("lifecycle", {})}
            self.emitted(task, f"{block.type}.{name}", self._used | set(body.get("depends_on", ())))
            live = self.live.get(task.task_id)
            if live and block.import_id and (import_id := block.import_id(live)):
                place = f"@{body['region']}" if "region" in body else ""
                self._imports[f"{block.type}.{name}"] = self._template(escape(import_id + place))

    def _body(self, task: Task, block: Block) -> dict[str, Any]:
        body = {}
        asking, self._task = self._task, task  # a data source is written for a task in, perhaps, another region
        for argument, value in {**block.body, "region": block.body.get("region", task.region)}.items():
            try:
                body[argument] = self._encoded(value)
            except ValueError as error:
                raise ReconError(Problem(str(error), path=(argument,))) from None
        self._task = asking
        return {argument: value for argument, value in body.items() if value is not None}

    def _encoded(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._template(value)
        if isinstance(value, Expression):
            self._used.update(re.findall(r"(?=\b(\w+\.[\w-]+))", value.code))
            return f"${{{value.code}}}"
        if isinstance(value, Call):
            return f'${{{value.function}("{self._template(value.text, quoted=True)}")}}'
        if isinstance(value, Json):
            return self._template(json_text(value), in_json=True)
        if isinstance(value, Mapping):
            return {self._template(key): self._encoded(item) for key, item in value.items()}
        return [self._encoded(item) for item in value] if isinstance(value, list | tuple) else value

    def _template(self, text: str, in_json: bool = False, quoted: bool = False) -> str:
        if not unicodedata.is_normalized("NFC", text):
            raise ValueError("holds text that Terraform would change, as it is not in Unicode's composed form (NFC)")
        template = ""
        for part in _parts(text, quoted):
            if isinstance(part, str):
                part = part.translate(_IN_QUOTES) if quoted else part
                template += part.replace("${", "$${").replace("%{", "%%{")
                continue
            code = self.code(part) if isinstance(part, Reference) else part.code
            if in_json and isinstance(part, Reference) and self._may_hold_quotes(part):
                code = f'trimsuffix(trimprefix(jsonencode({code}), "\\""), "\\"")'
            # A literal $ would turn the interpolation after it into an escape.
            bare = template.rstrip("$")
            dollars = template[len(bare) :]
            template = bare + (f'${{"{dollars}"}}' if dollars else "") + f"${{{code}}}"
        return template

    def _may_hold_quotes(self, reference: Reference) -> bool:
        """Ids and names do not. A secret may, and so may an attribute that the user defines, as a stack's output."""
        task = self.graph.tasks.get(reference.source)
        return reference.attribute not in task.declared_outputs() if task else reference.source == SECRETS

    def code(self, reference: Reference) -> str:
        """The expression for a reference."""
        source, attribute = reference
        if source == SECRETS:
            name = f"{attribute}_" if attribute.rstrip("_") in _RESERVED_NAMES else attribute
            self._variables[name] = {"type": "string", "sensitive": True}
            return f"var.{name}"
        if reference == ("aws", "region") and self._task and self._task.region:
            return json.dumps(self._task.region)
        if reference in _PROVIDER_DATA:
            return self.current(*_PROVIDER_DATA[reference])
        task = self.graph.tasks[source]
        output = task.output(attribute)
        marker = Tf.among(output.names if output else ()) or Tf()
        if marker.refusal:
            raise ReconError(f"{reference} is not available: {marker.refusal}")
        if isinstance(marker, TfData) and marker.encode:
            return f"{self.data(task, marker.encode(task))}.{marker.name}"
        if not task.is_wanted:
            return self._looked_up(task, attribute, marker)
        if marker.encode:
            return str(self._encoded(marker.encode(task)))[2:-1]
        self._used.add(self.address(task))
        return f"{self.address(task)}.{marker.name or attribute}"

    def _looked_up(self, task: Task, attribute: str, marker: Tf) -> str:
        if not marker.encode and (block := lookup(task, self)):
            self._blocks["data"][block.type][local_name(task)] = self._body(task, block)
            return f"data.{block.type}.{local_name(task)}.{block.renamed.get(attribute, marker.name or attribute)}"
        name = f"{type(task).__name__}_{local_name(task, attribute)}"
        self._variables[name] = {"type": "string", "description": f"The {attribute} of {task.task_id}"}
        return f"var.{name}"


def _parts(text: str, quoted: bool) -> Iterator[str | Reference | Expression]:
    """Outside quotes, Terraform stops interpolating at a carriage return that ends no line."""
    for part in parse(text) if OPEN in text else [text]:
        if isinstance(part, str) and not quoted and "\r" in part:
            first, *others = _LONE_RETURN.split(part)
            yield first
            for other in others:
                yield from (Expression(r'"\r"'), other)
        else:
            yield part
