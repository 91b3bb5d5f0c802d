"""What a field can say of itself, inside `Annotated[...]`. A bare string there is its description."""

import re
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, NamedTuple


class Flag(Enum):
    Required = "needed unless the task is absent or only read"
    Immutable = "changing it needs --replace"
    Unordered = "a list whose order does not matter"
    Separate = "set by `update` after the create call, which cannot take it"
    WriteOnly = "sent, but never compared"
    Binding = "the service ties it to the very things that it names, so it is sent again when one is replaced"
    Local = "steers recon: neither sent nor compared"
    Sensitive = "never shown or written to a file"
    Private = "may hold secrets, so `recon import` leaves it out"
    Verbatim = "holds no references"


Required, Immutable, Unordered, Separate, WriteOnly, Binding, Local, Sensitive, Private, Verbatim = Flag


class To(NamedTuple):
    """The field holds a task of this kind, or lists them, and stands for that task's `attribute`.

    A `parent` is part of the id, and lends its mark to a kind that cannot carry one. A link `holds` where the service
    refuses to delete what it points at, as is assumed of an Immutable one unless it says otherwise.
    """

    kind: Any
    attribute: str = "id"
    parent: bool = False
    holds: bool | None = None


class Parse(NamedTuple):
    """Turns text into the field's structured form, before references are resolved. May raise ValueError."""

    read: Callable[[str], Any]


class Check(NamedTuple):
    """Given the value once its references are resolved, returns its normal form or raises ValueError."""

    apply: Callable[[Any], Any]
    early: bool = False
    """It copes with references, so it runs before they are resolved."""


class Compare(NamedTuple):
    """`same(wanted, actual)` says whether two values that are written differently mean the same.

    `lines` shows a change as lines that start with `+ `, `- ` or two spaces, and `widens` says what access it
    adds. Both take (before, after); before is None for something new, and after may hold unknown text.
    """

    same: Callable[[Any, Any], bool]
    lines: Callable[[Any, Any], Iterable[str]] | None = None
    widens: Callable[[Any, Any], Iterable[str]] | None = None


def compared_as(canonical: Callable[[Any], Any]) -> Compare:
    return Compare(lambda wanted, actual: bool(canonical(wanted) == canonical(actual)))


class OnCreate(NamedTuple):
    """What recon gives to something that it creates, where the field is unset."""

    value: Any


class Default(NamedTuple):
    """What the service chooses where the field is unset. `recon import` leaves that value out."""

    value: Any


def matches(pattern: str, wording: str) -> Check:
    """A check that text, or each text of a list, fits a pattern."""

    def check(value: Any) -> Any:
        for text in value if isinstance(value, list) else [value]:
            if not re.fullmatch(pattern, text, re.ASCII):
                raise ValueError(f"must be {wording}")
        return value

    return Check(check)


def between(lowest: int, highest: int) -> Check:
    def check(value: int) -> int:
        if not lowest <= value <= highest:
            raise ValueError(f"must be between {lowest} and {highest}")
        return value

    return Check(check)
