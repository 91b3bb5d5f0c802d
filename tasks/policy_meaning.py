"""Policies compared by meaning: a document is a set of statements, and a statement a set of facts."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

_ROOT = re.compile(r"arn:([a-z-]+):iam::\d{12}:root")


class Fact(NamedTuple):
    """One action, resource, principal or condition value of a statement."""

    element: str
    value: str


Statement = dict[Fact, str]
"""Each fact in its canonical form, and as the user wrote it."""


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def same_meaning(wanted: Any, actual: Any) -> bool:
    ours, theirs = _statements(wanted, actual)
    our_header, their_header = _headers(wanted, actual)
    return our_header == their_header and ours.keys() == theirs.keys()


def changed_lines(before: Any, after: Any) -> Iterator[str]:
    """Each statement that changed, and within it each fact that came or went."""
    if before and after:
        old_header, new_header = _headers(before, after)
        yield from (f"- {key} {value}" for key, value in sorted(old_header.items() - new_header.items()))
        yield from (f"+ {key} {value}" for key, value in sorted(new_header.items() - old_header.items()))
    for old, new in _changed_statements(before, after):
        if not (old and new):
            yield f"{'+' if new else '-'} {_summary(new or old)}"
            continue
        yield f"  {_summary({fact: text for fact, text in new.items() if fact in old}, most=2)}"
        yield from (f"-   {fact.element} {text}" for fact, text in old.items() if fact not in new)
        yield from (f"+   {fact.element} {text}" for fact, text in new.items() if fact not in old)


def widening(before: Any, after: Any) -> Iterator[str]:
    """The access that `after` may give and `before` did not. It errs on the side of speaking up."""
    earlier = [each for each in _statements(before, after)[0].values() if _allows(each)]
    for old, new in _changed_statements(before, after):
        if old and not _allows(old) and not (new and not _allows(new) and _covers(new, old)):
            yield f"drops or narrows: {_summary(old, most=2)}"
        if not _allows(new) or any(_covers(each, new) for each in earlier):
            continue
        base = old if _allows(old) else {}
        gained = {fact: text for fact, text in new.items() if not any(_includes(other, fact) for other in base)}
        for element, wording in (
            ("Action", "new actions"),
            ("Principal", "new principal"),
            ("Resource", "new resources"),
        ):
            found = [text for fact, text in gained.items() if fact.element.startswith(element)]
            if found and (base or element != "Resource"):
                yield f"{wording}: {_some(found, 8)}"
            if wildcards := [text for text in found if text == "*" or (element != "Resource" and "*" in text)]:
                yield f"wildcard {element.lower()}: {_some(wildcards, 8)}"
        if not base and (negated := {fact.element.split()[0] for fact in new if fact.element.startswith("Not")}):
            yield f"allows all but what {' and '.join(sorted(negated))} lists"
        if base and _limits(base) != _limits(new):
            yield f"changes the limits on: {_summary(new, most=2)}"


def _headers(*documents: Any) -> Iterator[dict[str, str]]:
    has_variables = "${" in json.dumps(documents)  # the version decides only whether this is a variable
    for document in documents:
        header = {"Version": str(document.get("Version", "2008-10-17"))} if has_variables else {}
        if (name := str(document.get("Id", ""))) and not name.endswith("/SQSDefaultPolicy"):
            header["Id"] = name
        yield header


def _statements(*documents: Any) -> list[dict[frozenset[Fact], Statement]]:
    # AWS rewrites a bare account id as its root ARN, in the partition that it runs in.
    root = _ROOT.search(json.dumps(documents))
    partition = root[1] if root else "aws"
    parsed = (
        [dict(_facts(each, partition)) for each in listed((document or {}).get("Statement"))] for document in documents
    )
    return [{frozenset(statement): statement for statement in statements} for statements in parsed]


def _facts(statement: Any, partition: str) -> Iterator[tuple[Fact, str]]:
    for element, value in statement.items():
        if element == "Condition" and isinstance(value, dict):
            for operator, tests in value.items():
                # Keys ignore case, yet two spellings of one key are two tests that must both hold.
                spellings = [key.lower() for key in tests]
                for key, values in tests.items():
                    name = key.lower() if spellings.count(key.lower()) == 1 else key
                    for text in map(_text, listed(values) or [[]]):
                        yield Fact(f"Condition {operator} {name}", text), text
        elif element.endswith("Principal") and isinstance(value, dict):
            for type_, values in value.items():
                for text in map(_text, listed(values)):
                    is_account = type_ == "AWS" and re.fullmatch(r"\d{12}", text)
                    yield Fact(f"{element} {type_}", f"arn:{partition}:iam::{text}:root" if is_account else text), text
        elif element != "Sid" or value:
            for text in map(_text, listed(value)):
                yield Fact(element, text.lower() if element.endswith("Action") else text), text


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _changed_statements(before: Any, after: Any) -> Iterator[tuple[Statement, Statement]]:
    """Pairs (old, new) of statements that differ, each with the one most like it or with {}."""
    old, new = _statements(before, after)
    gone = [statement for facts, statement in old.items() if facts not in new]
    for statement in (statement for facts, statement in new.items() if facts not in old):
        nearest = max(gone, key=lambda other: len(other.keys() & statement.keys()), default={})
        if any(fact.element != "Effect" for fact in nearest.keys() & statement.keys()):
            gone.remove(nearest)
            yield nearest, statement
        else:
            yield {}, statement
    yield from ((statement, {}) for statement in gone)


def _allows(statement: Statement) -> bool:
    return Fact("Effect", "Allow") in statement


def _limits(statement: Statement) -> set[Fact]:
    return {fact for fact in statement if fact.element.startswith(("Condition", "Not"))}


def _includes(broad: Fact, narrow: Fact) -> bool:
    if broad.element != narrow.element:
        return False
    return broad == narrow or ("*" in broad.value and fnmatchcase(narrow.value, broad.value.replace("[", "[[]")))


def _covers(broad: Statement, narrow: Statement) -> bool:
    """Whether one statement surely applies to every request that another does."""
    granted = (fact for fact in narrow if fact.element.startswith(("Action", "Resource", "Principal")))
    tests = {fact.element for fact in _limits(broad)}
    shared = {fact for fact in _limits(narrow) if fact.element in tests or fact.element.startswith("Not")}
    return _limits(broad) == shared and all(any(_includes(other, fact) for other in broad) for fact in granted)


def _summary(statement: Statement, most: int | None = None) -> str:
    grouped: dict[str, list[str]] = {"Sid": [], "Effect": [], "Action": []}
    for fact, text in statement.items():
        grouped.setdefault(fact.element, []).append(text)
    leads = {"Sid": "Sid ", "Effect": "", "Action": "", "Resource": "on "}
    return " ".join(
        leads.get(element, re.sub("^Principal", "by", element.replace("Condition", "if", 1)) + " ") + _some(texts, most)
        for element, texts in grouped.items()
        if texts
    )


def _some(texts: list[str], most: int | None) -> str:
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if most and len(texts) > most else "")
