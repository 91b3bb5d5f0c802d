from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from reconciler.engine import (
    Action,
    Change,
    Changes,
    Default,
    Immutable,
    Link,
    Model,
    OnCreate,
    Output,
    Problem,
    Required,
    Separate,
    To,
    Unordered,
    between,
    matches,
    model,
)
from reconciler.engine.spec import Spec
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.elb.base import NAME, ElbTask, attribute
from reconciler.tasks.vpc import VPC

WEB = ("HTTP", "HTTPS")
_DEFAULT_TIMEOUT = 10


@model
class HealthCheck(Model):
    """How a target group tells which of its targets are healthy."""

    protocol: Annotated[
        Literal["TCP", "HTTP", "HTTPS"] | None, Aws("HealthCheckProtocol"), "Unset: HTTP with a path, or else TCP."
    ] = None
    port: Annotated[
        str | None, matches(r"traffic-port|[1-9]\d{0,4}", "a port, or traffic-port"), Default("traffic-port"),
        Aws("HealthCheckPort"), "Unset: the port that traffic goes to.",
    ] = None  # fmt: skip
    path: Annotated[
        str | None, matches(r"/\S{0,1023}", "a path that starts with /"), Aws("HealthCheckPath"), "What to ask for."
    ] = None
    matcher: Annotated[
        str | None, matches(r"\d{3}(-\d{3}|(,\d{3})*)", "status codes such as 200,204 or 200-399"),
        Aws("Matcher.HttpCode"), "The status codes that count as healthy.",
    ] = None  # fmt: skip
    interval: Annotated[
        int | None, between(5, 300), Default(30), Aws("HealthCheckIntervalSeconds"), "Seconds between checks."
    ] = None
    timeout: Annotated[
        int | None, between(2, 120), Aws("HealthCheckTimeoutSeconds"), "Seconds to wait for an answer."
    ] = None
    healthy_threshold: Annotated[
        int | None, between(2, 10), OnCreate(5), Default(5), Aws("HealthyThresholdCount"),
        "Passes in a row that make a target healthy.",
    ] = None  # fmt: skip
    unhealthy_threshold: Annotated[
        int | None, between(2, 10), OnCreate(2), Default(2), Aws("UnhealthyThresholdCount"),
        "Failures in a row that make a target unhealthy.",
    ] = None  # fmt: skip

    def validate(self) -> Iterator[Problem]:
        if self.protocol == "TCP" and (self.path or self.matcher):
            yield Problem("a TCP check has no path or matcher", "Use HTTP or HTTPS.", ("protocol",))
        if self.timeout and self.interval and self.timeout > self.interval:
            yield Problem("must not be longer than the interval", path=("timeout",))
        if self.interval and self.interval < _DEFAULT_TIMEOUT and not self.timeout:
            remedy = "Set a `timeout` that is shorter."
            yield Problem(f"is shorter than the default timeout, up to {_DEFAULT_TIMEOUT} s", remedy, ("interval",))


