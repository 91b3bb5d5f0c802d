"""Which resources the printed policies reach. The contract suite holds them against the calls that are made."""

import json

import pytest

from support import ROOT
from support.contract import write_manifest
from support.policies import allow, allows, policy, role, role_policy

ROLE = "arn:aws:iam::123456789012:role/"


@pytest.fixture
def policies(recon, tmp_path):
    return lambda *tasks: recon("permissions", "-f", write_manifest(tmp_path, list(tasks))).expect(0).json


def test_iam_writes_reach_only_what_is_named(policies):
    outside = role_policy(f"{ROLE}team/shared", "read", policy_document=allow())
    apply = policies(role("web-${{ aws.region }}"), role("theirs", lifecycle="ExistsAndValidates"), outside)["apply"]
    for name in "web-us-east-1", "some/path/web-us-east-1", "team/shared":
        assert allows(apply, "iam:PutRolePolicy", ROLE + name)
    for action in "PutRolePolicy", "UpdateAssumeRolePolicy", "TagRole", "DeleteRole":
        assert not any(allows(apply, f"iam:{action}", ROLE + name) for name in ("admin", "theirs"))


def test_a_leftover_role_may_be_pruned_by_its_mark(policies):
    apply = policies(role("web"))["apply"]
    for action in "iam:DeleteRole", "iam:DeleteRolePolicy":
        assert allows(apply, action, f"{ROLE}old", owner="shop")
        assert not allows(apply, action, f"{ROLE}old", owner="bank")


@pytest.mark.parametrize(("profile", "passes_any"), [("web", False), ("arn:aws:iam::1:instance-profile/x", True)])
def test_any_role_may_be_passed_only_where_the_manifest_does_not_say_which(policies, profile, passes_any):
    machine = {"kind": "Instance", "name": "a", "image": "ami-12345678", "instance_type": "t3.micro"}
    holder = {"kind": "IAMInstanceProfile", "name": "web", "role": "web"}
    apply = policies(role("web"), holder, machine | {"instance_profile": profile})["apply"]
    assert allows(apply, "iam:PassRole", f"{ROLE}web")
    assert allows(apply, "iam:PassRole", f"{ROLE}admin") == passes_any


def test_other_buckets_are_out_of_reach(policies):
    stack = {"kind": "Stack", "name": "app", "template": "s3://templates/app.yaml", "template_bucket": "uploads"}
    plan, apply = policies({"kind": "S3Bucket", "name": "logs"}, stack).values()
    buckets = "logs", "templates", "uploads", "payroll"

    def reached(printed, action):
        return [name for name in buckets if allows(printed, action, f"arn:aws:s3:::{name}/key")]

    assert reached(plan, "s3:GetObject") == ["templates"]
    assert reached(apply, "s3:GetObject") == ["templates", "uploads"]
    assert reached(apply, "s3:DeleteObject") == ["logs", "uploads"]
    assert allows(apply, "s3:DeleteBucket", "arn:aws:s3:::leftover")


def test_the_apply_policy_has_what_load_balancing_calls_with_the_callers_rights(recon):
    apply = recon("permissions", "-f", ROOT / "examples/cluster", "--for=apply").expect(0).json
    assert allows(apply, "ec2:GetSecurityGroupsForVpc", "*")


def test_a_large_manifests_policy_fits_a_role(recon, tmp_path):
    many = write_manifest(tmp_path, [role(f"demo-job-{n}") for n in range(300)], name="demo")
    apply = recon("permissions", "-f", many, "-f", ROOT / "examples/cluster", "--for=apply").expect(0).json
    assert len(json.dumps(apply, separators=(",", ":"))) <= 10_240
    assert allows(apply, "iam:CreateRole", f"{ROLE}demo-job-299")
    assert not allows(apply, "iam:CreateRole", f"{ROLE}admin")


def test_the_plan_policy_covers_a_check_of_what_cloudformation_deployed(aws, recon, tmp_path):
    """A managed policy has no tags there, and is known through its stack."""
    manifest = write_manifest(tmp_path, [policy("read")])
    recon("update", "-f", manifest, "--target=cloudformation", "--out", tmp_path / "out").expect(0)
    template = (tmp_path / "out/template.json").read_text()
    aws.client("cloudformation").create_stack(StackName="shop", TemplateBody=template)
    aws.wire.clear()
    recon("diff", "-f", manifest).expect(0)
    plan = recon("permissions", "-f", manifest, "--for=plan").expect(0).json
    calls = {call for call in aws.wire.calls if call.startswith(("iam:", "cloudformation:"))}
    assert "cloudformation:ListStackResources" in calls and all(allows(plan, call, "") for call in calls)
