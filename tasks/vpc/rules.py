"""Security group rules as EC2 sees them: what each permits, one listing of all, and writes in batches."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from textwrap import wrap
from typing import Any, NamedTuple, Self

from reconciler.engine.marks import digest
from reconciler.engine.references import label
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.targets.aws.tags import OWNER, tag_list

ALL, ANY = "all", -1
WITH_PORTS, ICMP = ("tcp", "udp"), ("icmp", "icmpv6")
_PROTOCOLS = {"-1": ALL, "1": "icmp", "6": "tcp", "17": "udp", "58": "icmpv6"}
# By kind of peer: its list and key in a request, and its key in a listing.
_PEERS = {
    "ipv4": ("IpRanges", "CidrIp", "CidrIpv4"),
    "ipv6": ("Ipv6Ranges", "CidrIpv6", "CidrIpv6"),
    "prefix_list": ("PrefixListIds", "PrefixListId", "PrefixListId"),
    "group": ("UserIdGroupPairs", "GroupId", "GroupId"),
}
_SIGNATURES = "recon:rules:"
_DIGEST = 8


def protocol_name(text: str) -> str:
    name = str(int(text)) if re.fullmatch(r"-1|[0-9]{1,3}", text) else text.lower()
    name = _PROTOCOLS.get(name, name)
    if name not in (ALL, *WITH_PORTS, *ICMP) and not (name.isascii() and name.isdecimal() and int(name) < 256):
        raise ValueError("must be tcp, udp, icmp, icmpv6, all, or a protocol's number")
    return name


class Permission(NamedTuple):
    """What a rule permits, in normal form. A group cannot hold the same one twice."""

    egress: bool
    protocol: str
    from_port: int
    to_port: int
    peer_kind: str
    peer: str

    @classmethod
    def listed(cls, item: Mapping[str, Any]) -> Self:
        flat = {**item, "GroupId": item.get("ReferencedGroupInfo", {}).get("GroupId")}
        kind, peer = next((kind, flat[key]) for kind, (_, _, key) in _PEERS.items() if flat.get(key))
        protocol = protocol_name(item["IpProtocol"])
        ports = [item.get(end, ANY) if protocol in (*WITH_PORTS, *ICMP) else ANY for end in ("FromPort", "ToPort")]
        return cls(item["IsEgress"], protocol, ports[0], ports[1], kind, peer)

    @property
    def ip_protocol(self) -> str:
        return "-1" if self.protocol == ALL else self.protocol

    @property
    def ports(self) -> dict[str, int]:
        return {} if self.protocol == ALL else {"FromPort": self.from_port, "ToPort": self.to_port}

    @property
    def traffic(self) -> str:
        if self.from_port == ANY:
            return {ALL: "all traffic"}.get(self.protocol, f"protocol {self.protocol}")
        alone = self.to_port in (self.from_port, ANY)
        return f"{self.protocol} {self.from_port}{'' if alone else f'-{self.to_port}'}"

    def __str__(self) -> str:
        return f"{self.traffic} {'to' if self.egress else 'from'} {label(self.peer)}"

    def request(self, description: str | None) -> dict[str, Any]:
        peers, key, _ = _PEERS[self.peer_kind]
        peer = {key: self.peer, **({"Description": description} if description else {})}
        return {"IpProtocol": self.ip_protocol, **self.ports, peers: [peer]}

    def digest(self) -> str:
        return digest(" ".join(map(str, self)), _DIGEST)


ALLOW_ALL = Permission(True, ALL, ANY, ANY, "ipv4", "0.0.0.0/0"), Permission(True, ALL, ANY, ANY, "ipv6", "::/0")
"""What AWS gives every new group; the second only where the VPC has IPv6."""
NOWHERE = Permission(True, ALL, ANY, ANY, "ipv4", "127.0.0.1/32")
"""How CloudFormation is told that a group has no egress."""

Rules = dict[Permission, Any]
"""A group's items in the listing."""


def _list(cloud: AwsCloud, **request: Any) -> dict[str, Rules]:
    groups: dict[str, Rules] = defaultdict(dict)
    for item in cloud.client("ec2").pages(
        "describe_security_group_rules", "SecurityGroupRules", MaxResults=1000, **request
    ):
        groups[item["GroupId"]][Permission.listed(item)] = item
    return dict(groups)


def as_planned(cloud: AwsCloud) -> dict[str, Rules]:
    return cloud.shared("security group rules", lambda: _list(cloud))


