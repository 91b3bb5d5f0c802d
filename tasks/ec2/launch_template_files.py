"""A launch template in Terraform and CloudFormation."""

from collections.abc import Iterator

from reconciler.engine import (
    Problem,
    ReconError,
)
from reconciler.engine.registry import kind_named
from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource, logical_id
from reconciler.targets.terraform import Block, Call, Expression, Terraform, Tf
from reconciler.tasks.ec2.devices import NAME_THE_ROOT
from reconciler.tasks.ec2.launch_template import LaunchTemplate
from reconciler.tasks.ec2.template_data import listed


@terraform.render.register
def _(task: LaunchTemplate, module: Terraform) -> Iterator[Block]:
    block = Block.of(task)
    body = dict(block.body)
    if interface := body.get("network_interfaces"):
        interface["security_groups"] = body.pop("vpc_security_group_ids", None)
    tags = body.pop("tag_specifications", {})
    body["tag_specifications"] = [{"resource_type": kind, "tags": each} for kind, each in tags.items() if each] or None
    body["block_device_mappings"] = [
        {"device_name": each.device_name or _root_device(task, module), **Tf.render(each)} for each in task.devices()
    ] or None
    yield block._replace(body=body | {"user_data": Call("base64encode", task.user_data) if task.user_data else None})


def _root_device(task: LaunchTemplate, module: Terraform) -> Expression:
    if not task.image or task.image.startswith("resolve:"):
        message = "is needed to encrypt the root volume, as there is no image id"
        raise ReconError(Problem(message, NAME_THE_ROOT, ("root_volume", "device_name")))
    image = Block("aws_ami", {"filter": [{"name": "image-id", "values": [task.image]}], "include_deprecated": True})
    return Expression(f"{module.data(task, image)}.root_device_name")


@terraform.lookup.register
def _(task: LaunchTemplate, module: Terraform) -> Block:
    return Block("aws_launch_template", {"id": task.existing_id} if task.existing_id else {"name": task.name})


@cloudformation.render.register
def _(task: LaunchTemplate, template: CloudFormation) -> Iterator[Resource]:
    groups = list(
        filter(template.holds, template.graph.linking(kind_named("AutoScalingGroup"), "launch_template", task))
    )
    if task.bootstrap and task.bootstrap.signal and len(groups) > 1:
        remedy = "Give each group a template of its own, or set `signal: false`."
        raise ReconError(Problem(f"can signal one group, and {len(groups)} use it", remedy, ("bootstrap", "signal")))
    data = task.stack_properties(logical_id(groups[0]) if groups else None)
    properties = {
        "LaunchTemplateName": data.pop("LaunchTemplateName"),
        "TagSpecifications": [{"ResourceType": task.resource_type, "Tags": data.pop("Tags")}],
        "LaunchTemplateData": listed(data),
    }
    yield Resource(Cfn.type_of(task), properties, attributes={"Metadata": task.rendered_metadata()})
