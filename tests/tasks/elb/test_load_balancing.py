from dataclasses import replace

import boto3
import pytest

from reconciler import ApplyError, ReconError
from support.contract import deployment_of
from support.wire import ALWAYS

NETWORK = [
    {"kind": "VPC", "name": "main", "cidr": "10.0.0.0/16"},
    {"kind": "Subnet", "name": "a", "vpc": "main", "cidr": "10.0.0.0/24", "zone": "us-east-1a"},
]
BALANCER = {"kind": "NetworkLoadBalancer", "name": "api", "subnets": ["a"]}
GROUP = {"kind": "TargetGroup", "name": "old", "vpc": "main", "port": 80}
LISTENER = {"kind": "Listener", "name": "web", "load_balancer": "api", "port": 80, "target_group": "old"}
RENAMED = [{**BALANCER, "name": "front"}, {**LISTENER, "load_balancer": "front"}]
LISTING = "elasticloadbalancing:DescribeLoadBalancers"


@pytest.fixture(scope="module")
def session():
    return boto3.Session()


@pytest.fixture
def deploy(aws, session, tmp_path):
    return lambda *tasks: deployment_of(tmp_path, [*NETWORK, *tasks], session)


def rewriting(old, new):
    def answer(request, forward):
        reply = forward(request)
        assert old in reply.body
        return replace(reply, body=reply.body.replace(old, new))

    return answer


def written(aws):
    return [name.partition(":")[2] for name in aws.wire.writes]


def only_balancer(aws):
    (balancer,) = aws.client("elbv2").describe_load_balancers()["LoadBalancers"]
    return balancer


def test_defaults_are_internal_and_modern_tls(aws, deploy):
    secure = {**LISTENER, "certificate_arn": "arn:aws:iam::123456789012:server-certificate/x"}
    deploy(BALANCER, GROUP, secure).apply(lock=False)
    balancer = only_balancer(aws)
    (listener,) = aws.client("elbv2").describe_listeners(LoadBalancerArn=balancer["LoadBalancerArn"])["Listeners"]
    assert (balancer["Scheme"], listener["Protocol"]) == ("internal", "TLS")
    assert listener["SslPolicy"] == "ELBSecurityPolicy-TLS13-1-2-2021-06"


def test_a_replaced_balancer_takes_its_listener_and_alias_along(aws, deploy):
    zone = {"kind": "DNSZone", "name": "example.com"}
    alias = {"kind": "DNSRecord", "name": "api.example.com", "zone": "example.com", "alias": "api"}
    deploy(BALANCER, GROUP, LISTENER, zone, alias).apply(lock=False)
    public = deploy({**BALANCER, "internal": False}, GROUP, LISTENER, zone, alias)
    with pytest.raises(ReconError, match="internal"):
        public.plan()
    public.apply(replace=["NetworkLoadBalancer/api"], lock=False)

    plan = public.plan()
    (live,) = (action.actual for action in plan.actions if action.id.startswith("DNSRecord/"))
    assert not plan.changes
    assert (live.alias.name, only_balancer(aws)["Scheme"]) == (only_balancer(aws)["DNSName"], "internet-facing")


def test_a_balancer_that_is_found_provisioning_is_waited_for(aws, deploy):
    deploy(BALANCER).apply(lock=False)
    aws.wire.intercept(LISTING, rewriting(b">active<", b">provisioning<"), times=4)
    aws.wire.clear()
    deploy(BALANCER).apply(lock=False)
    assert aws.wire.count(LISTING) == 5
    assert aws.wire.writes == []


def test_a_balancer_that_fails_is_reported(aws, deploy):
    aws.wire.intercept(LISTING, rewriting(b">active<", b">failed<"), times=2, skip=2)
    with pytest.raises(ApplyError, match="could not set it up"):
        deploy(BALANCER).apply(lock=False)
    with pytest.raises(ReconError, match="status"):
        deploy(BALANCER).plan()


