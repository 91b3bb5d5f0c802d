"""What a manifest says of an Auto Scaling group, and the checks that need no account."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

from reconciler.engine import (
    Default,
    Graph,
    Immutable,
    Link,
    Local,
    OnCreate,
    Output,
    Problem,
    Required,
    Separate,
    Task,
    To,
    Unordered,
    matches,
    model,
)
from reconciler.engine.references import label, only_reference
from reconciler.engine.spec import Spec
from reconciler.targets.aws import Api, Aws
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.autoscaling.settings import COUNT, InstanceRefresh, MixedInstances, WarmPool, each
from reconciler.tasks.aws import Tagged
from reconciler.tasks.ec2 import LaunchTemplate
from reconciler.tasks.elb import TargetGroup
from reconciler.tasks.vpc import Subnet

Process = Literal[
    "Launch", "Terminate", "AddToLoadBalancer", "AlarmNotification", "AZRebalance", "HealthCheck", "InstanceRefresh",
    "ReplaceUnhealthy", "ScheduledActions",
]  # fmt: skip


@model
class GroupDeclaration(Tagged):
    name: Annotated[
        str,
        Immutable,
        matches(r"[ -9;-~]{1,255}", "at most 255 ASCII characters, with no colon"),
        Aws("AutoScalingGroupName"),
        Output(Cfn("Ref")),
        "Unique in the region.",
    ]
    launch_template: Annotated[
        Link | None, Required, To(LaunchTemplate), Aws(None), Tf(None), "What its instances are launched from."
    ] = None
    launch_template_version: Annotated[
        str | None,
        matches(r"[1-9]\d*|\$Latest|\$Default", "a number, $Latest or $Default"),
        Aws(None),
        Tf(None),
        "Unset: the latest version of a template in the manifest, and the default one of any other.",
    ] = None
    min_size: Annotated[int | None, Required, COUNT, Cfn("", str), "The fewest instances."] = None
    max_size: Annotated[int | None, Required, COUNT, Cfn("", str), "The most instances."] = None
    desired_capacity: Annotated[
        int | None, COUNT, Cfn("", str), "How many run. Leave it unset for a group that an autoscaler manages."
    ] = None
    subnets: Annotated[
        Sequence[Link] | None,
        Required,
        To(Subnet),
        Unordered,
        Api("VPCZoneIdentifier", ",".join, lambda text: text.replace(",", " ").split()),
        Cfn("VPCZoneIdentifier"),
        Tf("vpc_zone_identifier"),
        "Where its instances run.",
    ] = None
    mixed_instances: Annotated[
        MixedInstances | None,
        Api(None, reply="MixedInstancesPolicy"),
        Cfn(None),
        Tf(None),
        "Several instance types, and Spot. `{}`: the template's type, On-Demand.",
    ] = None
    warm_pool: Annotated[
        WarmPool | None,
        Separate,
        Api(None, reply="WarmPoolConfiguration"),
        Cfn(None),
        Tf(None),
        "Instances that are prepared ahead. `{}`: none.",
    ] = None
    target_groups: Annotated[
        Sequence[Link] | None,
        To(TargetGroup, "arn"),
        Unordered,
        Aws("TargetGroupARNs"),
        Tf("target_group_arns"),
        "The target groups that its instances join.",
    ] = None
    load_balancers: Annotated[
        Sequence[str] | None, Unordered, Aws("LoadBalancerNames"), "The names of classic load balancers to join."
    ] = None
    health_check_type: Annotated[
        str | None,
        Default("EC2"),
        matches(r"(EC2|ELB|EBS|VPC_LATTICE)(,(ELB|EBS|VPC_LATTICE))*", "EC2, or some of ELB, EBS and VPC_LATTICE"),
        "`ELB` also replaces the instances that fail their target group's check.",
    ] = None
    health_check_grace_period: Annotated[
        int | None, COUNT, OnCreate(300), Default(300), "Seconds before a new instance's health counts."
    ] = None
    default_cooldown: Annotated[
        int | None, COUNT, Default(300), Cfn("Cooldown", str), "Seconds between two simple scaling activities."
    ] = None
    default_instance_warmup: Annotated[int | None, COUNT, "Seconds before a new instance's metrics count."] = None
    max_instance_lifetime: Annotated[
        int | None, COUNT, Default(0), "Seconds after which an instance is replaced: a day or more, or 0 for never."
    ] = None
    termination_policies: Annotated[
        Sequence[str] | None, Default(["Default"]), "How it picks the instance to end, such as OldestInstance."
    ] = None
    capacity_rebalance: Annotated[bool | None, Default(False), "Replace Spot instances that are at risk."] = None
    protect_from_scale_in: Annotated[
        bool | None, Default(False), Aws("NewInstancesProtectedFromScaleIn"), "Scaling in spares new instances."
    ] = None
    enabled_metrics: Annotated[
        Sequence[str] | None,
        Separate,
        Unordered,
        matches(r"(Group|WarmPool)\w+", "names such as GroupInServiceInstances"),
        Api(None, decode=each("Metric"), reply="EnabledMetrics"),
        Cfn("MetricsCollection", lambda names: [{"Granularity": "1Minute", "Metrics": names}] if names else None),
        "The group's metrics that go to CloudWatch, every minute.",
    ] = None
    suspended_processes: Annotated[
        Sequence[Process] | None,
        Separate,
        Unordered,
        Api(None, decode=each("ProcessName"), reply="SuspendedProcesses"),
        Cfn.refused("CloudFormation cannot keep a process suspended: use --target=aws or --target=terraform"),
        "What the group must not do.",
    ] = None
    group_only_tags: Annotated[
        Sequence[str] | None,
        Unordered,
        Aws(None),
        Tf(None),
        "The keys of the tags that instances do not get. They get all others, but never recon's marks.",
    ] = None
    instance_refresh: Annotated[
        InstanceRefresh | None, Local, "Replace running instances when the template changes. Unset: they stay."
    ] = None
    exclusive: Annotated[bool | None, Local, "False leaves lifecycle hooks that the manifest lacks alone."] = None

    arn = Output(Cfn("AutoScalingGroupARN"))

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        sizes = [size for size in (self.min_size, self.desired_capacity, self.max_size) if size is not None]
        if sizes != sorted(sizes):
            yield Problem("min_size, desired_capacity and max_size must not decrease in that order", path=("min_size",))
        if 0 < (self.max_instance_lifetime or 0) < 86400:
            yield Problem("must be 0, or at least 86400", path=("max_instance_lifetime",))
        for field in ("subnets", "termination_policies"):
            if getattr(self, field) == []:
                yield Problem("needs at least one", path=(field,))

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        for key in sorted({*(self.group_only_tags or ())} - {*(self.tags or ())}):
            yield Problem(f"{key!r} is none of its tags", path=("group_only_tags",))
        template = graph.linked(self.launch_template, LaunchTemplate)
        has_types = self.mixed_instances and self.mixed_instances.instance_types
        if self.is_wanted and template and template.is_wanted and not (template.instance_type or has_types):
            yield Problem("has no instance_type", "Give it one, or set mixed_instances.", ("launch_template",))

    def prepared(self, spec: Spec) -> Self:
        """The version becomes a reference, so that a new one reaches the group in the same plan, on every target."""
        task, link = super().prepared(spec), self.launch_template
        if self.launch_template_version or not (link and self.is_wanted):
            return task
        name = link.task_id if isinstance(link, Task) else (only_reference(link) or [label(link)])[0]
        sought = f"LaunchTemplate/{name.removeprefix('LaunchTemplate/')}"
        template = next((other for other in spec.tasks if other.task_id == sought), None)
        return task.replaced(launch_template_version=template.ref("latest_version")) if template else task
