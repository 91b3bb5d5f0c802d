"""The guards against deleting, where lifecycles, options and kinds meet."""

import pytest

from support.compute import NETWORK, instance, volume
from support.policies import allow, policy, role, role_policy

WARN = "WarnIfInsufficientAccess"
BUCKET = {"kind": "S3Bucket", "name": "data"}
OBJECT = {"kind": "S3Object", "name": "key", "bucket": "data", "content": "x"}
VPC = NETWORK[0]
GROUP = {"kind": "SecurityGroup", "name": "g", "vpc": "compute", "description": "d"}
RULE = {"kind": "SecurityGroupRule", "name": "r", "security_group": "g", "protocol": "all", "cidr": "10.0.0.0/8"}
ZONE = {"kind": "DNSZone", "name": "example.com"}
RECORD = {"kind": "DNSRecord", "name": "a.example.com", "zone": "example.com", "type": "A", "records": ["10.0.0.1"]}
PROFILE = {"kind": "IAMInstanceProfile", "name": "i", "role": "web"}
INLINE = role_policy("web", "p", policy_document=allow())
ABSENT = {"state": "absent"}


@pytest.fixture
def apply(run):
    return lambda tasks, *options, **settings: run(tasks, "update", "--yes", *options, **settings).expect(0)


@pytest.fixture
def refusal(aws, run):
    def refusal(tasks, *arguments):
        error = run(tasks, *arguments, "--yes").expect(1).err
        assert aws.wire.writes == []
        return error

    return refusal


def id_of(task):
    return f"{task['kind']}/{task['name']}"


@pytest.mark.parametrize(
    ("others", "used", "user"),
    [
        ([], BUCKET | {"force_destroy": True}, OBJECT),
        ([], ZONE, RECORD),
        ([VPC], GROUP, RULE),
        ([], role("web"), PROFILE),
        ([role("web")], policy("p"), role_policy("web", "p", external_policies=["p"])),
    ],
    ids=["object", "record", "rule", "profile", "attachment"],
)
def test_what_is_only_read_neither_goes_with_another_nor_loses_it(apply, refusal, others, used, user):
    apply([*others, used, user])
    tasks = [*others, used, user | {"lifecycle": "Ignore"}]
    for arguments in ["delete"], ["update", "--replace", id_of(used)]:
        assert f"{id_of(used)}, which its lifecycle Ignore forbids" in refusal(tasks, *arguments)


@pytest.mark.parametrize(
    ("others", "parent", "child"),
    [([], BUCKET, OBJECT), ([VPC], GROUP, RULE), ([], role("web"), INLINE)],
    ids=["object", "rule", "policy"],
)
def test_a_protected_child_holds_its_parent_under_replace_and_only(apply, refusal, others, parent, child):
    child = child | {"protect": True}
    apply([*others, parent, child])
    assert "is protected" in refusal([*others, parent, child], "update", "--replace", id_of(parent))
    assert "is protected" in refusal([*others, parent | ABSENT, child | ABSENT], "update", "--only", id_of(parent))


def test_an_objects_protection_outlasts_the_line_that_set_it(apply, refusal):
    apply([BUCKET, OBJECT | {"protect": True}])
    assert "'key', which is protected" in refusal([BUCKET, OBJECT], "update", "--replace", "S3Bucket/data")


def test_a_protected_policy_is_not_removed_by_emptying_it(apply, refusal):
    apply([role("web"), INLINE])
    assert "protected" in refusal([role("web"), INLINE | {"protect": True, "policy_document": {}}], "update")


def test_declaring_another_deployments_object_does_not_make_the_bucket_empty(apply, refusal):
    apply([BUCKET])
    apply([OBJECT | {"bucket": "arn:aws:s3:::data"}], name="bank")
    assert "holds objects, such as 'key'" in refusal([BUCKET, OBJECT], "delete")


def test_two_tasks_may_not_find_one_thing(aws, apply, refusal):
    old = volume("old", force_destroy=True)
    apply([old])
    new = old | {"name": "new", "existing_id": aws.client("ec2").describe_volumes()["Volumes"][0]["VolumeId"]}
    for tasks in [old, new], [old | ABSENT, new], [old | ABSENT, new | {"lifecycle": "ExistsAndValidates"}]:
        assert "describes the same thing" in refusal(tasks, "update")
    apply([new], "--prune")
    assert "ec2:DeleteVolume" not in aws.wire.writes


