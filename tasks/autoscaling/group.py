from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

from reconciler.engine import (
    Change,
    Changes,
    NeedsReplacement,
    model,
)
from reconciler.targets.aws import Api, AwsCloud
from reconciler.targets.aws.tags import PREFIX
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.autoscaling import refresh
from reconciler.tasks.autoscaling.group_declaration import GroupDeclaration
from reconciler.tasks.autoscaling.settings import is_on
from reconciler.tasks.aws import Permissions
from reconciler.tasks.ec2 import LaunchTemplate

_LAUNCH = {"launch_template", "launch_template_version", "mixed_instances"}
_SETS = {  # the calls that add to and take from a list, and their argument
    "target_groups": ("attach_load_balancer_target_groups", "detach_load_balancer_target_groups", "TargetGroupARNs"),
    "load_balancers": ("attach_load_balancers", "detach_load_balancers", "LoadBalancerNames"),
    "suspended_processes": ("suspend_processes", "resume_processes", "ScalingProcesses"),
}
_MOST_A_CALL = 10
_DELETE_SECONDS = 1800


@model
class AutoScalingGroup(GroupDeclaration):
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
