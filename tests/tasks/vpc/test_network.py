import json
from dataclasses import replace
from ipaddress import ip_network
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler import ApplyError, ReconError
from reconciler.tasks.vpc.addresses import overlaps
from support.contract import deployment_of
from support.wire import ALWAYS

VPC = {"kind": "VPC", "name": "main", "cidr": "10.0.0.0/16"}


def inside(kind, name, **fields):
    return {"kind": kind, "name": name, "vpc": "main", **fields}


def subnet(name, cidr, **fields):
    return inside("Subnet", name, cidr=cidr, zone="us-east-1a", **fields)


NAT = [
    VPC,
    subnet("a", "10.0.0.0/24"),
    inside("InternetGateway", "main"),
    {"kind": "ElasticIP", "name": "nat"},
    {"kind": "NatGateway", "name": "a", "subnet": "a", "elastic_ip": "nat"},
]


def nat_state(aws, state, times):
    def answer(request, forward):
        reply = forward(request)
        return replace(reply, body=reply.body.replace(b">available<", f">{state}<".encode()))

    aws.wire.intercept("ec2:*NatGateway*", answer, times)


@pytest.mark.parametrize(
    ("subnets", "message"),
    [
        ([subnet("a", "10.1.0.0/24")], "outside VPC/main"),
        ([subnet("a", "10.0.0.0/20"), subnet("b", "10.0.3.0/24")], "overlaps Subnet/a"),
        ([subnet("a", "10.0.0.0/24", ipv6_index=1)], "amazon_ipv6"),
        ([subnet("a", "10.0.0.0/24", enable_dns64=True)], "needs an IPv6 block"),
        ([subnet("a", "10.0.0.0/24", ipv6_index=1), subnet("b", "10.0.1.0/24", ipv6_index=1)], "1 overlaps"),
    ],
)
def test_ranges_that_cannot_work_fail_offline(tmp_path, subnets, message):
    with pytest.raises(ReconError, match=message):
        deployment_of(tmp_path, [VPC, *subnets]).graph()


@given(st.lists(st.tuples(st.integers(0, 255), st.integers(24, 30)), max_size=8))
def test_sorting_finds_the_blocks_that_comparing_all_pairs_does(specs):
    blocks = [(ip_network(spec, strict=False), index) for index, spec in enumerate(specs)]

    expected = {index for (a, i), (b, j) in combinations(blocks, 2) if a.overlaps(b) for index in (i, j)}
    assert {index for pair in overlaps(blocks) for index in pair} == expected


def test_a_pruned_subnet_makes_room_for_one_that_overlaps_it(aws, tmp_path):
    deployment_of(tmp_path, [VPC, subnet("old", "10.0.1.0/24")]).apply(lock=False)
    aws.wire.clear()

    deployment_of(tmp_path, [VPC, subnet("new", "10.0.0.0/20")]).apply(prune=True, lock=False)

    assert aws.wire.writes == ["ec2:DeleteSubnet", "ec2:CreateSubnet"]


def test_a_subnet_takes_its_nth_ipv6_block_even_later(aws, tmp_path):
    deployment_of(tmp_path, [VPC, subnet("a", "10.0.1.0/24")]).apply(lock=False)

    deployment_of(tmp_path, [{**VPC, "amazon_ipv6": True}, subnet("a", "10.0.1.0/24", ipv6_index=17)]).apply(lock=False)

    ec2, ours = aws.client("ec2"), [{"Name": "tag-key", "Values": ["recon:owner"]}]
    whole, part = (
        ip_network(item["Ipv6CidrBlockAssociationSet"][0]["Ipv6CidrBlock"])
        for item in (*ec2.describe_vpcs(Filters=ours)["Vpcs"], *ec2.describe_subnets(Filters=ours)["Subnets"])
    )
    assert part == list(whole.subnets(new_prefix=64))[17]


