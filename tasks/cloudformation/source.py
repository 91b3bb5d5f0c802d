"""Where a declared template comes from, and how it gets to CloudFormation."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from reconciler.engine import Denied, Problem, ReconError, has_references
from reconciler.engine.cloud import Memo
from reconciler.engine.marks import digest
from reconciler.files import read_text
from reconciler.targets.aws import AwsCloud
from reconciler.tasks.cloudformation.body import Body

INLINE_LIMIT = 51_200
S3_LIMIT = 1_048_576


class Source:
    """Lives as long as the graph, so a plan, its confirmation and its apply all see one text."""

    def __init__(self, template: str | Mapping[str, Any], folder: Path, s3_region: str | None) -> None:
        self.once = Memo()
        self.body: Body | None = None
        """For a template in S3, None until it is fetched."""
        self.bucket = self.key = self.label = ""
        self.s3_region = s3_region
        self._object: Mapping[str, Any] = {}
        if not isinstance(template, str):
            self.body = Body(json.dumps(template, separators=(",", ":")))
        elif hasattr(template, "file") or "\n" in template or template.lstrip().startswith("{"):
            self.body = Body(template, getattr(template, "file", ""))
        elif has_references(template):
            raise _fault("is read before anything is made, so it cannot hold a reference or a secret")
        elif match := re.fullmatch(r"s3://([^/]+)/(.+)", template):
            self.label, self.bucket, self.key = template, match[1], match[2]
        elif re.match(r"\w+://", template) or not template.isprintable():
            raise _fault("must be a path, an s3://bucket/key URL or a mapping")
        else:
            self.label = template
            try:
                self.body = Body(read_text(folder / template), str(folder / template))
            except ReconError as error:
                raise _fault(f"{folder / template} {error.problems[0].message}", error.problems[0].remedy) from None

    def fetch(self, cloud: AwsCloud) -> None:
        if self.bucket:
            self.body = self.once("body", lambda: self._download(cloud))

    def _download(self, cloud: AwsCloud) -> Body:
        self.s3_region = self.s3_region or _region_of(cloud, self.bucket)
        self._object = cloud.provider.client("s3", self.s3_region).optional(
            "get_object", Bucket=self.bucket, Key=self.key
        )
        if not self._object:
            raise _fault(f"{self.label} does not exist")
        try:
            with self._object["Body"] as stream:
                data = stream.read(S3_LIMIT + 1)
        except Exception as error:  # the stream raises botocore's, urllib3's and the socket's own errors
            raise _fault(f"{self.label} could not be read to its end: {error}", "Run again.") from None
        if len(data) > S3_LIMIT:
            raise _fault(f"{self.label} is over CloudFormation's limit of {S3_LIMIT:,} bytes", "Split it.")
        try:
            return Body(data.decode("utf-8-sig").replace("\r\n", "\n"), self.label)
        except UnicodeDecodeError:
            raise _fault(f"{self.label} is not UTF-8 text", "Save it as UTF-8.") from None

    @property
    def is_large(self) -> bool:
        return bool(self.body and self.body.size > INLINE_LIMIT)

    @property
    def upload_key(self) -> str:
        assert self.body is not None
        return f"recon/{digest(self.body.text, 64)}.template"

    def size_problems(self, upload_bucket: str | None) -> Iterator[Problem]:
        size = self.body.size if self.body else 0
        if size > S3_LIMIT:
            yield from _fault(f"has {size:,} bytes, over CloudFormation's limit of {S3_LIMIT:,}", "Split it.").problems
        elif self.is_large and not (upload_bucket or self.bucket):
            message = f"has {size:,} bytes, and CloudFormation takes more than {INLINE_LIMIT:,} only from S3"
            yield from _fault(message, "Name a bucket for it in `template_bucket`.").problems

    def argument(self, cloud: AwsCloud, upload_bucket: str | None) -> dict[str, str]:
        """The part of a request that gives CloudFormation the very text that the plan compared. It may upload."""
        assert self.body is not None
        if not self.is_large:
            return {"TemplateBody": self.body.text}
        if upload_bucket:
            region = _region_of(cloud, upload_bucket)
            s3 = cloud.provider.client("s3", region)
            s3.put_object(Bucket=upload_bucket, Key=self.upload_key, Body=self.body.text.encode())
            return {"TemplateURL": https_url(upload_bucket, self.upload_key, region)}
        url = https_url(self.bucket, self.key, self.s3_region)
        if (version := self._object.get("VersionId", "null")) != "null":
            return {"TemplateURL": f"{url}?versionId={quote(version, '')}"}
        now = cloud.provider.client("s3", self.s3_region).head_object(Bucket=self.bucket, Key=self.key)
        if now["ETag"] != self._object["ETag"]:
            raise _fault(f"{self.label} changed after the plan read it", "Plan again.")
        return {"TemplateURL": url}


def https_url(bucket: str, key: str, region: str | None) -> str:
    if not region:
        return f"https://{bucket}.s3.amazonaws.com/{quote(key)}"
    from reconciler.cfn.regions import partition_and_suffix

    return f"https://s3.{region}.{partition_and_suffix(region)[1]}/{bucket}/{quote(key)}"


def _region_of(cloud: AwsCloud, bucket: str) -> str:
    def locate() -> str:
        try:
            reply = cloud.client("s3").optional("get_bucket_location", Bucket=bucket)
        except Denied:
            return cloud.region  # another account's bucket; S3 redirects the read
        if not reply:
            raise _fault(f"the bucket {bucket} does not exist")
        location = reply.get("LocationConstraint") or "us-east-1"
        return "eu-west-1" if location == "EU" else location

    return cloud.shared(("region of bucket", bucket), locate)


def _fault(message: str, remedy: str = "") -> ReconError:
    return ReconError(Problem(message, remedy, ("template",)))
