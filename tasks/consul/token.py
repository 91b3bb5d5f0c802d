import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from reconciler.engine import Action, Default, Immutable, Link, Output, Outputs, Problem, To, Unordered, model
from reconciler.errors import raise_any
from reconciler.targets import terraform
from reconciler.targets.consul import ConsulCloud, Item
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.consul import identity
from reconciler.tasks.consul.base import UUID
from reconciler.tasks.consul.grants import Grantee, link_items
from reconciler.tasks.consul.identity import ChosenSecret, ExistingId
from reconciler.tasks.consul.role import ConsulRole


@model
class ConsulToken(Grantee):
    """A token that holds policies, roles and identities. Consul gives tokens no name, so its mark keeps that."""

    types = (Tf("consul_acl_token"),)
    noun = "token"

    roles: Annotated[
        Sequence[Link] | None, To(ConsulRole, "name"), Unordered, "ConsulRole tasks, or the ids of other roles."
    ] = None
    local: Annotated[bool | None, Immutable, Default(False), "Valid in this datacenter only, and not replicated."] = (
        None
    )
    secret_id: ChosenSecret = None
    existing_id: ExistingId = None

    id = Output()
    secret = identity.secret_output()

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.local and any(each.datacenters for each in self.service_identities or ()):
            yield Problem("cannot name datacenters in a local token", path=("service_identities",))

    @classmethod
    def fields_of(cls, item: Item) -> dict[str, Any]:
        roles = [link["Name"] for link in item.get("Roles") or ()]
        return super().fields_of(item) | {"name": identity.token_name(item), "roles": roles, "local": item["Local"]}

    def built_in(self) -> str:
        if self.raw.get("AuthMethod"):
            return "a login made it"
        is_legacy = self.raw.get("Legacy") or self.raw.get("Rules")
        return super().built_in() or ("it is a legacy token, which only an ACL task takes over" if is_legacy else "")

    def made_elsewhere(self, cloud: ConsulCloud) -> str:
        if self.mark:
            return ""
        if self.raw.get("ExpirationTime"):
            return "it expires"
        return "recon is running with it" if self.id == cloud.provider.caller() else ""

    def key(self) -> Any:
        """The token of an ACL may have the same name."""
        return (self.mark.kind if self.outputs and self.mark else type(self).__name__), self.name

    def find(self, cloud: ConsulCloud) -> Self | None:
        named = identity.by_mark_or_name(cloud, self, self.existing_id or self.secret_id)
        item, secret = identity.find_token(cloud, self, self.existing_id, self.secret_id, named.raw if named else None)
        if not item:
            return None
        found = self.from_item(item).inspect(cloud, self)
        return found.replaced(secret_id=secret, outputs=identity.token_outputs(cloud, self, item, secret))

    @classmethod
    def review(cls, cloud: ConsulCloud, actions: Sequence[Action]) -> Iterable[Problem]:
        return *super().review(cloud, actions), *identity.shared_secrets(actions, "secret_id")

    def body(self, cloud: ConsulCloud, live: Item | None) -> Mapping[str, Any]:
        new = {} if live else {"AccessorID": identity.new_accessor(cloud, self), "SecretID": self.secret_id}
        return {**super().body(cloud, live), "Roles": link_items(self.roles), "Local": self.local, **new}

    def outputs_of(self, cloud: ConsulCloud, item: Item) -> Outputs:
        return identity.token_outputs(cloud, self, item, self.secret_id)


@terraform.render.register
def _(token: ConsulToken, module: Terraform) -> Iterator[Block]:
    remedy = "Declare it by name with `lifecycle: ExistsAndValidates`, and list that task."
    raise_any(
        Problem("Terraform links a token by name, and not by id", remedy, (field,))
        for field in ("policies", "roles")
        if any(re.fullmatch(UUID, link) for link in getattr(token, field) or ())
    )
    yield Block.of(token)


@terraform.lookup.register
def _(token: ConsulToken, module: Terraform) -> Block | None:
    return Block("consul_acl_token", {"accessor_id": token.existing_id}) if token.existing_id else None