def test_a_nat_gateway_comes_after_the_internet_gateway_and_goes_before_it(aws, tmp_path):
    deployment_of(tmp_path, NAT).apply(lock=False)
    deployment_of(tmp_path, NAT).apply(destroy=True, lock=False)

    order = ["AttachInternetGateway", "CreateNatGateway", "DeleteNatGateway", "DetachInternetGateway"]
    assert [name[4:] for name in aws.wire.writes if name[4:] in order] == order


def test_a_nat_gateway_is_waited_for_by_the_next_run_too(aws, tmp_path):
    deployment = deployment_of(tmp_path, NAT)
    deployment.apply(lock=False)
    nat_state(aws, "pending", times=2)  # the plan, and its confirmation
    nat_state(aws, "failed", times=1)

    with pytest.raises(ApplyError, match=r"nat-\w+ failed"):
        deployment.apply(lock=False)


def test_another_teams_network_is_used_and_never_changed(aws, tmp_path):
    ec2 = aws.client("ec2")
    theirs = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    named = [{"ResourceType": "subnet", "Tags": [{"Key": "Name", "Value": "theirs"}]}]
    ec2.create_subnet(VpcId=theirs, CidrBlock="10.0.9.0/24", TagSpecifications=named)
    before = ec2.describe_vpcs()["Vpcs"], ec2.describe_subnets()["Subnets"]
    shared = [
        {**VPC, "lifecycle": "ExistsAndValidates", "existing_id": theirs},
        {"kind": "Subnet", "name": "theirs", "lifecycle": "ExistsAndValidates"},
    ]
    deployment = deployment_of(
        tmp_path, [*shared, subnet("a", "10.0.0.0/24"), subnet("b", "10.0.1.0/24", vpc=theirs)], tags={"a": "b"}
    )

    assert len(deployment.apply(lock=False).done) == 2
    deployment.apply(destroy=True, lock=False)

    assert (ec2.describe_vpcs()["Vpcs"], ec2.describe_subnets()["Subnets"]) == before


def test_routes_and_associations_move_in_place(aws, tmp_path):
    transit = aws.client("ec2").create_transit_gateway()["TransitGateway"]["TransitGatewayId"]

    def routed(table, **target):
        route = {"kind": "Route", "name": "out", "route_table": "one", "cidr": "0.0.0.0/0", **target}
        use = {"kind": "RouteTableAssociation", "name": "a", "route_table": table, "subnet": "a"}
        return deployment_of(tmp_path, [*NAT, inside("RouteTable", "one"), inside("RouteTable", "two"), route, use])

    routed("one", nat_gateway="a").apply(lock=False)
    aws.wire.clear()
    routed("two", transit_gateway=transit).apply(lock=False)

    assert sorted(aws.wire.writes) == ["ec2:ReplaceRoute", "ec2:ReplaceRouteTableAssociation"]
    assert routed("two", transit_gateway=transit).plan().changes == []


def test_subnets_may_share_a_name_tag_and_cost_no_calls_of_their_own(aws, tmp_path):
    def calls_to_plan(count):
        subnets = (subnet(f"s{n}", f"10.0.{n}.0/24", tags={"Name": "private"}) for n in range(count))
        deployment = deployment_of(tmp_path, [VPC, *subnets])
        deployment.apply(lock=False)
        aws.wire.clear()
        assert deployment.plan().changes == []
        return aws.wire.count("ec2:*")

    assert calls_to_plan(2) == calls_to_plan(8)


def test_an_account_with_nothing_of_ours_costs_one_ec2_call(aws, tmp_path):
    deployment_of(tmp_path, [{"kind": "IAMUser", "name": "only"}]).plan()

    assert [name for name in aws.wire.calls if name.startswith("ec2:")] == ["ec2:DescribeTags"]


