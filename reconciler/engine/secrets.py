"""Keeps known secrets out of everything that is shown."""

import base64
import json
import re
import threading
from urllib.parse import quote, quote_plus

from reconciler.errors import Problem

HIDDEN = "(secret)"
_SHORTEST = 4  # anything shorter would be found in ordinary words, and its place there would give it away

_forms: set[str] = set()
_pattern: re.Pattern[str] | None = None
_lock = threading.Lock()


def remember(secret: str) -> None:
    """From now on, `redact` hides this text, also as URLs, JSON, Python and base64 write it."""
    global _pattern
    if len(secret) >= _SHORTEST and secret not in _forms:
        data = secret.encode(errors="replace")
        forms = secret, quote(data, ""), quote_plus(data), json.dumps(secret)[1:-1], repr(secret)[1:-1]
        with _lock:
            _forms.update(forms, [base64.b64encode(data).decode()])
            _pattern = None


def redact(text: str) -> str:
    global _pattern
    if not _forms:
        return text
    with _lock:
        pattern = _pattern = _pattern or re.compile("|".join(map(re.escape, sorted(_forms, key=len, reverse=True))))
    return pattern.sub(HIDDEN, text) if pattern.search(text) else text


def redacted(problem: Problem) -> Problem:
    return problem._replace(message=redact(problem.message), remedy=redact(problem.remedy))
