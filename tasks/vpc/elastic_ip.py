from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from reconciler.engine import Default, Immutable, Output, Outputs, model
from reconciler.targets import cloudformation, terraform
from reconciler.targets.aws import AwsCloud
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.vpc.resource import Ec2Resource, Listing, ec2_permissions


@model
class ElasticIP(Ec2Resource):
    """A public IPv4 address that stays the same. Its `id` is the allocation id."""

    types = (Cfn("AWS::EC2::EIP"), Tf("aws_eip"))
    resource_type, id_prefix = "elastic-ip", "eipalloc"
    listing = Listing("describe_addresses", "Addresses", "AllocationId", "allocation-id")
    permissions = ec2_permissions("DescribeAddresses", "AllocateAddress ReleaseAddress")

    public_ipv4_pool: Annotated[str | None, Immutable, Default("amazon"), "A pool of your own addresses."] = None

    id = Output(Cfn("AllocationId"))
    public_ip = Output(Cfn("Ref"))

    @classmethod
    def items(cls, cloud: AwsCloud, ids: list[str] | None = None) -> list[Any]:
        return [item for item in super().items(cloud, ids) if item.get("AllocationId")]

    @classmethod
    def from_item(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        return super().from_item(item, {"public_ip": item["PublicIp"]})

    def built_in(self) -> str:
        return "another AWS service manages this address" if self.raw.get("ServiceManaged") else ""

    def create(self, cloud: AwsCloud) -> Self:
        reply = self.create_call(cloud, "allocate_address", Domain="vpc")
        return self.created(id=reply["AllocationId"], public_ip=reply["PublicIp"])

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).release_address(AllocationId=self.id)


@terraform.render.register
def _blocks(address: ElasticIP, module: Terraform) -> Iterator[Block]:
    yield Block.of(address, domain="vpc")


@cloudformation.render.register
def _resources(address: ElasticIP, template: CloudFormation) -> Iterator[Resource]:
    yield Resource.of(address, Domain="vpc")
