"""Thins out IAM's bulk read before botocore parses it.

The reply holds the whole account, and botocore takes ten times as long over each entity as the XML parser does.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from xml.etree import ElementTree

from reconciler.targets.aws.tags import OWNER

Sieve = Callable[[str, str | None], bool]
"""Given a role's or user's name and its owner, says whether to keep it."""

_sieve: ContextVar[Sieve | None] = ContextVar("sieve", default=None)


@contextmanager
def keeping(sieve: Sieve) -> Iterator[None]:
    token = _sieve.set(sieve)
    try:
        yield
    finally:
        _sieve.reset(token)


def sift(response_dict: dict[str, Any], **_: Any) -> None:
    if not (sieve := _sieve.get()) or response_dict["status_code"] != 200:
        return
    with suppress(ElementTree.ParseError):  # botocore reports it
        root, thinned = ElementTree.fromstring(response_dict["body"]), False
        space = root.tag[: root.tag.find("}") + 1]
        for entity in ("Role", "User"):
            for members in root.iter(f"{space}{entity}DetailList"):
                kept = [
                    each for each in members if sieve(each.findtext(f"{space}{entity}Name", ""), _owner(each, space))
                ]
                thinned, members[:] = thinned or len(kept) < len(members), kept
        if thinned:
            response_dict["body"] = ElementTree.tostring(root)


def _owner(member: ElementTree.Element, space: str) -> str | None:
    tags = (tag for holder in member.findall(f"{space}Tags") for tag in holder)
    return next((tag.findtext(f"{space}Value") for tag in tags if tag.findtext(f"{space}Key") == OWNER), None)