def test_what_is_replaced_is_let_go_of_first(aws, tmp_path):
    def declared(word):
        options = {"kind": "DHCPOptions", "name": "own", "domain_name": f"{word}.example"}
        groups = inside("SecurityGroup", "db"), inside("SecurityGroup", "web", description=word)
        rule = {
            "kind": "SecurityGroupRule",
            "name": "web",
            "security_group": "db",
            "protocol": "all",
            "source_group": "web",
        }
        return deployment_of(
            tmp_path, [VPC, options, inside("VPCDHCPOptionsAssociation", "own", dhcp_options="own"), *groups, rule]
        )

    declared("old").apply(lock=False)
    aws.wire.clear()
    declared("new").apply(replace=["DHCPOptions/own", "SecurityGroup/web"], lock=False)

    first = aws.wire.writes.index
    assert first("ec2:AssociateDhcpOptions") < first("ec2:DeleteDhcpOptions")
    assert first("ec2:RevokeSecurityGroupIngress") < first("ec2:DeleteSecurityGroup")
    assert declared("new").plan().changes == []


TABLE = inside("RouteTable", "t")
USE = {"kind": "RouteTableAssociation", "name": "a", "route_table": "t", "subnet": "a"}
OUT = {"kind": "Route", "name": "out", "route_table": "t", "cidr": "0.0.0.0/0", "internet_gateway": "g"}
OTHER_VPC = {**VPC, "name": "other"}


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([inside("Subnet", "a", cidr="10.0.0.0/24", zone="eu-west-1a")], "not in the region us-east-1"),
        ([inside("SecurityGroup", "default")], "kept for the group that AWS gives"),
        ([TABLE, USE, OTHER_VPC, subnet("a", "10.0.0.0/24", vpc="other")], "Subnet/a is in VPC/other"),
        ([TABLE, OUT, OTHER_VPC, inside("InternetGateway", "g", vpc="other")], "InternetGateway/g is in VPC/other"),
        ([TABLE, {**OUT, "cidr": "10.0.0.0/16"}, inside("InternetGateway", "g")], "is inside VPC/main"),
    ],
)
def test_what_aws_would_refuse_half_way_fails_offline(tmp_path, tasks, message):
    with pytest.raises(ReconError, match=message):
        deployment_of(tmp_path, [VPC, *tasks]).graph()


def test_a_subnet_that_does_not_fit_what_is_live_stops_the_plan(aws, tmp_path):
    deployment_of(tmp_path, [VPC, subnet("old", "10.0.1.0/24")]).apply(lock=False)
    theirs = aws.client("ec2").create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]

    with pytest.raises(ReconError, match=r"(?s)overlaps old .*--prune"):
        deployment_of(tmp_path, [VPC, subnet("new", "10.0.1.0/24")]).plan()
    with pytest.raises(ReconError, match=f"outside {theirs}"):
        deployment_of(tmp_path, [VPC, subnet("new", "10.0.1.0/24", vpc=theirs)]).plan()


def test_a_vpc_gives_up_a_block_after_the_subnet_in_it(aws, tmp_path):
    def declared(block, *subnets):
        return deployment_of(tmp_path, [{**VPC, "additional_cidrs": block}, *subnets])

    declared(["10.1.0.0/16"], subnet("a", "10.1.0.0/24")).apply(lock=False)
    with pytest.raises(ReconError, match=r"(?s)Subnet/a still uses.*--prune"):
        declared([]).plan()

    aws.wire.clear()
    declared(["10.2.0.0/16"], subnet("a", "10.2.0.0/24")).apply(replace=["Subnet/a"], lock=False)
    declared([]).apply(prune=True, lock=False)

    going = ["ec2:DeleteSubnet", "ec2:DisassociateVpcCidrBlock"]
    assert aws.wire.writes == [*going, "ec2:AssociateVpcCidrBlock", "ec2:CreateSubnet", *going]


