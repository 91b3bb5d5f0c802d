"""What evaluation works with: values not known yet, faults, and limits on growth."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from reconciler.errors import Path

DYNAMIC_REFERENCE = "{{resolve:"
MAX_TEXT = 4_000_000
MAX_SIZE = 32_000_000
VALUE_SIZE = 32
"""What each value adds to a size, beside the characters of its text."""


class Cause(NamedTuple):
    """Why a value cannot be known offline, and how to supply it."""

    message: str
    remedy: str = ""


class Pending(dict[str, Any]):
    """An intrinsic function that stays in the result.

    It has a `cause` if the doubt starts here and not in an argument. It has a `secret` if its value
    is known but comes from a NoEcho parameter. `inlined` holds the arguments that it shows only by name.
    """

    __slots__ = ("cause", "inlined", "secret")

    def __init__(
        self, call: Mapping[str, Any], cause: Cause | None = None, secret: Any = None, inlined: Iterable["Pending"] = ()
    ) -> None:
        super().__init__(call)
        self.cause, self.secret, self.inlined = cause, secret, tuple(inlined)

    def causes(self) -> list[Cause]:
        return [each.cause for each in (self, *self.inlined) if each.cause]


NO_VALUE = Pending({"Ref": "AWS::NoValue"})


class Fault(Exception):
    """Something CloudFormation would reject. It gathers its path on the way up.

    An `avoidable` one does no harm in a branch that is not taken.
    """

    def __init__(self, message: str, remedy: str = "", *, avoidable: bool = False) -> None:
        self.message, self.remedy, self.avoidable = message, remedy, avoidable
        self.path: Path = ()

    def under(self, *steps: str | int) -> "Fault":
        self.path = (*steps, *self.path)
        return self


class Overgrown(Fault):
    """A limit was passed, which ends the whole evaluation."""


class Budget:
    """Counts what functions make, before they make it."""

    def __init__(self) -> None:
        self._spent = 0

    def spend(self, size: int) -> None:
        self._spent += size
        if size > MAX_TEXT:
            raise Overgrown(f"makes a value past the limit of {MAX_TEXT:,} characters")
        if self._spent > MAX_SIZE:
            raise Overgrown(f"functions and loops make more than the limit of {MAX_SIZE:,} characters")


class Survey:
    """The size of a value once written out, and whether all of it is known. A shared part is visited once."""

    def __init__(self, value: Any) -> None:
        self._sizes: dict[int, int] = {}
        self.all_known = True
        self.size = self._measure([value])
        self._sizes.clear()

    def _measure(self, holder: Any) -> int:
        sizes, size = self._sizes, VALUE_SIZE * len(holder)
        if type(holder) not in (dict, list):
            self.all_known = False
        if isinstance(holder, dict):
            size += len("".join(holder))
        for child in holder.values() if isinstance(holder, dict) else holder:
            if type(child) is str:
                size += len(child)
                if DYNAMIC_REFERENCE in child:
                    self.all_known = False
            elif known := sizes.get(id(child)):
                size += known
            elif isinstance(child, dict | list):
                size += self._measure(child)
        sizes[id(holder)] = size
        return size


def is_pending(value: Any) -> bool:
    return type(value) is Pending and value is not NO_VALUE


def may_vanish(value: Any) -> bool:
    """Whether `value` could turn out to be AWS::NoValue, and so shift the list that holds it."""
    if type(value) is not Pending:
        return False
    if "Fn::If" in value:
        return any(map(may_vanish, value["Fn::If"][1:]))
    if "Fn::FindInMap" in value:
        return any(may_vanish(extra["DefaultValue"]) for extra in value["Fn::FindInMap"][3:])
    return value is NO_VALUE or "Fn::Transform" in value


def walk(value: Any) -> Iterator[tuple[Path, Any]]:
    """Each mapping and list in `value` with its path, a shared one only at its first place."""
    seen = set()
    stack: list[tuple[Path, Any]] = [((), value)] if isinstance(value, dict | list) else []
    while stack:
        path, holder = stack.pop()
        if id(holder) not in seen:
            seen.add(id(holder))
            yield path, holder
            inner = [((*path, step), child) for step, child in entries(holder) if isinstance(child, dict | list)]
            stack += reversed(inner)


def entries(holder: dict[str, Any] | list[Any]) -> Iterator[tuple[Any, Any]]:
    return iter(holder.items()) if isinstance(holder, dict) else enumerate(holder)


def holds_pending(value: Any) -> bool:
    return any(is_pending(holder) for _, holder in walk(value))


def holds_secret(value: Any) -> bool:
    return any(type(holder) is Pending and holder.secret is not None for _, holder in walk(value))


def revealed(value: Any) -> Any:
    if type(value) is Pending:
        return value if value.secret is None else value.secret
    if isinstance(value, dict):
        return {key: revealed(child) for key, child in value.items()}
    return [revealed(child) for child in value] if isinstance(value, list) else value


def plain(value: Any) -> Any:
    """A copy of ordinary dicts and lists that shares nothing."""
    if isinstance(value, dict):
        return {key: plain(child) for key, child in value.items()}
    return [plain(child) for child in value] if isinstance(value, list) else value


def as_text(value: Any, role: str = "the value") -> str:
    """A scalar as CloudFormation sees it, to which numbers and booleans are text."""
    if isinstance(value, str):
        return value
    if isinstance(value, int | float):
        return json.dumps(value)
    if value is NO_VALUE:
        return ""
    raise Fault(f"{role} must be text, not {kind_of(value)}")


def as_list(value: Any, role: str) -> list[Any]:
    if not isinstance(value, list):
        raise Fault(f"{role} must be a list, not {kind_of(value)}")
    return value


def as_mapping(value: Any, role: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Fault(f"{role} must be a mapping, not {kind_of(value)}")
    return value


def kind_of(value: Any) -> str:
    if value is NO_VALUE:
        return "AWS::NoValue"
    kinds = {str: "text", bool: "a boolean", int: "a number", float: "a number", list: "a list", type(None): "null"}
    return kinds.get(type(value), "a mapping" if isinstance(value, dict) else f"a {type(value).__name__}")


def has_dynamic_reference(value: Any) -> bool:
    return isinstance(value, str) and DYNAMIC_REFERENCE in value
