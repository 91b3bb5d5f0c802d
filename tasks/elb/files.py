"""The load balancing kinds in the file targets."""

from collections.abc import Callable, Iterator

from reconciler.engine.references import label
from reconciler.targets import cloudformation, terraform
from reconciler.targets.aws.tags import tag_list
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.elb.listener import Listener
from reconciler.tasks.elb.load_balancer import NetworkLoadBalancer
from reconciler.tasks.elb.target_group import WEB, HealthCheck, TargetGroup


@cloudformation.render.register
def _(balancer: NetworkLoadBalancer, template: CloudFormation) -> Iterator[Resource]:
    yield Resource.of(balancer, Type="network", LoadBalancerAttributes=tag_list(balancer.attributes()) or None)


@terraform.render.register
def _(balancer: NetworkLoadBalancer, module: Terraform) -> Iterator[Block]:
    logs = {"enabled": True, "bucket": balancer.access_logs_bucket, "prefix": balancer.access_logs_prefix}
    yield Block.of(balancer, load_balancer_type="network", access_logs=logs if balancer.access_logs_bucket else None)


@terraform.lookup.register
def _(balancer: NetworkLoadBalancer, module: Terraform) -> Block:
    return Block(Tf.type_of(balancer), {"name": balancer.name})


@cloudformation.render.register
def _(group: TargetGroup, template: CloudFormation) -> Iterator[Resource]:
    check = Cfn.render(group.health_check or HealthCheck())
    yield Resource.of(group, **check, TargetGroupAttributes=tag_list(group.attributes()) or None)


@terraform.render.register
def _(group: TargetGroup, module: Terraform) -> Iterator[Block]:
    def import_id(target: str) -> Callable[[TargetGroup], str | None]:
        return lambda live: f"{live.arn},{target}" if target in (live.targets or ()) else None

    sticky = {"enabled": group.stickiness, "type": "lb_cookie" if group.protocol in WEB else "source_ip"}
    yield Block.of(group, stickiness=None if group.stickiness is None else sticky)
    for target in dict.fromkeys(group.targets or ()):
        body = {"target_group_arn": group.arn, "target_id": target}
        yield Block("aws_lb_target_group_attachment", body, label(target), import_id(target))


@terraform.lookup.register
def _(group: TargetGroup, module: Terraform) -> Block:
    return Block(Tf.type_of(group), {"name": group.name})


@terraform.lookup.register
def _(listener: Listener, module: Terraform) -> Block:
    return Block(Tf.type_of(listener), {"load_balancer_arn": listener.load_balancer, "port": listener.port})
