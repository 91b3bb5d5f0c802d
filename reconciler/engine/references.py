"""References: `${{ source.attribute }}` inside ordinary text.

Declared text is a template in which `$${{` is a literal `${{`. Resolved text is plain, and is never scanned again.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from reconciler.engine.model import Model
from reconciler.errors import Path

OPEN = "${{"
SECRETS = "var"
"""The source of secret variables. Other variables are gone by the time the engine sees a task."""

_TOKEN = re.compile(r"\$\$\{\{|\$\{\{(?:((?:[^{}]|\{\{[^{}]*+\}\})*+)\}\})?")
_NESTED = re.compile(r"\$\{\{\s*+([^{}\s]*+)\s*+\}\}")
_JUST_ONE = re.compile(r"\$\{\{ ([^{}\s]+)\.([^{}\s.]+) \}\}")
_DOLLAR = "${{ $ }}"


class Reference(NamedTuple):
    source: str
    attribute: str

    def __str__(self) -> str:
        return f"{OPEN} {self.source}.{self.attribute} }}}}"


class Unknown(str):
    """Text that cannot be known until the apply. It still shows its references."""


def parse(text: str) -> list[str | Reference]:
    """Split declared text into plain pieces and references. Raises ValueError for a malformed reference."""
    if whole := _JUST_ONE.fullmatch(text):  # as every link is
        return [Reference(whole[1], whole[2])]
    parts: list[str | Reference] = []
    plain: list[str] = []
    position = 0
    for match in _TOKEN.finditer(text):
        plain.append(text[position : match.start()])
        position = match.end()
        if match[0] == "$" + OPEN:
            plain.append(OPEN)
        elif match[0] == _DOLLAR:
            plain.append("$")
        else:
            source, _, attribute = label(match[1] or "").strip().rpartition(".")
            if not (source and attribute):
                raise ValueError(f"{OPEN} starts a reference such as {Reference('Kind/name', 'attribute')}")
            parts += "".join(plain), Reference(source, attribute)
            plain = []
    return [part for part in (*parts, "".join(plain) + text[position:]) if part]


def compose(parts: Iterable[str | Reference]) -> str:
    """The declared text that `parse` splits into these parts."""
    pieces: list[str] = []
    plain = ""
    for part in parts:
        if isinstance(part, Reference):
            pieces += guard_end(escape(plain)), str(part)
            plain = ""
        else:
            plain += part
    return "".join(pieces) + escape(plain)


def escape(text: str) -> str:
    """Plain text as declared text."""
    return text.replace(OPEN, "$" + OPEN)


def guard_end(declared: str) -> str:
    """Keeps a final `$` from joining a reference that follows."""
    bare = declared.rstrip("$")
    return bare + _DOLLAR * (len(declared) - len(bare))


def only_reference(value: object) -> Reference | None:
    """The reference that is the whole of a value, if there is one."""
    if isinstance(value, str) and value.startswith(OPEN):
        try:
            first, *rest = parse(value)
        except ValueError:
            return None
        return first if isinstance(first, Reference) and not rest else None
    return None


def label(name: str) -> str:
    """A name as it stands in an id: `logs-${{ aws.region }}` is `logs-(aws.region)`."""
    return _NESTED.sub(r"(\1)", name) if OPEN in name else name


def resolve(text: str, value_of: Callable[[Reference], str | None]) -> str:
    if OPEN not in text:
        return text
    pieces, unknown = [], False
    for part in parse(text):
        value = value_of(part) if isinstance(part, Reference) else part
        unknown = unknown or value is None
        pieces.append(str(part) if value is None else value)
    return Unknown("".join(pieces)) if unknown else "".join(pieces)


def texts(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Every text in a value, keys included."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield (*path, key), key
            yield from texts(item, (*path, key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from texts(item, (*path, index))
    elif isinstance(value, Model):
        for field, item in value.set_fields():
            yield from texts(item, (*path, field.name))


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy of a value with every text changed, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    if isinstance(value, Model):
        return value.replaced(**{field.name: map_texts(item, change) for field, item in value.set_fields()})
    return value


def has_references(value: Any) -> bool:
    """Whether a declared value waits on a reference. Offline checks must pass over such values."""
    return any(OPEN in text for _, text in texts(value))


def is_known(value: Any) -> bool:
    """Whether a resolved value is final."""
    return not any(isinstance(text, Unknown) for _, text in texts(value))
