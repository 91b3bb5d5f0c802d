"""A template as plain values in long form, with the lines they came from."""

from collections.abc import Mapping
from datetime import date
from functools import cached_property
from typing import Any

from reconciler.cfn.parameters import Parameter, declarations
from reconciler.cfn.values import Fault, kind_of
from reconciler.documents import MAX_DEPTH, YAML_1_2_WORDS, Document
from reconciler.errors import Path, Problem, ReconError, raise_any, suggest

LANGUAGE_EXTENSIONS = "AWS::LanguageExtensions"
_FUNCTIONS = """And Base64 Cidr Contains EachMemberEquals EachMemberIn Equals FindInMap GetAtt GetAZs GetStackOutput If
    ImportValue Join Length Not Or RefAll Select Split Sub ToJsonString Transform ValueOf ValueOfAll"""
_LONG_FORMS = {"!Ref": "Ref", "!Condition": "Condition"} | {f"!{name}": f"Fn::{name}" for name in _FUNCTIONS.split()}
_YAML_1_1_WORDS = {
    **YAML_1_2_WORDS,
    **dict.fromkeys(("yes", "Yes", "YES", "on", "On", "ON"), True),
    **dict.fromkeys(("no", "No", "NO", "off", "Off", "OFF"), False),
}
_FORMAT_VERSION = "2010-09-09"
_MAPPING_SECTIONS = ("Parameters", "Rules", "Mappings", "Conditions", "Resources", "Outputs")
_SECTIONS = (*_MAPPING_SECTIONS, "AWSTemplateFormatVersion", "Description", "Metadata", "Transform", "Hooks")


class Template:
    """A parsed template, which can be resolved many times. Treat `value` as read-only."""

    def __init__(self, source: str | Mapping[str, Any], file: str = "") -> None:
        self.file = file
        self._document = Document(source, file, _long_form, _YAML_1_1_WORDS) if isinstance(source, str) else None
        try:
            self.value: dict[str, Any] = _Sharer().share(self._document.only_part() if self._document else source)
        except Fault as fault:
            raise ReconError(self.problem(fault.path, fault.message)) from None
        if not isinstance(self.value, dict):
            raise ReconError(self.problem((), f"a template must be a mapping, not {kind_of(self.value)}"))
        raise_any(self._section_problems())

    def section(self, name: str) -> dict[str, Any]:
        return self.value.get(name) or {}

    def line(self, path: Path) -> int:
        """The line of the value at `path`, or 0 for a template that was given as a mapping."""
        return self._document.line(path) if self._document else 0

    def problem(self, path: Path, message: str, remedy: str = "") -> Problem:
        return Problem(message, remedy, path, file=self.file, line=self.line(path) if path else 0)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The declared parameters. Raises ReconError for a malformed declaration."""
        declared, faults = declarations(self.section("Parameters"))
        raise_any(self.problem(("Parameters", *fault.path), fault.message, fault.remedy) for fault in faults)
        return declared

    @cached_property
    def transforms(self) -> tuple[str, ...]:
        listed = self.value.get("Transform") or []
        listed = listed if isinstance(listed, list) else [listed]
        names = (each.get("Name") if isinstance(each, dict) else each for each in listed)
        return tuple(name if isinstance(name, str) else "Transform" for name in names)

    @cached_property
    def macros(self) -> tuple[str, ...]:
        """The transforms of the whole template that only CloudFormation can run."""
        included = ("Fn::Transform",) if "Fn::Transform" in self.value else ()
        return (*(name for name in self.transforms if name != LANGUAGE_EXTENSIONS), *included)

    def _section_problems(self) -> list[Problem]:
        problems = []
        for name, section in self.value.items():
            if name in _MAPPING_SECTIONS and not isinstance(section, dict | None):
                problems.append(self.problem((name,), f"must be a mapping, not {kind_of(section)}"))
            elif name not in _SECTIONS and not self.macros:
                problems.append(self.problem((name,), "is not a section of a template", suggest(name, _SECTIONS)))
        if self.value.get("AWSTemplateFormatVersion", _FORMAT_VERSION) != _FORMAT_VERSION:
            problems.append(self.problem(("AWSTemplateFormatVersion",), f"must be {_FORMAT_VERSION}"))
        if not (problems or self.macros or "Resources" in self.value):
            problems.append(self.problem((), "the template has no Resources section"))
        return problems


def _long_form(tag: str, value: Any) -> dict[str, Any]:
    if tag not in _LONG_FORMS:
        raise ValueError(f"unknown tag {tag}. {suggest(tag, _LONG_FORMS)}".strip())
    return {_LONG_FORMS[tag]: value.split(".", 1) if tag == "!GetAtt" and isinstance(value, str) else value}


class _Sharer:
    """Makes equal parts one object. Templates repeat themselves, and each object is evaluated and written once."""

    def __init__(self) -> None:
        self._by_content: dict[tuple[Any, ...], Any] = {}
        self._by_source: dict[tuple[int, int], tuple[Any, Any]] = {}

    def share(self, value: Any, depth: int = 0) -> Any:
        if type(value) is str:
            return self._by_content.setdefault((value,), value)
        if value is None or type(value) in (bool, int, float):
            return self._by_content.setdefault((type(value), repr(value)), value)
        if known := self._by_source.get((id(value), depth)):
            return known[0]
        if depth > MAX_DEPTH:
            raise Fault(f"nests deeper than the limit of {MAX_DEPTH} levels")
        copy: Any
        if isinstance(value, dict | Mapping):
            copy = {str(key): self.share(child, depth + 1) for key, child in value.items()}
            content = (dict, *copy, *map(id, copy.values()))
        elif isinstance(value, list | tuple):
            copy = [self.share(child, depth + 1) for child in value]
            content = (list, *map(id, copy))
        elif isinstance(value, str | date):
            return self.share("".join(value) if isinstance(value, str) else str(value))
        else:
            raise Fault(f"a template cannot hold {kind_of(value)}")
        shared = self._by_content.setdefault(content, copy)
        self._by_source[id(value), depth] = shared, value
        return shared
