"""Route tables, and which subnets use them."""

from collections.abc import Hashable, Iterator
from typing import Annotated, Any, Self

from reconciler.engine import Changes, Graph, Immutable, Link, Local, Problem, To, model
from reconciler.targets.aws import Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import AwsTask, Permissions
from reconciler.tasks.vpc.resource import Ec2Resource, Listing, ec2_permissions
from reconciler.tasks.vpc.subnet import Subnet
from reconciler.tasks.vpc.vpc import VPC, InVpc


@model
class RouteTable(Ec2Resource):
    """A table of Route tasks, which subnets use through RouteTableAssociation tasks."""

    types = (Cfn("AWS::EC2::RouteTable"), Tf("aws_route_table"))
    resource_type, id_prefix = "route-table", "rtb"
    listing = Listing("describe_route_tables", "RouteTables", "RouteTableId", "route-table-id")
    lookup_id = "route_table_id"
    permissions = ec2_permissions(
        "DescribeRouteTables", "CreateRouteTable DeleteRouteTable DeleteRoute DisassociateRouteTable"
    )

    vpc: InVpc = None
    exclusive: Annotated[bool | None, Local, "False lets others add routes and associations."] = None

    def built_in(self) -> str:
        return (
            "it is its VPC's main table" if any(each.get("Main") for each in self.raw.get("Associations", ())) else ""
        )

    def create(self, cloud: AwsCloud) -> Self:
        reply = self.create_call(cloud, "create_route_table", ClientToken=self.client_token(cloud))
        return self.created(id=reply["RouteTable"]["RouteTableId"])

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_route_table(RouteTableId=self.id)


@model
class InRouteTable(AwsTask):
    """What is read from a route table's listing, and belongs to its owner."""

    service = "ec2"
    markable = False

    route_table: Annotated[Link, To(RouteTable, parent=True), Aws("RouteTableId"), Tf("route_table_id"), "The table."]

    @classmethod
    def might_own(cls, cloud: AwsCloud) -> bool:
        return RouteTable.might_own(cloud)

    def in_another_vpc(self, graph: Graph, field: str, other: Any) -> Iterator[Problem]:
        """`other` is the task that a field points at. An id and a name may be one VPC, so only two names count."""
        table = graph.linked(self.route_table, RouteTable)
        here, there = (graph.linked(each and each.vpc, VPC) for each in (table, other))
        if self.is_wanted and here and there and here is not there and (here.writes or there.writes):
            message = f"{other.task_id} is in {there.task_id}, and the route table in {here.task_id}"
            yield Problem(message, path=(field,))


@model
class RouteTableAssociation(InRouteTable):
    """Has a subnet use a route table. Naming another table moves the subnet in one step."""

    types = (
        Cfn("AWS::EC2::SubnetRouteTableAssociation"),
        Tf("aws_route_table_association", lambda live: f"{live.subnet}/{live.route_table}"),
    )
    permissions = Permissions(
        RouteTable.permissions.sweep,
        RouteTable.permissions.read,
        "AssociateRouteTable ReplaceRouteTableAssociation DisassociateRouteTable",
    )

    subnet: Annotated[Link, Immutable, To(Subnet), Aws("SubnetId"), Tf("subnet_id"), "The subnet."]

    def key(self) -> Hashable:
        return self.subnet

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        return self.in_another_vpc(graph, "subnet", graph.linked(self.subnet, Subnet))

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        for table in cloud.all(RouteTable):
            for item in table.raw.get("Associations", ()):
                state = item.get("AssociationState", {}).get("State", "associated")
                if item.get("SubnetId") and state in ("associating", "associated"):
                    subnet = cloud.by_output(Subnet, "id", item["SubnetId"]) if cloud.importing else None
                    yield cls.from_reply(item, name=subnet.name if subnet else item["SubnetId"], route_table=table.id)

    def find(self, cloud: AwsCloud) -> Self | None:
        """To be absent from one table says nothing of the subnet's place in another."""
        found = super().find(cloud)
        return None if found and self.state == "absent" and found.route_table != self.route_table else found

    def create(self, cloud: AwsCloud) -> Self:
        self.api(cloud).associate_route_table(**self.request())
        return self.created()

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        request = {"AssociationId": actual.raw["RouteTableAssociationId"], "RouteTableId": self.route_table}
        self.api(cloud).call("replace_route_table_association", request, repeatable=False)

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).disassociate_route_table(AssociationId=self.raw["RouteTableAssociationId"])
