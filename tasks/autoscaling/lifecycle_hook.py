from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Self

from reconciler.engine import (
    Changes,
    Default,
    Immutable,
    Link,
    Output,
    Problem,
    Required,
    Task,
    To,
    between,
    in_parallel,
    matches,
    model,
)
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.autoscaling.group import AutoScalingGroup
from reconciler.tasks.aws import AwsTask, Permissions
from reconciler.tasks.iam import IAMRole

_MADE_BY_SERVICES = ("CodeDeploy-managed-", "ecs-managed-draining-")


@model
class LifecycleHook(AwsTask):
    """Holds a group's instances as they launch or terminate, until something has prepared or drained them."""

    service = "autoscaling"
    types = (
        Cfn("AWS::AutoScaling::LifecycleHook"),
        Tf("aws_autoscaling_lifecycle_hook", lambda live: f"{live.group}/{live.name}"),
    )
    markable = False
    permissions = Permissions(
        sweep="DescribeAutoScalingGroups DescribeLifecycleHooks",
        read="",
        write="PutLifecycleHook DeleteLifecycleHook iam:PassRole",
    )

    name: Annotated[
        str,
        Immutable,
        matches(r"[\w/-]{1,255}", "at most 255 letters, digits and _ / -"),
        Aws("LifecycleHookName"),
        Output(Cfn("Ref")),
        "Unique in its group.",
    ]
    group: Annotated[
        Link,
        To(AutoScalingGroup, "name", parent=True),
        Aws("AutoScalingGroupName"),
        Tf("autoscaling_group_name"),
        "Its Auto Scaling group.",
    ]
    transition: Annotated[
        Literal["autoscaling:EC2_INSTANCE_LAUNCHING", "autoscaling:EC2_INSTANCE_TERMINATING"] | None,
        Required,
        Aws("LifecycleTransition"),
        Tf("lifecycle_transition"),
        "When it holds an instance.",
    ] = None
    heartbeat_timeout: Annotated[int | None, between(30, 7200), Default(3600), "For how many seconds."] = None
    default_result: Annotated[
        Literal["CONTINUE", "ABANDON"] | None, Default("ABANDON"), "What happens when that time is up."
    ] = None
    notification_target: Annotated[
        str | None,
        matches(r"arn:[^:]+:(sqs|sns|lambda):.+", "the ARN of a queue, a topic or a function"),
        Aws("NotificationTargetARN"),
        Tf("notification_target_arn"),
        "The ARN of a queue or topic to tell. EventBridge is always told.",
    ] = None
    role: Annotated[
        Link | None, To(IAMRole, "arn"), Aws("RoleARN"), Tf("role_arn"), "The role that may send to that target."
    ] = None
    notification_metadata: Annotated[
        str | None, matches(r"(?s).{1,4000}", "1 to 4000 characters"), "Text that goes with each notification."
    ] = None

    def validate(self) -> Iterator[Problem]:
        if self.role and not self.notification_target:
            yield Problem("has no use without notification_target", path=("role",))
        if self.notification_target and not self.role and ":lambda:" not in self.notification_target:
            yield Problem("is required with a queue or topic to notify", path=("role",))

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        """There is no listing across groups, so only those are asked where the answer can change the plan."""

        def hooks(group: AutoScalingGroup) -> list[Any]:
            return cls.api(cloud).pages("describe_lifecycle_hooks", "LifecycleHooks", AutoScalingGroupName=group.name)

        def name_of(task: Task | None, text: object = None) -> object:
            return cloud.run.resolve(task.name if task else text, task)

        def matters(group: AutoScalingGroup) -> bool:
            if task := declared.get(group.name):
                reports_leftovers = task.writes and task.exclusive is not False
            else:
                reports_leftovers = bool(cloud.sweeping and group.mark and group.mark.owner == cloud.owner)
            return cloud.importing or reports_leftovers or group.name in hooked

        declared = {name_of(task): task for task in cloud.declared(AutoScalingGroup)}
        hooked = {name_of(cloud.graph.linked(hook.group, AutoScalingGroup), hook.group) for hook in cloud.declared(cls)}
        groups = [group for group in cloud.all(AutoScalingGroup) if matters(group) and not group.raw.get("Status")]
        return [cls.from_reply(item) for found in in_parallel(hooks, groups) for item in found]

    def built_in(self) -> str:
        return "another AWS service made it" if self.name.startswith(_MADE_BY_SERVICES) else ""

    def create(self, cloud: AwsCloud) -> Self:
        self.api(cloud).put_lifecycle_hook(**self.request())
        return self.created()

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        self.api(cloud).put_lifecycle_hook(**Api.render(actual) | self.request())

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_lifecycle_hook(AutoScalingGroupName=self.group, LifecycleHookName=self.name)