def test_fixed_addresses_are_sent_and_read(aws, deploy):
    address = {"kind": "ElasticIP", "name": "front"}
    mapping = {"subnet": "a", "elastic_ip": "front"}
    fixed = deploy(address, {**BALANCER, "internal": False, "subnets": None, "subnet_mappings": [mapping]})
    fixed.apply(lock=False)
    (sent,) = (each.params for each in aws.wire.requests if each.name.endswith("CreateLoadBalancer"))
    allocation = aws.client("ec2").describe_addresses()["Addresses"][0]["AllocationId"]
    assert sent["SubnetMappings.member.1.AllocationId"] == allocation

    held = f"<LoadBalancerAddresses><member><AllocationId>{allocation}</AllocationId></member></LoadBalancerAddresses>"
    aws.wire.intercept(LISTING, rewriting(b"</ZoneName>", f"</ZoneName>{held}".encode()))
    assert not fixed.plan().changes


def test_logs_are_turned_off_without_an_empty_bucket_name(aws, deploy):
    bucket = {"kind": "S3Bucket", "name": "logs"}
    deploy(bucket, {**BALANCER, "access_logs_bucket": "logs"}).apply(lock=False)
    aws.wire.clear()
    deploy(bucket, {**BALANCER, "access_logs_bucket": ""}).apply(lock=False)
    (sent,) = (each.params for each in aws.wire.requests if each.is_write)
    assert [value for key, value in sent.items() if key.startswith("Attr")] == ["access_logs.s3.enabled", "false"]


def test_a_plan_shows_only_the_declared_parts_of_a_health_check(deploy):
    deploy({**GROUP, "health_check": {"path": "/ok"}}).apply(lock=False)
    (action,) = deploy({**GROUP, "health_check": {"interval": 12}}).plan().changes
    assert [(change.before, change.after) for change in action.changes] == [({"interval": 30}, {"interval": 12})]


def test_a_first_security_group_needs_a_replacement(deploy):
    deploy(BALANCER).apply(lock=False)
    firewall = {"kind": "SecurityGroup", "name": "api", "vpc": "main", "description": "api"}
    with pytest.raises(ReconError, match="none to some"):
        deploy(firewall, {**BALANCER, "security_groups": ["api"]}).plan()


def test_a_listener_moves_to_a_new_group_before_the_old_one_goes(aws, deploy):
    deploy(BALANCER, GROUP, LISTENER).apply(lock=False)
    with pytest.raises(ReconError, match="while a load balancer uses it"):
        deploy(BALANCER, {**GROUP, "port": 81}, LISTENER).plan(replace=["TargetGroup/old"])
    aws.wire.clear()
    deploy(BALANCER, {**GROUP, "name": "new"}, {**LISTENER, "target_group": "new"}).apply(prune=True, lock=False)
    assert written(aws) == ["CreateTargetGroup", "ModifyListener", "DeleteTargetGroup"]


def test_a_group_leaves_its_old_balancer_before_it_joins_the_new(aws, deploy):
    deploy(BALANCER, GROUP, LISTENER).apply(lock=False)
    with pytest.raises(ReconError, match=r"(?s)target group is held by Listener/api/web.*--prune"):
        deploy(GROUP, *RENAMED).plan()

    aws.wire.fail("*:DeleteListener", "OperationNotPermitted")
    aws.wire.clear()
    with pytest.raises(ApplyError):
        deploy(GROUP, *RENAMED).apply(prune=True, lock=False)
    assert "CreateListener" not in written(aws)

    deploy(GROUP, *RENAMED).apply(prune=True, lock=False)
    assert only_balancer(aws)["LoadBalancerName"] == "front"


def test_a_port_is_given_up_before_it_is_taken(aws, deploy):
    other = {**LISTENER, "name": "other", "port": 81}
    deploy(BALANCER, GROUP, LISTENER, other).apply(lock=False)
    moved = {**LISTENER, "port": 81}
    with pytest.raises(ReconError, match="port 81 is held by Listener/api/other"):
        deploy(BALANCER, GROUP, moved).plan()
    with pytest.raises(ReconError, match="cannot trade places"):
        deploy(BALANCER, GROUP, moved, {**other, "port": 80}).plan()

    aws.wire.clear()
    deploy(BALANCER, GROUP, moved, {**other, "port": 82}).apply(lock=False)
    assert [each.params["Port"] for each in aws.wire.requests if each.is_write] == ["82", "81"]


