import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self
from urllib.parse import quote, urlencode

from reconciler.engine import Changes, Check, Link, Output, Outputs, Private, Problem, ReconError, To, is_known, model
from reconciler.engine.marks import marked_id
from reconciler.engine.spec import Spec
from reconciler.targets.aws import Api, AwsCloud
from reconciler.targets.aws.tags import mark_tags, tag_list
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions, Tagged
from reconciler.tasks.s3.bucket import S3Bucket
from reconciler.tasks.s3.settings import Algorithm

MAX_TAGS = 5
"""S3 allows ten on an object, and the mark takes up to five."""
_KEPT_HEADERS = ("ContentDisposition", "ContentLanguage", "StorageClass", "WebsiteRedirectLocation")


def _base64(text: str) -> str:
    try:
        return base64.b64encode(base64.b64decode("".join(text.split()), validate=True)).decode()
    except ValueError:
        raise ValueError("must be base64") from None


def _metadata(values: Mapping[str, str]) -> Mapping[str, str]:
    if any(key != key.lower() or not (key + value).isascii() for key, value in values.items()):
        raise ValueError("must be ASCII, with lower-case keys: S3 would change anything else")
    return values


def _terraform_key(key: str) -> str:
    if key.startswith(("/", "./")) or "//" in key:
        message = "Terraform would write another key: it drops a leading / or ./, and makes // into /"
        raise ReconError(Problem(message, "Rename the object, or use --target=aws.", ("name",)))
    return key


@model
class S3Object(Tagged):
    """A small object whose content is in the manifest. Objects that are not declared are never touched."""

    types = (
        Cfn.refused("CloudFormation has no resource for an object in a bucket"),
        Tf("aws_s3_object", lambda live: f"{live.bucket}/{live.name}"),
    )
    service = "s3"
    permissions = Permissions(
        sweep="",
        read="ListBucket GetObject GetObjectTagging",
        write="PutObject PutObjectTagging DeleteObject",
    )

    name: Annotated[str, Api("Key"), Tf("key", _terraform_key), "The object's key."]
    bucket: Annotated[Link, To(S3Bucket, "name", parent=True), "The bucket that it is in."]
    content: Annotated[str | None, Private, Api(None), "Its text, which is stored as UTF-8."] = None
    content_base64: Annotated[str | None, Private, Check(_base64), Api(None), "Its bytes, in place of `content`."] = (
        None
    )
    content_type: Annotated[str | None, "Its media type."] = None
    content_encoding: Annotated[str | None, "Its Content-Encoding header."] = None
    cache_control: Annotated[str | None, "Its Cache-Control header."] = None
    metadata: Annotated[Mapping[str, str] | None, Check(_metadata), "All its x-amz-meta- headers."] = None
    server_side_encryption: Annotated[Algorithm | None, "Unset: the bucket's default."] = None
    kms_key: Annotated[str | None, Api("SSEKMSKeyId"), Tf("kms_key_id"), "The ARN of a KMS key."] = None

    arn = Output()

    def prepared(self, spec: Spec) -> Self:
        """The deployment's tags go on only where they all fit."""
        return super().prepared(spec) if len({**spec.tags, **(self.tags or {})}) <= MAX_TAGS else self

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.is_wanted and (self.content is None) == (self.content_base64 is None):
            yield Problem("needs exactly one of content and content_base64")
        if len(self.tags or ()) > MAX_TAGS:
            yield Problem(f"an object has room for {MAX_TAGS} tags beside the mark", path=("tags",))
        if self.kms_key and self.server_side_encryption in (None, "AES256"):
            yield Problem("needs `server_side_encryption: aws:kms`", path=("kms_key",))

    def predict(self, cloud: AwsCloud) -> Outputs:
        return {"arn": cloud.arn("s3", f"{self.bucket}/{self.name}", regional=False, in_account=False)}

    def _body(self) -> bytes:
        return base64.b64decode(self.content_base64) if self.content_base64 else (self.content or "").encode()

    def _place(self) -> dict[str, Any]:
        return self.request(["bucket", "name"])

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        """A bucket's contents are data, and are never listed."""
        return ()

    def find(self, cloud: AwsCloud) -> Self | None:
        api = self.api(cloud)
        bucket = cloud.by_output(S3Bucket, "name", self.bucket)
        if not is_known(self.bucket) or f"S3Bucket/{self.task_id.split('/')[1]}" in cloud.run.options.replace:
            return None
        if not (head := api.optional("head_object", **self._place())):
            return None
        tags = api.get_object_tagging(**self._place())["TagSet"] if self.writes or self.tags else ()
        found = self.from_reply(head, self.predict(cloud), tags, name=self.name, bucket=self.bucket)
        if not found.mark and bucket and bucket.mark and bucket.mark.owner == cloud.owner:
            # Overwriting an object drops its tags. In our own bucket that is drift.
            mark = bucket.mark._replace(task=marked_id(self.task_id), protect=False, tag_keys="")
            found = found.replaced(mark=mark)
        field = "content" if self.content_base64 is None else "content_base64"
        if getattr(self, field) is None:
            return found
        # What is there now may be a secret, so it is described and never shown.
        same = self._is_stored(cloud, head)
        return found.replaced(**{field: getattr(self, field) if same else f"({head['ContentLength']} other bytes)"})

    def _is_stored(self, cloud: AwsCloud, head: Mapping[str, Any]) -> bool:
        if not is_known([self.content, self.content_base64]) or len(body := self._body()) != head["ContentLength"]:
            return False
        if head["ETag"].strip('"') == hashlib.md5(body, usedforsecurity=False).hexdigest():
            return True
        # Under KMS, or after a multipart upload, the ETag is no digest of the content.
        return bool(self.api(cloud).get_object(**self._place())["Body"].read() == body)

    def create(self, cloud: AwsCloud) -> Self:
        self._put(cloud, self.all_tags(), IfNoneMatch="*")
        return self.created(**self.predict(cloud))

    def reconcile(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        tags = self._tags_after(actual) | mark_tags(self.mark)
        if changes.keys() <= {"tags", "mark"}:
            self.api(cloud).put_object_tagging(**self._place(), Tagging={"TagSet": tag_list(tags)})
            return
        # A write replaces every header, so those that are not declared are sent as they are.
        kept = actual.request() | {name: actual.raw[name] for name in _KEPT_HEADERS if name in (actual.raw or ())}
        if self.server_side_encryption == "AES256":
            kept.pop("SSEKMSKeyId", None)
        self._put(cloud, tags, **kept)

    def _put(self, cloud: AwsCloud, tags: Mapping[str, str], **more: Any) -> None:
        tagging = urlencode(tags, quote_via=quote)
        self.api(cloud).put_object(**more | self.request(), Body=self._body(), Tagging=tagging)

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_object(**self._place())
