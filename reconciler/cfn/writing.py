"""A resolved template as JSON and as YAML, each shared part written once.

json.dumps leaves its C encoder when it indents, and the YAML writers are either slow or leave text such
as `1e3` and `y` bare, which other readers take for a number and a boolean.
"""

import json
import re
from collections import defaultdict
from functools import lru_cache
from json.encoder import encode_basestring
from typing import Any

_UNPRINTABLE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff"
_ESCAPED = re.compile(f"[{_UNPRINTABLE}]")
_BARE = re.compile(r"[A-Za-z/](?:[A-Za-z0-9_./@+=*()-]|[ :](?=[A-Za-z0-9:/*(]))*")
_HOLDERS = (dict, list)
_WORDS = frozenset(("y", "n", "yes", "no", "on", "off", "true", "false", "null"))
_LONGEST_SIMPLE_KEY = 250  # YAML allows 1024 characters, which libyaml counts as bytes


_Written = defaultdict[str, dict[int, str]]
"""For each indentation, the text of the values written at it so far, by their ids."""


def to_json(value: Any) -> str:
    return _json(value, "\n", defaultdict(dict)) + "\n"


def to_yaml(value: Any) -> str:
    return _yaml(value, "\n", defaultdict(dict)) + "\n"


def _json(value: Any, indent: str, written: _Written) -> str:
    if type(value) is str:
        return encode_basestring(value)
    if not value or not isinstance(value, _HOLDERS):
        return _scalar(value)
    inner = indent + "  "
    known, parts = written[inner].get, []
    if isinstance(value, list):
        for item in value:
            parts.append(known(id(item)) or _json(item, inner, written))
        text = f"[{inner}{f',{inner}'.join(parts)}{indent}]"
    else:
        for key, child in value.items():
            parts.append(f"{encode_basestring(key)}: {known(id(child)) or _json(child, inner, written)}")
        text = f"{{{inner}{f',{inner}'.join(parts)}{indent}}}"
    written[indent][id(value)] = text
    return text


def _yaml(value: Any, indent: str, written: _Written) -> str:
    if type(value) is str:
        return _yaml_block(value, indent) if "\n" in value else _yaml_line(value)
    if not value or not isinstance(value, _HOLDERS):
        return _scalar(value)
    inner = indent + "  "
    known, parts = written[inner].get, []
    if isinstance(value, list):
        for item in value:
            parts.append(known(id(item)) or _yaml(item, inner, written))
        text = "- " + f"{indent}- ".join(parts)
    else:
        for key, child in value.items():
            key = _yaml_line(key)
            key = key if len(key) < _LONGEST_SIMPLE_KEY else f"? {key}{indent}"
            gap = inner if child and isinstance(child, _HOLDERS) else " "
            parts.append(f"{key}:{gap}{known(id(child)) or _yaml(child, inner, written)}")
        text = indent.join(parts)
    written[indent][id(value)] = text
    return text


def _scalar(value: Any) -> str:
    text = str(value) if type(value) is int else json.dumps(value)
    return text.replace("e", ".0e") if type(value) is float and "." not in text else text  # 1e-07 is text to YAML 1.1


def _yaml_block(text: str, indent: str) -> str:
    if text[0].isspace() or text.endswith("\n\n") or _ESCAPED.search(text):
        return _yaml_line(text)
    lines = text.removesuffix("\n").split("\n")
    return ("|" if text.endswith("\n") else "|-") + "".join(indent + line if line else "\n" for line in lines)


@lru_cache(maxsize=4096)
def _yaml_line(text: str) -> str:
    if _BARE.fullmatch(text) and text.lower() not in _WORDS and ": " not in text:
        return text
    return _ESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", encode_basestring(text))
