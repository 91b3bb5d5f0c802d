"""Calls to Consul's HTTP API, and the rules for retrying them."""

import json
import logging
import re
import ssl
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

import urllib3
from urllib3 import exceptions as http_errors

from reconciler.engine.failures import Denied, Unclear
from reconciler.engine.run import Run
from reconciler.errors import ReconError
from reconciler.targets.consul.replies import NotFound, UnknownToken
from reconciler.targets.consul.settings import Connection
from reconciler.targets.pacer import Pacer
from reconciler.targets.retries import FAULT_SECONDS, THROTTLED_SECONDS, Retries
from reconciler.targets.tls import loading_once

log = logging.getLogger("reconciler.consul")

_CONNECTIONS = 48  # an agent allows one client 100 or 200
_UNREACHABLE_SECONDS = 1
# Consul answers most bad requests with 500, as it does a lost leader. Only the text tells them apart.
_PERMANENT = re.compile(
    r"invalid|already (exists|in use)|no such acl|cannot (find|toggle|change|specify|upgrade)|failed to parse"
    r"|immutable|not permitted|not a valid uuid|is disabled|are disabled|no path to datacenter|too large",
    re.IGNORECASE,
)


class Client:
    """Raises only ReconError. Every write is safe to repeat, as Consul refuses a name or an accessor twice."""

    def __init__(self, run: Run, connection: Connection, timeout: float = 30, stoppable: bool = True) -> None:
        self._connection, self._tell = connection, run.tell
        self._sleep: Callable[[float], None] = run.sleep if stoppable else time.sleep
        self._before_write: Callable[[], None] = run.before_write if stoppable else lambda: None
        self._where = f"Consul at {connection.url}"
        self._pacer = Pacer(self._sleep)
        self._reached = False
        self._headers = urllib3.make_headers(basic_auth=connection.basic_auth or None, user_agent="recon")
        limits = urllib3.Timeout(connect=5, read=timeout)
        tls = dict(connection.tls)
        if tls.get("cert_reqs") == "CERT_REQUIRED" and not (tls["ca_certs"] or tls["ca_cert_dir"]):
            tls["ssl_context"] = loading_once(ssl.create_default_context())  # the system's CAs are slow to load
        self._http = urllib3.PoolManager(maxsize=_CONNECTIONS, block=True, retries=False, timeout=limits, **tls)
        self._http.pools.dispose_func = lambda pool: pool.close()  # an error's traceback may still hold one
        run.closers.append(self._http.clear)

    def get(self, path: str, token: str | None = None) -> Any:
        return self.call("GET", path, token=token)

    def put(self, path: str, body: object = None, **query: str) -> Any:
        return self.call("PUT", path, body, None, **query)

    def delete(self, path: str) -> None:
        try:
            self.call("DELETE", path)
        except NotFound:
            return

    def call(self, method: str, path: str, body: object = None, token: str | None = None, **query: str) -> Any:
        action, writing = f"{method} /v1/{path}", method != "GET"
        url = f"{self._connection.url}/v1/{path}?{urlencode({**self._connection.query, **query})}".rstrip("?")
        token = token or self._connection.token
        headers = self._headers | ({"X-Consul-Token": token} if token else {})
        retries, may_have_happened = Retries(self._sleep, self._tell), False
        while True:
            sent = self._pacer.wait_turn()
            self._before_write() if writing else self._sleep(0)
            try:
                reply = self._http.request(method, url, json=body, headers=headers, redirect=False)
            except (http_errors.HTTPError, OSError) as caught:
                error, seconds = self._unanswered(action, caught), self._patience(caught)
                may_have_happened |= writing
            else:
                self._reached = True
                if reply.status == 200:
                    self._pacer.accepted()
                    log.debug("%s took %.0f ms", action, (time.monotonic() - sent) * 1000)
                    return self._decoded(action, reply.data)
                said = " ".join(reply.data[:2000].decode(errors="replace").split())
                error, seconds = self._refusal(action, reply.status, said, bool(token)), 0
                if reply.status == 429 or "rate limit exceeded" in said:
                    self._pacer.throttled(sent)
                    seconds = THROTTLED_SECONDS
                elif reply.status in (502, 503, 504) or (reply.status == 500 and not _PERMANENT.search(said)):
                    seconds = 0 if isinstance(error, Denied | UnknownToken) else FAULT_SECONDS
                    may_have_happened |= writing
                elif may_have_happened and "already" in said:
                    raise Unclear(f"{action} clashed, perhaps with its own first try")
            retries.pause_or_raise(error, seconds)

    def _decoded(self, action: str, data: bytes) -> Any:
        try:
            return json.loads(data)
        except ValueError:
            pass  # not chained: the error would hold the reply, and the reply a secret
        raise ReconError(f"{self._where} did not answer {action} with JSON", remedy="Check the address.")

    def _patience(self, caught: Exception) -> float:
        if self._reached:
            return FAULT_SECONDS
        return 0 if isinstance(caught, http_errors.SSLError) else _UNREACHABLE_SECONDS

    def _unanswered(self, action: str, caught: Exception) -> ReconError:
        cause = caught.__cause__ or caught
        if isinstance(caught, http_errors.SSLError) or "SSL" in repr(caught):
            remedy = "Check the scheme, the CA (CONSUL_CACERT) and the client certificate (CONSUL_CLIENT_CERT)."
            return ReconError(f"TLS with {self._where} failed: {cause}", remedy=remedy)
        if self._reached:
            return ReconError(f"{self._where} did not answer {action}: {cause}")
        remedy = "Check CONSUL_HTTP_ADDR or the manifest's consul section; or try --sandbox."
        return ReconError(f"cannot reach {self._where}: {cause}", remedy=remedy)

    def _refusal(self, action: str, status: int, said: str, has_token: bool) -> ReconError:
        set_token = "Set CONSUL_HTTP_TOKEN, or `token` in the manifest's consul section."
        if status == 404:
            return NotFound(f"{self._where} has nothing for {action}: {said or status}")
        if "ACL not found" in said:
            return UnknownToken(f"{self._where} refused the token: {said}", remedy=set_token)
        if "ACL support disabled" in said:
            return ReconError(f"{self._where} has ACLs turned off", remedy="Set acl.enabled in the agents' settings.")
        if status == 403 or "Permission denied" in said:
            needs = 'The token needs acl = "read" to plan, and acl = "write" to apply.'
            return Denied(f"{self._where} denied {action}: {said}", remedy=needs if has_token else set_token)
        return ReconError(f"{self._where} answered {action} with {status}: {said}")
