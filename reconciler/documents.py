"""YAML and JSON text as plain values, within limits, with line numbers on demand.

An unquoted scalar is a number only if it prints back as typed, so `012345678901`, `1.10`, `22:22`
and `2012-10-17` stay text. Keys are always text.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import yaml

from reconciler.errors import Path, Problem, ReconError

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000

Tagger = Callable[[str, Any], Any]
"""Gives the value of a node that has a tag such as `!file`. Raises ValueError to refuse it."""

YAML_1_2_WORDS: Mapping[str, bool | None] = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(\.[0-9]+)?")
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:\{\s*["}]|\[)')
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_CORE_TAGS: Mapping[str, tuple[type, ...]] = {
    "tag:yaml.org,2002:int": (int,),
    "tag:yaml.org,2002:float": (float, int),
    "tag:yaml.org,2002:bool": (bool,),
    "tag:yaml.org,2002:null": (type(None),),
    "tag:yaml.org,2002:map": (dict,),
    "tag:yaml.org,2002:seq": (list,),
}
_TOO_DEEP = f"nests deeper than the limit of {MAX_DEPTH} levels"
_YAML_RULES = (
    "Indent with spaces, not tabs, and put a space after each key's colon."
    " Quote text that starts with *, holds ': ' or stands inside [ ] or { }."
)
_MERGE = object()
_NO_KEY = object()


def _refuse_tag(tag: str, value: Any) -> Any:
    raise ValueError(f"unknown tag {tag}")


class Document:
    """The values in one text: one for JSON, one for each `---` part of YAML."""

    def __init__(
        self, text: str, file: str = "", tagger: Tagger = _refuse_tag, words: Mapping[str, bool | None] = YAML_1_2_WORDS
    ) -> None:
        self.text, self.file, self._tagger, self._words = text.removeprefix("\ufeff"), file, tagger, words
        if len(text) > MAX_BYTES:
            raise self._error(f"is larger than the limit of {MAX_BYTES // 2**20} MiB", 0, "Split it.")
        self.parts: list[Any] = self._from_json() or self._from_yaml()

    def only_part(self) -> Any:
        if len(self.parts) != 1:
            raise self._error("holds several documents where one is expected" if self.parts else "is empty", 0)
        return self.parts[0]

    def line(self, path: Path, part: int = 0) -> int:
        """The line of the value at `path`, or else of the nearest value that holds it."""
        steps: Path = (part, *path)
        while steps and steps not in self._lines:
            steps = steps[:-1]
        return self._lines.get(steps, 0)

    def _from_json(self) -> list[Any] | None:
        is_json = self.file.lower().endswith(".json")
        if not (is_json or _LOOKS_LIKE_JSON.match(self.text)):
            return None
        try:
            value = json.loads(self.text, object_pairs_hook=_unique_keys, parse_float=_number, parse_constant=str)
        except json.JSONDecodeError as error:
            if is_json:
                raise self._error(f"invalid JSON: {error.msg} (column {error.colno})", error.lineno) from None
            return None
        except RecursionError:
            raise self._error(_TOO_DEEP, 0) from None
        except ValueError:
            return None  # JSON is also YAML, whose reader names the fault with its line
        return None if _too_deep(value) else [value]

    def _events(self) -> Iterator[Any]:
        try:
            yield from yaml.parse(self.text, Loader=yaml.CBaseLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 0
            fault = " ".join(filter(None, (error.problem, error.context)))
            raise self._error(f"invalid YAML: {fault}", line, _YAML_RULES) from None
        except UnicodeEncodeError:
            raise self._error("holds half of a surrogate pair", 0) from None
        except yaml.reader.ReaderError as error:
            line = self.text.encode().count(b"\n", 0, error.position) + 1
            raise self._error(f"invalid YAML: {error.reason}", line, "Save the file as UTF-8 text.") from None

    def _from_yaml(self) -> list[Any]:
        parts: list[Any] = []
        anchors: dict[str, tuple[Any, int]] = {}
        outer: list[tuple[Any, Any, Any, int]] = []
        holder: Any = parts
        key: Any = _NO_KEY
        count = aliased = 0  # `count` sizes values as if every alias were written out
        for event in self._events():
            kind, count_before = type(event), count
            if kind is yaml.ScalarEvent:
                value = event.value
                count += 1 + len(value) // 64
                if key is _NO_KEY and type(holder) is dict:
                    value = _MERGE if value == "<<" and not event.style else value
                elif not event.style and not event.tag:
                    value = self._words[value] if value in self._words else _number(value)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if len(outer) >= MAX_DEPTH:
                    raise self._error_at(event, _TOO_DEEP)
                outer.append((holder, key, event, count))
                holder, key, count = {} if kind is yaml.MappingStartEvent else [], _NO_KEY, count + 1
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                value = holder
                holder, key, event, count_before = outer.pop()
                if type(value) is dict and _MERGE in value:
                    value = self._merged(value, event)
            elif kind is yaml.AliasEvent:
                if event.anchor not in anchors:
                    raise self._error_at(event, f"*{event.anchor} names no anchor", "Quote text that starts with *.")
                value, size = anchors[event.anchor]
                count, aliased = count + size, aliased + size
                if aliased > MAX_ALIASED_VALUES:
                    raise self._error_at(event, f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values")
            else:
                continue
            if kind is not yaml.AliasEvent:
                if event.tag and event.tag not in _TEXT_TAGS:
                    value = self._tagged(event, value)
                if event.anchor:
                    anchors[event.anchor] = value, count - count_before
            if type(holder) is list:
                holder.append(value)
            elif key is not _NO_KEY:
                holder[key], key = value, _NO_KEY
            elif not isinstance(value, str) and value is not _MERGE:
                raise self._error_at(event, "a key must be text", "Quote text that starts with {.")
            elif value in holder:
                in_list = len(outer) > 1 and type(outer[-1][0]) is list
                remedy = "Keep one of them, or start a new item with `- `." if in_list else "Keep one of them."
                raise self._error_at(event, f"duplicate key {getattr(event, 'value', value)!r}", remedy)
            else:
                key = value
        if aliased and any(map(_too_deep, parts)):
            raise self._error(f"{_TOO_DEEP} through its aliases", 0)
        return parts

    def _tagged(self, event: Any, value: Any) -> Any:
        try:
            if event.tag in _CORE_TAGS:
                return self._typed(event.tag, value)
            return self._tagger(event.tag, value)
        except ValueError as error:
            raise self._error_at(event, str(error)) from None

    def _typed(self, tag: str, value: Any) -> Any:
        if isinstance(value, str):
            value = self._words[value] if value in self._words else _number(value)
        if type(value) not in _CORE_TAGS[tag]:
            raise ValueError(f"the value is not a plain !!{tag.rpartition(':')[2]}")
        return value

    def _merged(self, mapping: dict[Any, Any], event: Any) -> dict[Any, Any]:
        sources = mapping.pop(_MERGE)
        merged: dict[Any, Any] = {}
        for source in reversed(sources if isinstance(sources, list) else [sources]):
            if not isinstance(source, dict):
                raise self._error_at(event, "<< takes a mapping or a list of mappings")
            merged |= source
        return merged | mapping

    @cached_property
    def _lines(self) -> dict[Path, int]:
        lines: dict[Path, int] = {}
        steps: list[Any] = [-1]  # for each open list its last index; for each open mapping its key, or None
        try:
            for event in self._events():
                if isinstance(event, yaml.NodeEvent):
                    line = event.start_mark.line + 1  # type: ignore[union-attr]
                    if steps[-1] is None:
                        steps[-1] = getattr(event, "value", "")
                        lines[tuple(steps)] = line
                        continue
                    if isinstance(steps[-1], int):
                        steps[-1] += 1
                        lines[tuple(steps)] = line
                    if isinstance(event, yaml.CollectionStartEvent):
                        steps.append(None if isinstance(event, yaml.MappingStartEvent) else -1)
                        continue
                elif isinstance(event, yaml.CollectionEndEvent):
                    steps.pop()
                else:
                    continue
                if isinstance(steps[-1], str):
                    steps[-1] = None
        except ReconError:
            pass  # valid JSON that libyaml refuses, such as a surrogate pair: later values have no line
        return lines

    def _error_at(self, event: Any, message: str, remedy: str = "") -> ReconError:
        return self._error(message, event.start_mark.line + 1, remedy)

    def _error(self, message: str, line: int, remedy: str = "") -> ReconError:
        return ReconError(Problem(message, remedy, file=self.file, line=line))


def _number(text: str) -> int | float | str:
    if not (match := _NUMBER.fullmatch(text)):
        return text
    number = float(text) if match[1] else int(text)
    return number if str(number) == text else text


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise ValueError("duplicate key")
    return mapping


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for holder in level
            if isinstance(holder, dict | list)
            for child in (holder.values() if isinstance(holder, dict) else holder)
        ]
        if not level:
            return False
    return True
