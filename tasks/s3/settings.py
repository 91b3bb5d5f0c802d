"""The parts of a bucket that have calls of their own."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

from reconciler.engine import Default, Model, Problem, model
from reconciler.targets.aws import Api, Aws
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.s3.lifecycle import LifecycleRule

Algorithm = Literal["AES256", "aws:kms", "aws:kms:dsse"]


@model
class PublicAccessBlock(Model):
    """The four guards against public access. Each stays on unless it is set to false."""

    block_public_acls: Annotated[bool, Default(True), "Refuse new public ACLs."] = True
    ignore_public_acls: Annotated[bool, Default(True), "Ignore the public ACLs that exist."] = True
    block_public_policy: Annotated[bool, Default(True), "Refuse a public bucket policy."] = True
    restrict_public_buckets: Annotated[bool, Default(True), "Keep other accounts out of a public policy."] = True


@model
class BucketEncryption(Model):
    """How objects are encrypted unless their writer says otherwise."""

    algorithm: Annotated[
        Algorithm,
        Api("ApplyServerSideEncryptionByDefault.SSEAlgorithm"),
        Cfn("ServerSideEncryptionByDefault.SSEAlgorithm"),
        Tf("apply_server_side_encryption_by_default.sse_algorithm"),
        "AES256 uses S3's own keys.",
    ]
    kms_key: Annotated[
        str | None,
        Api("ApplyServerSideEncryptionByDefault.KMSMasterKeyID"),
        Cfn("ServerSideEncryptionByDefault.KMSMasterKeyID"),
        Tf("apply_server_side_encryption_by_default.kms_master_key_id"),
        "The ARN of a KMS key. Unset on a new bucket: the aws/s3 key.",
    ] = None
    bucket_key: Annotated[
        bool | None, Default(False), Aws("BucketKeyEnabled"), Tf("bucket_key_enabled"), "Make fewer calls to KMS."
    ] = None

    def validate(self) -> Iterator[Problem]:
        if self.kms_key and self.algorithm == "AES256":
            yield Problem("has no effect with AES256", "Set `algorithm: aws:kms`.", ("kms_key",))


class Setting(NamedTuple):
    """`call` follows get_ and put_. `decode` takes the reply, which is empty where nothing is set."""

    call: str
    decode: Callable[[Any], Any]
    encode: Callable[[Any, Any], dict[str, Any]]
    """Takes the wanted value and the live one."""


def versioning_status(enabled: bool) -> str:
    return "Enabled" if enabled else "Suspended"


def _read_block(reply: Any) -> PublicAccessBlock:
    guards = Api.values(PublicAccessBlock, reply.get("PublicAccessBlockConfiguration", {}))
    return PublicAccessBlock(**dict.fromkeys(PublicAccessBlock.fields(), False) | guards)


def _read_encryption(reply: Any) -> BucketEncryption | None:
    rules = reply.get("ServerSideEncryptionConfiguration", {}).get("Rules")
    return (
        BucketEncryption.unchecked(**{"bucket_key": False} | Api.values(BucketEncryption, rules[0])) if rules else None
    )


def _encryption_request(wanted: BucketEncryption, live: BucketEncryption | None) -> dict[str, Any]:
    if live and wanted.algorithm != "AES256":  # the call replaces the whole rule
        wanted = live.replaced(**{field.name: value for field, value in wanted.set_fields()})
    return {"ServerSideEncryptionConfiguration": {"Rules": [Api.render(wanted)]}}


# In the order of writing: guards first, and versioning before the rules that expire things.
SETTINGS = {
    "public_access_block": Setting(
        "public_access_block", _read_block, lambda block, _: {"PublicAccessBlockConfiguration": Api.render(block)}
    ),
    "object_ownership": Setting(
        "bucket_ownership_controls",
        lambda reply: reply["OwnershipControls"]["Rules"][0]["ObjectOwnership"] if reply else None,
        lambda ownership, _: {"OwnershipControls": {"Rules": [{"ObjectOwnership": ownership}]}},
    ),
    "encryption": Setting("bucket_encryption", _read_encryption, _encryption_request),
    "versioning": Setting(
        "bucket_versioning",
        lambda reply: reply.get("Status") == "Enabled",
        lambda enabled, _: {"VersioningConfiguration": {"Status": versioning_status(enabled)}},
    ),
    "lifecycle_rules": Setting(
        "bucket_lifecycle_configuration",
        lambda reply: [LifecycleRule.from_reply(item) for item in reply.get("Rules", ())],
        lambda rules, _: {"LifecycleConfiguration": {"Rules": [rule.request() for rule in rules]}},
    ),
}