def test_an_attached_volume_goes_only_after_its_instance(aws, apply, refusal):
    ec2, server, data = aws.client("ec2"), instance(subnet="compute-a"), volume(force_destroy=True)
    outputs = {"volume": "${{ EBSVolume/data.id }}", "instance": "${{ Instance/server.id }}"}
    ids = apply([*NETWORK, server, data], "--format=json", outputs=outputs).json["result"]["outputs"]
    ec2.attach_volume(VolumeId=ids["volume"], InstanceId=ids["instance"], Device="/dev/sdf")

    for tasks, option in ([server], "--prune"), ([server, data | ABSENT], "--only=EBSVolume/data"):
        assert "while Instance/server uses it" in refusal([*NETWORK, *tasks], "update", option)
    aws.wire.latency = 0.05
    apply(NETWORK, "--prune", "--no-lock")
    assert aws.wire.writes == ["ec2:TerminateInstances", "ec2:DeleteVolume"]


def test_only_does_not_overlook_our_other_users(apply, refusal):
    apply(NETWORK)
    assert "while Subnet/compute-a uses it" in refusal(
        [task | ABSENT for task in NETWORK], "update", "--only=VPC/compute"
    )


def test_excusing_denied_calls_neither_permits_writes_nor_hides_leftovers(aws, run, apply):
    apply([role("frozen"), role("dropped")])
    tasks = [role("frozen", lifecycle="Ignore", description="new")]
    plan = run(tasks, "diff", "--format=json", "--lifecycle-overrides", f"IAMRole={WARN}").expect(2).json
    assert [(change["id"], change["action"]) for change in plan["changes"]] == [("IAMRole/dropped", "leftover")]

    aws.wire.deny("iam:ListOpenID*")
    apply(tasks, "--prune", "--lifecycle-overrides", f"IAMOIDCProvider={WARN}")


def test_a_denied_replacement_fails_and_makes_no_second_one(aws, run, apply):
    tasks = [VPC | {"lifecycle": WARN}]
    apply(tasks)
    aws.wire.deny("ec2:DeleteVpc")
    assert "ec2:DeleteVpc" in run(tasks, "update", "--yes", "--replace", "VPC/compute").expect(1).err
    run(tasks, "diff").expect(0)


def test_what_is_listed_but_may_not_be_read_keeps_its_arn(aws, run, apply):
    holder = [role("web"), role_policy("web", "p", external_policies=["p"])]
    apply([*holder, policy("p", path="/team/")])
    aws.wire.deny("iam:GetPolicyVersion")
    run([*holder, policy("p", lifecycle=WARN)], "diff").expect(0)


@pytest.mark.parametrize("fields", [{"lifecycle": "Ignore"}, ABSENT])
def test_a_default_that_would_have_no_effect_is_an_error(run, fields):
    assert "cannot have a default" in run([role("web")], "validate", defaults={"IAMRole": fields}).expect(1).err


def test_a_policy_whose_bucket_is_gone_is_gone_too(run):
    tasks = [BUCKET | ABSENT, {"kind": "S3BucketPolicy", "name": "p", "bucket": "data"} | ABSENT]
    run(tasks, "diff").expect(0)
    run(tasks, "delete", "--yes").expect(0)


def test_a_copy_of_our_mark_is_never_pruned_with_the_original(aws, apply, refusal):
    ec2, data = aws.client("ec2"), volume(force_destroy=True)
    apply([VPC, data])
    tags = [{"ResourceType": "volume", "Tags": ec2.describe_volumes()["Volumes"][0]["Tags"]}]
    copy = ec2.create_volume(AvailabilityZone="us-east-1a", Size=10, TagSpecifications=tags)["VolumeId"]
    for tasks in [VPC], [VPC, data | {"existing_id": copy}]:
        error = refusal(tasks, "update", "--prune")
        assert "EBSVolume/data" in error and copy in error
    assert copy in refusal([VPC], "delete")


def test_delete_says_that_a_bucket_stays_in_another_region(run, apply):
    apply([BUCKET], region="eu-west-1")
    assert "is left alone: the bucket data" in run([BUCKET], "delete", "--yes").expect(0).err
