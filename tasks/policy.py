"""Policy documents: their shape, and their size as IAM counts it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from reconciler.documents import Document
from reconciler.engine import Check, Compare, Json, Parse, Problem
from reconciler.engine.references import OPEN, map_texts, parse, texts
from reconciler.engine.target import json_text
from reconciler.errors import Path, ReconError, suggest
from reconciler.targets.aws import Api
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.policy_meaning import changed_lines, listed, same_meaning, widening

Style = Literal["identity", "trust", "resource"]

_ELEMENTS = (
    "Sid",
    "Effect",
    "Principal",
    "NotPrincipal",
    "Action",
    "NotAction",
    "Resource",
    "NotResource",
    "Condition",
)
_PRINCIPALS = ("AWS", "Service", "Federated", "CanonicalUser")
_ORDERINGS = ("Equals", "NotEquals", "LessThan", "LessThanEquals", "GreaterThan", "GreaterThanEquals")
_OPERATORS = (
    *(f"{type_}{test}" for type_ in ("Numeric", "Date") for test in _ORDERINGS),
    *(f"{type_}{no}{test}" for type_ in ("String", "Arn") for no in ("", "Not") for test in ("Equals", "Like")),
    *(
        "StringEqualsIgnoreCase",
        "StringNotEqualsIgnoreCase",
        "Bool",
        "BinaryEquals",
        "IpAddress",
        "NotIpAddress",
        "Null",
    ),
)
_BEYOND_LATIN_1 = re.compile(r"[^\t\r\n\x20-\xff]")


def read_json_text(text: str) -> Any:
    """A document that was given as text, perhaps from a file."""
    file = getattr(text, "file", "")
    if not text.strip():
        return {}
    if not (file or "{" in text):
        raise ValueError("must be a JSON object; to take it from a file, write `!file PATH`")
    try:
        value = Document(text, file or "text.json").only_part()
    except ReconError as error:
        if file:
            raise
        raise ValueError(f"{error.problems[0].message}, at line {error.problems[0].line} of the text") from None
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    return value


def _with_textual_accounts(document: Any) -> Any:
    """An unquoted account id was read as a number, which no policy takes for a principal."""
    if isinstance(document, dict):
        return {key: _with_textual_accounts(item) for key, item in document.items()}
    if isinstance(document, list):
        return [_with_textual_accounts(item) for item in document]
    return str(document) if type(document) is int and len(str(document)) == 12 else document


def policy_text(document: Any) -> str:
    return json_text(Json(document))


def decoded_json(document: Any) -> Any:
    return json.loads(document) if isinstance(document, str) else document


Policy = Annotated[
    Mapping[str, Any] | str | None,
    Parse(read_json_text),
    Check(_with_textual_accounts, early=True),
    Compare(same_meaning, changed_lines, widening),
    Api("", policy_text, decoded_json),
    Cfn("", Json),
    Tf("", Json),
]
"""A policy field: a mapping, JSON text or a file. A kind's methods see a mapping."""


def policy_size(document: Any, declared: bool = False) -> int:
    """IAM does not count white space. In a `declared` document references count for nothing, so it is a lower bound."""
    text = policy_text(document) if document else ""
    if declared and OPEN in text:
        text = policy_text(map_texts(document, _without_references))
    return len("".join(text.split()))


def _without_references(text: str) -> str:
    try:
        return "".join(part for part in parse(text) if isinstance(part, str))
    except ValueError:
        return ""  # the malformed reference is reported by itself


def size_problems(size: int, limit: int, what: str = "is", path: Path = ("policy_document",)) -> Iterator[Problem]:
    if size > limit:
        message = f"{what} {size:,} characters without white space, and the limit is {limit:,}"
        yield Problem(message, "Shorten it, or move statements to another IAMPolicy.", path)