@model
class TargetGroup(ElbTask):
    """The instances or addresses that a listener forwards to."""

    types = (Cfn("AWS::ElasticLoadBalancingV2::TargetGroup"), Tf("aws_lb_target_group", lambda live: live.arn))
    noun = "target_group"
    arn_prefix = "targetgroup/"
    permissions = Permissions(
        sweep="DescribeTargetGroups DescribeTags",
        read="DescribeTargetGroupAttributes DescribeTargetHealth",
        write="CreateTargetGroup DeleteTargetGroup ModifyTargetGroup ModifyTargetGroupAttributes RegisterTargets"
        " DeregisterTargets AddTags RemoveTags ec2:DescribeVpcs ec2:DescribeInstances ec2:DescribeInternetGateways",
    )

    name: Annotated[str, NAME, Immutable, Api(reply="TargetGroupName"), "Unique in the region."]
    vpc: Annotated[Link | None, To(VPC), Required, Immutable, Aws("VpcId"), Tf("vpc_id"), "The targets' VPC."] = None
    port: Annotated[int | None, Required, Immutable, between(1, 65535), "The port that targets listen on."] = None
    protocol: Annotated[
        Literal["TCP", "TLS", "UDP", "TCP_UDP", "HTTP", "HTTPS"] | None, Immutable, OnCreate("TCP"),
        "How traffic reaches the targets. Unset: TCP.",
    ] = None  # fmt: skip
    target_type: Annotated[
        Literal["instance", "ip", "alb"] | None, Immutable, Default("instance"), "What the targets are."
    ] = None
    ip_address_type: Annotated[
        Literal["ipv4", "ipv6"] | None, Immutable, Default("ipv4"), "The targets' kind of address."
    ] = None
    health_check: Annotated[HealthCheck | None, Api(None), Cfn(None), "How targets are checked."] = None
    targets: Annotated[
        Sequence[str] | None, Unordered, Separate, Api(None), Tf(None),
        Cfn("Targets", lambda ids: [{"Id": each} for each in ids]),
        "Exactly these instance ids or addresses. Leave it unset where an Auto Scaling group registers them.",
    ] = None  # fmt: skip
    deregistration_delay: Annotated[
        int | None, between(0, 3600), Separate, Default(300), *attribute("deregistration_delay.timeout_seconds"),
        "Seconds for which a leaving target keeps its connections.",
    ] = None  # fmt: skip
    connection_termination: Annotated[
        bool | None, Separate, Default(False), *attribute("deregistration_delay.connection_termination.enabled"),
        "Close a leaving target's connections when the delay ends.",
    ] = None  # fmt: skip
    preserve_client_ip: Annotated[
        bool | None, Separate, *attribute("preserve_client_ip.enabled"), "Targets see the client's address."
    ] = None
    proxy_protocol_v2: Annotated[
        bool | None, Separate, Default(False), *attribute("proxy_protocol_v2.enabled"), "Send the PROXY header."
    ] = None
    stickiness: Annotated[
        bool | None, Separate, Default(False), *attribute("stickiness.enabled"), Tf(None),
        "Send each client to the same target every time.",
    ] = None  # fmt: skip

    arn = Output(Cfn("Ref"))

    def key(self) -> Hashable:
        return self.name.lower()

    def prepared(self, spec: Spec) -> Self:
        check = self.health_check
        if check and not check.protocol and (check.path or check.matcher) and self.protocol not in WEB:
            return self.replaced(health_check=check.replaced(protocol="HTTP")).prepared(spec)
        return super().prepared(spec)

    def with_defaults(self) -> Self:
        """Terraform's defaults inside a health check are not AWS's, so all targets are told them."""
        task = super().with_defaults()
        if not task.health_check or task.health_check.protocol:
            return task
        protocol = "HTTP" if task.protocol in WEB or task.target_type == "alb" else "TCP"
        return task.replaced(health_check=task.health_check.replaced(protocol=protocol))

    def completed_by(self, actual: Self) -> Self:
        return super().completed_by(actual).with_defaults()

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        items = cls.api(cloud).pages("describe_target_groups", "TargetGroups", PageSize=400)
        for item, tags in cls.with_tags(cloud, items):
            check = HealthCheck.unchecked(**Api.values(HealthCheck, item))
            if check.protocol == "TCP":
                check = check.replaced(path=None, matcher=None)
            yield cls.from_reply(item, {"arn": item["TargetGroupArn"]}, tags, health_check=check)

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        found = super().inspect(cloud, wanted)
        if wanted is None or wanted.targets is None:  # an undeclared list is some autoscaler's
            return found
        return found.replaced(targets=sorted({target["Id"] for target in self._registered(cloud)}))

    def _registered(self, cloud: AwsCloud) -> list[Any]:
        health = self.api(cloud).describe_target_health(**self.selector())["TargetHealthDescriptions"]
        return [each["Target"] for each in health if each.get("TargetHealth", {}).get("State") != "draining"]

    def diff(self, actual: Self | None) -> dict[str, Change]:
        """The parts of a health check that are not declared stay, so they are not shown as going."""
        changes = super().diff(actual)
        if (change := changes.get("health_check")) and change.before:
            declared = {field.name: getattr(change.before, field.name) for field, _ in change.after.set_fields()}
            changes["health_check"] = change._replace(before=HealthCheck.unchecked(**declared))
        return changes

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Action]) -> Iterable[Problem]:
        remedy = "Give it a new name and pass --prune: listeners then move to the new group before the old one goes."
        return (
            Problem("cannot be replaced while a load balancer uses it", remedy, task=action.id)
            for action in actions
            if action.verb == "replace" and action.actual and action.actual.raw.get("LoadBalancerArns")
        )

    def create(self, cloud: AwsCloud) -> Self:
        item = self.create_call(cloud, **Api.render(self.health_check or HealthCheck()))
        return self.created(arn=item["TargetGroupArn"])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        api = self.api(cloud)
        if "health_check" in changes and self.health_check:
            api.modify_target_group(**actual.selector(), **Api.render(self.health_check))
        self.write_attributes(cloud, actual, changes)
        if "targets" in changes:
            before, after = set(actual.targets or ()), set(self.targets or ())
            if after - before:
                api.register_targets(**actual.selector(), Targets=[{"Id": each} for each in sorted(after - before)])
            # A target is removed under the port that it was registered with.
            if before - after and (old := [each for each in actual._registered(cloud) if each["Id"] not in after]):
                api.deregister_targets(**actual.selector(), Targets=old)
