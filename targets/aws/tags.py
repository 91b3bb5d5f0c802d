"""Marks as tags."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from reconciler.engine.marks import DIRECT, Mark

PREFIX = "recon:"
OWNER = "recon:owner"
TASK = "recon:task"
_TARGET, _PROTECT, _KEYS = "recon:target", "recon:protect", "recon:tags"
_DIGEST_LENGTH = 5  # fifty tags' digests fit in one tag value

Tags = Mapping[str, str] | Iterable[Mapping[str, Any]]
"""Tags in either of the shapes that AWS uses."""


def mark_tags(mark: Mark | None) -> dict[str, str]:
    if mark is None:
        return {}
    tags = {OWNER: mark.owner, TASK: mark.task, _TARGET: mark.target}
    return tags | {key: value for key, value in ((_PROTECT, "true" * mark.protect), (_KEYS, mark.tag_keys)) if value}


def split_tags(tags: Tags) -> tuple[dict[str, str], Mark | None]:
    """People's tags, and the mark. AWS's own tags are in neither."""
    found = tags if isinstance(tags, Mapping) else {tag["Key"]: tag.get("Value", "") for tag in tags}
    theirs = {key: value for key, value in found.items() if not key.startswith((PREFIX, "aws:"))}
    if OWNER not in found:
        return theirs, None
    protect = found.get(_PROTECT, "false").lower() != "false"
    return theirs, Mark(found[OWNER], found.get(TASK, ""), found.get(_TARGET, DIRECT), protect, found.get(_KEYS, ""))


def tag_list(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in sorted(tags.items())]


def key_digests(keys: Iterable[str]) -> str:
    return "".join(sorted(map(_digest, keys)))


def was_set_by_us(key: str, mark: Mark | None) -> bool:
    digests = mark.tag_keys if mark else ""
    return _digest(key) in (digests[n : n + _DIGEST_LENGTH] for n in range(0, len(digests), _DIGEST_LENGTH))


def _digest(key: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()).decode()[:_DIGEST_LENGTH]