def as_now(cloud: AwsCloud, group: str) -> Rules:
    def look(groups: list[str]) -> dict[str, Rules]:
        return _list(cloud, Filters=[{"Name": "group-id", "Values": sorted(set(groups))}])

    return cloud.batch("security group rules", group, look).get(group, {})


def peer_description(group: Mapping[str, Any], permission: Permission) -> str | None:
    """A rule's description as the listing of groups has it. That of rules may leave it out for a group's peer."""
    wanted = permission.ip_protocol, permission.from_port, permission.to_port
    for each in group.get("IpPermissionsEgress" if permission.egress else "IpPermissions", ()):
        if (each["IpProtocol"], each.get("FromPort", ANY), each.get("ToPort", ANY)) == wanted:
            pairs = (pair for pair in each.get("UserIdGroupPairs", ()) if pair.get("GroupId") == permission.peer)
            return next((pair.get("Description") for pair in pairs), None)
    return None


# A call's tags go on all the rules that it makes. So they list the whole batch, each entry the digest of a permission
# and then that of its task's name, and a rule finds its own entry there. This is a storage format.


def signature(name: str) -> str:
    return digest(name, _DIGEST)


def tags_of(item: Mapping[str, Any]) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in item.get("Tags", ())}


def signed_by(permission: Permission, item: Mapping[str, Any], owner: str) -> str | None:
    """The `signature` of the task that made a live rule, if this deployment made it."""
    tags, own = tags_of(item), permission.digest()
    lists = (value for key, value in tags.items() if key.startswith(_SIGNATURES) and tags.get(OWNER) == owner)
    entries = (entry for each in lists for entry in re.findall(f".{{{2 * _DIGEST}}}", each))
    return next((entry[_DIGEST:] for entry in entries if entry.startswith(own)), None)


class Grant(NamedTuple):
    permission: Permission
    description: str | None = None
    name: str = ""


def authorize(cloud: AwsCloud, group: str, grant: Grant) -> Any:
    """Add a rule, in one call with others of its group. Gives its item if it turns out to be there already."""

    def call(grants: list[Grant]) -> None:
        entries = wrap("".join(each.permission.digest() + signature(each.name) for each in grants), 256)
        tags = {OWNER: cloud.owner, **{f"{_SIGNATURES}{n}": value for n, value in enumerate(entries)}}
        request = {
            "GroupId": group,
            "IpPermissions": [each.permission.request(each.description) for each in grants],
            "TagSpecifications": [{"ResourceType": "security-group-rule", "Tags": tag_list(tags)}],
        }
        cloud.client("ec2").call(f"authorize_security_group_{side}", request, repeatable=False)

    def send(grants: list[Grant]) -> Rules:
        grants = list({each.permission: each for each in grants}.values())
        try:
            call(grants)
        except AwsError as error:
            if error.code != "InvalidPermission.Duplicate":
                raise
            there = as_now(cloud, group)
            if missing := [each for each in grants if each.permission not in there]:
                call(missing)
            return there
        return {}

    side = direction(grant.permission.egress)
    return cloud.batch(("authorize", group, side), grant, send).get(grant.permission)


def revoke(cloud: AwsCloud, group: str, items: Iterable[Any]) -> None:
    """Remove live rules, in one call with others of their group."""

    def send(batch: list[list[Any]]) -> None:
        ids = sorted({item["SecurityGroupRuleId"] for items in batch for item in items})
        operation, api = f"revoke_security_group_{direction(batch[0][0]['IsEgress'])}", cloud.client("ec2")
        # One id that is gone fails the whole call, which the client takes for a removal that was not needed.
        if not api.call(operation, {"GroupId": group, "SecurityGroupRuleIds": ids}) and len(ids) > 1:
            for each in ids:
                api.call(operation, {"GroupId": group, "SecurityGroupRuleIds": [each]})

    sides = defaultdict(list)
    for item in items:
        sides[item["IsEgress"]].append(item)
    for egress, side in sides.items():
        cloud.batch(("revoke", group, egress), side, send)


def revoke_allow_all(cloud: AwsCloud, group: str, spared: Iterable[Permission] = ()) -> None:
    """Remove the egress that AWS gave a group. A new group's rules may show late, and it has at least one."""
    is_new = group in cloud.run.made
    rules = cloud.wait(f"{group} to show", lambda: as_now(cloud, group)) if is_new else as_now(cloud, group)
    revoke(cloud, group, (rules[each] for each in rules.keys() & set(ALLOW_ALL).difference(spared)))


def direction(egress: bool) -> str:
    return "egress" if egress else "ingress"
