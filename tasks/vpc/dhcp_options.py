"""DHCP option sets, and which VPCs use them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

from reconciler.engine import Changes, Graph, Immutable, Link, NeedsReplacement, Outputs, Problem, Required, To, model
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import AwsTask, Permissions
from reconciler.tasks.vpc.resource import Ec2Resource, Listing, ec2_permissions, is_replaced
from reconciler.tasks.vpc.vpc import VPC

Servers: TypeAlias = Annotated[Sequence[str] | None, Immutable, Api(None)]
_OPTIONS = ("domain_name", "domain_name_servers", "ntp_servers", "netbios_name_servers", "netbios_node_type")


@model
class DHCPOptions(Ec2Resource):
    """What instances are told by DHCP. A VPC uses it through a VPCDHCPOptionsAssociation."""

    types = (Cfn("AWS::EC2::DHCPOptions"), Tf("aws_vpc_dhcp_options"))
    resource_type, id_prefix = "dhcp-options", "dopt"
    listing = Listing("describe_dhcp_options", "DhcpOptions", "DhcpOptionsId", "dhcp-options-id")
    lookup_id = "dhcp_options_id"
    permissions = ec2_permissions("DescribeDhcpOptions", "CreateDhcpOptions DeleteDhcpOptions")

    domain_name: Annotated[str | None, Immutable, Api(None), "The domain that completes short names."] = None
    domain_name_servers: Annotated[Servers, "Resolvers' addresses, or AmazonProvidedDNS."] = None
    ntp_servers: Annotated[Servers, "Time servers' addresses."] = None
    netbios_name_servers: Annotated[Servers, "NetBIOS name servers' addresses."] = None
    netbios_node_type: Annotated[Literal[1, 2, 4, 8] | None, Immutable, Api(None), "AWS recommends 2."] = None

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.is_wanted and not any(getattr(self, field) for field in _OPTIONS):
            yield Problem("sets no option", f"Set at least one of: {', '.join(_OPTIONS)}.")

    @classmethod
    def from_item(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        for option in item.get("DhcpConfigurations", ()):
            field, values = option["Key"].replace("-", "_"), [each["Value"] for each in option["Values"]]
            if field in _OPTIONS and values:
                fields[field] = values if field.endswith("servers") else " ".join(values)
        node_type = fields.pop("netbios_node_type", None)
        return super().from_item(item, netbios_node_type=node_type and int(node_type), **fields)

    def is_like_default(self) -> bool:
        """On a live thing. EC2 does not say which set is the region's default, and anybody may have tagged that one."""
        is_amazons = (self.domain_name or "").endswith(("ec2.internal", ".compute.internal"))
        plain = self.domain_name_servers == ["AmazonProvidedDNS"] and len(self.raw["DhcpConfigurations"]) == 2
        return is_amazons and plain and not self.mark

    def built_in(self) -> str:
        return "it is the region's default set" if self.is_like_default() and not self.tags else ""

    def create(self, cloud: AwsCloud) -> Self:
        options = [
            {"Key": field.replace("_", "-"), "Values": value if isinstance(value, list) else [str(value)]}
            for field in _OPTIONS
            if (value := getattr(self, field))
        ]
        reply = self.create_call(cloud, "create_dhcp_options", DhcpConfigurations=options)
        return self.from_item(reply["DhcpOptions"])

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_dhcp_options(DhcpOptionsId=self.id)


@model
class VPCDHCPOptionsAssociation(AwsTask):
    """Has a VPC use a DHCPOptions. Without it, the VPC goes back to the region's default set."""

    types = (Cfn("AWS::EC2::VPCDHCPOptionsAssociation"), Tf("aws_vpc_dhcp_options_association", lambda live: live.vpc))
    service = "ec2"
    markable = False
    permissions = Permissions(
        "DescribeTags DescribeVpcs DescribeDhcpOptions", "DescribeVpcs DescribeDhcpOptions", "AssociateDhcpOptions"
    )

    vpc: Annotated[Link, To(VPC, parent=True), Aws("VpcId"), Tf("vpc_id"), "The VPC."]
    dhcp_options: Annotated[
        Link | None, Required, To(DHCPOptions), Aws("DhcpOptionsId"), Tf("dhcp_options_id"), "The set that it uses."
    ] = None

    def key(self) -> Hashable:
        return self.vpc

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        vpc = graph.linked(self.vpc, VPC)
        if self.writes and not (vpc and vpc.writes):
            yield Problem(
                "would change a VPC that this deployment does not manage", "Leave that to its owner.", ("vpc",)
            )

    @classmethod
    def might_own(cls, cloud: AwsCloud) -> bool:
        return VPC.might_own(cloud)

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        for vpc in cloud.all(VPC):
            if options := cloud.by_output(DHCPOptions, "id", vpc.raw.get("DhcpOptionsId")):
                found = cls.live(raw=options, name=options.name, vpc=vpc.id, dhcp_options=options.id)
                yield found.replaced(is_default=options.built_in() if cloud.importing else options.is_like_default())

    def find(self, cloud: AwsCloud) -> Self | None:
        found = super().find(cloud)
        is_as_declared = found and self.state == "present" and found.dhcp_options == self.dhcp_options
        return found if found and (is_as_declared or not found.built_in()) else None

    def built_in(self) -> str:
        return "the VPC uses the region's default set" if getattr(self, "is_default", False) else ""

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if actual and is_replaced(self.dhcp_options, actual.raw):
            raise NeedsReplacement("the VPC uses the default set while its own is replaced", harmless=True)

    def create(self, cloud: AwsCloud) -> Self:
        self.api(cloud).associate_dhcp_options(**self.request())
        return self.created()

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        self.create(cloud)

    def delete(self, cloud: AwsCloud) -> None:
        """To EC2, `default` means no options at all, and so no resolver."""
        alike = filter(DHCPOptions.is_like_default, cloud.all(DHCPOptions))
        regional = min(alike, key=lambda options: len(options.tags or ()), default=None)
        self.api(cloud).associate_dhcp_options(VpcId=self.vpc, DhcpOptionsId=regional.id if regional else "default")
