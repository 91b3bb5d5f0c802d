"""An instance in Terraform and CloudFormation."""

from collections.abc import Iterator

from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource, logical_id
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.ec2.instance import Instance


@terraform.render.register
def _(instance: Instance, module: Terraform) -> Iterator[Block]:
    others = instance.block_devices or ()
    ebs = [{"device_name": each.device_name, **Tf.render(each).get("ebs", {})} for each in others if each.is_ebs]
    yield Block.of(
        instance,
        root_block_device=instance.root_volume and Tf.render(instance.root_volume).get("ebs"),
        ebs_block_device=ebs or None,
        ephemeral_block_device=[Tf.render(each) for each in others if not each.is_ebs] or None,
    )


@cloudformation.render.register
def _(instance: Instance, template: CloudFormation) -> Iterator[Resource]:
    properties = instance.with_interface(instance.stack_properties(logical_id(instance)), "GroupSet")
    for interface in properties.get("NetworkInterfaces", ()):
        interface["DeviceIndex"] = "0"
    for mapping in properties["BlockDeviceMappings"]:
        if "NoDevice" in mapping:
            mapping["NoDevice"] = {}
    policy = instance.bootstrap and instance.bootstrap.creation_policy(1)
    attributes = {"Metadata": instance.rendered_metadata(), "CreationPolicy": policy}
    yield Resource(Cfn.type_of(instance), properties, attributes=attributes)
