"""The lease as a key that a Consul session holds. When the session ends, Consul deletes the key."""

import base64
import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from reconciler.engine.lease import Holder, Lease
from reconciler.targets.consul.client import Client
from reconciler.targets.consul.replies import NotFound

if TYPE_CHECKING:
    from reconciler.targets.consul.provider import ConsulProvider

TTL = "29s"  # longer than a holder trusts a renewal; Consul ends a session after twice this


class SessionLease(Lease):
    def __init__(self, provider: "ConsulProvider", wait: float) -> None:
        super().__init__(provider.run, wait)
        self._client = Client(provider.run, provider.connection, timeout=10, stoppable=False)
        self._key = f"recon/{provider.run.graph.spec.name}/lease"
        self._session = ""
        needed = f'key "{self._key}" {{ policy = "write" }} and session_prefix "" {{ policy = "write" }}'
        self.how_to_grant = f"Give the token {needed}"

    def try_to_take(self) -> str | None:
        current = self._current()
        if session := current.get("Session"):
            holder = _holder(current)
            if not (holder and holder.is_dead_here()):
                return str(holder or f"the Consul session {session}")
            self._client.put(f"session/destroy/{session}")
        # With Consul's default delay, nobody could take the key for 15 s after each apply.
        request = {"Name": self._key, "TTL": TTL, "Behavior": "delete", "LockDelay": "0s"}
        self._session = self._client.put("session/create", request)["ID"]
        taken = False
        try:
            taken = self._client.put(f"kv/{self._key}", json.loads(self.me.text()), acquire=self._session)
        finally:
            if not taken:
                self.release()
        return None if taken else str(_holder(self._current()) or "an apply that has just begun")

    def renew(self) -> bool:
        with suppress(NotFound):
            self._client.put(f"session/renew/{self._session}")
            return self._current().get("Session") == self._session
        return False

    def release(self) -> None:
        self._client.put(f"session/destroy/{self._session}")

    def _current(self) -> dict[str, Any]:
        with suppress(NotFound):
            return dict(self._client.get(f"kv/{self._key}")[0])
        return {}


def _holder(entry: dict[str, Any]) -> Holder | None:
    return Holder.from_text(base64.b64decode(entry.get("Value") or "").decode(errors="replace"))
