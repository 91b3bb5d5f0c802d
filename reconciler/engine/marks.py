"""Ownership marks. They are all that recon stores, so their form is a storage format."""

import hashlib
import re
from typing import NamedTuple

DIRECT = "aws"
"""The target that calls the services itself."""

_LONGEST_TASK = 200


class Mark(NamedTuple):
    owner: str
    task: str = ""
    target: str = DIRECT
    protect: bool = False
    tag_keys: str = ""
    """Digests of the tag keys that recon set, so that it can remove those and no others."""

    @property
    def kind(self) -> str:
        return self.task.partition("/")[0]

    @property
    def task_id(self) -> str:
        return re.sub(r"=([0-9a-f]{1,6})=", lambda match: chr(int(match[1], 16)), self.task)


def marked_id(task_id: str) -> str:
    """A task id in the characters and length that every service allows in a tag."""
    text = re.sub(r"[^A-Za-z0-9_.:/+@-]", lambda match: f"={ord(match[0]):x}=", task_id)
    return text if len(text) <= _LONGEST_TASK else f"{text[: _LONGEST_TASK - 17]}+{digest(task_id, 16)}"


def digest(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]
