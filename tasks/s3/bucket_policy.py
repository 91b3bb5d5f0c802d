from collections.abc import Hashable, Iterable, Iterator
from typing import Annotated, Any, Self

from reconciler.engine import Binding, Changes, Graph, Json, Link, Problem, Required, To, in_parallel, is_known, model
from reconciler.engine.references import texts
from reconciler.errors import raise_any
from reconciler.targets.aws import AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import AwsTask, Permissions
from reconciler.tasks.policy import Policy, decoded_json, policy_problems, policy_size, policy_text
from reconciler.tasks.policy_meaning import listed
from reconciler.tasks.s3.bucket import S3Bucket
from reconciler.tasks.s3.finding import call

MAX_SIZE = 20 * 1024


@model
class S3BucketPolicy(AwsTask):
    """A bucket's policy. A bucket has at most one."""

    types = (Cfn("AWS::S3::BucketPolicy"), Tf("aws_s3_bucket_policy", lambda live: live.bucket))
    service = "s3"
    markable = False
    permissions = Permissions(
        sweep=f"{S3Bucket.permissions.sweep} GetBucketPolicy",
        read="ListBucket",
        write="PutBucketPolicy DeleteBucketPolicy",
    )

    bucket: Annotated[Link, To(S3Bucket, "name", parent=True), "The bucket that it is on."]
    policy_document: Annotated[Policy, Required, Binding, Tf("policy", Json), "Who may do what to the bucket."] = None

    def key(self) -> Hashable:
        return self.bucket

    def validate(self) -> Iterator[Problem]:
        yield from policy_problems(self.policy_document, "policy_document", "resource")
        yield from self._size_problems(declared=True)

    def _size_problems(self, declared: bool) -> Iterator[Problem]:
        if (size := policy_size(self.policy_document, declared)) > MAX_SIZE:
            yield Problem(f"is {size:,} characters, and the limit is {MAX_SIZE:,}", path=("policy_document",))

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        bucket = graph.linked(self.bucket, S3Bucket)
        block = bucket.with_defaults().public_access_block if bucket and bucket.is_wanted else None
        if self.is_wanted and block and block.block_public_policy and _is_open_to_all(self.policy_document):
            remedy = (
                "If that is meant, give the bucket"
                " `public_access_block: {block_public_policy: false, restrict_public_buckets: false}`."
            )
            yield Problem(
                "allows everyone, which the bucket's public access block refuses", remedy, ("policy_document",)
            )

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        ours = (b.name for b in cloud.all(S3Bucket) if cloud.importing or (b.mark and b.mark.owner == cloud.owner))
        return filter(None, in_parallel(lambda name: cls._of(cloud, name), ours if cloud.sweeping else ()))

    @classmethod
    def _of(cls, cloud: AwsCloud, bucket: str) -> Self | None:
        text = cloud.shared((cls, bucket), lambda: call(cloud, "get_bucket_policy", bucket).get("Policy"))
        return cls.live(name="policy", bucket=bucket, policy_document=decoded_json(text)) if text else None

    def find(self, cloud: AwsCloud) -> Self | None:
        bucket = is_known(self.bucket) and S3Bucket.look(cloud, str(self.bucket))
        return self._of(cloud, bucket.name) if bucket else None

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        raise_any(self._size_problems(declared=False))

    def create(self, cloud: AwsCloud) -> Self:
        return self.created().replaced(policy_document={})

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        call(cloud, "put_bucket_policy", str(self.bucket), Policy=policy_text(self.policy_document))

    def delete(self, cloud: AwsCloud) -> None:
        call(cloud, "delete_bucket_policy", str(self.bucket))


def _is_open_to_all(document: Any) -> bool:
    """Only what is public beyond doubt: S3 judges conditions."""
    return any(
        each["Effect"] == "Allow" and not each.get("Condition") and "*" in (t for _, t in texts(each.get("Principal")))
        for each in listed(document["Statement"])
    )
