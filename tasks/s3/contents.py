"""What a bucket holds, as far as its deletion is concerned."""

from collections.abc import Collection, Iterator
from typing import Any

from reconciler.engine import Mark, ReconError
from reconciler.targets.aws import AwsCloud
from reconciler.targets.aws.tags import split_tags
from reconciler.tasks.s3.finding import call


def _pages(cloud: AwsCloud, bucket: str) -> Iterator[list[Any]]:
    """Versions and delete markers, a page at a time: there may be millions."""
    position: dict[str, str] = {}
    while True:
        page = call(cloud, "list_object_versions", bucket, **position)
        yield [*page.get("Versions", ()), *page.get("DeleteMarkers", ())]
        if not page.get("IsTruncated"):
            return
        position = {name: page[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker") if page.get(f"Next{name}")}


def mark_of(cloud: AwsCloud, bucket: str, key: str) -> Mark | None:
    if not call(cloud, "head_object", bucket, Key=key):  # a delete marker has no tags to ask for
        return None
    return split_tags(call(cloud, "get_object_tagging", bucket, Key=key).get("TagSet", ()))[1]


def require_empty(cloud: AwsCloud, bucket: str, but_for: Collection[str]) -> None:
    for page in _pages(cloud, bucket):
        if other := next((item for item in page if item["Key"] not in but_for), None):
            what = "" if other["IsLatest"] and "Size" in other else "an old version of "
            remedy = "Empty it, or declare it with `force_destroy: true` (and `state: absent`, to delete it alone)."
            raise ReconError(f"would be deleted, and holds objects, such as {what}{other['Key']!r}", remedy=remedy)


def empty(cloud: AwsCloud, bucket: str, only: Collection[str] | None) -> None:
    """Delete every version of some keys, or of all."""
    while page := next(_pages(cloud, bucket)):
        if only is not None and any(item["Key"] not in only for item in page):
            require_empty(cloud, bucket, only)
        doomed = [{"Key": item["Key"], "VersionId": item["VersionId"]} for item in page[:1000]]
        reply = call(cloud, "delete_objects", bucket, Delete={"Objects": doomed, "Quiet": True})
        if errors := reply.get("Errors"):  # they come inside a 200
            raise ReconError(f"could not delete {errors[0]['Key']!r}: {errors[0]['Code']}: {errors[0].get('Message')}")
