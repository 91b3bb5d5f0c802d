from collections.abc import Hashable
from typing import Annotated, Any, Self

from reconciler.engine import Immutable, OnCreate, matches, model
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.vpc.resource import Ec2Resource, Listing, ec2_permissions, literal
from reconciler.tasks.vpc.vpc import InVpc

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
    permissions = ec2_permissions("DescribeSecurityGroups", "CreateSecurityGroup DeleteSecurityGroup")

    name: Annotated[str, Immutable, _GROUP_NAME, Aws("GroupName"), "Unique in the VPC, whatever its case."]
    vpc: InVpc = None
    description: Annotated[
        str | None, Immutable, DESCRIPTION, OnCreate("Managed by recon"), Api(), Cfn("GroupDescription"), "Free text."
    ] = None

    def key(self) -> Hashable:
        return self.vpc, self.name.lower()

    def lookup_filters(self) -> dict[str, Any]:
        return {"group-name": literal(self.name), "vpc-id": self.vpc}

    def built_in(self) -> str:
        return "it is its VPC's default group" if self.name == "default" else ""

    def create(self, cloud: AwsCloud) -> Self:
        return self.created(id=self.create_call(cloud, "create_security_group")["GroupId"])

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_security_group(GroupId=self.id)
