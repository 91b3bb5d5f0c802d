"""Spaces out the calls to one service, once it has shown that it has a limit."""

import threading
import time
from collections import deque
from collections.abc import Callable

_FIRST_GUESS = 10.0
_SLOWEST = 0.5


class Pacer:
    def __init__(self, sleep: Callable[[float], None]) -> None:
        self._sleep = sleep
        self._rate = 0.0  # calls a second; 0 until the first throttling
        self._next_turn = self._last_cut = 0.0
        self._recent: deque[float] = deque(maxlen=1000)
        self._queue = threading.Lock()

    def wait_turn(self) -> float:
        """Returns when the turn began, for `throttled`."""
        if self._rate:
            with self._queue:
                self._sleep(max(self._next_turn - time.monotonic(), 0))
                self._next_turn = time.monotonic() + 1 / self._rate
        return time.monotonic()

    def accepted(self) -> None:
        self._recent.append(time.monotonic())
        self._rate *= 1.02

    def throttled(self, sent: float) -> None:
        if sent > self._last_cut:  # calls that were already in flight say nothing about the new rate
            now = self._last_cut = time.monotonic()
            measured = max(sum(now - moment < 1 for moment in list(self._recent)), _FIRST_GUESS)
            self._rate = max(min(self._rate, measured * 1.5) * 0.85, _SLOWEST) if self._rate else measured
