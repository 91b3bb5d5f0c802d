"""A loopback proxy that records calls, and makes a local server behave like a distant, unreliable one.

Calls are named as `Request.name` says, and patterns are fnmatch patterns over those names. On its own, from tests/:

    python -m support.wire http://127.0.0.1:PORT --latency 0.05

prints its URL, then the name of each call.
"""

import argparse
import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http.client import HTTPConnection
from urllib.parse import urlsplit

from support.messages import Reply, without_framing
from support.paging import Pager
from support.server import Server

ALWAYS = math.inf


@dataclass
class _Script:
    pattern: str
    answer: Callable
    times: float
    skip: int


class Wire:
    def __init__(self, upstream, tls=None):
        self._upstream_port = urlsplit(upstream).port
        self._idle = deque()
        self._lock = threading.Condition()
        self._in_flight = 0
        self.reset()
        self._server = Server(self._answer, tls)
        self.url = self._server.url
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        while self._idle:
            self._idle.pop().close()

    def reset(self):
        """Clear the record and every fault."""
        self.latency = 0.0  # seconds added to each call
        self.page_size = None  # the most items in a page of any IAM listing
        self._pager = Pager()
        self._scripts = []
        self._buckets = {}
        self._write_count = 0
        self.cancel_write_hooks()
        self.throttle(None)
        self.unreliable()
        self.clear()

    def clear(self):
        """Clear the record, and keep the faults."""
        self.requests = []  # refused ones too
        self.faults = []  # the names of the calls that met one
        self.peak_concurrency = 0

    @property
    def calls(self):
        return [request.name for request in self.requests]

    @property
    def writes(self):
        return [request.name for request in self.requests if request.is_write]

    def count(self, pattern):
        return sum(fnmatchcase(name, pattern) for name in self.calls)

    def settle(self):
        """Wait for calls in flight, such as those of a killed client."""
        with self._lock:
            assert self._lock.wait_for(lambda: not self._in_flight, 30), "a call is stuck in the proxy"

    def throttle(self, rate, service="*"):
        """Allow each matching service `rate` calls a second, after a burst of as many."""
        self._rate, self._throttled_services = rate, service

    def unreliable(self, fail=0.0, lose=0.0, seed=0):
        """Answer a share of all calls with 503, and lose the replies to a share of the writes."""
        self._fail_share, self._lose_share, self._dice = fail, lose, random.Random(seed)

    def intercept(self, pattern, answer, times=1, skip=0):
        """Have `answer(request, forward)` give the Reply (None hangs up) to the next matching calls."""
        self._scripts.append(_Script(pattern, answer, times, skip))

    def deny(self, *patterns):
        for pattern in patterns:
            self.intercept(pattern, lambda request, _: request.denied(), ALWAYS)

    def fail(self, pattern, code, message=None, status=400, times=1, skip=0):
        self.intercept(pattern, lambda request, _: request.error(code, message, status), times, skip)

    def reply(self, pattern, body, status=200, headers=None, times=1, skip=0):
        reply = Reply(status, body.encode() if isinstance(body, str) else body, headers or {})
        self.intercept(pattern, lambda *_: reply, times, skip)

    def lose(self, pattern, times=1, skip=0):
        """The next matching calls take effect, then lose their connection."""
        self.intercept(pattern, _lose_reply, times, skip)

    def at_write(self, number, callback, *, after=False, drop=False):
        """Run `callback()` before or after the Nth write from now (1 is the next) takes effect.

        With `drop` the call goes no further: it never arrives, or its reply is lost.
        """
        self._write_hooks[self._write_count + number] = callback, after, drop

    def cancel_write_hooks(self):
        self._write_hooks = {}

    def _answer(self, request):
        with self._lock:
            self.requests.append(request)
            self._write_count += request.is_write
            hook = self._write_hooks.pop(self._write_count, None)
            fault = self._scripted(request) or self._chance(request)
            if fault:
                self.faults.append(request.name)
            self._in_flight += 1
            self.peak_concurrency = max(self.peak_concurrency, self._in_flight)
        try:
            if self.latency:
                time.sleep(self.latency)
            callback, after, drop = hook or (None, False, False)
            if callback and not after:
                callback()
                if drop:
                    return None
            reply = fault(request, self._forward) if fault else self._forward(request)
            if callback and after:
                callback()
            return None if drop else reply
        finally:
            with self._lock:
                self._in_flight -= 1
                self._lock.notify_all()

    def _scripted(self, request):
        for script in self._scripts:
            if script.times and fnmatchcase(request.name, script.pattern):
                if script.skip:
                    script.skip -= 1
                    continue
                script.times -= 1
                return script.answer
        return None

    def _chance(self, request):
        if self._rate and fnmatchcase(request.service, self._throttled_services) and self._over_rate(request.service):
            return lambda *_: request.throttled()
        if self._dice.random() < self._fail_share:
            return lambda *_: request.error("ServiceUnavailable", status=503)
        if request.is_write and self._dice.random() < self._lose_share:
            return _lose_reply
        return None

    def _over_rate(self, service):
        now, burst = time.monotonic(), max(self._rate, 1)
        allowance, since = self._buckets.get(service, (burst, now))
        allowance = min(burst, allowance + (now - since) * self._rate)
        self._buckets[service] = (allowance if allowance < 1 else allowance - 1), now
        return allowance < 1

    def _forward(self, request):
        if self._pager.handles(request, self.page_size):
            return self._pager.page(request, self.page_size, self._send)
        return self._send(request)

    def _send(self, request):
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = HTTPConnection("127.0.0.1", self._upstream_port)
        headers = without_framing(request.headers.items())
        connection.request(request.method, request.path, request.body or None, headers)
        response = connection.getresponse()
        length = response.getheader("Content-Length") if request.method == "HEAD" else None
        reply = Reply(response.status, response.read(), without_framing(response.getheaders()), length)
        self._idle.append(connection)
        return reply


def _lose_reply(request, forward):
    forward(request)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("upstream", help="the URL of a server on 127.0.0.1")
    parser.add_argument("--latency", type=float, default=0, help="seconds added to each call")
    parser.add_argument("--rate", type=float, help="calls a second for each service")
    parser.add_argument("--fail", type=float, default=0, help="share of calls answered 503")
    parser.add_argument("--lose", type=float, default=0, help="share of writes whose reply is lost")
    options = parser.parse_args()
    wire = Wire(options.upstream)
    wire.latency = options.latency
    wire.throttle(options.rate)
    wire.unreliable(options.fail, options.lose)
    print(wire.url, flush=True)
    printed = 0
    while True:
        time.sleep(0.1)
        for request in wire.requests[printed:]:
            print(request.name, flush=True)
            printed += 1


if __name__ == "__main__":
    main()
