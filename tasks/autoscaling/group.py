from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from reconciler.engine import (
    Change,
    Changes,
    Default,
    Graph,
    Immutable,
    Link,
    Local,
    NeedsReplacement,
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
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.aws.tags import PREFIX
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.autoscaling import refresh
from reconciler.tasks.autoscaling.settings import COUNT, InstanceRefresh, MixedInstances, WarmPool, each, is_on
from reconciler.tasks.aws import Permissions, Tagged
from reconciler.tasks.ec2 import LaunchTemplate
from reconciler.tasks.elb import TargetGroup
from reconciler.tasks.vpc import Subnet

Process = Literal[
    "Launch", "Terminate", "AddToLoadBalancer", "AlarmNotification", "AZRebalance", "HealthCheck", "InstanceRefresh",
    "ReplaceUnhealthy", "ScheduledActions",
]  # fmt: skip
_LAUNCH = {"launch_template", "launch_template_version", "mixed_instances"}
_SETS = {  # the calls that add to and take from a list, and their argument
    "target_groups": ("attach_load_balancer_target_groups", "detach_load_balancer_target_groups", "TargetGroupARNs"),
    "load_balancers": ("attach_load_balancers", "detach_load_balancers", "LoadBalancerNames"),
    "suspended_processes": ("suspend_processes", "resume_processes", "ScalingProcesses"),
}
_MOST_A_CALL = 10
_DELETE_SECONDS = 1800


@model
class AutoScalingGroup(Tagged):
    """Keeps a number of instances of a launch template running."""

    service = "autoscaling"
    types = (Cfn("AWS::AutoScaling::AutoScalingGroup"), Tf("aws_autoscaling_group"))
    arn_prefix = "autoScalingGroup:"
    permissions = Permissions(
        sweep="DescribeAutoScalingGroups",
        read="DescribeInstanceRefreshes",
        write="CreateAutoScalingGroup UpdateAutoScalingGroup DeleteAutoScalingGroup CreateOrUpdateTags DeleteTags"
        " AttachLoadBalancerTargetGroups DetachLoadBalancerTargetGroups AttachLoadBalancers DetachLoadBalancers"
        " SuspendProcesses ResumeProcesses EnableMetricsCollection DisableMetricsCollection PutWarmPool DeleteWarmPool"
        " StartInstanceRefresh ec2:RunInstances ec2:CreateTags iam:PassRole iam:CreateServiceLinkedRole",
    )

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

    # Reading

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        return map(
            cls._from_item, cls.api(cloud).pages("describe_auto_scaling_groups", "AutoScalingGroups", MaxRecords=100)
        )

    @classmethod
    def _from_item(cls, item: Mapping[str, Any]) -> Self:
        mixed = item.get("MixedInstancesPolicy", {}).get("LaunchTemplate", {})
        launch = mixed.get("LaunchTemplateSpecification") or item.get("LaunchTemplate", {})
        kept_back = [tag["Key"] for tag in item.get("Tags", ()) if not tag.get("PropagateAtLaunch")]
        group = cls.from_reply(
            item,
            {"arn": item["AutoScalingGroupARN"]},
            launch_template=launch.get("LaunchTemplateId"),
            launch_template_version=launch.get("Version", "$Default") if launch else None,
            max_instance_lifetime=item.get("MaxInstanceLifetime", 0),
            capacity_rebalance=item.get("CapacityRebalance", False),
            group_only_tags=[key for key in kept_back if not key.startswith((PREFIX, "aws:"))],
        )
        return group.replaced(warm_pool=None) if item.get("WarmPoolConfiguration", {}).get("Status") else group

    @classmethod
    def poll(cls, cloud: AwsCloud, name: str) -> Self | None:
        def look(names: list[str]) -> dict[str, Self]:
            request = {"AutoScalingGroupNames": sorted(set(names))} if len(names) <= 50 else {}
            items = cls.api(cloud).pages("describe_auto_scaling_groups", "AutoScalingGroups", **request)
            return {group.name: group for group in map(cls._from_item, items)}

        return cloud.batch("poll of groups", name, look).get(name)

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        if wanted:
            launch = self.launch_template, self.launch_template_version
            return self.replaced(outdated=refresh.outdated(cloud, self.raw, *launch) if wanted.instance_refresh else 0)
        # Written into a manifest, today's capacity would undo the autoscaler, and today's version would stick.
        template = cloud.by_output(LaunchTemplate, "id", self.launch_template) if cloud.importing else None
        follows = template and template.latest_version == self.launch_template_version
        return self.replaced(desired_capacity=None, **{"launch_template_version": None} if follows else {})

    def built_in(self) -> str:
        return "EKS made it for a node group" if "eks:nodegroup-name" in (self.tags or {}) else ""

    # Planning

    def diff(self, actual: Self | None) -> dict[str, Change]:
        if actual:  # whether others' tags reach the instances is theirs to say
            ours = [key for key in actual.group_only_tags or () if key in (self.tags or {})]
            actual = actual.replaced(group_only_tags=ours)
        changes = super().diff(actual)
        for field in ("mixed_instances", "warm_pool"):
            if (setting := getattr(self, field)) and not is_on(setting):
                changes.pop(field, None)
                if live := getattr(actual, field, None):
                    changes[field] = Change(field, live, {})
        if self.writes and (count := getattr(actual, "outdated", 0)):
            changes["outdated_instances"] = Change("outdated_instances", count, 0)
        return changes

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if actual and actual.raw.get("Status"):
            raise NeedsReplacement("it is being deleted", harmless=True)
        super().check_changes(actual, changes)

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterable[str]:
        if not actual:
            return
        if self.instance_refresh and changes.keys() & {*_LAUNCH, "outdated_instances"}:
            yield f"instances roll, with at least {self.instance_refresh.min_healthy_percentage}% kept in service"
        elif changes.keys() & _LAUNCH:
            yield "instances do not roll: only new ones get this change (instance_refresh would replace them)"
        now = actual.desired_capacity or 0
        if self.desired_capacity is None and (then := min(max(now, self.min_size or 0), self.max_size or 0)) != now:
            yield f"the new limits take its capacity from {now} to {then}"

    # Writing

    def tag_items(self, tags: Mapping[str, str], actual: Self | None = None) -> list[dict[str, Any]]:
        """An instance that carried our marks would pass for a leftover of the deployment."""
        kept_back = (actual.group_only_tags if actual else ()) if self.group_only_tags is None else self.group_only_tags
        return [
            {"Key": key, "Value": value, "PropagateAtLaunch": not (key.startswith(PREFIX) or key in (kept_back or ()))}
            for key, value in sorted(tags.items())
        ]

    def write_tags(self, cloud: AwsCloud, actual: Self, put: Mapping[str, str], remove: Collection[str]) -> None:
        api, group = self.api(cloud), {"ResourceId": self.name, "ResourceType": "auto-scaling-group"}
        if put:
            api.create_or_update_tags(Tags=[group | item for item in self.tag_items(put, actual)])
        else:
            api.delete_tags(Tags=[group | {"Key": key} for key in remove])

    def launch_settings(self, policy: Mapping[str, Any] | None) -> dict[str, Any]:
        """For the API and CloudFormation: the template, by itself or inside a mixed instances policy."""
        template = {"LaunchTemplateId": self.launch_template, "Version": self.launch_template_version or "$Default"}
        if not policy:
            return {"LaunchTemplate": template}
        inner = {**policy.get("LaunchTemplate", {}), "LaunchTemplateSpecification": template}
        return {"MixedInstancesPolicy": {**policy, "LaunchTemplate": inner}}

    def create(self, cloud: AwsCloud) -> Self:
        launch = self.launch_settings(Api.render(self.mixed_instances) if self.mixed_instances else None)
        self.api(cloud).create_auto_scaling_group(**self.request(), **launch, Tags=self.tag_items(self.all_tags()))
        made = cloud.wait(f"the group {self.name} to show", lambda: self.poll(cloud, self.name))
        return self.created(arn=made.arn).replaced(raw=made.raw)

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        api, group = self.api(cloud), {"AutoScalingGroupName": self.name}
        if "warm_pool" in changes and not is_on(self.warm_pool):
            api.delete_warm_pool(**group, ForceDelete=True)
        if (request := self.request(changes.keys() - _SETS.keys())) or changes.keys() & _LAUNCH:
            api.update_auto_scaling_group(**group, **request, **self._launch_after(actual))
        for field in sorted(changes.keys() & _SETS.keys()):
            add, drop, argument = _SETS[field]
            before, after = set(getattr(actual, field) or ()), set(getattr(self, field))
            for operation, items in ((add, sorted(after - before)), (drop, sorted(before - after))):
                for start in range(0, len(items), _MOST_A_CALL):
                    api.call(operation, {**group, argument: items[start : start + _MOST_A_CALL]})
        if "enabled_metrics" in changes:
            # To both calls, an empty list means every metric.
            if self.enabled_metrics:
                api.enable_metrics_collection(**group, Granularity="1Minute", Metrics=self.enabled_metrics)
            if dropped := sorted({*(actual.enabled_metrics or ())} - {*(self.enabled_metrics or ())}):
                api.disable_metrics_collection(**group, Metrics=dropped)
        if "warm_pool" in changes and self.warm_pool and is_on(self.warm_pool):
            api.put_warm_pool(**group, **Api.render(actual.warm_pool or self.warm_pool) | Api.render(self.warm_pool))
        if "group_only_tags" in changes:
            self.write_tags(cloud, actual, self.tags or {}, ())
        if self.instance_refresh and changes.keys() & {*_LAUNCH, "outdated_instances"}:
            refresh.start(cloud, self.name, self.instance_refresh)

    def _launch_after(self, actual: Self) -> dict[str, Any]:
        """Sending the template by itself would drop a mixed instances policy that the manifest does not manage."""
        same_template = self.launch_template == actual.launch_template
        version = self.launch_template_version or (actual.launch_template_version if same_template else None)
        policy = actual.raw.get("MixedInstancesPolicy", {})
        if self.mixed_instances:
            declared = Api.render(self.mixed_instances)
            policy = declared and {"LaunchTemplate": policy.get("LaunchTemplate", {}), **declared}
        return self.replaced(launch_template_version=version).launch_settings(policy)

    def delete(self, cloud: AwsCloud) -> None:
        """Its instances go with it, and hold on to their subnets and security groups until then."""
        if not self.raw.get("Status"):
            self.api(cloud).delete_auto_scaling_group(AutoScalingGroupName=self.name, ForceDelete=True)
        cloud.wait(f"the group {self.name} to go", lambda: not self.poll(cloud, self.name), _DELETE_SECONDS)
