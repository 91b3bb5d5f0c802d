"""What names mean in one evaluation: parameters, conditions, resources, mappings and imports."""

from collections.abc import Iterable
from typing import Any

from reconciler.cfn.forms import FORMS, PSEUDO_NAMES, Slot, pieces
from reconciler.cfn.inputs import Inputs, text_or_texts
from reconciler.cfn.parameters import UNKNOWN, Parameter
from reconciler.cfn.regions import partition_and_suffix, usual_zones
from reconciler.cfn.template import Template
from reconciler.cfn.values import (
    NO_VALUE,
    VALUE_SIZE,
    Budget,
    Cause,
    Fault,
    Pending,
    as_text,
    has_dynamic_reference,
    is_pending,
    revealed,
)
from reconciler.errors import suggest

_PSEUDO_OPTIONS = {
    "AWS::Region": "--region",
    "AWS::Partition": "--region",
    "AWS::URLSuffix": "--region",
    "AWS::AccountId": "--account",
    "AWS::StackName": "--stack-name",
    "AWS::StackId": "RefResolvers",
    "AWS::NotificationARNs": "RefResolvers",
}
FAILED = Pending({})
"""The result of an entry whose fault is reported already, or whose turn has not come."""


class Scope:
    """Answers for names. Asking for a condition or resource that is not done yet adds it to `awaited`."""

    def __init__(self, template: Template, inputs: Inputs, budget: Budget, *, show_secrets: bool) -> None:
        self.template, self.inputs, self._budget = template, inputs, budget
        self.sources: dict[str, dict[str, Any]] = {"Conditions": {}, "Resources": {}}
        self.done: dict[str, dict[str, Any]] = {"Conditions": {}, "Resources": {}}
        self.awaited: dict[str, None] = {}
        self.is_open = bool(template.macros)  # whether something that cannot be run here may declare more names
        self.assumed_zones = False
        self.values = self._pseudo_parameters()
        for name, parameter in template.parameters.items():
            value = self._parameter(parameter)
            hide = parameter.no_echo and not show_secrets and not is_pending(value)
            self.values[name] = Pending({"Ref": name}, secret=value) if hide else value
        self.has_secrets = any(is_pending(value) and value.secret is not None for value in self.values.values())

    def condition(self, name: str) -> Any:
        if name not in self.sources["Conditions"]:
            return self._undeclared({"Condition": name}, "condition", name, self.sources["Conditions"])
        value = self._await("Conditions", name)
        return Pending({"Condition": name}) if is_pending(value) else value

    def ref(self, name: Any) -> Any:
        if is_pending(name):
            return Pending({"Ref": name})
        name = as_text(name, "the name")
        if name in self.values:
            return self.values[name]
        return self._of_resource({"Ref": name}, name, "Ref", self.inputs.refs.get(name))

    def attribute(self, name: Any, attribute: Any) -> Any:
        call = {"Fn::GetAtt": [name, attribute]}
        if is_pending(name) or is_pending(attribute):
            return Pending(call)
        name, attribute = as_text(name, "the resource"), as_text(attribute, "the attribute")
        if attribute == "Ref":
            raise Fault("Ref is not an attribute", f"Use Ref: {name}.")
        return self._of_resource(call, name, attribute, self.inputs.attributes.get(name, {}).get(attribute))

    def depend_on(self, name: str) -> None:
        self._of_resource({}, name, "", self.inputs.refs.get(name))

    def form(self, name: str, attribute: str) -> str | None:
        kind = self.done["Resources"].get(name, FAILED).get("Type")
        if not isinstance(kind, str):
            return None
        return (attribute == "Arn" and self.inputs.arn_schemas.get(kind)) or FORMS.get(kind, {}).get(attribute)

    def find_in_map(self, *keys: Any) -> Any:
        found: Any = self.template.section("Mappings")
        for level, key in enumerate(keys):
            if is_pending(key):
                return Pending({"Fn::FindInMap": list(keys)})
            key = as_text(key, "a mapping's key")
            if not isinstance(found, dict):
                raise Fault(f"Mappings.{'.'.join(map(as_text, keys[:level]))} must be a mapping")
            if key not in found:
                if "Fn::Transform" in found:
                    return Pending({"Fn::FindInMap": list(keys)}, Cause("a macro supplies part of Mappings"))
                if not level:
                    return self._undeclared({"Fn::FindInMap": list(keys)}, "mapping", key, found)
                holder = ".".join(map(as_text, keys[:level]))
                raise MissingKey(f"the mapping {holder} has no key {key!r}", found, key)
            found = found[key]
        if isinstance(found, dict) and any(key == "Ref" or key.startswith("Fn::") for key in found):
            return Pending({"Fn::FindInMap": list(keys)}, Cause("a value in Mappings is a function"))
        return found

    def imported(self, name: Any) -> Any:
        if is_pending(name):
            return Pending({"Fn::ImportValue": name})
        if (name := as_text(name, "the export's name")) in self.inputs.imports:
            return self.inputs.imports[name]
        cause = Cause(f"the export {name!r} belongs to another stack", "Give it under Fn::ImportValueResolvers.")
        return Pending({"Fn::ImportValue": name}, cause)

    def zones(self, region: Any) -> Any:
        call = {"Fn::GetAZs": region}
        if is_pending(region):
            return Pending(call)
        if is_pending(region := as_text("" if region is None else region, "the region") or self.values["AWS::Region"]):
            return Pending(call, region.cause)
        if region in self.inputs.zones:
            return self.inputs.zones[region]
        if zones := usual_zones(region):
            self.assumed_zones = True
            return zones
        return Pending(call, Cause(f"the zones of {region} depend on the account", "Give Fn::GetAZsResolvers."))

    def misfit(self, call: dict[str, Any], message: str, remedy: str) -> Pending:
        """Refuse a choice of parameters, unless no choice is made yet: none is given, though some are needed."""
        declared = self.template.parameters
        if any(name in declared for name in (*self.inputs.parameters, *self.inputs.refs)) or all(
            parameter.default is not None for parameter in declared.values()
        ):
            raise Fault(message, remedy, avoidable=True)
        return Pending(call, Cause(f"with the defaults alone, {message}", remedy))

    def _await(self, section: str, name: str) -> Any:
        if name not in self.done[section]:
            self.awaited[name] = None
        return self.done[section].get(name, FAILED)

    def _undeclared(self, call: dict[str, Any], kind: str, name: str, choices: Iterable[str]) -> Pending:
        if self.is_open:
            return Pending(call, Cause(f"{name} is not declared, but a macro or a loop may declare it"))
        resolvers = {"Ref": "RefResolvers", "Fn::GetAtt": "Fn::GetAttResolvers"}.get(next(iter(call), ""))
        remedy = f"Declare it, or give its value under {resolvers}." if resolvers else "Declare it."
        raise Fault(f"the template declares no {kind} {name!r}", f"{suggest(name, choices)} {remedy}".strip())

    def _of_resource(self, call: dict[str, Any], name: str, attribute: str, supplied: Any) -> Any:
        declared = self.sources["Resources"]
        resource = self._await("Resources", name) if name in declared else None
        if supplied is not None:
            return supplied
        if resource is None:
            if not declared and name in self.template.section("Resources"):
                raise Fault(f"{name} is a resource, which conditions, rules and loop collections cannot refer to")
            if attribute == "Ref":
                return self._undeclared(call, "parameter or resource", name, [*self.values, *declared])
            return self._undeclared(call, "resource", name, declared)
        if resource is NO_VALUE:
            remedy = "Put the same condition on what refers to it, or use Fn::If."
            return self.misfit(call, f"{name} is not created, as its condition is false", remedy)
        properties = resource.get("Properties") or {}
        form = self.form(name, attribute) if type(properties) is dict else None
        if form and (value := self._filled(call, form, properties)) is not None:
            return value
        if attribute == "Ref":
            return Pending(call, Cause(f"Ref {name} is known only once deployed", "Give it under RefResolvers."))
        remedy = "Give it under Fn::GetAttResolvers."
        return Pending(call, Cause(f"{name}.{attribute} is known only once deployed", remedy))

    def _filled(self, call: dict[str, Any], form: str, properties: dict[str, Any]) -> Any:
        """The form's value, or None if the properties do not decide it."""
        texts, unknown, is_secret = [], [], False
        for piece in pieces(form):
            if not isinstance(piece, Slot):
                texts.append(piece)
                continue
            if piece.name in PSEUDO_NAMES:
                value = self.values[PSEUDO_NAMES[piece.name]]
            else:
                value = properties.get(piece.name, piece.default)
            if piece.absent:
                if value is not None:
                    return None
                continue
            if type(value) is Pending:
                if value.secret is None:
                    unknown.append(value)
                    continue
                value, is_secret = revealed(value), True
            if not isinstance(value, str | int | float) or value == "" or has_dynamic_reference(value):
                return None
            texts.append(as_text(value).lower() if piece.lower else as_text(value))
        if unknown:
            return Pending(call, inlined=unknown)
        self._budget.spend(sum(map(len, texts)) + VALUE_SIZE)
        return Pending(call, secret="".join(texts)) if is_secret else "".join(texts)

    def _pseudo_parameters(self) -> dict[str, Any]:
        refs = self.inputs.refs
        for name in refs:
            if name.startswith("AWS::") and name not in (*_PSEUDO_OPTIONS, "AWS::NoValue"):
                raise Fault(
                    f"a value is given for {name}, which is no pseudo parameter", suggest(name, _PSEUDO_OPTIONS)
                )
        given = {name: refs[name] for name in _PSEUDO_OPTIONS if refs.get(name, UNKNOWN) is not UNKNOWN}
        values: dict[str, Any] = {
            name: Pending({"Ref": name}, Cause(f"{name} has no value", f"Give it with {option}."))
            for name, option in _PSEUDO_OPTIONS.items()
        }
        if "AWS::Region" in given:
            region = as_text(given["AWS::Region"], "AWS::Region")
            values["AWS::Partition"], values["AWS::URLSuffix"] = partition_and_suffix(region)
        for name, value in given.items():
            is_list = name == "AWS::NotificationARNs"
            value = text_or_texts(value) if is_list else as_text(value, name)
            values[name] = list(filter(None, value.split(","))) if is_list and isinstance(value, str) else value
        return values | {"AWS::NoValue": NO_VALUE}

    def _parameter(self, parameter: Parameter) -> Any:
        name = parameter.name
        if name in self.inputs.refs:
            return parameter.ref(self.inputs.refs[name])
        value = self.inputs.parameters.get(name, parameter.default)
        if parameter.from_ssm:
            cause = Cause(f"the parameter {name} is read from SSM", "Give its content under RefResolvers.")
        elif value is None or value is UNKNOWN:
            cause = Cause(f"the parameter {name} has no value", f"Give it with --parameter {name}=VALUE.")
        else:
            return parameter.ref(value)
        return Pending({"Ref": name}, cause)


class MissingKey(Fault):
    """A lookup that DefaultValue would answer, which is why the costly suggestion waits."""

    def __init__(self, message: str, choices: Iterable[str], key: str) -> None:
        super().__init__(message, avoidable=True)
        self._choices, self._key = choices, key

    def with_remedy(self) -> Fault:
        self.remedy = suggest(self._key, self._choices, "Add the key, or a DefaultValue.")
        return self
