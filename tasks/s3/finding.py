"""Whether a bucket exists, and whose it is. Names are shared by all accounts and regions."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from reconciler.engine import Denied, Mark
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.targets.aws.tags import OWNER
from reconciler.tasks.s3 import intents

OWNERSHIP = "BucketOwnerEnforced"
"""S3's default. Every create states it, which helps to tell our unmarked bucket from a stranger's."""


class NameTaken(Denied):
    """The bucket is not one of this account's in this region."""


class Found(NamedTuple):
    tags: Mapping[str, str]
    """All of them: AWS's own must be sent back whenever the others change."""
    unfinished: bool = False
    """Its creation was begun, and the note of that is still there."""
    presumed: Mark | None = None
    """The mark that an unfinished bucket is still to get."""


def call(cloud: AwsCloud, operation: str, bucket: str, **request: Any) -> Any:
    """A call that S3 refuses if the name has passed to another account. A read of something unset gives {}."""
    request |= {"Bucket": bucket, "ExpectedBucketOwner": cloud.account_id}
    return cloud.client("s3").call(operation, request, missing_ok=operation.startswith(("get_", "head_", "list_")))


def listing(cloud: AwsCloud) -> Mapping[str, datetime]:
    """When each of the region's buckets was made, the newest first."""

    def read() -> Mapping[str, datetime]:
        items = cloud.client("s3").pages("list_buckets", "Buckets", BucketRegion=cloud.region, MaxBuckets=10000)
        return {i["Name"]: i["CreationDate"] for i in sorted(items, key=lambda i: i["CreationDate"], reverse=True)}

    return cloud.shared("buckets", read)


def tags_of(cloud: AwsCloud, bucket: str) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in call(cloud, "get_bucket_tagging", bucket).get("TagSet", ())}


def examine(cloud: AwsCloud, bucket: str) -> Found | None:
    try:
        created, unlisted = listing(cloud).get(bucket), bucket not in listing(cloud)
    except Denied:
        created, unlisted = None, False
    if not created and not exists(cloud, bucket):
        return None
    tags = tags_of(cloud, bucket)
    if unlisted and tags.get(OWNER) != cloud.owner:  # ours may be too new for the listing
        raise _taken(bucket)
    intent = intents.recorded(cloud).get(bucket) if not tags or tags.get(OWNER) == cloud.owner else None
    if intent and not tags and intent.explains(created) and _is_untouched(cloud, bucket):
        return Found(tags, True, Mark(cloud.owner, intent.task))
    return Found(tags, bool(intent and tags))


def exists(cloud: AwsCloud, bucket: str) -> bool:
    try:
        reply = call(cloud, "head_bucket", bucket)
    except Denied:
        raise _taken(bucket) from None
    if (region := reply.get("BucketRegion", cloud.region)) != cloud.region:
        remedy = f"Give the task `region: {region}`, or choose another name."
        raise NameTaken(f"the bucket {bucket} exists in {region}, not in {cloud.region}", remedy=remedy)
    return bool(reply)


def _taken(bucket: str) -> NameTaken:
    message = f"the bucket name {bucket} is taken by another account, or s3:ListBucket on it is denied"
    return NameTaken(message, remedy="All accounts share one set of names. Put ${{ aws.account_id }} in yours.")


def _is_untouched(cloud: AwsCloud, bucket: str) -> bool:
    """Whether it is just as our create call would have left it."""
    if call(cloud, "list_objects_v2", bucket, MaxKeys=1).get("Contents") or call(cloud, "get_bucket_policy", bucket):
        return False
    try:
        return OWNERSHIP in str(call(cloud, "get_bucket_ownership_controls", bucket).get("OwnershipControls"))
    except AwsError:
        return True  # the store has no such setting
