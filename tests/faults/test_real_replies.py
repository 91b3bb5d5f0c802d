"""Replies that AWS is known to give, and the emulator never does."""

import re
from dataclasses import replace

import pytest

from reconciler import ApplyError
from reconciler.targets.aws.client import Client
from support import ROOT
from support.compute import NETWORK, group, hook, instance, template
from support.contract import deployment_of
from support.policies import role

ADDRESS = [{"kind": "ElasticIP", "name": "nat"}]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("InvalidNetworkInterfaceID.NotFound", "The networkInterface ID 'eni-0123456789abcdef0' does not exist"),
        ("AuthFailure", "You do not have permission to access the specified resource."),
    ],
)
def test_an_address_is_released_once_its_nat_gateway_has_let_go(aws, tmp_path, code, message):
    deployment = deployment_of(tmp_path, ADDRESS)
    deployment.apply(lock=False)
    aws.wire.fail("ec2:ReleaseAddress", code, message, times=2)

    deployment.apply(destroy=True, lock=False)

    assert aws.client("ec2").describe_addresses()["Addresses"] == []


def test_bad_credentials_are_not_taken_for_a_held_address(aws, tmp_path):
    deployment = deployment_of(tmp_path, ADDRESS)
    deployment.apply(lock=False)
    aws.wire.fail("ec2:ReleaseAddress", "AuthFailure", "AWS was not able to validate the provided access credentials")

    with pytest.raises(ApplyError, match="not able to validate"):
        deployment.apply(destroy=True, lock=False)


def gone_meanwhile(aws, operation, message):
    def answer(request, forward):
        forward(request)
        return request.error("ValidationError", message)

    aws.wire.intercept(f"autoscaling:{operation}", answer)


def test_a_group_or_hook_that_someone_else_deleted_first_is_deleted(aws, tmp_path):
    deployment = deployment_of(tmp_path, [*NETWORK, template(), group(), hook()])
    deployment.apply(lock=False)
    gone_meanwhile(aws, "DeleteLifecycleHook", "No Lifecycle Hook found with name 'drain' for group 'nodes'")
    gone_meanwhile(aws, "DeleteAutoScalingGroup", "AutoScalingGroup name not found - null")

    deployment.apply(destroy=True, lock=False)

    assert len(aws.wire.faults) == 2
    assert deployment.plan(destroy=True).changes == []


def test_a_plan_starts_again_when_a_group_goes_before_its_hooks_are_read(aws, tmp_path):
    deployment = deployment_of(tmp_path, [*NETWORK, template(), group()])
    deployment.apply(lock=False)

    def deleted_meanwhile(request, _):
        aws.client("autoscaling").delete_auto_scaling_group(AutoScalingGroupName="nodes", ForceDelete=True)
        return request.error("ValidationError", "Group nodes not found")

    aws.wire.intercept("autoscaling:DescribeLifecycleHooks", deleted_meanwhile)
    assert [action.verb for action in deployment.plan().changes] == ["create"]


def test_an_instance_waits_for_the_role_in_its_new_profile(aws, tmp_path):
    profile = {"kind": "IAMInstanceProfile", "name": "web", "role": "web"}
    late = 'IAM Instance Profile "arn:aws:iam::123456789012:instance-profile/web" has no associated IAM Roles'
    aws.wire.fail("ec2:RunInstances", "InvalidParameterValue", late, times=2)

    deployment_of(tmp_path, [role("web"), profile, instance(instance_profile="web")]).apply(lock=False)

    assert aws.wire.count("ec2:RunInstances") == 3


@pytest.mark.parametrize(
    ("usual", "odd"),
    [(rb"<deviceName>[^<]*</deviceName>", b""), (rb"=+</userData>", b"</userData>")],
    ids=["nameless device", "unpadded user data"],
)
def test_anothers_odd_launch_template_does_not_stop_a_plan(aws, tmp_path, usual, odd):
    data = {"UserData": "aGk=", "BlockDeviceMappings": [{"DeviceName": "/dev/sdf", "Ebs": {"VolumeSize": 8}}]}
    aws.client("ec2").create_launch_template(LaunchTemplateName="theirs", LaunchTemplateData=data)

    def made_odd(request, forward):
        reply = forward(request)
        body, count = re.subn(usual, odd, reply.body)
        assert count == 1
        return replace(reply, body=body)

    aws.wire.intercept("ec2:DescribeLaunchTemplateVersions", made_odd)
    assert [action.verb for action in deployment_of(tmp_path, [template()]).plan().changes] == ["create"]
    assert aws.wire.count("ec2:DescribeLaunchTemplateVersions") == 1


def test_an_unknown_image_stops_the_plan_on_aws_though_its_root_device_is_named(aws, recon, monkeypatch):
    monkeypatch.setattr(Client, "is_aws", True)

    result = recon("update", "-f", ROOT / "examples/cluster", "--var=image=ami-00000000", "--yes").expect(1)

    assert "image: ami-00000000 does not exist here" in result.err
    assert aws.wire.writes == []
