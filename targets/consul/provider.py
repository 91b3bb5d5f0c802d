"""The connection, and the listings that all kinds share."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reconciler.engine import Graph, ReconError, is_known, secrets
from reconciler.engine.cloud import Cloud, Memo, Provider
from reconciler.engine.run import Run
from reconciler.targets.consul.replies import NotFound, UnknownToken
from reconciler.targets.consul.settings import Connection, ConsulSettings

if TYPE_CHECKING:
    from reconciler.targets.consul.client import Client

Item = dict[str, Any]
"""A policy, a role or a token, as Consul's API has it."""

ACCESSOR_SECONDS = 5
_PLURALS = {"policy": "policies", "role": "roles", "token": "tokens"}


class ConsulProvider(Provider):
    name = "consul"
    settings: ConsulSettings | None

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._once = Memo()

    @classmethod
    @contextmanager
    def sandbox(cls, graph: Graph) -> Iterator[Mapping[str, Any]]:
        from reconciler.targets.consul.sandbox import sandbox_agent

        settings = graph.spec.settings.get(cls.name) or ConsulSettings()
        with sandbox_agent(settings.datacenter) as pointing_there:
            yield {"consul": pointing_there}

    @property
    def connection(self) -> Connection:
        def connect() -> Connection:
            settings = self.run.resolve(self.settings or ConsulSettings())
            if not is_known(settings):
                raise ReconError("the consul section needs a secret that has no value", remedy="Pass it with --var.")
            origin = self.run.graph.spec.origins.get((self.name,))
            connection: Connection = settings.connection(origin.folder if origin else Path())
            secrets.remember(connection.token)
            secrets.remember(connection.basic_auth)
            return connection

        return self._once("connection", connect)

    @property
    def client(self) -> "Client":
        from reconciler.targets.consul.client import Client

        return self._once("client", lambda: Client(self.run, self.connection))

    def cloud(self, region: str | None) -> "ConsulCloud":
        return ConsulCloud(self, region)

    def place(self) -> str:
        """Not the address, which differs from one machine's agent to the next."""
        return " ".join(["Consul", *(f"{name}={value}" for name, value in self.connection.query.items())])

    def lease(self, wait: float) -> AbstractContextManager[object]:
        from reconciler.targets.consul.lease import SessionLease

        return SessionLease(self, wait)

    def check(self) -> None:
        self.caller()

    def caller(self) -> str:
        """The accessor of the token that this run uses; empty where it has none."""

        def ask() -> str:
            try:
                return str(self.client.get("acl/token/self")["AccessorID"])
            except NotFound:
                message = f"{self.connection.url} does not answer as Consul 1.4 or later does"
                raise ReconError(message, remedy="Check CONSUL_HTTP_ADDR or the manifest's consul section.") from None
            except UnknownToken:
                if self.connection.token:
                    raise
                return ""

        return self._once("caller", ask)


class ConsulCloud(Cloud):
    provider: ConsulProvider

    @property
    def client(self) -> "Client":
        return self.provider.client

    def listing(self, noun: str) -> Mapping[str, Item]:
        """Everything of one sort, by id. Only these say what exists: a read cannot tell that from a bad token."""

        def read() -> dict[str, Item]:
            return {id_of(item): item for item in self._listed(noun) if id_of(item)}

        return self.shared(("by id", noun), read)

    def _listed(self, noun: str) -> list[Item]:
        """Consul gives a new legacy token its accessor in the background, so that is waited for."""

        def read() -> list[Item]:
            for _ in self.run.attempts(ACCESSOR_SECONDS, longest_pause=1):
                items = self.client.get(path) or ()
                if all(map(id_of, items)):
                    break
            return list(map(_without_secret, items))  # since 1.10, everyone's secret is in the list

        path = f"acl/{_PLURALS[noun]}"
        return self.shared(path, read)

    def require_accessor(self, description: str) -> None:
        """A token that `listing` cannot hold is still not absent."""
        waiting = self.shared(
            "no accessor", lambda: {item.get("Description") for item in self._listed("token") if not id_of(item)}
        )
        if description in waiting:
            raise _no_accessor()

    def in_full(self, noun: str, id_: str) -> Item:
        """What a listing leaves out: a policy's rules, a token's secret."""
        try:
            item: Item = self.client.get(f"acl/{noun}/{id_}")
        except (NotFound, UnknownToken):
            message = f"Consul at {self.provider.connection.url} listed the {noun} {id_}, and now does not show it"
            raise ReconError(message, remedy="It was just deleted, or the token was revoked. Run again.") from None
        return item

    def token_with_secret(self, secret: str) -> Item | None:
        """The token describes itself, so this needs no right to read secrets."""
        try:
            item: Item = self.client.get("acl/token/self", token=secret)
        except (NotFound, UnknownToken):
            return None
        if not item.get("AccessorID"):
            raise _no_accessor()
        return _without_secret(item)


def id_of(item: Item) -> str:
    return str(item.get("ID") or item.get("AccessorID") or "")


def _without_secret(item: Item) -> Item:
    return {name: value for name, value in item.items() if name != "SecretID"}


def _no_accessor() -> ReconError:
    return ReconError("is a legacy token to which Consul has yet to give an accessor", remedy="Run again.")
