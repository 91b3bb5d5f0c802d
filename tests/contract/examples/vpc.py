from support.contract import Example

TAGS, OTHER_TAGS = {"cost": "1", "dropped": "soon"}, {"cost": "2"}


def task(kind, name, **fields):
    return {"kind": kind, "name": f"net-{name}", **fields}


def inside(kind, name, **fields):
    return task(kind, name, vpc="net-main", **fields)


def retag(aws, live):
    aws.client("ec2").create_tags(Resources=[live.id], Tags=[{"Key": "cost", "Value": "9"}])


def tagged(declared, changes=None, **more):
    return Example(
        {**declared, "tags": TAGS}, changes={**(changes or {}), "tags": OTHER_TAGS}, **{"drift": retag, **more}
    )


def route(name, **fields):
    return task("Route", name, route_table="net-table", **fields)


def rule(name, **fields):
    return task("SecurityGroupRule", name, security_group="net-group", **fields)


MAIN = task("VPC", "main", cidr="10.40.0.0/16", amazon_ipv6=True)
SPARE = task("VPC", "spare", cidr="10.45.0.0/16")
SUBNET = inside("Subnet", "public", cidr="10.40.0.0/24", zone="us-east-1a")
GATEWAY, TABLE, ADDRESS = inside("InternetGateway", "gateway"), inside("RouteTable", "table"), task("ElasticIP", "nat")
GROUP = inside("SecurityGroup", "group")
OPTIONS = [task("DHCPOptions", name, domain_name=f"{name}.example") for name in ("one", "two")]
IGNORED = "moto ignores it"


def route_elsewhere(field, one, other, **destination):
    why = "its ids must exist already; tests/tasks/vpc makes some"
    declared = route(field.replace("_", "-"), **destination, **{field: one})
    return Example(declared, given=[MAIN, TABLE], changes={field: other}, offline_only=why, not_by_terraform=why)


