"""Parameter declarations, and the checks that CloudFormation makes of values."""

import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from reconciler.cfn.values import Fault, as_list, as_mapping, as_text
from reconciler.errors import Problem, suggest

UNKNOWN: Any = type("Unknown", (), {"__repr__": lambda self: "UNKNOWN"})()
"""Stands for a parameter's value that will be given but is not known yet."""

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TYPE = re.compile(r"String|Number|CommaDelimitedList|List<.+>|AWS::.+")
_SSM = "AWS::SSM::Parameter::Value<"
_BOUNDS = ("MinLength", "MaxLength", "MinValue", "MaxValue")


class Parameter(NamedTuple):
    """One entry of a template's Parameters section."""

    name: str
    type: str
    default: str | None
    no_echo: bool
    allowed_values: tuple[str, ...] | None
    allowed_pattern: str | None
    bounds: Mapping[str, float]
    constraint_description: str

    @property
    def from_ssm(self) -> bool:
        """Whether the given value is the name of an SSM parameter, whose content Ref gives."""
        return self.type.startswith(_SSM)

    @property
    def is_list(self) -> bool:
        return self.type.removeprefix(_SSM).startswith(("List<", "CommaDelimitedList"))

    def ref(self, value: Any) -> str | list[str]:
        """What Ref gives for this value: text, even for a Number, or a list of texts."""
        text = parameter_text(value)
        return [item.strip() for item in text.split(",")] if self.is_list else text

    def violation(self, value: Any) -> str | None:
        """The first constraint that `value` breaks. It never quotes a NoEcho value."""
        try:
            items = parameter_text(value) if self.from_ssm else self.ref(value)
        except Fault as fault:
            return fault.message
        if isinstance(value, list | tuple) and not self.is_list:
            return f"a {self.type} takes one value, not a list"
        for item in items if isinstance(items, list) else [items]:
            for broken in self._broken_by(item):
                return f"{'the value' if self.no_echo else repr(item)} {broken}"
        return None

    def _broken_by(self, item: str) -> Iterator[str]:
        if self.allowed_values is not None and item not in self.allowed_values:
            yield "is not among the AllowedValues" + ("" if self.no_echo else f": {', '.join(self.allowed_values)}")
        if self.type in ("Number", "List<Number>"):
            if not _NUMBER.fullmatch(item):
                yield "is not a number"
            else:
                yield from self._out_of_bounds(float(item), "Value", "less", "more")
        elif self.type == "String":
            yield from self._out_of_bounds(len(item), "Length", "shorter", "longer")
        if self.allowed_pattern is not None and _fails_pattern(item, self.allowed_pattern):
            yield f"does not match the AllowedPattern {self.allowed_pattern}"

    def _out_of_bounds(self, amount: float, measure: str, under: str, over: str) -> Iterator[str]:
        if amount < (least := self.bounds.get(f"Min{measure}", amount)):
            yield f"is {under} than the Min{measure} of {least:.15g}"
        if amount > (most := self.bounds.get(f"Max{measure}", amount)):
            yield f"is {over} than the Max{measure} of {most:.15g}"


def parameter_text(value: Any) -> str:
    """A value as it is sent to CloudFormation, a list joined by commas."""
    return ",".join(map(as_text, value)) if isinstance(value, list | tuple) else as_text(value)


def declarations(section: Mapping[str, Any]) -> tuple[dict[str, Parameter], list[Fault]]:
    declared, faults = {}, []
    for name, body in section.items():
        try:
            declared[name] = _declaration(name, as_mapping(body, "a parameter"))
        except Fault as fault:
            faults.append(fault.under(name))
    return declared, faults


def parameter_problems(
    declared: Mapping[str, Parameter], given: Mapping[str, Any], *, require_all: bool
) -> Iterator[Problem]:
    for name in given:
        if name not in declared:
            yield Problem("the template declares no such parameter", suggest(name, declared), ("Parameters", name))
    for name, parameter in declared.items():
        path = ("Parameters", name)
        if name not in given and parameter.default is None:
            if require_all:
                yield Problem("has no value and no default", "Give it a value.", path)
        elif (value := given.get(name, parameter.default)) is not UNKNOWN and (broken := parameter.violation(value)):
            yield Problem(broken, parameter.constraint_description, path if name in given else (*path, "Default"))


def _declaration(name: str, body: dict[str, Any]) -> Parameter:
    def text(key: str) -> str | None:
        return None if body.get(key) is None else as_text(body[key], key)

    if not _TYPE.fullmatch(kind := text("Type") or ""):
        remedy = suggest(kind, ("String", "Number", "CommaDelimitedList"), "Use String, Number, a list or an AWS type.")
        raise Fault(f"{kind!r} is not a parameter type" if kind else "has no Type", remedy)
    bounds = {key: bound for key in _BOUNDS if (bound := text(key)) is not None}
    for key, bound in bounds.items():
        if not _NUMBER.fullmatch(bound):
            raise Fault("must be a number").under(key)
    allowed = body.get("AllowedValues")
    return Parameter(
        name=name,
        type=kind,
        default=text("Default"),
        no_echo=(text("NoEcho") or "").lower() == "true",
        allowed_values=None if allowed is None else tuple(map(as_text, as_list(allowed, "AllowedValues"))),
        allowed_pattern=text("AllowedPattern"),
        bounds={key: float(bound) for key, bound in bounds.items()},
        constraint_description=text("ConstraintDescription") or "",
    )


def _fails_pattern(text: str, pattern: str) -> bool:
    """Patterns are Java's. One that Python reads otherwise, or not at all, is left to CloudFormation."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # Python only warns of Java's nested and intersected classes
        try:
            return not re.fullmatch(pattern, text, re.ASCII)
        except (re.error, Warning, ValueError, OverflowError, RecursionError):
            return False
