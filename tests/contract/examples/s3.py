import json

from support.contract import Example
from support.policies import allow

TAGS, OTHER_TAGS = {"cost": "1", "dropped": "soon"}, {"cost": "2"}
KEY = "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"
SHARED = {"kind": "S3Bucket", "name": "s3-shared"}
NO_OBJECTS = {"cloudformation": ("kind",)}
DATA = "A bucket's objects are data, which recon never lists."


def readable(action):
    return allow(action, "${{ S3Bucket/s3-shared.arn }}/*", Principal={"AWS": "arn:aws:iam::123456789012:root"})


EXAMPLES = [
    Example(
        {
            "kind": "S3Bucket",
            "name": "s3-archive",
            "lifecycle_rules": [
                {
                    "id": "age",
                    "prefix": "old/",
                    "tags": {"keep": "no"},
                    "expiration_days": 400,
                    "transitions": [{"days": 90, "storage_class": "GLACIER"}],
                    "noncurrent_expiration_days": 60,
                    "noncurrent_transitions": [{"days": 30, "storage_class": "STANDARD_IA"}],
                },
                {"id": "tidy", "enabled": False, "abort_incomplete_upload_days": 7},
            ],
        },
        changes={"lifecycle_rules": []},
        not_by_terraform="The provider adds a size to an `and` filter, and waits to read it back; moto drops sizes.",
    ),
    Example(
        {
            "kind": "S3Bucket",
            "name": "s3-logs",
            "versioning": True,
            "encryption": {"algorithm": "aws:kms", "kms_key": KEY, "bucket_key": True},
            "public_access_block": {"block_public_policy": False},
            "object_ownership": "BucketOwnerPreferred",
            "tags": TAGS,
        },
        changes={
            "versioning": False,
            "encryption": {"algorithm": "AES256"},
            "public_access_block": {},
            "object_ownership": "BucketOwnerEnforced",
            "tags": OTHER_TAGS,
        },
        drift=lambda aws, live: aws.client("s3").delete_public_access_block(Bucket=live.name),
    ),
    Example(
        {
            "kind": "S3BucketPolicy",
            "name": "readers",
            "bucket": "s3-shared",
            "policy_document": readable("s3:GetObject"),
        },
        given=[SHARED],
        changes={"policy_document": readable("s3:PutObject")},
        drift=lambda aws, live: aws.client("s3").put_bucket_policy(
            Bucket=live.bucket, Policy=json.dumps(allow("s3:*", "arn:aws:s3:::s3-shared/*", Principal="*"))
        ),
    ),
    Example(
        {
            "kind": "S3Object",
            "name": "config/nodes é.yaml",
            "bucket": "s3-shared",
            "content": "home: ${HOME}\n",
            "content_type": "text/yaml",
            "content_encoding": "identity",
            "cache_control": "no-cache",
            "metadata": {"serial": "1"},
            "server_side_encryption": "AES256",
            "tags": TAGS,
        },
        given=[SHARED],
        changes={
            "content": "home: ${PWD}!\n",
            "content_type": "text/plain",
            "content_encoding": "br",
            "cache_control": "max-age=60",
            "metadata": {"serial": "2"},
            "server_side_encryption": "aws:kms",
            "tags": OTHER_TAGS,
        },
        drift=lambda aws, live: aws.client("s3").put_object(Bucket=live.bucket, Key=live.name, Body=b"by hand"),
        refused=NO_OBJECTS,
        never_leftover=DATA,
    ),
    Example(
        {
            "kind": "S3Object",
            "name": "seed.bin",
            "bucket": "s3-shared",
            "content_base64": "AP8=",
            "server_side_encryption": "aws:kms",
            "kms_key": KEY,
        },
        given=[SHARED],
        changes={"content_base64": "/wA=", "kms_key": KEY.replace("1234abcd", "5678abcd")},
        refused=NO_OBJECTS,
        never_leftover=DATA,
        not_by_terraform="It looks the KMS key up, and the emulator has none with this id.",
    ),
]
