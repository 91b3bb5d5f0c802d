import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler import ApplyError, ReconError
from reconciler.tasks.vpc.rules import protocol_name
from support.contract import deployment_of

VPC = {"kind": "VPC", "name": "main", "cidr": "10.0.0.0/16", "amazon_ipv6": True}
EVERYWHERE = {("-1", None, "0.0.0.0/0"), ("-1", None, "::/0")}


def group(name="web", **fields):
    return {"kind": "SecurityGroup", "name": name, "vpc": "main", **fields}


def rule(name, port, on="web", **fields):
    peer = {} if "source_group" in fields else {"cidr": "10.0.0.0/8"}
    return {
        "kind": "SecurityGroupRule",
        "name": name,
        "security_group": on,
        "protocol": "tcp",
        "from_port": port,
        **peer,
        **fields,
    }


def live_group(aws, name="web"):
    return next(
        each for each in aws.client("ec2").describe_security_groups()["SecurityGroups"] if each["GroupName"] == name
    )


def permitted(aws, name="web", side="IpPermissions"):
    return {
        (each["IpProtocol"], each.get("FromPort"), peer.get("CidrIp") or peer.get("CidrIpv6") or peer["GroupId"])
        for each in live_group(aws, name)[side]
        for peer in (*each["IpRanges"], *each["Ipv6Ranges"], *each["UserIdGroupPairs"])
    }


def ports(aws):
    return {port for _, port, _ in permitted(aws)}


def egress(aws, name="web"):
    return permitted(aws, name, "IpPermissionsEgress")


@pytest.fixture
def network(tmp_path):
    return lambda *tasks: deployment_of(tmp_path, [VPC, *tasks])


EGRESS_CASES = [
    group("silent"),
    group("closed", default_egress=False),
    group("narrow"),
    rule("out", 443, "narrow", egress=True),
    group("spelt"),
    rule("out", None, "spelt", egress=True, protocol=-1, cidr="0.0.0.0/0", description="All"),
]


def assert_egress_cases(aws):
    assert egress(aws, "silent") == EVERYWHERE
    assert egress(aws, "closed") == set()
    assert egress(aws, "narrow") == {("tcp", 443, "10.0.0.0/8")}
    assert egress(aws, "spelt") == {("-1", None, "0.0.0.0/0")}


def test_one_apply_gives_each_group_its_egress(aws, network):
    network(*EGRESS_CASES).apply(lock=False)

    assert_egress_cases(aws)
    assert network(*EGRESS_CASES).plan().changes == []


def test_terraform_gives_the_same_egress(aws, network, terraform, tmp_path):
    network(*EGRESS_CASES).render("terraform", tmp_path / "out")
    terraform.apply(tmp_path / "out")

    assert_egress_cases(aws)
    assert network(*EGRESS_CASES).plan().changes == []


def test_cloudformation_is_told_of_no_egress_by_a_rule_to_nowhere(network, tmp_path):
    (template,) = network(*EGRESS_CASES).render("cloudformation", tmp_path / "out")

    properties = [each["Properties"] for each in json.loads(template.read_text())["Resources"].values()]
    inline = {each["GroupName"]: each["SecurityGroupEgress"] for each in properties if "SecurityGroupEgress" in each}
    assert inline == {"closed": [{"IpProtocol": "-1", "CidrIp": "127.0.0.1/32"}]}


def test_the_default_egress_goes_after_the_declared_even_across_kills(aws, network):
    network(group()).apply(lock=False)
    narrowed = network(group(), rule("a", 443, egress=True), rule("b", 53, egress=True))

    for _ in range(2):
        plan = narrowed.plan()
        aws.wire.at_write(1, lambda run=plan.run: run.stop("killed"), after=True)
        with pytest.raises(ApplyError):
            plan.apply(lock=False)
        assert egress(aws) > EVERYWHERE
    narrowed.apply(lock=False)

    assert {port for _, port, _ in egress(aws)} == {443, 53}


def test_an_edit_revokes_the_old_rule_after_adding_the_new_even_across_a_kill(aws, network):
    network(group(), rule("ssh", 22), rule("web", 80)).apply(lock=False)
    edited = network(group(), rule("ssh", 2222), rule("web", 80))

    plan = edited.plan()
    aws.wire.at_write(1, lambda: plan.run.stop("killed"), after=True)
    with pytest.raises(ApplyError):
        plan.apply(lock=False)
    assert ports(aws) == {22, 2222, 80}
    edited.apply(lock=False)

    assert ports(aws) == {2222, 80}
    assert edited.plan().changes == []


def test_an_edit_spares_a_rule_that_another_task_now_declares(aws, network):
    network(group(), rule("a", 22, source_group="web")).apply(lock=False)

    network(group(), rule("a", 80, source_group="web"), rule("b", 22, source_group="web")).apply(lock=False)

    assert ports(aws) == {22, 80}


