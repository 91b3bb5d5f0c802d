"""The field-level diff, derived from the field declarations."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from reconciler.engine.markers import Immutable, Local, Unordered, WriteOnly
from reconciler.engine.model import Field, Model
from reconciler.engine.references import is_known


class Change(NamedTuple):
    """One field that differs. `field` may name a part of one, as in `parameters.Size`."""

    field: str
    before: Any
    after: Any
    immutable: bool = False
    unsure: bool = False
    """The values cannot be compared. That is no difference, but an apply sends them."""
    lines: Callable[[Any, Any], Iterable[str]] | None = None


Changes = Mapping[str, Change]


def diff(wanted: Model, actual: Model | None) -> dict[str, Change]:
    changes = {}
    for field, value in wanted.set_fields():
        if Local in field.flags or (actual is not None and WriteOnly in field.flags):
            continue
        before = getattr(actual, field.name, None)
        if actual is None or not same(field, value, before):
            lines = field.compare.lines if field.compare else None
            immutable = actual is not None and Immutable in field.flags
            changes[field.name] = Change(field.name, before, value, immutable, lines=lines)
    return changes


def same(field: Field, wanted: Any, actual: Any) -> bool:
    if actual is None:
        return wanted in ("", [], {})
    if not field.compare:
        return _satisfies(wanted, actual, Unordered in field.flags)
    if wanted == actual:
        return True
    return is_known(wanted) and field.compare.same(wanted, actual)


def _satisfies(wanted: Any, actual: Any, unordered: bool = False) -> bool:
    if isinstance(wanted, Model):
        return isinstance(actual, Model) and not diff(wanted, actual)
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return wanted.keys() == actual.keys() and all(_satisfies(item, actual[key]) for key, item in wanted.items())
    if not (isinstance(wanted, list) and isinstance(actual, list)):
        return bool(wanted == actual)
    if unordered and not any(isinstance(item, Model) for item in wanted):
        return set(map(as_json, wanted)) == set(map(as_json, actual))
    if len(wanted) != len(actual):
        return False
    if not unordered:
        return all(map(_satisfies, wanted, actual))
    unmatched = list(actual)
    # The item that says most chooses first, so that a vaguer one cannot take its only match.
    for item in sorted(wanted, key=lambda item: -len(list(item.set_fields()))):
        match = next((other for other in unmatched if _satisfies(item, other)), None)
        if match is None:
            return False
        unmatched.remove(match)
    return True


def as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
