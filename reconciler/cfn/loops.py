"""Fn::ForEach."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from reconciler.cfn.values import Budget, Cause, Fault, Overgrown, as_list, as_text, holds_pending
from reconciler.errors import Path

PREFIX = "Fn::ForEach::"
MAX_LOOP_VALUES = 200_000


class Loops:
    """Writes out the loops of one evaluation."""

    def __init__(self, evaluate: Callable[[Any], Any], budget: Budget) -> None:
        self._evaluate, self._budget = evaluate, budget
        self._made = 0

    def expand(self, mapping: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Path]]:
        """`mapping` with its loops written out, and the steps from it to the source of each key."""
        expanded, origins = {}, {}
        for key, value, origin in self._entries(mapping):
            if key in expanded:
                raise Fault(f"Fn::ForEach makes {key!r}, which exists already", "Make each key unique.").under(*origin)
            expanded[key], origins[key] = value, origin
        return expanded, origins

    def _entries(self, mapping: dict[str, Any]) -> Iterator[tuple[str, Any, Path]]:
        for key, value in mapping.items():
            if not key.startswith(PREFIX):
                yield key, value, (key,)
                continue
            try:
                yield from self._loop(key, value)
            except Fault as fault:
                raise fault.under(key) from None

    def _loop(self, key: str, loop: Any) -> Iterator[tuple[str, Any, Path]]:
        if not isinstance(loop, list) or [type(part) for part in loop[::2]] != [str, dict] or len(loop) != 3:
            raise Fault("takes [identifier, collection, {key: value}]")
        identifier, collection, body = loop
        items = self._evaluate(collection)
        if holds_pending(items):
            cause = Cause(f"{key} is not written out, as its collection is unknown or NoEcho")
            yield key, Unexpanded([identifier, items, body], cause), (key,)
            return
        for item in as_list(items, "the collection"):
            self._count()
            text = as_text(item, "each item of the collection")
            for source_key, value in body.items():
                made = self._filled({source_key: value}, identifier, text, whole=False)
                for made_key, made_value, origin in self._entries(made):
                    yield made_key, made_value, (key, 2, source_key, *origin[1:])

    def _filled(self, node: Any, identifier: str, item: str, *, whole: bool = True) -> Any:
        self._count()
        if isinstance(node, str):
            return self._filled_text(node, identifier, item)
        if isinstance(node, list):
            return [self._filled(child, identifier, item) for child in node]
        if not isinstance(node, dict):
            return node
        if whole and len(node) == 1 and node.get("Ref") == identifier:
            return item
        return {
            self._filled_text(key, identifier, item): self._filled(child, identifier, item)
            for key, child in node.items()
        }

    def _filled_text(self, text: str, identifier: str, item: str) -> str:
        if not (uses := text.count(f"{{{identifier}}}")):
            return text
        self._budget.spend(len(text) + uses * len(item))
        return text.replace(f"&{{{identifier}}}", re.sub("[^A-Za-z0-9]", "", item)).replace(f"${{{identifier}}}", item)

    def _count(self) -> None:
        self._made += 1
        if self._made > MAX_LOOP_VALUES:
            raise Overgrown(f"loops make more than the limit of {MAX_LOOP_VALUES:,} values")


class Unexpanded(list[Any]):
    """A loop that stays in the result."""

    def __init__(self, loop: list[Any], cause: Cause) -> None:
        super().__init__(loop)
        self.cause = cause


def stays(key: str) -> bool:
    """Whether `key`, after loops are written out, stands for entries that cannot be known."""
    return key == "Fn::Transform" or key.startswith(PREFIX)
