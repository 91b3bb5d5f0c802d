"""An Auto Scaling group in Terraform and CloudFormation."""

from collections.abc import Iterator
from typing import Any

from reconciler.engine import Problem, ReconError
from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.autoscaling.group import AutoScalingGroup
from reconciler.tasks.autoscaling.settings import is_on
from reconciler.tasks.ec2 import LaunchTemplate


@terraform.render.register
def _(group: AutoScalingGroup, module: Terraform) -> Iterator[Block]:
    """Terraform leaves a capacity that is not given as it finds it."""
    version = group.launch_template_version or "$Default"
    launch: dict[str, Any] = {"launch_template": {"id": group.launch_template, "version": version}}
    if group.mixed_instances and (policy := Tf.render(group.mixed_instances)):
        specification = {"launch_template_id": group.launch_template, "version": version}
        policy.setdefault("launch_template", {})["launch_template_specification"] = specification
        launch = {"mixed_instances_policy": policy}
    tags = [
        {"key": tag["Key"], "value": tag["Value"], "propagate_at_launch": tag["PropagateAtLaunch"]}
        for tag in group.tag_items(group.tags or {})
    ]
    refresh = group.instance_refresh and {"strategy": "Rolling", "preferences": Tf.render(group.instance_refresh)}
    pool = Tf.render(group.warm_pool) if group.warm_pool else None
    yield Block.of(group, **launch, tags=None, tag=tags, warm_pool=pool or None, instance_refresh=refresh)


@terraform.lookup.register
def _(group: AutoScalingGroup, module: Terraform) -> Block:
    return Block("aws_autoscaling_group", {"name": group.name})


@cloudformation.render.register
def _(group: AutoScalingGroup, template: CloudFormation) -> Iterator[Resource]:
    if (group.launch_template_version or "$Default") in ("$Default", "$Latest"):
        raise ReconError(Problem("must be a number for CloudFormation", path=("launch_template_version",)))
    launch = group.launch_settings(Cfn.render(group.mixed_instances) if group.mixed_instances else None)
    attributes: dict[str, Any] = {}
    if group.instance_refresh:
        refresh = {"Strategy": "Rolling", "Preferences": Cfn.render(group.instance_refresh)}
        attributes["UpdatePolicy"] = {"AutoScalingInstanceRefresh": refresh}
    source = template.graph.linked(group.launch_template, LaunchTemplate)
    if source and source.bootstrap and template.holds(source):
        attributes["CreationPolicy"] = source.bootstrap.creation_policy(group.desired_capacity or group.min_size or 0)
    yield Resource.of(group, **launch, Tags=group.tag_items(group.tags or {}))._replace(attributes=attributes)
    if group.warm_pool and is_on(group.warm_pool):
        properties = {"AutoScalingGroupName": group.ref("name"), **Cfn.render(group.warm_pool)}
        yield Resource("AWS::AutoScaling::WarmPool", properties, "warm pool")
