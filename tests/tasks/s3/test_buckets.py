import re
from dataclasses import replace

import pytest

from reconciler import ApplyError, ReconError
from reconciler.tasks.discovery import FEW
from support.contract import deployment_of
from support.policies import allow, role, role_policy
from support.wire import ALWAYS

BUCKET = {"kind": "S3Bucket", "name": "logs"}
OBJECT = {"kind": "S3Object", "name": "a/b.txt", "bucket": "logs", "content": "ours"}
OTHER = {"kind": "IAMUser", "name": "other"}


@pytest.fixture
def shop(aws, tmp_path):
    return lambda *tasks: deployment_of(tmp_path, list(tasks))


@pytest.fixture
def s3(aws):
    return aws.client("s3")


def verbs(plan):
    return {action.id: action.verb for action in plan.changes}


def drop_tags(aws):
    def untagged(request, forward):
        return forward(replace(request, body=re.sub(rb"<Tags>.*</Tags>", b"", request.body)))

    aws.wire.intercept("s3:PUT bucket", untagged, ALWAYS)


def stop_after(aws, deployment, writes):
    plan = deployment.plan()
    aws.wire.at_write(writes, lambda: plan.run.stop("killed"), after=True)
    with pytest.raises(ApplyError):
        plan.apply(lock=False)


def notes(aws):
    return aws.client("ssm").describe_parameters()["Parameters"]


@pytest.mark.parametrize("writes", [1, 2, 3, 4])
def test_a_killed_creation_converges_where_tags_are_dropped(aws, shop, s3, writes):
    drop_tags(aws)
    stop_after(aws, shop(BUCKET), writes)
    shop(BUCKET).apply(lock=False)

    assert {"Key": "recon:owner", "Value": "shop"} in s3.get_bucket_tagging(Bucket="logs")["TagSet"]
    assert all(s3.get_public_access_block(Bucket="logs")["PublicAccessBlockConfiguration"].values())
    assert notes(aws) == []


@pytest.mark.parametrize("writes", [1, 2])
def test_a_killed_creation_can_be_deleted(aws, shop, s3, writes):
    drop_tags(aws)
    stop_after(aws, shop(BUCKET), writes)
    shop(BUCKET).apply(destroy=True, lock=False)
    assert (s3.list_buckets()["Buckets"], notes(aws)) == ([], [])


def test_a_note_does_not_take_over_a_bucket_that_someone_else_then_made(aws, shop, s3):
    stop_after(aws, shop(BUCKET), 1)
    s3.create_bucket(Bucket="logs")
    with pytest.raises(ReconError, match="carries no mark"):
        shop(BUCKET).plan()


def test_the_note_may_be_denied(aws, shop):
    drop_tags(aws)
    aws.wire.deny("ssm:*")
    shop(BUCKET).apply(lock=False)
    assert shop(BUCKET).plan().changes == []


def test_a_bucket_that_appears_during_the_apply_is_not_taken_over(aws, shop, s3):
    def appear(event):
        if event.what == "started":
            s3.create_bucket(Bucket="logs")

    with pytest.raises(ApplyError, match="made by someone else"):
        shop(BUCKET).apply(lock=False, on_event=appear)
    assert aws.wire.writes == []


def test_a_name_that_is_taken_stops_the_plan(aws, shop, s3):
    aws.wire.fail("s3:HEAD bucket", "403", status=403)
    with pytest.raises(ReconError, match="taken by another account"):
        shop(BUCKET).plan()

    aws.client("s3", "eu-west-1").create_bucket(
        Bucket="logs", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"}
    )
    with pytest.raises(ReconError, match="exists in eu-west-1"):
        shop(BUCKET).plan()


def test_only_declared_objects_go_without_force_destroy(aws, shop, s3):
    versioned = {**BUCKET, "versioning": True}
    shop(versioned, OBJECT).apply(lock=False)
    shop(versioned, {**OBJECT, "content": "newer"}).apply(lock=False)
    version = s3.put_object(Bucket="logs", Key="theirs", Body=b"data")["VersionId"]
    marker = s3.delete_object(Bucket="logs", Key="theirs")["VersionId"]
    assert shop(versioned).plan(prune=True).changes == []

    aws.wire.clear()
    with pytest.raises(ReconError, match="old version of 'theirs'"):
        shop(versioned, OBJECT).apply(destroy=True)
    assert aws.wire.writes == []

    for each in (version, marker):
        s3.delete_object(Bucket="logs", Key="theirs", VersionId=each)
    shop(versioned, OBJECT).apply(destroy=True, lock=False)
    assert s3.list_buckets()["Buckets"] == []


def test_force_destroy_deletes_everything(shop, s3):
    shop(BUCKET).apply(lock=False)
    s3.put_object(Bucket="logs", Key="theirs", Body=b"data")
    shop({**BUCKET, "state": "absent", "force_destroy": True}).apply(lock=False)
    assert s3.list_buckets()["Buckets"] == []


