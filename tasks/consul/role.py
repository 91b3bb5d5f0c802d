import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Annotated, Any

from reconciler.engine import Output, compared_as, matches, model
from reconciler.targets import terraform
from reconciler.targets.consul import ConsulCloud, Item
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.consul.base import UUID, name_to_write, warn_of_other_holders
from reconciler.tasks.consul.grants import Grantee
from reconciler.tasks.consul.policy import BUILT_IN, ConsulPolicy


@model
class ConsulRole(Grantee):
    """A named set of policies and identities, for tokens to share."""

    types = (Tf("consul_acl_role"),)
    noun = "role"

    name: Annotated[
        str,
        matches(r"[\w-]{1,256}", "1 to 256 letters, digits, _ and -"),
        compared_as(str.lower),
        Output(),
        "Unique, whatever its case.",
    ]

    id = Output()

    def key(self) -> Hashable:
        return self.name.lower()

    @classmethod
    def from_outside(cls, text: str, attribute: str) -> str | None:
        return text.lower() if re.fullmatch(UUID, text) else None

    @classmethod
    def fields_of(cls, item: Item) -> dict[str, Any]:
        return super().fields_of(item) | {"name": item["Name"]}

    def body(self, cloud: ConsulCloud, live: Item | None) -> Mapping[str, Any]:
        return {**super().body(cloud, live), "Name": name_to_write(self.name, live)}

    def check_delete(self, cloud: ConsulCloud) -> None:
        super().check_delete(cloud)
        warn_of_other_holders(cloud, self, self.id, "Roles")


@terraform.render.register
def _(role: ConsulRole, module: Terraform) -> Iterator[Block]:
    """The provider knows a role's policies by id, and a token's by name."""
    live = module.live.get(role.task_id)
    ids = BUILT_IN | {link["Name"]: link["ID"] for link in (live and live.raw.get("Policies")) or ()}

    def by_id(link: Any) -> str:
        policy = module.graph.linked(link, ConsulPolicy)
        return policy.id if policy else ids.get(link, link)

    yield Block.of(role, policies=role.policies and list(map(by_id, role.policies)))


@terraform.lookup.register
def _(role: ConsulRole, module: Terraform) -> Block:
    return Block("consul_acl_role", {"name": role.name})
