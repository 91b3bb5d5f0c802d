"""What every provider's lease shares: who holds it, waiting for it, and keeping it alive."""

import json
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, NamedTuple, Self

from reconciler.engine.failures import Denied
from reconciler.errors import ReconError

if TYPE_CHECKING:
    from reconciler.engine.run import Run

RENEWAL_SECONDS = 3.0
TRUSTED_SECONDS = 25.0
"""A holder writes only this long after its last renewal. A lease must outlast it, by the time a call takes."""


class Holder(NamedTuple):
    token: str
    user: str
    host: str
    pid: int
    pid_space: str
    since: str

    @classmethod
    def this_process(cls) -> Self:
        user = os.environ.get("USER") or os.environ.get("USERNAME") or "someone"
        since = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
        return cls(os.urandom(8).hex(), user, socket.gethostname(), os.getpid(), _pid_space(), since)

    @classmethod
    def from_text(cls, text: str) -> Self | None:
        try:
            fields = json.loads(text)
            return cls(*(type_(fields[name]) for name, type_ in cls.__annotations__.items()))
        except (ValueError, KeyError, TypeError):
            return None

    def text(self, **more: object) -> str:
        return json.dumps(self._asdict() | more)

    def __str__(self) -> str:
        return f"{self.user} on {self.host} (process {self.pid}, since {self.since})"

    def is_dead_here(self) -> bool:
        """Whether it was a process on this host that has ended."""
        if os.name != "posix" or self.pid <= 0 or (self.host, self.pid_space) != (socket.gethostname(), _pid_space()):
            return False
        with suppress(OSError):
            return Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()[0] == b"Z"
        try:
            os.kill(self.pid, 0)
        except (OSError, OverflowError) as error:
            return isinstance(error, ProcessLookupError)
        return False


def _pid_space() -> str:
    """Containers can share a host name without seeing each other's processes."""
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return ""


class Lease:
    """A context in which no other apply of the deployment runs. Its calls must work even once the run has stopped."""

    how_to_grant = "Grant it (`recon permissions` has it)"

    def __init__(self, run: "Run", wait: float) -> None:
        self.run, self._wait = run, wait
        self.me = Holder.this_process()
        self._renewed = 0.0
        self._lost = False
        self._ending = threading.Event()

    def try_to_take(self) -> str | None:
        """Take the lease and return None, or say who holds it."""
        raise NotImplementedError

    def renew(self) -> bool:
        """False if it is no longer ours."""
        raise NotImplementedError

    def release(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        told = None
        try:
            for _ in self.run.attempts(self._wait, longest_pause=2):
                self._renewed = time.time()
                if (holder := self.try_to_take()) is None:
                    break
                if holder != told:
                    self.run.tell(f"Waiting for the apply by {holder}.")
                told = holder
            else:
                remedy = "Try again when it has ended, or raise --lock-timeout. A dead one lapses within a minute."
                raise ReconError(f"another apply holds the lease: {holder}", remedy=remedy)
        except Denied as error:
            remedy = f"{self.how_to_grant}, or pass --no-lock if no other apply can be running."
            raise Denied(f"cannot take the lease: {error.problems[0].message}", remedy=remedy) from None
        self.run.write_guards.append(self._check)
        self._keeper = threading.Thread(target=self._keep, name="recon-lease", daemon=True)
        self._keeper.start()
        return self

    def __exit__(self, type_: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self._ending.set()
        self.run.write_guards.remove(self._check)
        if self._lost or (type_ is KeyboardInterrupt and self.run.stop_reason):
            return  # after a second Ctrl-C, writes may still be in flight
        self._keeper.join()
        try:
            self.release()
        except ReconError as failure:
            self.run.tell(f"The lease was not released, and lapses within a minute: {failure.problems[0].message}")

    def _keep(self) -> None:
        while not (self._ending.wait(RENEWAL_SECONDS) or self._lost):
            asked = time.time()
            self._check()
            with suppress(ReconError):  # the next turn tries again, until the lease is too old to trust
                if not self._lost and self.renew():
                    self._renewed = asked
                else:
                    self._lose()

    def _check(self) -> None:
        # The wall clock, because the monotonic one stands still while a laptop sleeps.
        if time.time() - self._renewed > TRUSTED_SECONDS:
            self._lose()

    def _lose(self) -> None:
        self._lost = True
        self.run.stop("the lease was lost, so another apply may be running")