def test_an_object_in_anothers_bucket_is_ours_only_if_we_wrote_it(shop, s3):
    s3.create_bucket(Bucket="theirs")
    s3.put_object(Bucket="theirs", Key="taken", Body=b"their secret")
    guest = {**OBJECT, "bucket": "arn:aws:s3:::theirs"}
    with pytest.raises(ReconError, match="carries no mark"):
        shop({**guest, "name": "taken"}).plan()
    assert "their secret" not in str(shop({**guest, "name": "taken"}).plan(adopt=True).changes)

    shop(guest).apply(lock=False)
    shop({**guest, "content": "more"}).apply(lock=False)
    shop(guest).apply(destroy=True, lock=False)
    assert [item["Key"] for item in s3.list_objects_v2(Bucket="theirs")["Contents"]] == ["taken"]


def test_a_public_policy_needs_the_block_lifted(tmp_path):
    document = allow(resource="arn:aws:s3:::logs/*", Principal="*")
    public = {"kind": "S3BucketPolicy", "name": "all", "bucket": "logs", "policy_document": document}
    with pytest.raises(ReconError, match="allows everyone"):
        deployment_of(tmp_path, [BUCKET, public]).graph()
    deployment_of(tmp_path, [{**BUCKET, "public_access_block": {"block_public_policy": False}}, public]).graph()


def test_a_literal_arn_gives_an_edge(tmp_path):
    document = allow(resource=["arn:aws:s3:::logs/*", "arn:aws:sqs:us-east-1:123456789012:work"])
    tasks = [BUCKET, {"kind": "SQSQueue", "name": "work"}, role("r"), role_policy("r", "p", policy_document=document)]
    assert deployment_of(tmp_path, tasks).graph().needs["IAMRolePolicy/r/p"] >= {"S3Bucket/logs", "SQSQueue/work"}


def test_a_crowded_account_is_searched_through_the_tag_index(aws, shop, s3):
    shop(BUCKET, {"kind": "SQSQueue", "name": "work"}).apply(lock=False)
    for number in range(3 * FEW):
        s3.create_bucket(Bucket=f"theirs-{number}")
        aws.client("sqs").create_queue(QueueName=f"theirs-{number}")
    leftovers = {"IAMUser/other": "create", "S3Bucket/logs": "leftover", "SQSQueue/work": "leftover"}

    aws.wire.clear()
    assert verbs(shop(OTHER).plan()) == leftovers
    assert aws.wire.count("*:GetResources") == aws.wire.count("sqs:ListQueueTags") == 1
    assert aws.wire.count("s3:GET ?tagging") <= FEW + 1

    aws.wire.reply("*:GetResources", '{"ResourceTagMappingList": []}', times=ALWAYS)  # it lags
    assert verbs(shop(OTHER).plan(destroy=True)) == {"S3Bucket/logs": "delete", "SQSQueue/work": "delete"}

    aws.wire.reset()
    aws.wire.deny("*:GetResources")
    assert verbs(shop(OTHER).plan()) == leftovers


def test_a_foreign_bucket_with_unreadable_tags_is_passed_over(aws, shop, s3):
    s3.create_bucket(Bucket="logs")
    aws.wire.deny("s3:GET ?tagging")
    assert shop(OTHER).plan(prune=True).warnings == ()
    with pytest.raises(ReconError, match="s3:GetBucketTagging"):
        shop(BUCKET).plan()


def test_a_bucket_is_made_although_no_reply_to_its_note_arrives(aws, shop):
    aws.wire.lose("ssm:PutParameter", ALWAYS)

    shop(BUCKET).apply(lock=False)

    assert (shop(BUCKET).plan().changes, notes(aws)) == ([], [])


def test_a_deleted_bucket_that_is_still_listed_is_absent(aws, shop):
    shop(BUCKET).apply(lock=False)
    for call in ("s3:GET ?tagging", "s3:HEAD bucket"):
        aws.wire.fail(call, "NoSuchBucket", status=404, times=ALWAYS)
    assert verbs(shop(BUCKET).plan()) == {"S3Bucket/logs": "create"}


def test_a_tag_index_that_lags_is_warned_of_and_not_pruned_by(aws, shop):
    kept, dropped = ({"kind": "SQSQueue", "name": name} for name in ("kept", "dropped"))
    shop(kept, dropped).apply(lock=False)
    for number in range(FEW):
        aws.client("sqs").create_queue(QueueName=f"theirs-{number}")
    assert shop(kept).plan().warnings == ()

    aws.wire.reply("*:GetResources", '{"ResourceTagMappingList": []}', times=ALWAYS)
    assert "SQSQueue leftovers may be missed" in str(shop(kept).plan().warnings)
    assert verbs(shop(kept).plan(prune=True)) == {"SQSQueue/dropped": "delete"}
