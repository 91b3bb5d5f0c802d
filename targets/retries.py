"""When a call is tried again, and when it is given up."""

import logging
import random
import time
from collections.abc import Callable

from reconciler.engine.secrets import redact
from reconciler.errors import ReconError

log = logging.getLogger("reconciler")

THROTTLED_SECONDS = 600
FAULT_SECONDS = 30
QUIET_SECONDS = 5


class Retries:
    """The tries of one call. Each sort of setback has a deadline of its own."""

    def __init__(self, sleep: Callable[[float], None], tell: Callable[[str], None]) -> None:
        self._sleep, self._tell = sleep, tell
        self._first_failure: dict[float, float] = {}
        self._pause, self._told = 0.05, False

    def pause_or_raise(self, error: ReconError, seconds: float) -> None:
        """`seconds` is how long this sort of setback may take to pass."""
        now = time.monotonic()
        if (waited := now - self._first_failure.setdefault(seconds, now)) >= seconds:
            raise error
        message = error.problems[0].message
        if waited >= QUIET_SECONDS and not self._told:
            self._told = True
            self._tell(f"{message}; trying again for up to {seconds:.0f} s")
        log.debug("trying again: %s", redact(message))
        self._sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(self._pause * 2, 4)
