from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

from reconciler.engine import (
    Changes,
    Default,
    Immutable,
    Link,
    Local,
    Output,
    Outputs,
    Problem,
    Required,
    Separate,
    Task,
    To,
    Unordered,
    in_parallel,
    model,
)
from reconciler.targets import cloudformation, terraform
from reconciler.targets.aws import Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource, logical_id
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.vpc.addresses import Network, cidr_block, contains, network, overlaps
from reconciler.tasks.vpc.resource import Ec2Resource, Listing, ec2_permissions

_ENDED = ("disassociating", "disassociated", "failing", "failed")
_ATTRIBUTES = {"enable_dns_support": "EnableDnsSupport", "enable_dns_hostnames": "EnableDnsHostnames"}


def associations(item: Mapping[str, Any], family: str = "", only: str | None = None) -> dict[str, Any]:
    """A VPC's or subnet's associations by block, for the family "" or "Ipv6". EC2 goes on listing ended ones."""
    return {
        str(network(each[f"{family}CidrBlock"])): each
        for each in item.get(f"{family}CidrBlockAssociationSet", ())
        if (state := each[f"{family}CidrBlockState"]["State"]) not in _ENDED and only in (None, state)
    }


def _amazon_blocks(item: Mapping[str, Any]) -> dict[str, Any]:
    blocks = associations(item, "Ipv6")
    return {block: each for block, each in blocks.items() if (each.get("Ipv6Pool") or "Amazon") == "Amazon"}


