from collections.abc import Hashable, Iterator
from typing import Annotated, Any, Self

from reconciler.engine import Change, Changes, Graph, Immutable, Link, Problem, To, matches, model
from reconciler.targets import cloudformation, terraform
from reconciler.targets.aws import Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.vpc.addresses import PREFIX_LIST, cidr_block, contains, is_ipv6, network
from reconciler.tasks.vpc.gateways import EgressOnlyInternetGateway, InternetGateway
from reconciler.tasks.vpc.nat_gateway import NatGateway
from reconciler.tasks.vpc.resource import one_of
from reconciler.tasks.vpc.route_table import InRouteTable, RouteTable
from reconciler.tasks.vpc.vpc import VPC

_TARGETS = (
    "internet_gateway", "nat_gateway", "egress_only_internet_gateway", "transit_gateway", "vpn_gateway",
    "vpc_peering_connection", "vpc_endpoint", "network_interface",
)  # fmt: skip
_LEARNT = ("EnableVgwRoutePropagation", "Advertisement")
_BY_GATEWAY_PREFIX = {"igw": "internet_gateway", "vgw": "vpn_gateway", "vpce": "vpc_endpoint"}


def _an_id(prefix: str) -> Any:
    return matches(rf"{prefix}-[0-9a-f]+", f"an id that starts with {prefix}-")


@model
class Route(InRouteTable):
    """Where a route table sends one range of addresses. It has one destination and one target."""

    types = (
        Cfn("AWS::EC2::Route"),
        Tf("aws_route", lambda live: f"{live.route_table}_{live.cidr or live.prefix_list}"),
    )
    permissions = Permissions(
        RouteTable.permissions.sweep, RouteTable.permissions.read, "CreateRoute ReplaceRoute DeleteRoute"
    )

    cidr: Annotated[
        str | None, Immutable, cidr_block(), Aws(None), Tf(None), "The destination: an IPv4 or IPv6 block."
    ] = None
    prefix_list: Annotated[
        str | None,
        Immutable,
        PREFIX_LIST,
        Aws("DestinationPrefixListId"),
        Tf("destination_prefix_list_id"),
        "Or a prefix list's id.",
    ] = None
    internet_gateway: Annotated[Link | None, To(InternetGateway), Aws("GatewayId"), Tf("gateway_id"), "A target."] = (
        None
    )
    nat_gateway: Annotated[Link | None, To(NatGateway), Aws("NatGatewayId"), Tf("nat_gateway_id"), "A target."] = None
    egress_only_internet_gateway: Annotated[
        Link | None,
        To(EgressOnlyInternetGateway),
        Aws("EgressOnlyInternetGatewayId"),
        Tf("egress_only_gateway_id"),
        "A target, for IPv6.",
    ] = None
    transit_gateway: Annotated[
        str | None, _an_id("tgw"), Aws("TransitGatewayId"), Tf("transit_gateway_id"), "A target's id."
    ] = None
    vpn_gateway: Annotated[str | None, _an_id("vgw"), Aws("GatewayId"), Tf("gateway_id"), "A target's id."] = None
    vpc_peering_connection: Annotated[
        str | None, _an_id("pcx"), Aws("VpcPeeringConnectionId"), Tf("vpc_peering_connection_id"), "A target's id."
    ] = None
    vpc_endpoint: Annotated[
        str | None, _an_id("vpce"), Aws("VpcEndpointId"), Tf("vpc_endpoint_id"), "A target's id."
    ] = None
    network_interface: Annotated[
        str | None, _an_id("eni"), Aws("NetworkInterfaceId"), Tf("network_interface_id"), "A target's id."
    ] = None

    def key(self) -> Hashable:
        return self.route_table, self.cidr or self.prefix_list

    def validate(self) -> Iterator[Problem]:
        yield from one_of(self, "cidr", "prefix_list")
        if self.is_wanted:
            yield from one_of(self, *_TARGETS)
        if self.egress_only_internet_gateway and self.cidr and not is_ipv6(self.cidr):
            yield Problem("must be an IPv6 block, for an egress-only gateway", path=("cidr",))

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        yield from self.in_another_vpc(graph, "internet_gateway", graph.linked(self.internet_gateway, InternetGateway))
        table, block = graph.linked(self.route_table, RouteTable), network(self.cidr)
        vpc = graph.linked(table and table.vpc, VPC)
        # Only an appliance or a NAT gateway may take over a part of the local route.
        may_be_inside = self.network_interface or self.vpc_endpoint or self.nat_gateway or not self.is_wanted
        if vpc and block and not may_be_inside and any(each and contains(each, block) for each in vpc.blocks()):
            remedy = "AWS routes within a VPC by itself. For the internet, write 0.0.0.0/0."
            yield Problem(f"{block} is inside {vpc.task_id}", remedy, ("cidr",))

    def destination(self, ipv4: str = "DestinationCidrBlock", ipv6: str = "DestinationIpv6CidrBlock") -> dict[str, str]:
        return {ipv6 if is_ipv6(self.cidr) else ipv4: self.cidr} if self.cidr else {}

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        for table in cloud.all(RouteTable):
            for item in table.raw.get("Routes", ()):
                if item.get("Origin") in _LEARNT:  # a route of ours may have the same destination, and then wins
                    continue
                cidr, gateway = (
                    item.get("DestinationCidrBlock") or item.get("DestinationIpv6CidrBlock"),
                    item.get("GatewayId", ""),
                )
                name = (cidr or item["DestinationPrefixListId"]).replace("/", "_")
                gateways = {
                    field: gateway for prefix, field in _BY_GATEWAY_PREFIX.items() if gateway.startswith(f"{prefix}-")
                }
                route = cls.from_reply(
                    item, name=name, route_table=table.id, cidr=cidr, internet_gateway=None, vpn_gateway=None
                )
                yield route.replaced(**gateways)

    def built_in(self) -> str:
        by_aws = self.raw.get("GatewayId") in ("local", "VpcLattice")
        return "AWS maintains this route" if by_aws or (self.vpc_endpoint and self.prefix_list) else ""

    def diff(self, actual: Self | None) -> dict[str, Change]:
        changes = super().diff(actual)
        for field in _TARGETS if changes else ():
            if getattr(self, field) is None and (before := getattr(actual, field, None)):
                changes[field] = Change(field, before, None)
        return changes

    def widens(self, actual: Self | None, changes: Changes) -> Iterator[str]:
        if actual and self.internet_gateway and not actual.internet_gateway:
            yield "makes the table's subnets public"

    def create(self, cloud: AwsCloud) -> Self:
        self.api(cloud).named_create("create_route", **self.request(), **self.destination())
        return self.created()

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        self.api(cloud).replace_route(**self.request(), **self.destination())

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_route(**self.request(["route_table", "prefix_list"]), **self.destination())

    def completed_by(self, actual: Self) -> Self:
        return self  # the live target must not join the declared one


@terraform.render.register
def _blocks(route: Route, module: Terraform) -> Iterator[Block]:
    yield Block.of(route, **route.destination("destination_cidr_block", "destination_ipv6_cidr_block"))


@cloudformation.render.register
def _resources(route: Route, template: CloudFormation) -> Iterator[Resource]:
    yield Resource.of(route, **route.destination())