@pytest.mark.parametrize("only", [[], ["Subnet/a"]])
def test_a_replaced_subnet_takes_its_association_along(aws, tmp_path, only):
    deployment = deployment_of(tmp_path, [VPC, TABLE, subnet("a", "10.0.0.0/24"), USE])
    deployment.apply(lock=False)

    deployment.apply(replace=["Subnet/a"], only=only, lock=False)

    assert deployment.plan().changes == []


VIA_NAT = {"kind": "Route", "name": "out", "route_table": "t", "cidr": "0.0.0.0/0", "nat_gateway": "a"}


def test_only_reaches_all_that_hangs_on_a_replacement(aws, tmp_path):
    deployment = deployment_of(tmp_path, [*NAT, TABLE, VIA_NAT])
    deployment.apply(lock=False)

    deployment.apply(only=["ElasticIP/nat"], replace=["ElasticIP/nat", "NatGateway/a"], lock=False)

    assert deployment.plan().changes == []


def test_a_renamed_nat_gateway_takes_over_its_address(aws, tmp_path):
    deployment_of(tmp_path, [*NAT, TABLE, VIA_NAT]).apply(lock=False)
    renamed = deployment_of(tmp_path, [*NAT[:-1], NAT[-1] | {"name": "b"}, TABLE, VIA_NAT | {"nat_gateway": "b"}])

    with pytest.raises(ReconError, match=r"the address eipalloc-\w+ is held by NatGateway/a"):
        renamed.plan()
    renamed.apply(prune=True, lock=False)

    assert renamed.plan().changes == []


def test_anothers_gateway_on_our_vpc_stops_its_deletion_before_any_write(aws, tmp_path):
    deployment, ec2 = deployment_of(tmp_path, [VPC], outputs={"id": "${{ VPC/main.id }}"}), aws.client("ec2")
    ours = deployment.apply(lock=False).outputs["id"]
    theirs = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(InternetGatewayId=theirs, VpcId=ours)

    with pytest.raises(ReconError, match=f"{theirs}, which is not ours"):
        deployment.plan(destroy=True)


def test_no_flag_deletes_the_routes_of_another_deployment_with_the_same_names(aws, tmp_path):
    tasks = [VPC, TABLE, inside("InternetGateway", "g"), OUT]
    deployment_of(tmp_path, tasks).apply(lock=False)

    assert deployment_of(tmp_path, tasks, name="rival").plan(destroy=True, adopt=True).changes == []


def test_what_our_stack_made_is_found_without_its_tags(aws, tmp_path):
    deployment, ec2 = deployment_of(tmp_path, [VPC, TABLE]), aws.client("ec2")
    deployment.render("cloudformation", tmp_path / "out")
    aws.client("cloudformation").create_stack(StackName="s", TemplateBody=(tmp_path / "out/template.json").read_text())
    for table in ec2.describe_route_tables()["RouteTables"]:
        if tags := [tag for tag in table["Tags"] if not tag["Key"].startswith("aws:")]:
            ec2.delete_tags(Resources=[table["RouteTableId"]], Tags=tags)

    assert deployment.plan().changes == []
    assert [action.verb for action in deployment.plan(adopt=True).changes] == ["adopt", "adopt"]


def test_deleting_a_vpc_takes_no_rights_in_route_53(aws, tmp_path):
    deployment_of(tmp_path, [VPC]).apply(lock=False)
    aws.wire.deny("route53:*")

    assert len(deployment_of(tmp_path, [VPC]).apply(destroy=True, lock=False).done) == 1


def test_a_public_load_balancer_comes_after_the_internet_gateway(tmp_path):
    def needs(**fields):
        balancer = {"kind": "NetworkLoadBalancer", "name": "api", "subnets": ["a"], **fields}
        return deployment_of(tmp_path, [*NAT, balancer]).graph().needs["NetworkLoadBalancer/api"]

    assert needs(internal=False) - needs() == {"InternetGateway/main"}


