"""The mark as the end of a description. This is a storage format:

Serves the shop [recon:owner=shop task=ConsulRole/web target=aws protect=true]
"""

import re

from reconciler.engine.marks import Mark

_MARK = re.compile(r" ?\[recon:owner=([^\s\[\]]+) task=([^\s\[\]]+) target=([^\s\[\]]+)( protect=true)?\]")


def with_mark(text: str | None, mark: Mark | None) -> str:
    if mark is None:
        return text or ""
    written = f"[recon:owner={mark.owner} task={mark.task} target={mark.target}{' protect=true' * mark.protect}]"
    return f"{text} {written}" if text else written


def split_mark(description: str) -> tuple[str, Mark | None]:
    """The user's text, and the mark. Only the last one counts, so no text can pass for it."""
    if not (found := list(_MARK.finditer(description))):
        return description, None
    last = found[-1]
    return description[: last.start()] + description[last.end() :], Mark(last[1], last[2], last[3], bool(last[4]))
