"""A bucket in Terraform, where each setting is a resource of its own."""

from collections.abc import Iterator
from typing import Any

from reconciler.targets import terraform
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.s3.bucket import S3Bucket
from reconciler.tasks.s3.lifecycle import LifecycleRule
from reconciler.tasks.s3.settings import versioning_status


def _rule(rule: LifecycleRule) -> dict[str, Any]:
    parts = {
        "prefix": rule.prefix,
        "tags": rule.tags,
        "object_size_greater_than": rule.larger_than,
        "object_size_less_than": rule.smaller_than,
    }
    parts = {name: part for name, part in parts.items() if part}
    shape = rule.request()["Filter"]
    if "Tag" in shape:
        parts = {"tag": {"key": shape["Tag"]["Key"], "value": shape["Tag"]["Value"]}}
    return Tf.render(rule) | {"filter": {"and": parts} if "And" in shape else parts or {"prefix": ""}}


def _has_a_guard(bucket: S3Bucket) -> bool:
    block = bucket.public_access_block
    return bool(block and any(is_on for _, is_on in block.set_fields()))


@terraform.render.register
def _(bucket: S3Bucket, module: Terraform) -> Iterator[Block]:
    def part(type_: str, field: str, body: dict[str, Any]) -> Block:
        def import_id(live: S3Bucket) -> str | None:
            return live.name if getattr(live, field) not in (None, []) else None

        return Block(f"aws_s3_bucket_{type_}", {"bucket": bucket.ref("name"), **body}, import_id=import_id)

    yield Block.of(bucket)
    if bucket.public_access_block:
        guards = part("public_access_block", "public_access_block", Tf.render(bucket.public_access_block))
        live: Any = module.live.get(bucket.task_id)
        # An old bucket has no such setting, which reads as every guard off, and Terraform would fail to import it.
        if not live or _has_a_guard(live):
            yield guards
        elif _has_a_guard(bucket):
            yield guards._replace(import_id=None)
    if bucket.object_ownership:
        yield part("ownership_controls", "object_ownership", {"rule": {"object_ownership": bucket.object_ownership}})
    if bucket.encryption:
        yield part("server_side_encryption_configuration", "encryption", {"rule": Tf.render(bucket.encryption)})
    if bucket.versioning is not None:
        status = versioning_status(bucket.versioning)
        yield part("versioning", "versioning", {"versioning_configuration": {"status": status}})
    if bucket.lifecycle_rules:
        yield part("lifecycle_configuration", "lifecycle_rules", {"rule": list(map(_rule, bucket.lifecycle_rules))})


@terraform.lookup.register
def _(bucket: S3Bucket, module: Terraform) -> Block:
    return Block(Tf.type_of(bucket), {"bucket": bucket.name})
