"""A stack in Terraform, and as a nested stack in CloudFormation."""

from collections.abc import Iterator
from typing import Any

from reconciler.engine import Graph
from reconciler.engine.references import escape
from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import Resource, logical_id
from reconciler.targets.terraform import Block, Expression
from reconciler.tasks.cloudformation.source import Source, https_url
from reconciler.tasks.cloudformation.stack import Stack

_UPLOAD = "large template"
_ONLY_ON_CREATE = ["disable_rollback", "on_failure", "timeout_in_minutes"]


def _plain(stack: Stack) -> tuple[Stack, Source]:
    """Less what only restates the service's defaults, which a target then need not refuse."""
    assert stack.source is not None
    unset = {field.name: None for field, value in stack.set_fields() if field.is_default(value)}
    if stack.on_failure:
        unset["disable_rollback"] = None
    return stack.replaced(**unset), stack.source


def _url(stack: Stack, source: Source, graph: Graph) -> str:
    """Offline, the bucket's region cannot be looked up, and only the main partition has a host for all regions."""
    from reconciler.cfn.regions import partition_and_suffix

    region = stack.region or graph.spec.region
    is_apart = region and partition_and_suffix(region)[0] != "aws"
    return https_url(source.bucket, source.key, source.s3_region or (region if is_apart else None))


def _upload(stack: Stack, source: Source) -> Block:
    assert source.body is not None
    body = {
        "bucket": stack.template_bucket,
        "key": source.upload_key,
        "content": escape(source.body.text),
        "region": source.s3_region or stack.region,
        "lifecycle": {"prevent_destroy": False},  # each change of the template replaces it
    }
    return Block("aws_s3_object", body, _UPLOAD)


@terraform.render.register
def _(task: Stack, module: Any) -> Iterator[Block]:
    stack, source = _plain(task)
    template: dict[str, Any]
    if source.bucket or not source.body:
        template = {"template_url": _url(stack, source, module.graph)}
    elif source.is_large:
        yield _upload(stack, source)
        upload = module.address(stack, "aws_s3_object", _UPLOAD)
        parts = f"{upload}.region, {module.current('aws_partition', 'dns_suffix')}, {upload}.bucket, {upload}.key"
        template = {"template_url": Expression(f'format("https://s3.%s.%s/%s/%s", {parts})')}
    else:
        template = {"template_body": escape(source.body.text)}
    # Terraform would replace the stack, and all that is in it, over a setting that matters only to its create.
    yield Block.of(stack, **template, lifecycle={"ignore_changes": _ONLY_ON_CREATE})


@terraform.lookup.register
def _(task: Stack, module: Any) -> Block:
    return Block("aws_cloudformation_stack", {"name": task.name})


@cloudformation.render.register
def _(task: Stack, template: Any) -> Iterator[Resource]:
    stack, source = _plain(task)
    metadata: dict[str, Any] = {"Capabilities": stack.capabilities} if stack.capabilities else {}
    if source.bucket or not source.body:
        url = _url(stack, source, template.graph)
    else:
        url = f"{logical_id(stack)}.{'json' if source.body.text.lstrip().startswith('{') else 'yaml'}"
        template.companions[url] = source.body.text
        metadata["cfn-lint"] = {"config": {"ignore_checks": ["W3002"]}}  # it warns that a path must be packaged
    yield Resource.of(stack, TemplateURL=url)._replace(attributes={"Metadata": metadata})
