from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Self

from reconciler.engine import (
    Action,
    Change,
    Changes,
    Check,
    Default,
    Graph,
    Link,
    Mark,
    NeedsReplacement,
    Problem,
    Required,
    To,
    between,
    has_references,
    is_known,
    model,
)
from reconciler.targets.aws import AwsCloud
from reconciler.targets.aws.tags import OWNER
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import AwsTask, Permissions
from reconciler.tasks.vpc import rules
from reconciler.tasks.vpc.addresses import PREFIX_LIST, cidr_block, is_ipv6, is_world
from reconciler.tasks.vpc.resource import is_replaced, one_of, owns_any
from reconciler.tasks.vpc.rules import ALLOW_ALL, ANY, ICMP, NOWHERE, WITH_PORTS, Grant, Permission, Rules
from reconciler.tasks.vpc.security_group import DESCRIPTION, SecurityGroup

_PEER_FIELDS = {"ipv4": "cidr", "ipv6": "cidr", "group": "source_group", "prefix_list": "prefix_list"}
_EVERY_PORT = ((None, None), (ANY, None), (ANY, ANY), (0, 0), (0, 65535))


@model
class SecurityGroupRule(AwsTask):
    """Traffic that a security group lets in, or out. Editing it adds the new rule, and then revokes the old."""

    types = (Cfn("AWS::EC2::SecurityGroupIngress"), Tf("aws_vpc_security_group_ingress_rule"))
    service = "ec2"
    markable = False
    permissions = Permissions(
        sweep=SecurityGroup.permissions.sweep,
        read=SecurityGroup.permissions.read,
        write="CreateTags AuthorizeSecurityGroupIngress AuthorizeSecurityGroupEgress RevokeSecurityGroupIngress"
        " RevokeSecurityGroupEgress UpdateSecurityGroupRuleDescriptionsIngress"
        " UpdateSecurityGroupRuleDescriptionsEgress",
    )

    security_group: Annotated[Link, To(SecurityGroup, parent=True), "The group that it is on."]
    egress: Annotated[bool | None, Default(False), "True for traffic that leaves."] = None
    protocol: Annotated[
        str | None, Required, Check(rules.protocol_name), Cfn(None), "tcp, udp, icmp, icmpv6, all (or -1), or a number."
    ] = None
    from_port: Annotated[int | None, between(ANY, 65535), Cfn(None), "The first port. For ICMP, the type."] = None
    to_port: Annotated[
        int | None, between(ANY, 65535), Cfn(None), "The last port, if there are several. For ICMP, the code."
    ] = None
    cidr: Annotated[str | None, cidr_block(), "The IPv4 or IPv6 block at the other end."] = None
    source_group: Annotated[
        Link | None, To(SecurityGroup, holds=True), "The group at the other end, for egress too."
    ] = None
    prefix_list: Annotated[str | None, PREFIX_LIST, "The id of the prefix list at the other end."] = None
    description: Annotated[str | None, DESCRIPTION, "Free text."] = None

    # A live one's `raw` holds the rules that its task accounts for: its own, and any that an edit supersedes.

    @property
    def permission(self) -> Permission:
        first = ANY if self.from_port is None or self.protocol not in (*WITH_PORTS, *ICMP) else self.from_port
        last = (ANY if self.protocol in ICMP else first) if self.to_port is None or first == ANY else self.to_port
        block = "ipv6" if self.cidr and is_ipv6(self.cidr) else "ipv4"
        kind = "group" if self.source_group else "prefix_list" if self.prefix_list else block
        return Permission(bool(self.egress), str(self.protocol), first, last, kind, getattr(self, _PEER_FIELDS[kind]))

    def key(self) -> Hashable:
        return self.security_group, self.permission if self.protocol else self.name

    def validate(self) -> Iterator[Problem]:
        if self.is_wanted:
            yield from one_of(self, "cidr", "source_group", "prefix_list")
        first, last = self.from_port, self.to_port
        if self.protocol in WITH_PORTS:
            if first is None or first == ANY:
                yield Problem(f"needs a port for {self.protocol}", "For every port, write 0 to 65535.", ("from_port",))
            elif last is not None and last < first:
                yield Problem("is below from_port", path=("to_port",))
        elif self.protocol in ICMP:
            if max(first or 0, last or 0) > 255 or (first in (None, ANY) and last not in (None, ANY)):
                yield Problem("must be an ICMP type up to 255, with its code in to_port", path=("from_port",))
        elif self.protocol and (first, last) not in _EVERY_PORT:
            message = f"would be ignored with protocol {self.protocol}, and every port opened"
            yield Problem(message, "Use tcp or udp, or leave the ports out.", ("from_port",))

    @classmethod
    def might_own(cls, cloud: AwsCloud) -> bool:
        return owns_any(cloud, "sg", "sgr")

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        for group in cloud.all(SecurityGroup):
            listed = rules.as_planned(cloud).get(group.id, {})
            # A manifest that declares egress loses the default, so an import must then declare that too.
            spell_out = cloud.importing and any(each.egress and each not in ALLOW_ALL for each in listed)
            given = (NOWHERE,) if spell_out else (NOWHERE, *ALLOW_ALL)
            for permission, item in listed.items():
                is_given = permission in given or bool(cloud.importing and group.built_in())
                yield cls._listed(cloud, permission, item).replaced(is_given=is_given)

    @classmethod
    def _listed(cls, cloud: AwsCloud, permission: Permission, item: Any) -> Self:
        has_ports, group = permission.from_port != ANY, cloud.by_output(SecurityGroup, "id", item["GroupId"])
        return cls.live(
            mark=Mark(owner) if (owner := rules.tags_of(item).get(OWNER)) else None,
            raw={permission: item},
            name=str(permission).replace(" ", "-").replace("/", "_"),
            security_group=item["GroupId"],
            egress=permission.egress,
            protocol=permission.protocol,
            from_port=permission.from_port if has_ports else None,
            to_port=permission.to_port if has_ports else None,
            description=item.get("Description") or (group and rules.peer_description(group.raw, permission)),
        ).replaced(**{_PEER_FIELDS[permission.peer_kind]: permission.peer})

    def built_in(self) -> str:
        return "AWS made this rule with its group" if getattr(self, "is_given", False) else ""

    def _declared(self, cloud: AwsCloud) -> "DeclaredRules":
        return DeclaredRules.of(cloud.graph, cloud.graph.tasks[self.task_id].security_group)  # type: ignore[attr-defined]

    def find(self, cloud: AwsCloud) -> Self | None:
        def by_signature() -> dict[str | None, Rules]:
            found: dict[str | None, Rules] = defaultdict(dict)
            for permission, item in listed.items():
                found[rules.signed_by(permission, item, cloud.owner)][permission] = item
            return found

        listed, declared = rules.as_planned(cloud).get(str(self.security_group), {}), self._declared(cloud)
        made = cloud.shared((self.security_group, "signed"), by_signature).get(rules.signature(self.name), {})
        held = {
            permission: item
            for permission, item in made.items()
            if self.writes and permission != self.permission and not declared.may_hold(cloud, permission, besides=self)
        }
        if self.permission in listed:
            held[self.permission] = listed[self.permission]
        if not held:
            return None
        allows_all = declared.closer == self.task_id and any(each in listed for each in declared.surplus)
        found = self._listed(cloud, *next(iter(held.items())))
        peer_group = found.source_group and cloud.by_output(SecurityGroup, "id", found.source_group)
        return found.replaced(raw=held, allows_all=allows_all, peer_group=peer_group)

    def claims(self, actual: Self) -> Iterable[Hashable]:
        return ((actual.security_group, permission) for permission in actual.raw)

    def _normal(self) -> Self:
        permission = self.permission
        ports = (None, None) if permission.from_port == ANY else (permission.from_port, permission.to_port)
        return self.replaced(egress=permission.egress, from_port=ports[0], to_port=ports[1])

    def diff(self, actual: Self | None) -> dict[str, Change]:
        if not actual:
            return super().diff(None)
        wanted = self._normal()
        changes = AwsTask.diff(wanted, actual)
        for field in ("from_port", "to_port", *_PEER_FIELDS.values()):  # unset, these are not unmanaged but none
            if getattr(wanted, field) is None and (before := getattr(actual, field)) is not None:
                changes[field] = Change(field, before, None)
        if getattr(actual, "allows_all", False):
            changes["default_egress"] = Change("default_egress", True, False)
        return changes

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if is_replaced(self.source_group, getattr(actual, "peer_group", None)):
            raise NeedsReplacement("its source group is replaced", harmless=True)

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterator[str]:
        if not actual and (declared := self._declared(cloud)).closer == self.task_id:
            listed = rules.as_planned(cloud).get(str(self.security_group), {})
            if not is_known(self.security_group) or any(each in listed for each in declared.surplus):
                yield "then revokes the group's default rule, which allows all egress"

    def widens(self, actual: Self | None, changes: Changes) -> Iterator[str]:
        if not (actual and self.permission in actual.raw) and not self.egress and is_world(self.cidr):
            yield f"opens {self.permission.traffic} to the whole internet ({self.cidr})"

    @classmethod
    def sequence(cls, actions: Sequence[Any]) -> Iterator[tuple[Action, Action]]:
        """Within a group, new rules go in before edits revoke old ones, and the default egress goes last."""
        sides = defaultdict(list)
        for action in actions:
            if action.writes:
                sides[action.wanted.security_group, bool(action.wanted.egress)].append(action)
        for (_, egress), side in sides.items():
            last = max(side, key=lambda action: action.id)
            # Where an egress rule is edited, an earlier apply has revoked the default.
            if egress and (last.actual or not any(action.actual for action in side)):
                side.remove(last)
                yield from ((action, last) for action in side)
            edits = [action for action in side if action.actual]
            yield from ((new, edit) for edit in edits for new in side if not new.actual)

    def create(self, cloud: AwsCloud) -> Self:
        there = rules.authorize(cloud, str(self.security_group), Grant(self.permission, self.description, self.name))
        made = self._normal().created().replaced(description=there.get("Description") if there else self.description)
        return made.replaced(raw={self.permission: there}, allows_all=self._declared(cloud).closer == self.task_id)

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        group, permission = str(self.security_group), self.permission
        description = actual.description if self.description is None else self.description
        there = actual.raw.get(permission)
        if permission not in actual.raw:
            there = rules.authorize(cloud, group, Grant(permission, description, self.name))
        if there and self.description is not None and there.get("Description", "") != description:
            operation = f"update_security_group_rule_descriptions_{rules.direction(permission.egress)}"
            self.api(cloud).call(operation, {"GroupId": group, "IpPermissions": [permission.request(description)]})
        rules.revoke(cloud, group, (item for each, item in actual.raw.items() if each != permission))
        if "default_egress" in changes:
            rules.revoke_allow_all(cloud, group, spared=self._declared(cloud).permissions)

    def delete(self, cloud: AwsCloud) -> None:
        rules.revoke(cloud, str(self.security_group), self.raw.values())


