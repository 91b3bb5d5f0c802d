"""A VPC's two ways to the internet. It has at most one of each, so the VPC is what identifies them."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Annotated, Any, Self

from reconciler.engine import Changes, Graph, Link, Outputs, Required, Separate, To, model
from reconciler.targets import cloudformation
from reconciler.targets.aws import Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource
from reconciler.targets.terraform import Tf
from reconciler.tasks.vpc.resource import Ec2Resource, Listing, ec2_permissions
from reconciler.tasks.vpc.subnet import Subnet
from reconciler.tasks.vpc.vpc import VPC, InVpc


@model
class _Gateway(Ec2Resource):
    def key(self) -> Hashable:
        return self.scope() or (None, self.name)

    @classmethod
    def from_item(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        attached = (
            each["VpcId"] for each in item.get("Attachments", ()) if each.get("State") not in ("detaching", "detached")
        )
        return super().from_item(item, vpc=next(attached, None))


@model
class InternetGateway(_Gateway):
    """Connects a VPC to the internet."""

    types = (Cfn("AWS::EC2::InternetGateway"), Tf("aws_internet_gateway"))
    resource_type, id_prefix = "internet-gateway", "igw"
    listing = Listing("describe_internet_gateways", "InternetGateways", "InternetGatewayId", "internet-gateway-id")
    lookup_id = "internet_gateway_id"
    permissions = ec2_permissions(
        "DescribeInternetGateways",
        "CreateInternetGateway AttachInternetGateway DetachInternetGateway DeleteInternetGateway",
    )

    vpc: Annotated[
        Link | None, Required, Separate, To(VPC, holds=True), Aws(None), Tf("vpc_id"), "The VPC that it is attached to."
    ] = None

    @classmethod
    def serving(cls, graph: Graph, subnet: object) -> list[Self]:
        """Those that must be attached before something public is put in a subnet."""
        task = graph.linked(subnet, Subnet)
        return graph.linking(cls, "vpc", task.vpc) if task and task.vpc else graph.of_kind(cls)

    def lookup_filters(self) -> dict[str, Any]:
        return {"attachment.vpc-id": self.vpc} if self.vpc else super().lookup_filters()

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        vpc = cloud.by_output(VPC, "id", self.vpc) if cloud.importing else None
        return self.replaced(of_default_vpc=bool(vpc and vpc.built_in()))

    def built_in(self) -> str:
        return "it came with the default VPC" if getattr(self, "of_default_vpc", False) else ""

    def create(self, cloud: AwsCloud) -> Self:
        return self.created(
            id=self.create_call(cloud, "create_internet_gateway")["InternetGateway"]["InternetGatewayId"]
        )

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        actual._detach(cloud)
        self.api(cloud).attach_internet_gateway(InternetGatewayId=actual.id, VpcId=self.vpc)

    def _detach(self, cloud: AwsCloud) -> None:
        if self.vpc:
            self.api(cloud).detach_internet_gateway(InternetGatewayId=self.id, VpcId=self.vpc)

    def delete(self, cloud: AwsCloud) -> None:
        self.from_item(self.raw)._detach(cloud)  # as it was listed: the plan forgets a VPC that is replaced
        self.api(cloud).delete_internet_gateway(InternetGatewayId=self.id)


@cloudformation.render.register
def _(gateway: InternetGateway, template: CloudFormation) -> Iterator[Resource]:
    yield Resource.of(gateway)
    yield Resource(
        "AWS::EC2::VPCGatewayAttachment", {"InternetGatewayId": gateway.id, "VpcId": gateway.vpc}, "attachment"
    )


@model
class EgressOnlyInternetGateway(_Gateway):
    """Lets a VPC's IPv6 traffic out to the internet, and only the replies in."""

    types = (Cfn("AWS::EC2::EgressOnlyInternetGateway"), Tf("aws_egress_only_internet_gateway"))
    resource_type, id_prefix = "egress-only-internet-gateway", "eigw"
    listing = Listing(
        "describe_egress_only_internet_gateways", "EgressOnlyInternetGateways", "EgressOnlyInternetGatewayId", ""
    )
    lookup_id = None
    permissions = ec2_permissions(
        "DescribeEgressOnlyInternetGateways", "CreateEgressOnlyInternetGateway DeleteEgressOnlyInternetGateway"
    )

    vpc: InVpc = None

    def create(self, cloud: AwsCloud) -> Self:
        reply = self.create_call(cloud, "create_egress_only_internet_gateway", ClientToken=self.client_token(cloud))
        return self.created(id=reply["EgressOnlyInternetGateway"]["EgressOnlyInternetGatewayId"])

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_egress_only_internet_gateway(EgressOnlyInternetGatewayId=self.id)
