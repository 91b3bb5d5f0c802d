"""Notes that a bucket is about to be made, for stores that drop the tags given to CreateBucket.

AWS keeps those tags, so there an unmarked bucket is never ours and no note is written or read. A note is an SSM
parameter that holds the task's id. Its name and value are a storage format.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, cast

from reconciler.engine import Denied
from reconciler.engine.failures import Unclear
from reconciler.targets.aws import AwsCloud, AwsError

_VALID = timedelta(minutes=2)
_CLOCK_SLACK = timedelta(seconds=2)


class Intent(NamedTuple):
    task: str
    written: datetime

    def explains(self, created: datetime | None) -> bool:
        return created is not None and -_CLOCK_SLACK <= created - self.written <= _VALID


def _folder(cloud: AwsCloud) -> str:
    return f"/recon/{cloud.owner}/new-buckets/"


def recorded(cloud: AwsCloud) -> Mapping[str, Intent]:
    def read() -> Mapping[str, Intent]:
        if not cloud.client("s3").is_aws:
            with suppress(Denied, AwsError):
                items = cloud.client("ssm").pages("get_parameters_by_path", "Parameters", Path=_folder(cloud)[:-1])
                return {i["Name"].rpartition("/")[2]: Intent(i["Value"], i["LastModifiedDate"]) for i in items}
        return {}

    return cloud.shared(Intent, read)


def record(cloud: AwsCloud, bucket: str, task: str) -> bool:
    """Whether there now is a note. Lacking the right to write one does not stop the apply."""
    if cloud.client("s3").is_aws:
        return False
    earlier = recorded(cloud).get(bucket)
    if earlier and abs(datetime.now(UTC) - earlier.written) < _VALID / 4:
        return True
    with suppress(Denied, AwsError):
        try:
            cloud.client("ssm").put_parameter(Name=_folder(cloud) + bucket, Value=task, Type="String", Overwrite=True)
        except Unclear:  # the engine would look for the bucket, not for the note
            return bucket in recorded(cast(AwsCloud, cloud.afresh(None)))
        return True
    return False


def forget(cloud: AwsCloud, bucket: str) -> None:
    with suppress(Denied):
        cloud.client("ssm").delete_parameter(Name=_folder(cloud) + bucket)
