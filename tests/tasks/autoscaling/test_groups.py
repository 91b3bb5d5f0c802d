"""What is particular to Auto Scaling groups and their hooks."""

import json
import re

import pytest

from reconciler import ApplyError, ReconError
from reconciler.targets.aws.replies import AwsError, seconds_to_pass
from support.aws import OTHER_AMI
from support.cfn_lint import lint_template
from support.compute import NETWORK, ROOT, group, hook, template
from support.contract import deployment_of
from support.wire import ALWAYS

MIXED = {"instance_types": ["m5.large", "m5a.large"]}
ROLLING = {"instance_refresh": {"min_healthy_percentage": 50}}


@pytest.fixture
def deploy(tmp_path):
    return lambda *tasks: deployment_of(tmp_path, [*NETWORK, *tasks], tags={"team": "platform"})


def live(aws):
    (found,) = aws.client("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
    return found


def sent(aws, name):
    return [request.params for request in aws.wire.requests if request.name == f"autoscaling:{name}"]


def answer(aws, operation, result="", times=1):
    body = f"<{operation}Response><{operation}Result>{result}</{operation}Result></{operation}Response>"
    aws.wire.reply(f"autoscaling:{operation}", body, times=times)


def test_a_template_change_reaches_its_group_in_the_same_plan(aws, deploy):
    deploy(template(user_data="one\ntwo\n"), group()).apply(lock=False)
    changed = deploy(template(user_data="one\nthree\n"), group())

    plan = changed.plan()
    assert [(action.id, [change.field for change in action.changes]) for action in plan.changes] == [
        ("LaunchTemplate/nodes", ["user_data"]),
        ("AutoScalingGroup/nodes", ["launch_template_version"]),
    ]
    assert "instances do not roll" in plan.changes[1].notes[0]
    plan.apply(lock=False)
    assert live(aws)["LaunchTemplate"]["Version"] == "2"
    assert changed.plan().changes == []


def test_the_file_targets_follow_the_latest_version_too(deploy, tmp_path):
    deployment = deploy(template(root_volume=ROOT), group())

    assert "${aws_launch_template.nodes.latest_version}" in deployment.render("terraform", tmp_path)[0].read_text()
    assert "LatestVersionNumber" in deployment.render("cloudformation", tmp_path)[0].read_text()


def test_a_pinned_version_stays(aws, deploy):
    deploy(template(), group(launch_template_version="1")).apply(lock=False)

    plan = deploy(template(image=OTHER_AMI), group(launch_template_version="1")).plan()
    assert [action.id for action in plan.changes] == ["LaunchTemplate/nodes"]


def test_an_undeclared_capacity_is_the_autoscalers(aws, deploy, tmp_path):
    deploy(template(), group(min_size=2)).apply(lock=False)
    aws.client("autoscaling").set_desired_capacity(AutoScalingGroupName="nodes", DesiredCapacity=9)

    changed = deploy(template(image=OTHER_AMI, root_volume=ROOT), group(min_size=2))
    changed.apply(lock=False)
    assert live(aws)["DesiredCapacity"] == 9
    assert "desired_capacity" not in changed.render("terraform", tmp_path, imports=True)[0].read_text()
    assert "DesiredCapacity" not in changed.render("cloudformation", tmp_path)[0].read_text()

    (action,) = deploy(template(), group(max_size=4)).plan().changes[-1:]
    assert "from 9 to 4" in action.notes[-1]


def test_instances_get_the_tags_but_not_the_marks(aws, deploy, tmp_path):
    deployment = deploy(template(root_volume=ROOT), group(tags={"own": "1"}, group_only_tags=["own"]))
    deployment.apply(lock=False)

    (reservation,) = aws.client("ec2").describe_instances()["Reservations"]
    keys = {tag["Key"] for tag in reservation["Instances"][0]["Tags"]}
    assert {key for key in keys if not key.startswith("aws:")} == {"team"}
    assert deployment.plan(prune=True).changes == []
    module = json.loads(deployment.render("terraform", tmp_path)[0].read_text())
    tags = module["resource"]["aws_autoscaling_group"]["nodes"]["tag"]
    assert [tag["key"] for tag in tags if tag["propagate_at_launch"]] == ["team"]
    assert deployment.render("cloudformation", tmp_path)[0].read_text().count('"PropagateAtLaunch": true') == 1


def test_mixed_instances_stay_when_unmanaged_and_go_when_empty(aws, deploy):
    deploy(template(), group(mixed_instances=MIXED)).apply(lock=False)

    deploy(template(image=OTHER_AMI), group()).apply(lock=False)
    launch = live(aws)["MixedInstancesPolicy"]["LaunchTemplate"]
    assert (len(launch["Overrides"]), launch["LaunchTemplateSpecification"]["Version"]) == (2, "2")

    deploy(template(), group(mixed_instances={})).apply(lock=False)
    assert "MixedInstancesPolicy" not in live(aws)
    assert deploy(template(), group(mixed_instances={})).plan().changes == []


def test_instance_refresh_rolls_them_and_the_plan_says_so(aws, deploy, tmp_path):
    deploy(template(), group(**ROLLING)).apply(lock=False)
    answer(aws, "StartInstanceRefresh")
    changed = deploy(template(image=OTHER_AMI, root_volume=ROOT), group(**ROLLING))

    plan = changed.plan()
    assert plan.changes[-1].notes == ("instances roll, with at least 50% kept in service",)
    plan.apply(lock=False)
    assert aws.wire.writes[-2:] == ["autoscaling:UpdateAutoScalingGroup", "autoscaling:StartInstanceRefresh"]
    assert sent(aws, "StartInstanceRefresh")[0]["Preferences.MinHealthyPercentage"] == "50"
    (path,) = changed.render("cloudformation", tmp_path)
    assert "AutoScalingInstanceRefresh" in path.read_text()
    assert lint_template(path) == []


@pytest.mark.parametrize(("status", "due"), [("Failed", True), ("InProgress", False)])
def test_outdated_instances_are_a_difference_unless_a_refresh_is_under_way(aws, deploy, status, due):
    deployment = deploy(template(), group(**ROLLING))
    deployment.apply(lock=False)

    def with_an_old_instance(request, forward):
        reply = forward(request)
        old = b"<LaunchTemplate><LaunchTemplateId>lt-0</LaunchTemplateId><Version>1</Version></LaunchTemplate>"
        member = b"<Instances><member><LifecycleState>InService</LifecycleState>%s</member></Instances>" % old
        reply.body = re.sub(rb"(?s)<Instances>.*</Instances>", member, reply.body)
        return reply

    aws.wire.intercept("autoscaling:DescribeAutoScalingGroups", with_an_old_instance, ALWAYS)
    refreshes = f"<InstanceRefreshes><member><Status>{status}</Status></member></InstanceRefreshes>"
    answer(aws, "DescribeInstanceRefreshes", refreshes, ALWAYS)
    answer(aws, "StartInstanceRefresh")

    deployment.apply(lock=False)
    assert len(sent(aws, "StartInstanceRefresh")) == due


def test_a_new_instance_profile_is_waited_for_but_other_faults_are_not(aws, deploy):
    tasks = {"kind": "IAMInstanceProfile", "name": "nodes"}, template(instance_profile="nodes")
    late = "You must use a valid fully-formed launch template. Invalid IAM Instance Profile name"
    aws.wire.fail("autoscaling:CreateAutoScalingGroup", "ValidationError", late, times=2)
    deploy(*tasks, group()).apply(lock=False)
    assert len(sent(aws, "CreateAutoScalingGroup")) == 3

    aws.wire.fail("autoscaling:CreateAutoScalingGroup", "ValidationError", "No such instance type")
    with pytest.raises(ApplyError, match="No such instance type"):
        deploy(*tasks, group(), group("more")).apply(lock=False)


def test_what_the_emulator_drops_is_sent(aws, deploy):
    deploy(template(), group(enabled_metrics=["GroupMinSize"]), hook()).apply(lock=False)
    answer(aws, "DisableMetricsCollection")
    aws.wire.clear()

    changed = group(enabled_metrics=[], max_instance_lifetime=86400, capacity_rebalance=True)
    deploy(template(), changed, hook(notification_metadata="note")).apply(lock=False)

    (update,) = sent(aws, "UpdateAutoScalingGroup")
    assert (update["MaxInstanceLifetime"], update["CapacityRebalance"]) == ("86400", "true")
    assert sent(aws, "EnableMetricsCollection") == []
    assert sent(aws, "DisableMetricsCollection")[0]["Metrics.member.1"] == "GroupMinSize"
    assert sent(aws, "PutLifecycleHook")[0]["NotificationMetadata"] == "note"


def test_a_hook_added_by_hand_is_a_leftover_unless_the_group_shares(aws, deploy):
    deploy(template(), group()).apply(lock=False)
    for name in ("by-hand", "ecs-managed-draining-termination-hook"):
        aws.client("autoscaling").put_lifecycle_hook(
            AutoScalingGroupName="nodes", LifecycleHookName=name, LifecycleTransition=hook()["transition"]
        )

    assert [action.id for action in deploy(template(), group()).plan().changes] == ["LifecycleHook/nodes/by-hand"]
    assert deploy(template(), group(exclusive=False)).plan().changes == []


def test_what_a_groups_instances_use_goes_only_with_the_group(aws, deploy):
    def declared(name):
        firewall = {"kind": "SecurityGroup", "name": name, "vpc": "compute"}
        launching = template(security_groups=[name], update_default_version=True)  # moto launches that version
        return deploy(firewall, launching, group(min_size=2))

    declared("old").apply(lock=False)

    for name, options in (("new", {"prune": True}), ("old", {"replace": ["Subnet/compute-a"]})):
        with pytest.raises(ReconError, match="while Instances of AutoScalingGroup/nodes use it") as caught:
            declared(name).plan(**options)
        assert len(caught.value.problems) == 1
    declared("new").apply(prune=True, replace=["AutoScalingGroup/nodes"], lock=False)
    assert declared("new").plan().changes == []


def test_a_group_that_shares_its_hooks_and_declares_none_costs_no_call(aws, deploy):
    deployment = deploy(template(), *(group(name, exclusive=False) for name in ("nodes", "a", "b")), hook())
    deployment.apply(lock=False)
    aws.wire.clear()

    assert deployment.plan().changes == []
    assert [each["AutoScalingGroupName"] for each in sent(aws, "DescribeLifecycleHooks")] == ["nodes"]


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([template(), group(desired_capacity=11)], "must not decrease"),
        ([template(), group(max_instance_lifetime=60)], "at least 86400"),
        ([template(), group(group_only_tags=["missing"])], "none of its tags"),
        ([template(instance_type=None), group()], "has no instance_type"),
        ([template(), group(), hook(notification_target="arn:aws:sqs:us-east-1:123456789012:q")], "role: is required"),
    ],
)
def test_validation(deploy, tasks, message):
    with pytest.raises(ReconError, match=message):
        deploy(*tasks).graph()


def test_a_hook_waits_for_a_role_only_if_this_run_made_it():
    error = AwsError("PutLifecycleHook", "ValidationError", "Unable to publish test message to notification target")
    request = {"RoleARN": "arn:aws:iam::123456789012:role/hooks"}

    assert seconds_to_pass(error, request, False, {request["RoleARN"]}) > 0
    assert seconds_to_pass(error, request, False, {"something else"}) == 0
