from collections import Counter
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Self

from reconciler.engine import (
    Changes,
    Default,
    Graph,
    Immutable,
    Local,
    OnCreate,
    Output,
    Problem,
    Separate,
    matches,
    model,
)
from reconciler.engine.spec import Spec
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.vpc import rules
from reconciler.tasks.vpc.resource import Ec2Resource, Listing, ec2_permissions, literal
from reconciler.tasks.vpc.rules import ALLOW_ALL, NOWHERE, Grant, Permission, Rules
from reconciler.tasks.vpc.vpc import VPC, InVpc

if TYPE_CHECKING:
    from reconciler.tasks.vpc.security_group_rule import DeclaredRules

_TEXT = r"[a-zA-Z0-9 ._:/()#,@\[\]+=&;{}!$*-]"
_WORDING = "255 letters, digits, spaces and ._-:/()#,@[]+=&;{}!$*"
DESCRIPTION = matches(rf"{_TEXT}{{0,255}}", f"at most {_WORDING}")
_GROUP_NAME = matches(rf"(?!sg-){_TEXT}{{1,255}}", f"1 to {_WORDING}, and not start with sg-")


@model
class SecurityGroup(Ec2Resource):
    """A firewall around network interfaces. Its rules are SecurityGroupRule tasks."""

    types = (Cfn("AWS::EC2::SecurityGroup"), Tf("aws_security_group"))
    resource_type, id_prefix = "security-group", "sg"
    listing = Listing("describe_security_groups", "SecurityGroups", "GroupId", "group-id")
    permissions = ec2_permissions(
        "DescribeSecurityGroups DescribeSecurityGroupRules",
        "CreateSecurityGroup DeleteSecurityGroup AuthorizeSecurityGroupEgress RevokeSecurityGroupEgress"
        " RevokeSecurityGroupIngress",
    )

    name: Annotated[str, Immutable, _GROUP_NAME, Aws("GroupName"), "Unique in the VPC, whatever its case."]
    group_name: Annotated[
        str | None,
        Immutable,
        _GROUP_NAME,
        Aws(None),
        Tf(None),
        "Its name in AWS, if the task's must differ, as for namesakes in two VPCs.",
    ] = None
    vpc: InVpc = None
    description: Annotated[
        str | None,
        Immutable,
        matches(rf"{_TEXT}{{1,255}}", f"1 to {_WORDING}"),
        OnCreate("Managed by recon"),
        Api(),
        Cfn("GroupDescription"),
        "Free text.",
    ] = None
    default_egress: Annotated[
        bool | None,
        Separate,
        Default(True),
        Aws(None),
        Tf(None),
        "Whether it keeps AWS's rule that allows all egress. Unset, it does until an egress rule is declared.",
    ] = None
    exclusive: Annotated[bool | None, Local, "False lets others add rules, which the plan then only notes."] = None

    id = Output(Cfn("GroupId"))

    if TYPE_CHECKING:

        @property
        def live_rules(self) -> Rules: ...

    def key(self) -> Hashable:
        return self.vpc, self.name.lower()

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.writes and (self.group_name or self.name).lower() == "default":
            remedy = "Choose another, or read that group with `lifecycle: ExistsAndValidates`."
            yield Problem("is kept for the group that AWS gives each VPC", remedy, ("name",))

    def prepared(self, spec: Spec) -> Self:
        """The task keeps its id, so from here on `name` is only the group's."""
        return super().prepared(spec).replaced(name=self.group_name or self.name, group_name=None)

    def lookup_filters(self) -> dict[str, Any]:
        return {"group-name": literal(self.name), "vpc-id": self.vpc}

    def declared_rules(self, graph: Graph) -> "DeclaredRules":
        from reconciler.tasks.vpc.security_group_rule import DeclaredRules  # which imports this module

        return DeclaredRules.of(graph, self.ref("id"))

    def allow_all(self, graph: Graph) -> tuple[Permission, ...]:
        """The rules that AWS would give it, less those that tasks declare."""
        vpc = graph.linked(graph.tasks[self.task_id].vpc, VPC)  # type: ignore[attr-defined]
        given = ALLOW_ALL if vpc and vpc.amazon_ipv6 else ALLOW_ALL[:1]
        return tuple(each for each in given if each not in self.declared_rules(graph).permissions)

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        live_rules = rules.as_planned(cloud).get(self.id, {})
        if wanted and wanted.default_egress is False:
            has_default = wanted._is_left_to_revoke(cloud) and any(each in live_rules for each in ALLOW_ALL)
        else:
            has_default = ALLOW_ALL[0] in live_rules
        group = self._apart_from_namesakes(cloud) if cloud.importing else self
        return group.replaced(live_rules=live_rules, default_egress=has_default)

    def _apart_from_namesakes(self, cloud: AwsCloud) -> Self:
        names = cloud.shared("names of groups", lambda: Counter(group.name for group in cloud.all(SecurityGroup)))
        if names[self.name] == 1 or self.built_in():
            return self
        return self.replaced(name=f"{self.name}-{self.vpc}", group_name=self.name)

    def _is_left_to_revoke(self, cloud: AwsCloud) -> bool:
        """Where it has egress rules, the last of them revokes the default, so that traffic never stops."""
        return not (self.writes and self.declared_rules(cloud.graph).closer)

    def built_in(self) -> str:
        return "it is its VPC's default group" if self.name == "default" else ""

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterator[str]:
        if actual and self.exclusive is False:
            declared = self.declared_rules(cloud.graph)
            for permission, item in actual.live_rules.items():
                is_ours = rules.signed_by(permission, item, cloud.owner) or permission in (*ALLOW_ALL, NOWHERE)
                if not (is_ours or declared.may_hold(cloud, permission)):
                    yield f"has a rule that is not declared here: {permission}"

    def widens(self, actual: Self | None, changes: Changes) -> Iterator[str]:
        if actual and self.default_egress and "default_egress" in changes:
            yield "allows all traffic out to the whole internet"

    def create(self, cloud: AwsCloud) -> Self:
        made = self.created(id=self.create_call(cloud, "create_security_group")["GroupId"])
        return made.replaced(default_egress=self.default_egress or self._is_left_to_revoke(cloud))

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        if self.default_egress:
            for permission in reversed(self.allow_all(cloud.graph)):  # the one that is compared goes last
                rules.authorize(cloud, actual.id, Grant(permission))
        elif self.default_egress is False:
            rules.revoke_allow_all(cloud, actual.id)

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_security_group(GroupId=self.id)
