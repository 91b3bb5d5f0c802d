"""What a template is resolved with, and the parameter files that say it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from reconciler.cfn.parameters import UNKNOWN
from reconciler.cfn.values import Fault, as_list, as_mapping, as_text, kind_of
from reconciler.documents import Document
from reconciler.errors import Problem, ReconError, suggest


class Inputs(NamedTuple):
    """`parameters` must be declared by the template. `refs` answer Ref for any name, pseudo parameters too."""

    parameters: Mapping[str, Any] = {}
    refs: Mapping[str, Any] = {}
    attributes: Mapping[str, Mapping[str, Any]] = {}
    imports: Mapping[str, Any] = {}
    zones: Mapping[str, list[str]] = {}
    arn_schemas: Mapping[str, str] = {}

    def overridden(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        region: str | None = None,
        account: str | None = None,
        stack_name: str | None = None,
    ) -> "Inputs":
        """These inputs, with values that win over them."""
        pseudo = {"AWS::Region": region, "AWS::AccountId": account, "AWS::StackName": stack_name}
        given = {**(parameters or {}), **{name: value for name, value in pseudo.items() if value is not None}}
        refs = {name: value for name, value in self.refs.items() if name not in given}
        if given.get("AWS::Region") not in (None, self.refs.get("AWS::Region")) and "AWS::Region" in self.refs:
            refs = {name: value for name, value in refs.items() if name not in ("AWS::Partition", "AWS::URLSuffix")}
        given = {**self.parameters, **given}
        refs |= {name: given.pop(name) for name in list(given) if name.startswith("AWS::")}
        return self._replace(parameters=given, refs=refs)


_FIELDS = {
    "Parameters": "parameters",
    "RefResolvers": "refs",
    "Fn::GetAttResolvers": "attributes",
    "Fn::ImportValueResolvers": "imports",
    "Fn::GetAZsResolvers": "zones",
    "ArnSchemas": "arn_schemas",
}
_OLD_SPELLINGS = {"RefResolevers": "RefResolvers", "RefResolveres": "RefResolvers"}  # cfn-resolver still takes them
_PIPELINE_KEYS = ("Tags", "StackPolicy")  # beside Parameters in CodePipeline's template configuration


def parse_inputs(source: str | Mapping[str, Any] | list[Any], file: str = "") -> Inputs:
    """A parameter file, in the form of cfn-resolver, the AWS CLI or CodePipeline."""
    document = Document(source, file) if isinstance(source, str) else None
    value = document.only_part() if document else source
    try:
        if isinstance(value, list):
            return Inputs(parameters=_listed_parameters(value))
        if isinstance(value, Mapping):
            return _resolvers(value)
        raise Fault(f"a parameter file must be a mapping or a list, not {kind_of(value)}")
    except Fault as fault:
        line = document.line(fault.path) if document else 0
        raise ReconError(Problem(fault.message, fault.remedy, fault.path, file=file, line=line)) from None


def _listed_parameters(listed: list[Any]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for index, entry in enumerate(listed):
        if isinstance(entry, str) and "=" in entry:
            name, value = entry.split("=", 1)
        elif not isinstance(entry, dict) or not isinstance(entry.get("ParameterKey"), str):
            raise Fault("needs a ParameterKey and a ParameterValue").under(index)
        elif entry.get("UsePreviousValue") in (True, "true"):
            name, value = entry["ParameterKey"], UNKNOWN
        elif entry.get("ParameterValue") is None:
            raise Fault("has no ParameterValue", 'Write "" for empty text.').under(index)
        else:
            name, value = entry["ParameterKey"], entry["ParameterValue"]
        if name in parameters:
            raise Fault(f"gives {name} a second time", "Keep one of them.").under(index)
        parameters[name] = value
    return parameters


def _resolvers(sections: Mapping[str, Any]) -> Inputs:
    fields: dict[str, dict[str, Any]] = {}
    for key, section in sections.items():
        if key in _PIPELINE_KEYS:
            continue
        try:
            if not (field := _FIELDS.get(_OLD_SPELLINGS.get(key, key))):
                remedy = suggest(key, _FIELDS, "Put parameters under RefResolvers.")
                raise Fault("is not a section of a parameter file", remedy)
            if field == "parameters" and isinstance(section, list):
                fields[field] = _listed_parameters(section)
                continue
            for name, value in as_mapping({} if section is None else section, "the section").items():
                try:
                    fields.setdefault(field, {})[name] = _checked(field, value)
                except Fault as fault:
                    raise fault.under(name) from None
        except Fault as fault:
            raise fault.under(key) from None
    return Inputs(**fields)


def _checked(field: str, value: Any) -> Any:
    if field == "attributes":
        return {name: text_or_texts(each) for name, each in as_mapping(value, "a resource's attributes").items()}
    if field == "zones":
        return text_or_texts(as_list(value, "a region's zones"))
    return as_text(value) if field == "arn_schemas" else text_or_texts(value)


def text_or_texts(value: Any) -> str | list[str]:
    return [as_text(item, "each item") for item in value] if isinstance(value, list | tuple) else as_text(value)
