"""The functions whose result depends on their evaluated arguments alone."""

import json
import re
from base64 import b64encode
from collections.abc import Callable
from itertools import groupby, islice
from typing import Any, NamedTuple

from reconciler.cfn.values import (
    VALUE_SIZE,
    Budget,
    Fault,
    Pending,
    Survey,
    as_list,
    as_text,
    has_dynamic_reference,
    holds_pending,
    is_pending,
    kind_of,
    may_vanish,
)


def join(budget: Budget, delimiter: Any, items: Any) -> Any:
    if is_pending(delimiter) or is_pending(items):
        return Pending({"Fn::Join": [delimiter, items]})
    delimiter = as_text(delimiter, "the delimiter")
    merged: list[Any] = []
    for pending, run in groupby(as_list(items, "what is joined"), is_pending):
        if pending:
            merged += run
        else:
            texts = [as_text(item, "each joined item") for item in run]
            budget.spend(sum(map(len, texts)) + len(delimiter) * (len(texts) - 1))
            merged.append(delimiter.join(texts))
    return Pending({"Fn::Join": [delimiter, merged]}) if any(map(is_pending, merged)) else "".join(merged)


def select(budget: Budget, index: Any, items: Any) -> Any:
    position = 0 if is_pending(index) else _whole_number(index, "the index")
    if is_pending(items) or is_pending(index):
        return Pending({"Fn::Select": [index, items]})
    if not 0 <= position < len(as_list(items, "what is selected from")):
        raise Fault(f"index {position} is out of range for a list of {len(items)}", avoidable=True)
    if any(map(may_vanish, items[: position + 1])):
        return Pending({"Fn::Select": [index, items]})
    if items[position] is None:
        raise Fault(f"item {position} is null", avoidable=True)
    return items[position]


def split(budget: Budget, delimiter: Any, text: Any) -> Any:
    if is_pending(delimiter) or _is_opaque(text):
        return Pending({"Fn::Split": [delimiter, text]})
    delimiter, text = as_text(delimiter, "the delimiter"), as_text(text, "what is split")
    if not delimiter:
        raise Fault("the delimiter is empty")
    budget.spend(len(text) + VALUE_SIZE * text.count(delimiter))
    return text.split(delimiter)


def base64(budget: Budget, text: Any) -> Any:
    if _is_opaque(text):
        return Pending({"Fn::Base64": text})
    text = as_text(text, "what is encoded")
    budget.spend(len(text) * 4 // 3)
    try:
        return b64encode(text.encode()).decode()
    except UnicodeEncodeError:
        raise Fault("the text holds half of a surrogate pair") from None


def cidr(budget: Budget, block: Any, count: Any, bits: Any) -> Any:
    from ipaddress import ip_network

    if any(map(_is_opaque, (block, count, bits))):
        return Pending({"Fn::Cidr": [block, count, bits]})
    block, count, bits = as_text(block, "the block"), _whole_number(count, "the count"), _whole_number(bits, "the bits")
    try:
        network = ip_network(block if "/" in block else "", strict=False)
    except ValueError:
        raise Fault(f"{block!r} is not a CIDR block", avoidable=True) from None
    if not 1 <= count <= 256:
        raise Fault(f"the count is {count}, and must be from 1 to 256", avoidable=True)
    spare_bits = network.max_prefixlen - network.prefixlen - bits
    if bits < 0 or spare_bits < 0 or count > 2**spare_bits:
        raise Fault(f"{block} has no room for {count} blocks of {bits} host bits", avoidable=True)
    budget.spend(count * 2 * VALUE_SIZE)
    return [str(subnet) for subnet in islice(network.subnets(spare_bits), count)]


def length(budget: Budget, items: Any) -> Any:
    if is_pending(items) or any(map(may_vanish, as_list(items, "what is counted"))):
        return Pending({"Fn::Length": items})
    return len(items)


def to_json_string(budget: Budget, value: Any) -> Any:
    if not isinstance(value, dict | list):
        raise Fault(f"takes a mapping or a list, not {kind_of(value)}")
    budget.spend(Survey(value).size)
    if holds_pending(value):
        return Pending({"Fn::ToJsonString": value})
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _test(name: str, holds: Callable[[Any, Any], bool]) -> Callable[..., Any]:
    def test(budget: Budget, *operands: Any) -> Any:
        if holds_pending(list(operands)):
            return Pending({name: list(operands)})
        return holds(*([as_text(item) for item in it] if isinstance(it, list) else as_text(it) for it in operands))

    return test


def _members(value: Any) -> set[str]:
    return set(as_list(value, "what holds the members"))


def _is_opaque(value: Any) -> bool:
    return is_pending(value) or has_dynamic_reference(value)


def _whole_number(value: Any, role: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", text := as_text(value, role)):
        raise Fault(f"{role} must be a whole number, not {text!r}", avoidable=True)
    return int(text)


class Function(NamedTuple):
    compute: Callable[..., Any]
    arguments: tuple[str, ...] = ()
    """The names of the listed arguments; none for a function that takes one bare value."""


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "Fn::Equals": lambda left, right: left == right,
    "Fn::Contains": lambda items, item: as_text(item) in _members(items),
    "Fn::EachMemberEquals": lambda items, item: _members(items) <= {as_text(item)},
    "Fn::EachMemberIn": lambda items, allowed: _members(items) <= _members(allowed),
}
TESTS = frozenset(_TESTS)
FUNCTIONS = {
    "Fn::Join": Function(join, ("delimiter", "list")),
    "Fn::Select": Function(select, ("index", "list")),
    "Fn::Split": Function(split, ("delimiter", "text")),
    "Fn::Cidr": Function(cidr, ("block", "count", "bits")),
    "Fn::Base64": Function(base64),
    "Fn::Length": Function(length),
    "Fn::ToJsonString": Function(to_json_string),
    **{name: Function(_test(name, holds), ("value", "value")) for name, holds in _TESTS.items()},
}