def test_a_fixed_address_is_free_before_it_is_used_again(aws, deploy):
    fixed = {**BALANCER, "subnets": None, "subnet_mappings": [{"subnet": "a", "private_ipv4_address": "10.0.0.9"}]}
    deploy(fixed).apply(lock=False)
    held = b"<member><PrivateIPv4Address>10.0.0.9</PrivateIPv4Address></member>"
    held = b"<LoadBalancerAddresses>%s</LoadBalancerAddresses>" % held
    aws.wire.intercept(LISTING, rewriting(b"</ZoneName>", b"</ZoneName>" + held), ALWAYS)
    lingering = "<Response><networkInterfaceSet><item><status>in-use</status></item></networkInterfaceSet></Response>"
    aws.wire.reply("ec2:DescribeNetworkInterfaces", lingering, times=2)
    aws.wire.clear()

    deploy({**fixed, "name": "front"}).apply(prune=True, lock=False)

    calls = [name.partition(":")[2] for name in aws.wire.calls]
    between = calls[calls.index("DeleteLoadBalancer") : calls.index("CreateLoadBalancer")]
    assert between.count("DescribeNetworkInterfaces") == 3


def test_the_name_of_an_application_balancer_stops_the_plan(aws, deploy):
    subnets = [each["SubnetId"] for each in aws.client("ec2").describe_subnets()["Subnets"][:2]]
    aws.client("elbv2").create_load_balancer(Name="api", Subnets=subnets)
    with pytest.raises(ReconError, match="of the type application"):
        deploy(BALANCER).plan()


def test_our_listener_is_found_among_many_balancers_of_others(aws, deploy):
    subnets = [aws.client("ec2").describe_subnets()["Subnets"][0]["SubnetId"]]
    for n in range(12):
        made = aws.client("elbv2").create_load_balancer(Name=f"theirs-{n}", Subnets=subnets, Type="network")
    deploy(GROUP, {**LISTENER, "load_balancer": made["LoadBalancers"][0]["LoadBalancerArn"]}).apply(lock=False)
    assert [action.verb for action in deploy(GROUP).plan().changes] == ["leftover"]


def test_deletion_protection_and_others_listeners_stop_a_delete(aws, deploy):
    deploy(BALANCER, GROUP).apply(lock=False)
    deploy({**BALANCER, "deletion_protection": True}, GROUP).apply(lock=False)
    api = aws.client("elbv2")
    forward = {"Type": "forward", "TargetGroupArn": api.describe_target_groups()["TargetGroups"][0]["TargetGroupArn"]}
    arn = only_balancer(aws)["LoadBalancerArn"]
    api.create_listener(LoadBalancerArn=arn, Port=22, Protocol="TCP", DefaultActions=[forward])
    with pytest.raises(ReconError, match=r"(?s)deletion protection.*not ours"):
        deploy(BALANCER, GROUP).plan(destroy=True)


def test_calls_do_not_grow_with_the_groups_and_listeners(aws, deploy):
    groups = [{**GROUP, "name": f"g{n}"} for n in range(8)]
    listeners = [{**LISTENER, "name": f"l{n}", "port": 80 + n, "target_group": f"g{n}"} for n in range(8)]
    many = deploy(BALANCER, *groups, *listeners)
    many.apply(lock=False)
    aws.wire.clear()
    assert not many.plan().changes
    assert aws.wire.count("elasticloadbalancing:*") == 6


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([{**BALANCER, "name": "internal-api"}], "internal-"),
        ([{**GROUP, "name": "g" * 33}], "1 to 32"),
        ([{**BALANCER, "subnets": []}], "either subnets or subnet_mappings"),
        ([{**NETWORK[1], "name": "b", "cidr": "10.0.1.0/24"}, {**BALANCER, "subnets": ["a", "b"]}], "two subnets"),
        ([{**GROUP, "health_check": {"protocol": "TCP", "path": "/"}}], "no path"),
        ([BALANCER, GROUP, {**LISTENER, "protocol": "TLS"}], "required for TLS"),
        ([BALANCER, GROUP, {**LISTENER, "protocol": "UDP"}], "cannot forward"),
        ([BALANCER, GROUP, LISTENER, {**LISTENER, "name": "twin"}], "same thing"),
        ([BALANCER, GROUP, LISTENER, *RENAMED], "also the group of Listener/api/web"),
        ([{**GROUP, "health_check": {"interval": 5}}], "default timeout"),
    ],
)
def test_faults_are_found_offline(tmp_path, tasks, message):
    with pytest.raises(ReconError, match=message):
        deployment_of(tmp_path, [*NETWORK, *tasks]).render("terraform", tmp_path)