def test_a_route_stands_beside_a_propagated_one_to_the_same_place(aws, tmp_path):
    def with_a_propagated_route(request, forward):
        reply = forward(request)
        learnt = (
            b"<routeSet><item><destinationCidrBlock>0.0.0.0/0</destinationCidrBlock><gatewayId>vgw-0123abcd</gatewayId>"
            b"<origin>EnableVgwRoutePropagation</origin></item>"
        )
        return replace(reply, body=reply.body.replace(b"<routeSet>", learnt))

    tasks = [VPC, TABLE, inside("InternetGateway", "g")]
    deployment_of(tmp_path, tasks).apply(lock=False)
    aws.wire.intercept("ec2:DescribeRouteTables", with_a_propagated_route, ALWAYS)

    deployment_of(tmp_path, [*tasks, OUT]).apply(lock=False)

    assert aws.wire.writes[-1] == "ec2:CreateRoute"
    assert deployment_of(tmp_path, [*tasks, OUT]).plan().changes == []


def test_the_regions_dhcp_options_are_the_default_whatever_their_tags(aws, tmp_path):
    ec2 = aws.client("ec2")
    options = {"domain-name": "ec2.internal", "domain-name-servers": "AmazonProvidedDNS"}
    regional = ec2.create_dhcp_options(DhcpConfigurations=[{"Key": k, "Values": [v]} for k, v in options.items()])
    regional = regional["DhcpOptions"]["DhcpOptionsId"]
    ec2.create_tags(Resources=[regional], Tags=[{"Key": "cost-centre", "Value": "7"}])
    own = {"kind": "DHCPOptions", "name": "own", "domain_name": "own.example"}
    deployment_of(tmp_path, [VPC, own, inside("VPCDHCPOptionsAssociation", "own", dhcp_options="own")]).apply(
        lock=False
    )

    plain = deployment_of(tmp_path, [VPC, own], outputs={"id": "${{ VPC/main.id }}"})
    ours = plain.apply(prune=True, lock=False).outputs["id"]

    assert ec2.describe_vpcs(VpcIds=[ours])["Vpcs"][0]["DhcpOptionsId"] == regional
    assert plain.plan().changes == []


def test_a_gateway_that_is_replaced_with_its_vpc_is_detached_first(aws, tmp_path):
    deployment = deployment_of(tmp_path, [VPC, inside("InternetGateway", "g")])
    deployment.apply(lock=False)
    aws.wire.clear()
    aws.wire.reply("ec2:DeleteInternetGateway", "<DeleteInternetGatewayResponse/>")  # else it is tried for minutes

    deployment.apply(replace=["VPC/main", "InternetGateway/g"], lock=False)

    assert aws.wire.writes[:3] == ["ec2:DetachInternetGateway", "ec2:DeleteInternetGateway", "ec2:DeleteVpc"]


def test_terraform_leaves_an_ipv6_only_subnet_the_settings_that_aws_gives_it(tmp_path):
    tasks = [{**VPC, "amazon_ipv6": True}, inside("Subnet", "a", ipv6_native=True, ipv6_index=0)]
    (path,) = deployment_of(tmp_path, tasks).render("terraform", tmp_path / "out")

    block = json.loads(path.read_text())["resource"]["aws_subnet"]["a"]
    assert block["assign_ipv6_address_on_creation"] is block["enable_resource_name_dns_aaaa_record_on_launch"] is True


def test_two_deployments_have_a_vpc_of_one_name_only_with_different_name_tags(aws, tmp_path):
    deployment_of(tmp_path, [VPC]).apply(lock=False)

    with pytest.raises(ReconError, match="belongs to the deployment 'shop'"):
        deployment_of(tmp_path, [VPC], name="staging").plan()
    staging = deployment_of(tmp_path, [{**VPC, "tags": {"Name": "staging"}}], name="staging")
    staging.apply(lock=False)
    assert staging.plan().changes == deployment_of(tmp_path, [VPC]).plan().changes == []
