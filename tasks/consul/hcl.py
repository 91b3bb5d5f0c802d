"""Reads and writes the part of HCL that rules use: blocks, and attributes whose values are text."""

import json
import re
import threading
from collections.abc import Iterator
from typing import Any, TypeAlias

Pairs: TypeAlias = "list[tuple[str, str | Pairs]]"
"""A body, repeats and all. `key "a" { policy = "read" }` is [("key", [("a", [("policy", "read")])])]."""

MAX_DEPTH = 4
MAX_TOKENS = 40_000  # about 5,000 rules, which take python-hcl2 two seconds

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_ATTRIBUTE = re.compile(r'\s*+([a-z_]++) = "([a-z]++)"')
_PLAIN_RULE = re.compile(rf"{_ATTRIBUTE.pattern}|\s*+([a-z_]++) ({_STRING}) \{{((?:{_ATTRIBUTE.pattern})++)\s*+\}}")
_TOKEN = re.compile(
    rf"(?P<blank>\s++|(?:#|//)[^\n]*+|/\*(?s:.*?)\*/)|(?P<text>{_STRING}|[^\W\d][\w.-]*+)|(?P<sign>[{{}}=,])|(?P<bad>.)"
)
_parsing = threading.Lock()


def quoted(text: str) -> str:
    """Consul's HCL stops reading quotes and escapes after a `${`, so that is escaped too."""
    written = json.dumps(text, ensure_ascii=False).replace("${", "\\u0024{")
    return written if written.isprintable() else "".join(c if c.isprintable() else _escaped(c) for c in written)


def _escaped(character: str) -> str:
    return f"\\u{ord(character):04x}" if ord(character) <= 0xFFFF else character


def read_hcl(text: str) -> Pairs:
    """Raises ValueError, with the line."""
    plain = _read_plain(text)
    return _read_any(text) if plain is None else plain


def _read_plain(text: str) -> "Pairs | None":
    """The layout that recon writes, and most people too. It spares the import of python-hcl2, and its slow parser."""
    pairs: Pairs = []
    position, end = 0, len(text.rstrip())
    while position < end:
        if not (match := _PLAIN_RULE.match(text, position)):
            return None
        attribute, value, block, label, body = match.groups()[:5]
        if attribute:
            pairs.append((attribute, value))
        elif (name := _unquoted(label)) is None:
            return None
        else:
            pairs.append((block, [(name, _ATTRIBUTE.findall(body))]))
        position = match.end()
    return pairs


def _unquoted(token: str) -> str | None:
    try:
        return str(json.loads(token, strict=False)) if token.startswith('"') else token
    except ValueError:
        return None


def _read_any(text: str) -> Pairs:
    """Consul reads HCL 1, and python-hcl2 only HCL 2, so the text is first put in a form that both share.

    Commas go, each item gets a line of its own, and each word or string becomes a numbered name: HCL 2 would refuse a
    quoted block type, and would take a `${` in a key for a template.
    """
    import hcl2
    from lark.exceptions import UnexpectedInput

    words: list[str] = []
    pieces: list[str] = []
    source_lines: list[int] = []
    previous = ""
    for token, line in _tokens(text):
        if token == "{" and previous == "=":
            pieces.pop()
        if token in ("{", "}", "="):
            pieces.append(token)
        elif (word := _unquoted(token)) is not None:
            pieces.append(f"w{len(words)} ")
            words.append(word)
        else:
            raise ValueError(f"line {line} of the rules has an unknown escape; write a backslash as \\\\")
        if token in ("{", "}") or previous == "=":
            pieces.append("\n")
            source_lines.append(line)
        previous = token
    try:
        with _parsing:
            tree = hcl2.parses_to_tree("".join(pieces))
    except UnexpectedInput as error:
        line = source_lines[error.line - 1] if 0 < error.line <= len(source_lines) else text.rstrip().count("\n") + 1
        raise ValueError(f"line {line} of the rules is not valid HCL") from None
    return _body(tree.children[0], words)


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line, depth, count, previous = 1, 0, 0, ""
    for match in _TOKEN.finditer(text):
        token = match[0]
        if match.lastgroup == "blank":
            line += token.count("\n")
            continue
        depth += (token == "{") - (token == "}")
        if match.lastgroup == "bad" or depth < 0 or (previous == "=" and token in ("=", "}", ",")):
            what = "a quote that is not closed" if token == '"' else f"an unexpected {token!r}"
            raise ValueError(f"line {line} of the rules has {what}")
        if depth > MAX_DEPTH:
            raise ValueError(f"line {line} of the rules nests deeper than the limit of {MAX_DEPTH} levels")
        if (count := count + 1) > MAX_TOKENS:
            raise ValueError(f"has more than the limit of {MAX_TOKENS} words and signs; give the rules as a list")
        if token != ",":
            yield token, line
        previous = token
    if depth:
        raise ValueError("the rules end before a { is closed")


def _body(body: Any, words: list[str]) -> Pairs:
    pairs: Pairs = []
    for item in body.children:
        if item.data not in ("attribute", "block"):
            continue
        parts = [part for part in item.children if hasattr(part, "data") and part.data != "new_line_or_comment"]
        *names, last = parts
        value: str | Pairs = _body(last, words) if item.data == "block" else _word(last, words)
        if len(names) > MAX_DEPTH:
            raise ValueError(f"a block has more than {MAX_DEPTH} labels")
        for name in reversed(names[1:]):
            value = [(_word(name, words), value)]
        pairs.append((_word(names[0], words), value))
    return pairs


def _word(node: Any, words: list[str]) -> str:
    while hasattr(node, "children"):
        node = node.children[0]
    return words[int(node[1:])]
