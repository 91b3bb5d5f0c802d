from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv6Network
from typing import Annotated, Any, Literal, Self, TypeAlias

from reconciler.engine import (
    Action,
    Changes,
    Default,
    Denied,
    Graph,
    Immutable,
    NeedsReplacement,
    Output,
    Outputs,
    Problem,
    ReconError,
    Separate,
    between,
    has_references,
    matches,
    model,
)
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.vpc.addresses import Network, cidr_block, contains, network, overlaps
from reconciler.tasks.vpc.resource import Ec2Resource, Listing, ec2_permissions
from reconciler.tasks.vpc.vpc import VPC, InVpc, associations

Switch: TypeAlias = Annotated[bool | None, Separate, Default(False)]
_DNS = "PrivateDnsNameOptionsOnLaunch"
_IPV6 = ("ipv6_cidr", "ipv6_index")
_ON_IF_NATIVE = ("assign_ipv6_address_on_creation", "enable_resource_name_dns_aaaa_record_on_launch")


@model
class Subnet(Ec2Resource):
    """A range of a VPC's addresses, in one availability zone."""

    types = (Cfn("AWS::EC2::Subnet"), Tf("aws_subnet"))
    resource_type = id_prefix = "subnet"
    listing = Listing("describe_subnets", "Subnets", "SubnetId", "subnet-id")
    permissions = ec2_permissions(
        "DescribeSubnets", "CreateSubnet DeleteSubnet ModifySubnetAttribute AssociateSubnetCidrBlock", "DescribeVpcs"
    )

    vpc: InVpc = None
    cidr: Annotated[
        str | None,
        Immutable,
        cidr_block(4, 16, 28),
        Aws("CidrBlock"),
        Tf("cidr_block"),
        Output(Cfn("CidrBlock"), Tf("cidr_block")),
        "Its IPv4 block. Required unless it is `ipv6_native`.",
    ] = None
    zone: Annotated[
        str | None,
        Immutable,
        matches(r"[a-z]{2,4}(-[a-z]+)+-\d+[a-z-][a-z0-9-]*", "a zone such as us-east-1a"),
        Aws("AvailabilityZone"),
        Tf("availability_zone"),
        Output(Cfn("AvailabilityZone"), Tf("availability_zone")),
        "Its availability zone. AWS chooses one if it is unset.",
    ] = None
    ipv6_cidr: Annotated[
        str | None, cidr_block(6, 44, 64), Aws("Ipv6CidrBlock"), Tf("ipv6_cidr_block"), "Its IPv6 block, in full."
    ] = None
    ipv6_index: Annotated[
        int | None, between(0, 255), Aws(None), Tf(None), "Takes this /64 of the VPC's block from Amazon, from 0."
    ] = None
    ipv6_native: Annotated[bool | None, Immutable, Default(False), "Whether it has IPv6 addresses only."] = None
    map_public_ip_on_launch: Annotated[Switch, "Whether new instances get a public IPv4 address."] = None
    assign_ipv6_address_on_creation: Annotated[Switch, "Whether new interfaces get an IPv6 address."] = None
    enable_dns64: Annotated[Switch, "Whether the resolver makes up IPv6 addresses for IPv4-only names."] = None
    private_dns_hostname_type_on_launch: Annotated[
        Literal["ip-name", "resource-name"] | None,
        Separate,
        Default("ip-name"),
        Api(reply=f"{_DNS}.HostnameType"),
        Cfn(f"{_DNS}.HostnameType"),
        "Whether new instances are named after their address or their id.",
    ] = None
    enable_resource_name_dns_a_record_on_launch: Annotated[
        Switch,
        Api(reply=f"{_DNS}.EnableResourceNameDnsARecord"),
        Cfn(f"{_DNS}.EnableResourceNameDnsARecord"),
        "Whether a new instance's id-based name gets an A record.",
    ] = None
    enable_resource_name_dns_aaaa_record_on_launch: Annotated[
        Switch,
        Api("EnableResourceNameDnsAAAARecordOnLaunch", reply=f"{_DNS}.EnableResourceNameDnsAAAARecord"),
        Cfn(f"{_DNS}.EnableResourceNameDnsAAAARecord"),
        "Whether a new instance's id-based name gets an AAAA record.",
    ] = None

    @property
    def has_ipv6(self) -> bool:
        return self.ipv6_cidr is not None or self.ipv6_index is not None

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.ipv6_cidr and self.ipv6_index is not None:
            yield Problem("cannot go with ipv6_cidr", "Keep one of them.", ("ipv6_index",))
        if self.ipv6_native and self.cidr:
            yield Problem("cannot go with ipv6_native", "Keep one of them.", ("cidr",))
        if self.is_wanted and not (self.cidr or self.ipv6_native):
            yield Problem("is required", "Give it an IPv4 block, or make it ipv6_native.", ("cidr",))
        for field in ("ipv6_native", "enable_dns64", *_ON_IF_NATIVE):
            if self.is_wanted and getattr(self, field) and not self.has_ipv6:
                yield Problem("needs an IPv6 block", "Set ipv6_index or ipv6_cidr.", (field,))

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        if not self.is_wanted:
            return
        vpc = graph.linked(self.vpc, VPC)
        # Another team's VPC, or a pinned one, may have blocks that the manifest does not list.
        if vpc and (vpc.additional_cidrs is not None or (vpc.is_wanted and not vpc.existing_id)):
            yield from self._outside(vpc, vpc.task_id)
        region = self.region or graph.spec.settings[self.provider.name].region
        if region and self.zone and not has_references([region, self.zone]) and not self.zone.startswith(region):
            yield Problem(f"{self.zone} is not in the region {region}", path=("zone",))
        if vpc and vpc.is_wanted and self.ipv6_index is not None and not vpc.amazon_ipv6:
            yield Problem(f"needs `amazon_ipv6: true` on {vpc.task_id}", path=("ipv6_index",))
        if clash := graph.shared(Subnet, lambda: _clashes(graph)).get(self.task_id):
            yield clash

    def with_defaults(self) -> Self:
        """AWS turns these on for an IPv6-only subnet, and Terraform would turn them off again."""
        unset = (field for field in _ON_IF_NATIVE if self.ipv6_native and getattr(self, field) is None)
        return super().with_defaults().replaced(**dict.fromkeys(unset, True))

    def _outside(self, vpc: VPC, called: str) -> Iterator[Problem]:
        block, ranges = network(self.cidr), vpc.blocks()
        if block and all(each and not contains(each, block) for each in ranges):
            message = f"{block} is outside {called} ({', '.join(map(str, ranges))})"
            yield Problem(message, "Choose a range within it, or add to its additional_cidrs.", ("cidr",))

    def blocks(self) -> Iterator[tuple[Network, str]]:
        """Its ranges, each with its field. An index stands for that /64 of one imagined /56."""
        for field in ("cidr", "ipv6_cidr"):
            if block := network(getattr(self, field)):
                yield block, field
        if self.ipv6_index is not None:
            yield _nth_block("::/56", self.ipv6_index), "ipv6_index"

    @classmethod
    def from_item(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        return super().from_item(item, ipv6_cidr=next(iter(associations(item, "Ipv6")), None))

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        return self._indexed() if wanted and wanted.ipv6_index is not None else self

    def _indexed(self) -> Self:
        block = network(self.ipv6_cidr)
        return self.replaced(ipv6_index=block and block.network_address.packed[7])  # Amazon's blocks are /56s

    def built_in(self) -> str:
        return "it is a default subnet" if self.raw.get("DefaultForAz") else ""

    def is_pending(self) -> bool:
        return self.raw.get("State") == "pending" or bool(associations(self.raw, "Ipv6", "associating"))

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        super().check_changes(actual, changes)
        if actual and actual.ipv6_cidr and (moved := changes.keys() & _IPV6):
            raise NeedsReplacement(Problem("cannot be changed in place", path=(moved.pop(),)))

    def widens(self, actual: Self | None, changes: Changes) -> Iterator[str]:
        if "map_public_ip_on_launch" in changes and self.map_public_ip_on_launch:
            yield "gives new instances public addresses"

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Any]) -> Iterator[Problem]:
        """A new subnet must fit among what the manifest does not show: others' ranges, and our leftovers."""
        going = {action.actual.id for action in actions if action.deletes}
        new = [action.wanted for action in actions if action.verb in ("create", "replace")]
        staying = [subnet for subnet in cloud.all(cls) if subnet.id not in going] if new else []
        for pair in _overlapping((*staying, *new)):
            (live, _), (wanted, field) = sorted(pair, key=lambda each: each[0].outputs is None)
            if live.outputs is not None and wanted.outputs is None:
                ours = live.mark and live.mark.owner == cloud.owner
                remedy = "Choose another range" + ", or pass --prune to delete that one first" * bool(ours) + "."
                message = f"{getattr(wanted, field)} overlaps {live.name} ({live.id}, {getattr(live, field)})"
                yield Problem(message, remedy, (field,), task=wanted.task_id)
        for subnet in new:
            declared = cloud.graph.linked(cloud.graph.tasks[subnet.task_id].vpc, VPC)  # type: ignore[attr-defined]
            with suppress(Denied):  # using a VPC does not take the right to list it
                if not (declared and declared.writes) and (vpc := cloud.by_output(VPC, "id", subnet.vpc)):
                    yield from (each._replace(task=subnet.task_id) for each in subnet._outside(vpc, vpc.id))

    @classmethod
    def sequence(cls, actions: Sequence[Any]) -> Iterator[tuple[Action, Action]]:
        """A subnet that goes makes room for the one that overlaps it."""
        by_vpc: dict[object, list[tuple[Network, Any]]] = defaultdict(list)
        for action in actions:
            sides = [(action.actual._indexed(), False)] if action.deletes else []
            for subnet, comes in (*sides, *[(action.wanted, True)] * action.writes):
                by_vpc[subnet.vpc] += ((block, (action, comes)) for block, _ in subnet.blocks())
        for blocks in by_vpc.values():
            for (outer, outer_comes), (inner, inner_comes) in overlaps(blocks):
                if outer is not inner and outer_comes != inner_comes:
                    yield (inner, outer) if outer_comes else (outer, inner)

    def _ipv6_block(self, cloud: AwsCloud) -> str | None:
        if self.ipv6_index is None:
            return self.ipv6_cidr
        vpc = VPC.when(cloud, str(self.vpc), "to show", lambda now: not now.is_pending())
        if not vpc.amazon_ipv6:
            raise ReconError(Problem(f"{vpc.id} has no IPv6 block from Amazon", path=("ipv6_index",)))
        return str(_nth_block(vpc.ipv6_cidr, self.ipv6_index))

    def create(self, cloud: AwsCloud) -> Self:
        item = self.create_call(cloud, "create_subnet", Ipv6CidrBlock=self._ipv6_block(cloud))["Subnet"]
        return self.created(id=item["SubnetId"], zone=item["AvailabilityZone"]).replaced(raw=item)

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        api = self.api(cloud)
        if changes.keys() & _IPV6:
            api.associate_subnet_cidr_block(SubnetId=actual.id, Ipv6CidrBlock=self._ipv6_block(cloud))
            self.when(cloud, actual.id, "to get its IPv6 block", lambda now: now.ipv6_cidr and not now.is_pending())
        for name, value in self.request(changes.keys() - _IPV6).items():  # EC2 takes one attribute a call
            api.modify_subnet_attribute(
                SubnetId=actual.id, **{name: value if isinstance(value, str) else {"Value": value}}
            )

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_subnet(SubnetId=self.id)


def _nth_block(block: str, index: int) -> IPv6Network:
    return IPv6Network((int(IPv6Network(block).network_address) + (index << 64), 64))


def _overlapping(subnets: Iterable[Subnet]) -> Iterator[tuple[tuple[Subnet, str], tuple[Subnet, str]]]:
    """Pairs in one VPC, each with the field that overlaps."""
    by_vpc: dict[object, list[tuple[Network, Any]]] = defaultdict(list)
    for subnet in subnets:
        by_vpc[subnet.vpc] += ((block, (subnet, field)) for block, field in subnet.blocks())
    return (pair for blocks in by_vpc.values() for pair in overlaps(blocks))


def _clashes(graph: Graph) -> dict[str, Problem]:
    present = (subnet for subnet in graph.of_kind(Subnet) if subnet.state == "present" and subnet.vpc)
    clashes = {}
    for (outer, field), (inner, _) in _overlapping(present):
        ours, other = (inner, outer) if inner.is_wanted else (outer, inner)
        message = f"{getattr(ours, field)} overlaps {other.task_id} ({getattr(other, field)})"
        clashes[ours.task_id] = Problem(message, path=(field,))
    return clashes