EXAMPLES = [
    Example(task("VPC", "quiet", cidr="10.47.0.0/16", enable_dns_support=False), changes={"enable_dns_support": True}),
    route_elsewhere("internet_gateway", "igw-0123abcd", "igw-4567abcd", cidr="172.15.0.0/16"),
    route_elsewhere("nat_gateway", "nat-0123abcd", "nat-4567abcd", cidr="172.16.0.0/16"),
    route_elsewhere("egress_only_internet_gateway", "eigw-0123abcd", "eigw-4567abcd", cidr="::/0"),
    route_elsewhere("transit_gateway", "tgw-0123abcd", "tgw-4567abcd", prefix_list="pl-0123abcd"),
    route_elsewhere("vpn_gateway", "vgw-0123abcd", "vgw-4567abcd", cidr="172.17.0.0/16"),
    route_elsewhere("vpc_peering_connection", "pcx-0123abcd", "pcx-4567abcd", cidr="172.18.0.0/16"),
    route_elsewhere("vpc_endpoint", "vpce-0123abcd", "vpce-4567abcd", cidr="172.19.0.0/16"),
    route_elsewhere("network_interface", "eni-0123abcd", "eni-4567abcd", cidr="172.20.0.0/16"),
    tagged(
        task(
            "VPC",
            "wide",
            cidr="10.41.0.0/16",
            additional_cidrs=["10.42.0.0/16"],
            amazon_ipv6=True,
            enable_dns_hostnames=True,
            instance_tenancy="default",
        ),
        {
            "additional_cidrs": ["10.43.0.0/16"],
            "amazon_ipv6": False,
            "enable_dns_hostnames": False,
        },
        drift=lambda aws, live: aws.client("ec2").associate_vpc_cidr_block(VpcId=live.id, CidrBlock="10.44.0.0/16"),
    ),
    tagged(
        inside(
            "Subnet",
            "dual",
            cidr="10.40.1.0/24",
            zone="us-east-1a",
            ipv6_index=1,
            ipv6_native=False,
            map_public_ip_on_launch=True,
            assign_ipv6_address_on_creation=True,
            enable_dns64=True,
            private_dns_hostname_type_on_launch="resource-name",
            enable_resource_name_dns_a_record_on_launch=True,
            enable_resource_name_dns_aaaa_record_on_launch=True,
        ),
        {
            "map_public_ip_on_launch": False,
            "assign_ipv6_address_on_creation": False,
            "enable_dns64": False,
            "private_dns_hostname_type_on_launch": "ip-name",
            "enable_resource_name_dns_a_record_on_launch": False,
            "enable_resource_name_dns_aaaa_record_on_launch": False,
            "ipv6_index": 2,
        },
        given=[MAIN],
        unemulated={
            "enable_dns64": IGNORED,
            "private_dns_hostname_type_on_launch": IGNORED,
            "enable_resource_name_dns_aaaa_record_on_launch": IGNORED,
            "changing ipv6_index": "a block can be added in place, but not changed",
        },
        not_by_terraform="moto garbles the state of a subnet's IPv6 block, which Terraform waits on",
    ),
    Example(
        inside("Subnet", "fixed", cidr="10.40.2.0/24", zone="us-east-1b", ipv6_cidr="2001:db8:0:2::/64"),
        given=[MAIN],
        changes={"ipv6_cidr": "2001:db8:0:3::/64"},
        unemulated={"ipv6_cidr": "the VPC's block is not known in advance"},
    ),
    tagged(
        task(
            "DHCPOptions",
            "options",
            domain_name="shop.example",
            domain_name_servers=["10.0.0.2", "10.0.0.3"],
            ntp_servers=["10.0.0.4"],
            netbios_name_servers=["10.0.0.5"],
            netbios_node_type=2,
        )
    ),
    Example(
        task("VPCDHCPOptionsAssociation", "dhcp", vpc="net-main", dhcp_options="net-one"),
        given=[MAIN, *OPTIONS],
        changes={"dhcp_options": "net-two"},
        drift=lambda aws, live: aws.client("ec2").associate_dhcp_options(VpcId=live.vpc, DhcpOptionsId="default"),
        unemulated={"changing dhcp_options": "moto never lets go of the set that was swapped out"},
        unlike_cloudformation={"dhcp_options": "one call swaps the set"},
    ),
    tagged(
        task("InternetGateway", "door", vpc="net-spare"),
        {"vpc": "net-other"},
        given=[SPARE, task("VPC", "other", cidr="10.46.0.0/16")],
        drift=lambda aws, live: aws.client("ec2").detach_internet_gateway(InternetGatewayId=live.id, VpcId=live.vpc),
    ),
    tagged(inside("EgressOnlyInternetGateway", "exit"), given=[MAIN]),
    tagged(
        task("ElasticIP", "address", public_ipv4_pool="ipv4pool-ec2-0123456789abcdef0"),
        unemulated={"public_ipv4_pool": IGNORED},
        unlike_cloudformation={"public_ipv4_pool": "no call changes it"},
    ),
    tagged(
        task("NatGateway", "nat", subnet="net-public", elastic_ip="net-nat", connectivity_type="public"),
        given=[MAIN, SUBNET, GATEWAY, ADDRESS],
    ),
    tagged(inside("RouteTable", "routes"), given=[MAIN]),
    Example(
        route("out", cidr="0.0.0.0/0", internet_gateway="net-gateway"),
        given=[MAIN, TABLE, GATEWAY],
        drift=lambda aws, live: aws.client("ec2").delete_route(
            RouteTableId=live.route_table, DestinationCidrBlock=live.cidr
        ),
    ),
    Example(
        task("RouteTableAssociation", "use", route_table="net-table", subnet="net-public"),
        given=[MAIN, TABLE, SUBNET],
        drift=lambda aws, live: aws.client("ec2").disassociate_route_table(
            AssociationId=live.raw["RouteTableAssociationId"]
        ),
    ),
    tagged(
        inside("SecurityGroup", "closed", description="Web", default_egress=False),
        {"default_egress": True},
        given=[MAIN],
    ),
    Example(inside("SecurityGroup", "aliased", group_name="Net group (old)"), given=[MAIN]),
    Example(
        rule("web", egress=False, protocol="tcp", from_port=80, to_port=90, cidr="10.0.0.0/8", description="Web"),
        given=[MAIN, GROUP],
        changes={
            "description": "Still web",
            "protocol": "udp",
            "from_port": 81,
            "to_port": 91,
            "cidr": "2001:db8::/32",
            "egress": True,
        },
        drift=lambda aws, live: aws.client("ec2").revoke_security_group_egress(
            GroupId=live.security_group,
            SecurityGroupRuleIds=[item["SecurityGroupRuleId"] for item in live.raw.values()],
        ),
    ),
    Example(
        rule("peers", protocol="all", source_group="net-group"),
        given=[MAIN, GROUP, inside("SecurityGroup", "peer")],
        changes={"source_group": "net-peer"},
    ),
    Example(
        rule("listed", protocol="tcp", from_port=443, prefix_list="pl-0123abcd"),
        given=[MAIN, GROUP],
        changes={"prefix_list": "pl-4567abcd"},
    ),
]