def policy_problems(document: Any, field: str, style: Style) -> Iterator[Problem]:
    """What the service would refuse."""
    if document is None:
        return
    yield from _unknown_keys(document, ("Version", "Id", "Statement"), (field,))
    if document.get("Version", "2012-10-17") not in ("2012-10-17", "2008-10-17"):
        yield Problem("must be 2012-10-17 or 2008-10-17", path=(field, "Version"))
    statements = document.get("Statement")
    if not statements:
        yield Problem("needs at least one Statement", path=(field,))
    sids: set[str] = set()
    for index, statement in enumerate(listed(statements)):
        path = (field, "Statement", index) if isinstance(statements, list) else (field, "Statement")
        yield from _statement_problems(statement, path, style)
        if isinstance(statement, dict) and (sid := str(statement.get("Sid") or "")):
            if sid in sids:
                yield Problem("is the Sid of an earlier statement too", path=(*path, "Sid"))
            elif style != "resource" and not (OPEN in sid or (sid.isascii() and sid.isalnum())):
                yield Problem("must be letters and digits", path=(*path, "Sid"))
            sids.add(sid)
    if style != "resource" and not policy_text(document).isascii():
        for place, text in texts(document, (field,)):
            if match := _BEYOND_LATIN_1.search(text):
                yield Problem(f"IAM does not allow the character {match[0]!r}", path=place)


def _statement_problems(statement: Any, path: Path, style: Style) -> Iterator[Problem]:
    if not isinstance(statement, dict):
        yield Problem("must be a mapping", path=path)
        return
    if unknown := list(_unknown_keys(statement, _ELEMENTS, path)):
        yield from unknown
        return
    if statement.get("Effect") not in ("Allow", "Deny"):
        yield Problem("must be Allow or Deny", path=(*path, "Effect"))
    resources = {"identity": [1], "trust": [0], "resource": [0, 1]}[style]
    for element, allowed in {"Action": [1], "Principal": [int(style != "identity")], "Resource": resources}.items():
        if (element in statement) + (f"Not{element}" in statement) not in allowed:
            rule = f"needs exactly one of {element} and Not{element}" if 1 in allowed else f"cannot have a {element}"
            yield Problem(f"a statement of this policy {rule}", path=path)
    for element, value in statement.items():
        where = (*path, element)
        if element.endswith("Action"):
            yield from _value_problems(value, where, r"\*|[\w*?-]+:[\w*?-]+", "like s3:GetObject")
        elif element.endswith("Resource"):
            yield from _value_problems(value, where, r"(?s)\*|arn:.+|\$\{.+", "an ARN or *")
        elif element.endswith("Principal") and value != "*":
            if not (isinstance(value, dict) and value):
                yield Problem('must be "*", or a mapping such as {Service: ec2.amazonaws.com}', path=where)
                continue
            yield from _unknown_keys(value, _PRINCIPALS, where)
            for type_, principals in value.items():
                yield from _value_problems(principals, (*where, type_), r"\S+", "text")
        elif element == "Condition":
            yield from _condition_problems(value, where)


def _value_problems(value: Any, path: Path, pattern: str, wording: str) -> Iterator[Problem]:
    items = listed(value)
    if not (items and all(isinstance(item, str) and (OPEN in item or re.fullmatch(pattern, item)) for item in items)):
        yield Problem(f"must be {wording}, or a list of such", path=path)


def _condition_problems(condition: Any, path: Path) -> Iterator[Problem]:
    if not (isinstance(condition, dict) and all(isinstance(tests, dict) for tests in condition.values())):
        yield Problem("must map each operator to its keys and values", path=path)
        return
    for operator, tests in condition.items():
        if (bare := re.sub(r"^For(AllValues|AnyValue):|IfExists$", "", operator)) not in _OPERATORS:
            yield Problem("unknown operator", suggest(bare, _OPERATORS), (*path, operator))
        for key, values in tests.items():
            if values is None or not all(isinstance(each, str | int | float) for each in listed(values)):
                yield Problem("must be a value, or a list of values", path=(*path, operator, key))


def _unknown_keys(mapping: Mapping[str, Any], known: tuple[str, ...], path: Path) -> Iterator[Problem]:
    for key in mapping:
        if key not in known:
            yield Problem(
                "unknown element", suggest(key, known, f"The elements are: {', '.join(known)}."), (*path, key)
            )
