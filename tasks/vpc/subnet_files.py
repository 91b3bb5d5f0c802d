"""A subnet in Terraform and CloudFormation."""

from collections.abc import Iterator

from reconciler.engine import (
    Graph,
    Problem,
    ReconError,
)
from reconciler.engine.references import Reference
from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import CloudFormation, Resource
from reconciler.targets.terraform import Block, Expression, Terraform
from reconciler.tasks.vpc.resource import ZONE_IS_MEANT
from reconciler.tasks.vpc.subnet import Subnet
from reconciler.tasks.vpc.vpc import VPC


def _vpc_block(subnet: Subnet, graph: Graph) -> Reference:
    if not (vpc := graph.linked(subnet.vpc, VPC)):
        remedy = "Declare the VPC with `lifecycle: ExistsAndValidates` and its existing_id, or give ipv6_cidr."
        raise ReconError(Problem("needs the VPC's IPv6 block, which a bare id does not give", remedy, ("ipv6_index",)))
    return Reference(vpc.task_id, "ipv6_cidr")


@terraform.render.register
def _blocks(subnet: Subnet, module: Terraform) -> Iterator[Block]:
    if subnet.ipv6_index is None:
        yield Block.of(subnet)
    else:
        whole = module.code(_vpc_block(subnet, module.graph))
        yield Block.of(subnet, ipv6_cidr_block=Expression(f"cidrsubnet({whole}, 8, {subnet.ipv6_index})"))


@cloudformation.render.register
def _resources(subnet: Subnet, template: CloudFormation) -> Iterator[Resource]:
    more = {}
    if subnet.ipv6_index is not None:
        blocks = {"Fn::Cidr": [str(_vpc_block(subnet, template.graph)), subnet.ipv6_index + 1, 64]}
        more["Ipv6CidrBlock"] = {"Fn::Select": [subnet.ipv6_index, blocks]}
    yield Resource.of(subnet, **more)._replace(attributes=ZONE_IS_MEANT if subnet.zone else {})
