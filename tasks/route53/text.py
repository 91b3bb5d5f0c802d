"""Domain names and record values: as people write them, as Route 53 does, and what they mean."""

import ipaddress
import re
from collections.abc import Hashable

from reconciler.engine.references import Reference, compose, escape, parse

LONGEST_NAME = 253
_PIECE = 255
_LABEL = r"[a-z0-9_/+=@*-]{1,63}"
_QUOTED = r'"((?:[^"\\]|\\.)*+)"'
_ZONE_FILE_FORM = re.compile(rf"{_QUOTED}(?: *+{_QUOTED})*+", re.DOTALL)
TEXT_TYPES = ("TXT", "SPF")
_HOST_TYPES = ("CNAME", "MX", "NS", "PTR", "SRV")


def plain_name(name: str) -> str:
    """Lower case, with no final dot, and `*` for Route 53's `\\052`."""

    def unescaped(match: re.Match[str]) -> str:
        character = chr(int(match[1], 8))
        return character if re.fullmatch(_LABEL, character) else match[0]

    return re.sub(r"\\([0-3][0-7]{2})", unescaped, name).lower().removesuffix(".")


def domain_name(name: str) -> str:
    if not name.isascii():
        raise ValueError("must be ASCII: write an international name in its xn-- form")
    name = plain_name(name)
    if len(name) > LONGEST_NAME or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise ValueError("must be a domain name, such as api.example.com")
    return name


def is_within(name: str, domain: str) -> bool:
    return f".{name}".endswith(f".{domain}")


def pieces(value: str) -> list[bytes]:
    """The strings of a TXT value. One that is all in quotes is read as in a zone file; any other is plain text."""

    def unescaped(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1]

    if not _ZONE_FILE_FORM.fullmatch(value):
        return _split(value.encode())
    found = (piece.encode() for piece in re.findall(_QUOTED, value, re.DOTALL))
    whole = (re.sub(rb"\\([0-3][0-7]{2}|.)", unescaped, piece, flags=re.DOTALL) for piece in found)
    return [part for piece in whole for part in _split(piece)]


def _split(data: bytes) -> list[bytes]:
    return [data[n : n + _PIECE] for n in range(0, len(data) or 1, _PIECE)]


def _escaped(piece: bytes) -> str:
    return "".join(f"\\{chr(b)}" if b in b'"\\' else chr(b) if 32 <= b < 127 else f"\\{b:03o}" for b in piece)


def quoted(value: str) -> str:
    """A TXT value as Route 53 takes it."""
    return " ".join(f'"{_escaped(piece)}"' for piece in pieces(value))


def quoted_template(declared: str) -> str:
    """`quoted`, for a file target. What a reference stands for cannot be measured or escaped here."""
    parts = parse(declared)
    if not any(isinstance(part, Reference) for part in parts):
        return escape(quoted("".join(map(str, parts))))
    if _ZONE_FILE_FORM.fullmatch(declared):
        return declared
    return compose(['"', *(_escaped(part.encode()) if isinstance(part, str) else part for part in parts), '"'])


def unquoted(value: str) -> str:
    """A live TXT value as plain text, if that says the same."""
    text = b"".join(pieces(value)).decode(errors="replace")
    return text if pieces(text) == pieces(value) else value


def meaning(type_: str, value: str) -> Hashable:
    """What two ways of writing one value have in common. Raises ValueError for an address that is none."""
    if type_ in TEXT_TYPES:
        return tuple(pieces(value))
    if type_ in ("A", "AAAA"):
        return (ipaddress.IPv4Address if type_ == "A" else ipaddress.IPv6Address)(value)
    return tuple(map(plain_name, value.split())) if type_ in _HOST_TYPES else value
