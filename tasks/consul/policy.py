import base64
import hashlib
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from reconciler.engine import Output, Unordered, compared_as, is_known, matches, model
from reconciler.targets import terraform
from reconciler.targets.consul import ConsulCloud, Item
from reconciler.targets.consul.settings import DATACENTER
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.consul.base import UUID, ConsulObject, name_to_write, warn_of_other_holders
from reconciler.tasks.consul.rules import CURRENT_SYNTAX, Rules, live_rules, rules_text, terraform_rules

MANAGEMENT = "global-management"
BUILT_IN = {
    MANAGEMENT: "00000000-0000-0000-0000-000000000001",
    "builtin/global-read-only": "00000000-0000-0000-0000-000000000002",
}


@model
class ConsulPolicy(ConsulObject):
    """A named set of ACL rules, in Consul's current syntax: `key` is one key, and `key_prefix` all under it."""

    types = (Tf("consul_acl_policy"),)
    noun = "policy"

    name: Annotated[
        str,
        matches(r"[\w-]{1,128}", "1 to 128 letters, digits, _ and -"),
        compared_as(str.lower),
        Output(),
        "Unique, whatever its case.",
    ]
    rules: Annotated[
        Rules, CURRENT_SYNTAX, Tf(None), "A list such as [{key_prefix: a/, policy: read}], HCL or JSON."
    ] = None
    datacenters: Annotated[Sequence[str] | None, Unordered, DATACENTER, "Where it holds. Empty: everywhere."] = None

    id = Output()

    def key(self) -> Hashable:
        return self.name.lower()

    @classmethod
    def from_outside(cls, text: str, attribute: str) -> str | None:
        return text.lower() if text in BUILT_IN or re.fullmatch(UUID, text) else None

    @classmethod
    def fields_of(cls, item: Item) -> dict[str, Any]:
        return {"name": item["Name"], "datacenters": item.get("Datacenters") or []}

    def inspect(self, cloud: ConsulCloud, wanted: Self | None) -> Self:
        if wanted and wanted.rules is None:
            return self
        rules = rules_of(cloud, self.raw, wanted and wanted.rules)
        if cloud.importing and isinstance(rules, str):
            cloud.run.warn(f"the rules of the policy {self.name} are left unmanaged: recon does not know their syntax")
            return self
        return self.replaced(rules=rules)

    def takes_away(self, actual: Self) -> bool:
        narrowed = self.datacenters and not (actual.datacenters and set(actual.datacenters) <= set(self.datacenters))
        return bool(narrowed) or drops_acl_write(actual.rules, self.rules)

    def check_delete(self, cloud: ConsulCloud) -> None:
        super().check_delete(cloud)
        warn_of_other_holders(cloud, self, self.id, "Policies")

    def body(self, cloud: ConsulCloud, live: Item | None) -> Mapping[str, Any]:
        return {
            "Name": name_to_write(self.name, live),
            "Rules": text_to_write(cloud, live, self.rules),
            "Datacenters": self.datacenters,
        }


def rules_of(cloud: ConsulCloud, policy: Item, expected: Any) -> Any:
    """A listing has no rules, but its hash covers them. If it fits the text that recon would write, no read is due."""
    if expected is not None and is_known(expected):
        parts = policy["Name"], policy["Description"], rules_text(expected), *(policy.get("Datacenters") or ())
        digest = hashlib.blake2b("".join(parts).encode(errors="replace"), digest_size=32).digest()
        if policy.get("Hash") == base64.b64encode(digest).decode():
            return expected
    return live_rules(cloud.in_full("policy", policy["ID"])["Rules"])


def text_to_write(cloud: ConsulCloud, live: Item | None, rules: Any) -> str:
    """Rules that are unmanaged would be erased if they were not sent back."""
    return str(cloud.in_full("policy", live["ID"])["Rules"]) if live and rules is None else rules_text(rules or ())


def drops_acl_write(before: Any, after: Any) -> bool:
    if after is None or {"acl": "write"} in after:
        return False
    return isinstance(before, str) or {"acl": "write"} in (before or ()) or {"acl": "deny"} in after


@terraform.render.register
def _(policy: ConsulPolicy, module: Terraform) -> Iterator[Block]:
    yield Block.of(policy, rules=terraform_rules(policy.rules))  # type: ignore[arg-type]


@terraform.lookup.register
def _(policy: ConsulPolicy, module: Terraform) -> Block:
    return Block("consul_acl_policy", {"name": policy.name})
