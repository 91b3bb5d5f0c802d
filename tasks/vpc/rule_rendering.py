"""Groups and rules in the file targets, which disagree on the default egress.

Terraform always removes it. CloudFormation keeps it unless the group has some other egress rule.
"""

from collections.abc import Iterator
from typing import Any

from reconciler.engine.references import escape, map_texts
from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import CloudFormation, Resource
from reconciler.targets.terraform import Block, Terraform
from reconciler.tasks.vpc.rules import ALLOW_ALL, ICMP, NOWHERE, WITH_PORTS, Permission, direction, tags_of
from reconciler.tasks.vpc.security_group import SecurityGroup
from reconciler.tasks.vpc.security_group_rule import SecurityGroupRule

_TF_PEERS = {
    "ipv4": "cidr_ipv4",
    "ipv6": "cidr_ipv6",
    "group": "referenced_security_group_id",
    "prefix_list": "prefix_list_id",
}
_CFN_PEERS = {"ipv4": "CidrIp", "ipv6": "CidrIpv6", "group": "{}SecurityGroupId", "prefix_list": "{}PrefixListId"}


def _block(group: object, permission: Permission, description: str | None, item: Any, suffix: str = "") -> Block:
    body = {
        "security_group_id": group,
        "ip_protocol": permission.ip_protocol,
        "from_port": permission.ports.get("FromPort"),
        "to_port": permission.ports.get("ToPort"),
        _TF_PEERS[permission.peer_kind]: permission.peer,
        "description": description or None,
        "tags": map_texts(tags_of(item or {}), escape) or None,  # a rule that is taken over keeps them
    }
    type_ = f"aws_vpc_security_group_{direction(permission.egress)}_rule"
    return Block(type_, body, suffix, lambda _: item and item["SecurityGroupRuleId"])


@terraform.render.register
def _rule_blocks(rule: SecurityGroupRule, module: Terraform) -> Iterator[Block]:
    declared: Any = module.graph.tasks[rule.task_id]  # a live rule's peer or ports must not fill in for unset ones
    live = module.live.get(rule.task_id)
    items = [item for each, item in live.raw.items() if each.egress == bool(declared.egress)] if live else []
    yield _block(rule.security_group, declared.permission, rule.description, items[-1] if items else None)


@terraform.render.register
def _group_blocks(group: SecurityGroup, module: Terraform) -> Iterator[Block]:
    yield Block.of(group)
    declared, live = group.declared_rules(module.graph), module.live.get(group.task_id)
    if group.default_egress or (group.default_egress is None and not declared.has_egress):
        items = live.live_rules if isinstance(live, SecurityGroup) else {}
        for each in ALLOW_ALL:
            if each in items if items and not group.default_egress else each in group.allow_all(module.graph):
                yield _block(group.id, each, None, items.get(each), f"default egress {each.peer_kind}")


def _properties(permission: Permission) -> dict[str, Any]:
    peer = _CFN_PEERS[permission.peer_kind].format("Destination" if permission.egress else "Source")
    ports = permission.ports if permission.protocol in (*WITH_PORTS, *ICMP) else {}
    return {"IpProtocol": permission.ip_protocol, **ports, peer: permission.peer}


def _resource(group: object, permission: Permission, description: str | None = None, suffix: str = "") -> Resource:
    properties = {"GroupId": group, **_properties(permission), "Description": description or None}
    return Resource(f"AWS::EC2::SecurityGroup{direction(permission.egress).title()}", properties, suffix)


@cloudformation.render.register
def _rule_resources(rule: SecurityGroupRule, template: CloudFormation) -> Iterator[Resource]:
    # A resource cannot change its type, so the two directions have different logical ids.
    yield _resource(rule.security_group, rule.permission, rule.description, "egress" if rule.egress else "")


@cloudformation.render.register
def _group_resources(group: SecurityGroup, template: CloudFormation) -> Iterator[Resource]:
    has_egress = group.declared_rules(template.graph).has_egress
    closed = group.default_egress is False and not has_egress
    yield Resource.of(group, SecurityGroupEgress=[_properties(NOWHERE)] if closed else None)
    for each in group.allow_all(template.graph) if group.default_egress and has_egress else ():
        yield _resource(group.id, each, suffix=f"default-egress-{each.peer_kind}")
