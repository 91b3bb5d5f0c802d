"""Typed values whose fields are declared once, and reflection over those declarations."""

import sys
from collections.abc import Iterator, Mapping
from functools import cache
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Self, TypeVar, Union, dataclass_transform, get_args, get_origin, get_type_hints

import attrs

from reconciler.engine.markers import Check, Compare, Default, Flag, OnCreate, To
from reconciler.errors import Problem

_T = TypeVar("_T")


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(attrs.field,))
def model(cls: type[_T]) -> type[_T]:
    """`attrs.frozen(kw_only=True)`, less the parts that slow start-up and a repr that would show secrets."""
    return attrs.define(cls, frozen=True, kw_only=True, slots=False, eq=False, repr=False, match_args=False)


class Field:
    """One field's declaration."""

    def __init__(self, attribute: "attrs.Attribute[Any]", hint: Any) -> None:
        self.name = attribute.name
        self.mandatory = attribute.default is attrs.NOTHING
        self.default = None if self.mandatory else attribute.default
        hint, *self.markers = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        self.types = alternatives(hint)
        self.nested = _nested_model(self.types)
        self.doc = self.marker(str) or ""
        self.link = self.marker(To)
        self.on_create = self.marker(OnCreate)
        self.compare = self.marker(Compare)
        self.checks = [marker for marker in self.markers if isinstance(marker, Check)]
        self.flags = frozenset(marker for marker in self.markers if isinstance(marker, Flag))

    def marker(self, wanted: type[_T]) -> _T | None:
        """The last marker of a type, so that a field can override what a shared alias says."""
        return next((marker for marker in reversed(self.markers) if isinstance(marker, wanted)), None)

    def is_default(self, value: Any) -> bool:
        """Whether a live value is what the service chooses by itself."""
        default = self.marker(Default)
        return value in ("", [], {}) if default is None else bool(value == default.value)


def alternatives(hint: Any) -> tuple[Any, ...]:
    """The types that a hint allows, None aside."""
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    return tuple(option for option in options if option is not NoneType)


def _nested_model(hints: tuple[Any, ...]) -> "type[Model] | None":
    """The structured value that a field holds, by itself or in a list or mapping."""
    for hint in hints:
        if isinstance(hint, type) and issubclass(hint, Model) and not hasattr(hint, "task_id"):
            return hint
        if inner := _nested_model(get_args(hint)):
            return inner
    return None


class Model:
    """A task, or a structured value inside one. A field that is None is unmanaged."""

    @classmethod
    @cache
    def fields(cls) -> Mapping[str, Field]:
        declared: list[Any] = [each for each in attrs.fields(cls) if each.init]  # type: ignore[arg-type]
        return {each.name: Field(each, _hint(cls, each)) for each in declared}

    @classmethod
    def unchecked(cls, **values: Any) -> Self:
        """An instance that may lack mandatory fields: what was read live, or is yet to be validated."""
        return cls.__new__(cls)._with({name: field.default for name, field in cls.fields().items()} | values)

    def replaced(self, **values: Any) -> Self:
        return self.__copy__()._with(values)

    def set_fields(self) -> Iterator[tuple[Field, Any]]:
        for name, field in self.fields().items():
            if (value := getattr(self, name)) is not None:
                yield field, value

    def validate(self) -> Iterator[Problem]:
        """Yield a Problem for each fault that spans fields. Offline, so values may hold references."""
        return iter(())

    def _with(self, values: Mapping[str, Any]) -> Self:
        if not hasattr(self, "__slots__"):
            self.__dict__.update(values)
            return self
        for name, value in values.items():
            object.__setattr__(self, name, value)
        return self

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__)
        if hasattr(self, "__slots__"):
            twin._with({name: getattr(self, name) for name in self.fields()})
        return twin


def _hint(cls: type, attribute: Any) -> Any:
    """A field's annotation, evaluated where it was written. Those of class variables may not be evaluable."""
    if not isinstance(attribute.type, str):
        return attribute.type
    owner = next(base for base in cls.__mro__ if attribute.name in vars(base).get("__annotations__", ()))
    holder = SimpleNamespace(__annotations__={"hint": attribute.type})
    return get_type_hints(holder, vars(sys.modules[owner.__module__]), include_extras=True)["hint"]


def plain(value: Any) -> Any:
    """A value as JSON data, without its unset fields."""
    if isinstance(value, Model):
        return {field.name: plain(item) for field, item in value.set_fields()}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