@model
class VPC(Ec2Resource):
    """A virtual private cloud."""

    types = (Cfn("AWS::EC2::VPC"), Tf("aws_vpc"))
    resource_type = id_prefix = "vpc"
    listing = Listing("describe_vpcs", "Vpcs", "VpcId", "vpc-id")
    permissions = ec2_permissions(
        "DescribeVpcs",
        "CreateVpc DeleteVpc ModifyVpcAttribute AssociateVpcCidrBlock DisassociateVpcCidrBlock",
        read="DescribeVpcAttribute DescribeSubnets",
    )

    cidr: Annotated[
        str | None,
        Required,
        Immutable,
        cidr_block(4, 16, 28),
        Aws("CidrBlock"),
        Tf("cidr_block"),
        Output(Cfn("CidrBlock"), Tf("cidr_block")),
        "Its primary IPv4 block.",
    ] = None
    additional_cidrs: Annotated[
        Sequence[str] | None, Unordered, Separate, cidr_block(4, 16, 28), Aws(None), Tf(None), "Further IPv4 blocks."
    ] = None
    amazon_ipv6: Annotated[
        bool | None,
        Separate,
        Default(False),
        Aws(None),
        Tf("assign_generated_ipv6_cidr_block"),
        "Whether it has an IPv6 /56 from Amazon, which is then its `ipv6_cidr`.",
    ] = None
    enable_dns_support: Annotated[bool | None, Separate, Default(True), "Whether Amazon's resolver answers."] = None
    enable_dns_hostnames: Annotated[bool | None, Separate, Default(False), "Whether instances get DNS names."] = None
    instance_tenancy: Annotated[
        Literal["default", "dedicated"] | None, Immutable, Default("default"), "Whether instances share hardware."
    ] = None
    exclusive: Annotated[bool | None, Local, "False leaves undeclared DNS zone associations alone."] = None

    ipv6_cidr = Output(
        Cfn("", lambda vpc: {"Fn::Select": [0, {"Fn::GetAtt": [logical_id(vpc), "Ipv6CidrBlocks"]}]}),
        Tf("ipv6_cidr_block"),
    )

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        blocks = ((network(text), text) for text in (self.cidr, *(self.additional_cidrs or ())))
        for outer, inner in overlaps((block, text) for block, text in blocks if block):
            yield Problem(f"{inner} overlaps {outer}", path=("additional_cidrs",))
        if self.enable_dns_hostnames and self.enable_dns_support is False:
            yield Problem("needs enable_dns_support", path=("enable_dns_hostnames",))

    @classmethod
    def from_item(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        ipv6 = next(iter(_amazon_blocks(item)), None)
        additional = sorted(associations(item).keys() - {item["CidrBlock"]})
        outputs = {"ipv6_cidr": ipv6} if ipv6 else {}
        return super().from_item(item, outputs, additional_cidrs=additional, amazon_ipv6=ipv6 is not None)

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        def attribute(field: str) -> tuple[str, bool]:
            name = _ATTRIBUTES[field]
            reply = self.api(cloud).describe_vpc_attribute(VpcId=self.id, Attribute=name[0].lower() + name[1:])
            return field, reply[name]["Value"]

        managed = (field for field in _ATTRIBUTES if wanted is None or getattr(wanted, field) is not None)
        return self.replaced(**dict(in_parallel(attribute, managed)))

    def built_in(self) -> str:
        return "it is the region's default VPC" if self.raw.get("IsDefault") else ""

    def is_pending(self) -> bool:
        joining = (associations(self.raw, family, "associating") for family in ("", "Ipv6"))
        return self.raw.get("State") == "pending" or any(joining)

    def blocks(self) -> list[Network | None]:
        """Its IPv4 blocks, with None for any that is unset or waits on a reference."""
        return [network(text) for text in (self.cidr, *(self.additional_cidrs or ()))]

    def displaces(self, cloud: AwsCloud, actual: Self) -> Iterator[Task]:
        """A block cannot be taken away while a subnet is in it."""
        from reconciler.tasks.vpc.subnet import Subnet  # which imports this module

        kept = self.blocks()
        is_settled = self.additional_cidrs is not None and all(kept)
        going = [block for block in actual.blocks()[1:] if is_settled and block not in kept]
        if self.amazon_ipv6 is False and actual.amazon_ipv6:
            going.append(network(actual.ipv6_cidr))
        for subnet in cloud.all(Subnet) if going else ():
            inside = (contains(outer, inner) for outer in going if outer for inner, _ in subnet.blocks())
            if subnet.vpc == actual.id and any(inside):
                yield subnet

    def create(self, cloud: AwsCloud) -> Self:
        item = self.create_call(cloud, "create_vpc")["Vpc"]
        fresh = {"amazon_ipv6": False, "enable_dns_support": True, "enable_dns_hostnames": False}
        return self.created(id=item["VpcId"]).replaced(raw=item, **fresh)

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> Outputs | None:
        # Host names need the resolver, so they go on after it and off before it.
        for field in sorted(changes.keys() & _ATTRIBUTES.keys(), reverse=bool(self.enable_dns_support)):
            value = {_ATTRIBUTES[field]: {"Value": getattr(self, field)}}
            self.api(cloud).modify_vpc_attribute(VpcId=actual.id, **value)
        if "additional_cidrs" in changes:
            self._write_blocks(cloud, actual)
        if "amazon_ipv6" in changes and self.amazon_ipv6:
            request = {"VpcId": actual.id, "AmazonProvidedIpv6CidrBlock": True}
            self.api(cloud).call("associate_vpc_cidr_block", request, repeatable=False)
        elif "amazon_ipv6" in changes:
            for each in _amazon_blocks(actual.raw).values():
                self.api(cloud).disassociate_vpc_cidr_block(AssociationId=each["AssociationId"])
        if blocks := [name for name in ("additional_cidrs", "amazon_ipv6") if name in changes]:
            return self.when(cloud, actual.id, "to get its blocks", lambda now: self._has(now, blocks)).outputs
        return None

    def _has(self, now: Self, fields: Sequence[str]) -> bool:
        return self.diff(now).keys().isdisjoint((*fields, "status"))

    def _write_blocks(self, cloud: AwsCloud, actual: Self) -> None:
        before, after = set(actual.additional_cidrs or ()), set(self.additional_cidrs or ())
        for block in sorted(before - after):
            self.api(cloud).disassociate_vpc_cidr_block(AssociationId=associations(actual.raw)[block]["AssociationId"])
        for block in sorted(after - before):
            self.api(cloud).associate_vpc_cidr_block(VpcId=actual.id, CidrBlock=block)

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_vpc(VpcId=self.id)


@terraform.render.register
def _blocks(vpc: VPC, module: Terraform) -> Iterator[Block]:
    yield Block.of(vpc)
    for block in vpc.additional_cidrs or ():

        def import_id(live: VPC, block: str = block) -> str | None:
            return associations(live.raw).get(block, {}).get("AssociationId")  # type: ignore[no-any-return]

        body = {"vpc_id": vpc.id, "cidr_block": block}
        yield Block("aws_vpc_ipv4_cidr_block_association", body, block, import_id)


@cloudformation.render.register
def _resources(vpc: VPC, template: CloudFormation) -> Iterator[Resource]:
    yield Resource.of(vpc)
    for block in vpc.additional_cidrs or ():
        yield Resource("AWS::EC2::VPCCidrBlock", {"VpcId": vpc.id, "CidrBlock": block}, block)
    if vpc.amazon_ipv6:
        yield Resource("AWS::EC2::VPCCidrBlock", {"VpcId": vpc.id, "AmazonProvidedIpv6CidrBlock": True}, "ipv6")


InVpc: TypeAlias = Annotated[
    Link | None, Required, Immutable, To(VPC), Aws("VpcId"), Tf("vpc_id"), "The VPC that it is in."
]