def test_others_rules_are_leftovers_or_notes_and_ours_always_leftovers(aws, network):
    network(group(), rule("dropped", 80)).apply(lock=False)
    theirs = {"IpProtocol": "tcp", "FromPort": 23, "ToPort": 23, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
    aws.client("ec2").authorize_security_group_ingress(GroupId=live_group(aws)["GroupId"], IpPermissions=[theirs])

    assert {(each.verb, each.actual.from_port) for each in network(group()).plan().changes} == {
        ("leftover", 23),
        ("leftover", 80),
    }
    additive = network(group(exclusive=False)).plan(prune=True)
    assert [note for each in additive.actions for note in each.notes] == [
        "has a rule that is not declared here: tcp 23 from 0.0.0.0/0"
    ]
    additive.apply(lock=False)
    assert ports(aws) == {23}


def test_our_rule_on_another_teams_group_is_edited_and_deleted(aws, tmp_path):
    theirs = aws.client("ec2").create_security_group(GroupName="web", Description="Theirs")["GroupId"]
    deployment_of(tmp_path, [rule("out", 80, theirs, egress=True)]).apply(lock=False)

    edited = deployment_of(tmp_path, [rule("out", 81, theirs, egress=True)])
    edited.apply(lock=False)
    assert egress(aws) == {("tcp", 81, "10.0.0.0/8"), ("-1", None, "0.0.0.0/0")}
    edited.apply(destroy=True, lock=False)
    assert egress(aws) == {("-1", None, "0.0.0.0/0")}


def test_groups_may_name_each_other_and_rules_go_in_batches(aws, network):
    many = [rule(f"r{port}", port) for port in range(1000, 1030)]
    mutual = rule("db", 1, source_group="db", description="From db"), rule("web", 2, "db", source_group="web")
    deployment = network(group(), group("db"), *mutual, *many)

    deployment.apply(lock=False)
    assert len(ports(aws)) == 31
    assert aws.wire.count("ec2:AuthorizeSecurityGroupIngress") < 15
    aws.wire.clear()
    assert deployment.plan().changes == []
    assert aws.wire.count("ec2:DescribeSecurityGroup*") == 2

    deployment.apply(destroy=True, lock=False)
    assert {each["GroupName"] for each in aws.client("ec2").describe_security_groups()["SecurityGroups"]} == {"default"}


def test_a_port_opened_to_the_world_is_called_out(aws, network):
    plan = network(group(), rule("ssh", 22, cidr="::/0"), rule("inside", 80)).plan()

    assert [text for each in plan.actions for text in each.widens] == ["opens tcp 22 to the whole internet (::/0)"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([rule("a", 22, protocol="all")], "every port opened"),
        ([rule("a", 22, protocol=50)], "every port opened"),
        ([rule("a", None)], "needs a port"),
        ([rule("a", 22, cidr="10.0.0.5/8")], "host bits"),
        ([rule("a", 22, cidr="10.0.0.5")], "10.0.0.5/32"),
        ([rule("a", 22, cidr=None)], "needs one of"),
        (
            [rule("a", 22, cidr="2001:DB8:0::/48"), rule("b", 22, protocol=6, to_port=22, cidr="2001:db8::/48")],
            "same thing",
        ),
    ],
)
def test_rules_that_do_not_say_what_they_open_are_refused(network, rules, message):
    with pytest.raises(ReconError, match=message):
        network(group(), *rules).graph()


@given(st.integers(-1, 255))
def test_a_protocols_normal_form_is_stable(number):
    name = protocol_name(str(number))
    assert protocol_name(name) == protocol_name(name.upper()) == name


def test_a_rival_can_neither_take_our_rule_nor_leave_us_stuck_on_its_own(aws, tmp_path):
    ours = deployment_of(tmp_path, [VPC, group(), rule("https", 443)])
    ours.apply(lock=False)
    web = live_group(aws)

    with pytest.raises(ReconError, match="belongs to the deployment 'shop'"):
        deployment_of(tmp_path, [rule("x", 443, web["GroupId"], state="absent")], name="rival").plan(adopt=True)

    theirs = [group("db", vpc=web["VpcId"]), rule("pg", 5432, "db", source_group=web["GroupId"])]
    deployment_of(tmp_path, theirs, name="rival").apply(lock=False)
    with pytest.raises(ReconError, match=r"tcp-5432-from-sg-\w+, which is not ours"):
        deployment_of(tmp_path, [VPC]).plan(prune=True)


def test_two_vpcs_may_each_have_a_group_of_one_name(aws, network, recon, tmp_path):
    other = {**VPC, "name": "other"}
    both = network(other, group(), group("web-b", group_name="web", vpc="other"), rule("a", 80), rule("a", 81, "web-b"))

    both.apply(lock=False)
    assert both.plan().changes == []
    listed = aws.client("ec2").describe_security_groups(Filters=[{"Name": "group-name", "Values": ["web"]}])
    assert sorted(each["IpPermissions"][0]["FromPort"] for each in listed["SecurityGroups"]) == [80, 81]
    module = json.loads(both.render("terraform", tmp_path / "out")[0].read_text())
    assert [each["name"] for each in module["resource"]["aws_security_group"].values()] == ["web", "web"]

    imported = tmp_path / "imported.yaml"
    aws.wire.clear()
    recon("import", "--deployment=shop", "--out", imported).expect(0)
    assert imported.read_text().count("group_name: web") == 2
    recon("update", "-f", imported, "--yes").expect(0)
    assert {name for name in aws.wire.writes if name.startswith("ec2:")} == {"ec2:CreateTags"}
