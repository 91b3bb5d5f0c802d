"""What roles and tokens share: the policies and identities that they hold."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from reconciler.engine import Changes, Link, Model, Problem, To, Unordered, matches, model
from reconciler.engine.compare import as_json, same
from reconciler.engine.model import plain
from reconciler.targets.consul import ConsulCloud, Item
from reconciler.targets.consul.settings import DATACENTER
from reconciler.tasks.consul.base import UUID, ConsulObject
from reconciler.tasks.consul.policy import BUILT_IN, MANAGEMENT, ConsulPolicy

_IDENTITY = matches(r"[a-z0-9]([a-z0-9_-]{0,254}[a-z0-9])?", "lower-case letters and digits, with _ and - inside")


@model
class ServiceIdentity(Model):
    """The rights that a service and its sidecar need."""

    service_name: Annotated[str, _IDENTITY, "The service."]
    datacenters: Annotated[Sequence[str], Unordered, DATACENTER, "Where it holds. Empty: everywhere."] = ()


@model
class NodeIdentity(Model):
    """The rights that an agent needs."""

    node_name: Annotated[str, _IDENTITY, "The node."]
    datacenter: Annotated[str, DATACENTER, "Where it holds."]


def link_items(links: Sequence[Link] | None) -> list[Item] | None:
    return None if links is None else [{"ID" if re.fullmatch(UUID, str(link)) else "Name": link} for link in links]


@model
class Grantee(ConsulObject):
    policies: Annotated[
        Sequence[Link] | None,
        To(ConsulPolicy, "name"),
        Unordered,
        "ConsulPolicy tasks, the ids of other policies, or global-management.",
    ] = None
    service_identities: Annotated[Sequence[ServiceIdentity] | None, Unordered, "The services that it may act as."] = (
        None
    )
    node_identities: Annotated[
        Sequence[NodeIdentity] | None, Unordered, "The nodes that it may act as. Needs Consul 1.8.1."
    ] = None

    def validate(self) -> Iterator[Problem]:
        """Consul would merge repeats, and the plan would never come out empty."""
        services = [each.service_name for each in self.service_identities or ()]
        nodes = [f"{each.node_name} in {each.datacenter}" for each in self.node_identities or ()]
        for field, names in (("service_identities", services), ("node_identities", nodes)):
            yield from (Problem(f"lists {name} twice", path=(field,)) for name, n in Counter(names).items() if n > 1)

    @classmethod
    def fields_of(cls, item: Item) -> dict[str, Any]:
        return {
            "policies": [link["Name"] for link in item.get("Policies") or ()],
            "service_identities": [
                ServiceIdentity(service_name=each["ServiceName"], datacenters=each.get("Datacenters") or [])
                for each in item.get("ServiceIdentities") or ()
            ],
            "node_identities": [
                NodeIdentity(node_name=each["NodeName"], datacenter=each["Datacenter"])
                for each in item.get("NodeIdentities") or ()
            ],
        }

    def body(self, cloud: ConsulCloud, live: Item | None) -> Mapping[str, Any]:
        services, nodes = self.service_identities, self.node_identities
        return {
            "Policies": link_items(self.policies),
            "ServiceIdentities": services
            and [{"ServiceName": each.service_name, "Datacenters": each.datacenters} for each in services],
            "NodeIdentities": nodes and [{"NodeName": each.node_name, "Datacenter": each.datacenter} for each in nodes],
        }

    def inspect(self, cloud: ConsulCloud, wanted: Self | None) -> Self:
        """Links are given as the task gives them: by id, or by name."""
        links = {}
        for field, declared in wanted.set_fields() if wanted else ():
            if field.link:
                links[field.name] = [
                    link["ID"] if link["ID"] in declared else link["Name"]
                    for link in self.raw.get(field.name.title()) or ()
                ]
        return self.replaced(**links)

    def _held(self) -> Iterator[tuple[str, Any]]:
        return ((field.name, value) for field, value in self.set_fields() if Unordered in field.flags)

    def takes_away(self, actual: Self) -> bool:
        fields = self.fields()
        return not all(
            any(same(fields[name], [kept], [held]) for kept in declared)
            for name, declared in self._held()
            for held in getattr(actual, name)
        )

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        for name, declared in self._held():
            before = plain(getattr(actual, name, []))
            for gained in (each for each in plain(declared) if name in changes and each not in before):
                if name == "policies" and gained in (MANAGEMENT, BUILT_IN[MANAGEMENT]):
                    yield f"{MANAGEMENT} allows everything"
                elif actual:
                    yield f"gains {gained if isinstance(gained, str) else as_json(gained)} in {name}"
