from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from reconciler.engine import (
    Changes,
    Default,
    Graph,
    Immutable,
    Link,
    NeedsReplacement,
    Outputs,
    Problem,
    ReconError,
    Required,
    To,
    model,
)
from reconciler.targets.aws import Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.contention import Contending
from reconciler.tasks.vpc.elastic_ip import ElasticIP
from reconciler.tasks.vpc.gateways import InternetGateway
from reconciler.tasks.vpc.resource import Ec2Resource, Listing, ec2_permissions
from reconciler.tasks.vpc.subnet import Subnet

_ENDED = ("deleted", "failed")


@model
class NatGateway(Contending, Ec2Resource):
    """Lets private subnets reach out from one address. It comes after its VPC's InternetGateway, and goes before it."""

    types = (Cfn("AWS::EC2::NatGateway"), Tf("aws_nat_gateway"))
    resource_type, id_prefix = "natgateway", "nat"
    listing = Listing("describe_nat_gateways", "NatGateways", "NatGatewayId", "nat-gateway-id", filters="Filter")
    permissions = ec2_permissions("DescribeNatGateways", "CreateNatGateway DeleteNatGateway")

    subnet: Annotated[
        Link | None, Required, Immutable, To(Subnet), Aws("SubnetId"), Tf("subnet_id"), "The subnet that it is in."
    ] = None
    elastic_ip: Annotated[
        Link | None, Immutable, To(ElasticIP), Aws("AllocationId"), Tf("allocation_id"), "Its address, if it is public."
    ] = None
    connectivity_type: Annotated[
        Literal["public", "private"] | None, Immutable, Default("public"), "A private one cannot reach the internet."
    ] = None

    def lookup_filters(self) -> dict[str, Any]:
        return {**super().lookup_filters(), "state": "available"}

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.is_wanted and bool(self.elastic_ip) == (self.connectivity_type == "private"):
            yield Problem("is needed by a public NAT gateway, and by no private one", path=("elastic_ip",))

    def needs(self, graph: Graph) -> Iterable[InternetGateway]:
        if self.connectivity_type == "private" or not self.writes:
            return ()
        return InternetGateway.serving(graph, self.subnet)

    @classmethod
    def from_item(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        primary = (
            each.get("AllocationId") for each in item.get("NatGatewayAddresses", ()) if each.get("IsPrimary", True)
        )
        connectivity = item.get("ConnectivityType") or "public"
        return super().from_item(item, elastic_ip=next(primary, None), connectivity_type=connectivity)

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        return (gateway for gateway in super().read(cloud) if gateway.raw["State"] not in _ENDED)

    @classmethod
    def poll(cls, cloud: AwsCloud, identity: str) -> Self | None:
        now = super().poll(cloud, identity)
        if now and now.raw["State"] == "failed":
            raise ReconError(f"{identity} failed: {now.raw.get('FailureMessage')}", remedy="Mend that, and run again.")
        return now

    def is_pending(self) -> bool:
        return bool(self.raw["State"] == "pending")

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if actual and actual.raw["State"] == "deleting":
            raise NeedsReplacement("it is being deleted", harmless=True)
        super().check_changes(actual, changes)

    def contested(self, other: Self) -> str:
        return f"the address {self.elastic_ip}" if self.elastic_ip and self.elastic_ip == other.elastic_ip else ""

    def create(self, cloud: AwsCloud) -> Self:
        request = {"ClientToken": self.client_token(cloud), "ConnectivityType": self.connectivity_type or "public"}
        item = self.create_call(cloud, "create_nat_gateway", **request)["NatGateway"]
        return self.created(id=item["NatGatewayId"]).replaced(raw=item)

    def delete(self, cloud: AwsCloud) -> None:
        """It holds its address and its subnet until it is quite gone."""
        if self.raw["State"] != "deleting":
            self.api(cloud).delete_nat_gateway(NatGatewayId=self.id)
        cloud.wait(f"{self.id} to go", lambda: not (now := self.poll(cloud, self.id)) or now.raw["State"] == "deleted")
