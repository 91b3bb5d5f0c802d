"""S3 kinds."""

from reconciler.tasks.s3 import bucket_blocks as bucket_blocks  # registers its renderers
from reconciler.tasks.s3.bucket import S3Bucket
from reconciler.tasks.s3.bucket_policy import S3BucketPolicy
from reconciler.tasks.s3.lifecycle import LifecycleRule, Transition
from reconciler.tasks.s3.object import S3Object
from reconciler.tasks.s3.settings import BucketEncryption, PublicAccessBlock

__all__ = [
    "BucketEncryption", "LifecycleRule", "PublicAccessBlock", "S3Bucket", "S3BucketPolicy", "S3Object", "Transition",
]  # fmt: skip