class DeclaredRules:
    """What the manifest says of one group's rules, with references unresolved."""

    def __init__(self, graph: Graph, group: object) -> None:
        tasks = [task for task in graph.linking(SecurityGroupRule, "security_group", group) if task.state == "present"]
        self.permissions = {task.permission for task in tasks}
        self.surplus = set(ALLOW_ALL) - self.permissions
        self.has_egress = any(task.egress and task.is_wanted for task in tasks)
        owner = graph.linked(group, SecurityGroup)
        closes = self.has_egress and owner and owner.is_wanted and not owner.default_egress
        self.closer = max(task.task_id for task in tasks if task.egress and task.is_wanted) if closes else None
        """The task that revokes the default egress, once the others are in."""
        self._by_traffic: dict[Hashable, list[SecurityGroupRule]] = defaultdict(list)
        for task in tasks:
            if has_references(task.permission.peer):
                self._by_traffic[task.permission[:4]].append(task)

    @classmethod
    def of(cls, graph: Graph, group: object) -> Self:
        return graph.shared((cls, group), lambda: cls(graph, group))

    def may_hold(self, cloud: AwsCloud, live: Permission, besides: SecurityGroupRule | None = None) -> bool:
        """Whether a task may be declaring this live rule. It does not depend on which tasks are planned so far."""

        def may_be(task: SecurityGroupRule) -> bool:
            if not (group := cloud.graph.linked(task.source_group, SecurityGroup)):
                return _PEER_FIELDS[task.permission.peer_kind] == _PEER_FIELDS[live.peer_kind]
            peer = cloud.by_output(SecurityGroup, "id", live.peer)
            return bool(peer and (peer.name.lower() == group.name.lower() or peer.id == group.existing_id))

        others = (task for task in self._by_traffic.get(live[:4], ()) if not besides or task.task_id != besides.task_id)
        return live in self.permissions or any(map(may_be, others))
