from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Self

from reconciler.engine import Action, Changes, Graph, Json, Link, Problem, To, Unordered, model
from reconciler.engine.references import label
from reconciler.targets.aws import AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import AwsTask, Permissions
from reconciler.tasks.iam.entity import iam_name
from reconciler.tasks.iam.managed_policy import IAMPolicy
from reconciler.tasks.iam.role import IAMRole
from reconciler.tasks.policy import Policy, policy_problems, policy_size, size_problems

MAX_INLINE_SIZE = 10240
_TOGETHER = "brings the role's inline policies to"


@model
class IAMRolePolicy(AwsTask):
    """A role's inline policy, its attached policies, or both.

    On a role of ours, the `external_policies` of all its tasks together are exact.
    """

    types = (
        Cfn("AWS::IAM::Policy"),
        Tf("aws_iam_role_policy", lambda live: live.policy_document and f"{live.role}:{live.name}"),
    )
    service = "iam"
    regional = False
    markable = False
    permissions = Permissions(
        sweep=IAMRole.permissions.sweep,
        read=IAMRole.permissions.read,
        write="PutRolePolicy DeleteRolePolicy AttachRolePolicy DetachRolePolicy",
    )

    name: Annotated[str, iam_name(128), Cfn("PolicyName"), "Unique within the role."]
    role: Annotated[
        Link, To(IAMRole, "name", parent=True), Cfn("Roles", lambda role: [role]), "The role that it is on."
    ]
    policy_document: Annotated[Policy, Tf("policy", Json), "The inline policy. Empty: remove it."] = None
    external_policies: Annotated[
        Sequence[Link] | None, To(IAMPolicy, "arn"), Unordered, Cfn(None), Tf(None), "Managed policies to attach."
    ] = None

    def key(self) -> Hashable:
        """Live, each attachment stands alone under its ARN, so that it can be a leftover by itself."""
        if self.outputs is not None and self.policy_document is None and self.external_policies:
            return self.role, self.external_policies[0]
        return self.role, self.name.lower()

    def validate(self) -> Iterator[Problem]:
        if self.is_wanted and self.policy_document is None and self.external_policies is None:
            yield Problem("says nothing", "Give it a policy_document, external_policies or both.")
        yield from policy_problems(self.policy_document or None, "policy_document", "identity")

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        inline = [task for task in self.siblings(graph) if task.policy_document]
        if inline and inline[-1] is self:
            total = sum(policy_size(task.policy_document, declared=True) for task in inline)
            yield from size_problems(total, MAX_INLINE_SIZE, _TOGETHER)

    def siblings(self, graph: Graph) -> list["IAMRolePolicy"]:
        """The tasks that put something on the same role, this one included."""
        role = graph.tasks[self.task_id].role  # type: ignore[attr-defined]
        return [task for task in graph.linking(IAMRolePolicy, "role", role) if task.is_wanted]

    def settles_attachments(self, graph: Graph) -> bool:
        """Whether this is the task that detaches what none of the role's tasks lists."""
        role = graph.linked(graph.tasks[self.task_id].role, IAMRole)  # type: ignore[attr-defined]
        listing = [task.task_id for task in self.siblings(graph) if task.external_policies is not None]
        return bool(
            role and role.is_wanted and role.exclusive is not False and self.task_id == min(listing, default="")
        )

    def needs(self, graph: Graph) -> Iterable[IAMPolicy]:
        """To know what its siblings list, it must wait for their policies too."""
        listed = (arn for task in self.siblings(graph) for arn in task.external_policies or ())
        policies = (graph.linked(arn, IAMPolicy) for arn in listed) if self.external_policies is not None else ()
        return filter(None, policies)

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        for role in cloud.all(IAMRole):
            for name, document in role.inline().items():
                yield cls.live(name=name, role=role.name, policy_document=document)
            for arn in role.attached():
                yield cls.live(name=arn.rpartition("/")[2], role=role.name, external_policies=[arn])

    def find(self, cloud: AwsCloud) -> Self | None:
        role = cloud.by_output(IAMRole, "name", self.role)
        inline = cloud.match(self) if self.policy_document is not None or self.external_policies is None else None
        attached = set(role.attached() if role and self.external_policies is not None else ())
        if attached:
            others = [
                task.external_policies or [] for task in self.siblings(cloud.graph) if task.task_id != self.task_id
            ]
            theirs = {arn for listed in cloud.run.resolve(others) for arn in listed}
            ours = set(self.external_policies or ()) - (theirs if self.state == "absent" else set())
            attached = attached - (theirs - ours) if self.settles_attachments(cloud.graph) else attached & ours
        if not (inline or attached):
            return None
        document = inline.policy_document if inline else {}
        return self.live(name=self.name, role=self.role, policy_document=document, external_policies=sorted(attached))

    def claims(self, actual: Self) -> Iterable[Hashable]:
        inline = [self.key()] if actual.policy_document else []
        return *inline, *((self.role, arn) for arn in actual.external_policies or ())

    def should_create(self, actual: Self | None, changes: Changes) -> bool:
        return bool(actual or self.policy_document or self.external_policies)

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        yield from super().widens(actual, changes)
        before = (actual and actual.external_policies) or ()
        yield from (f"attaches {label(str(arn))}" for arn in self.external_policies or () if arn not in before)

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Action]) -> Iterator[Problem]:
        """The limit is on the sum over a role, others' inline policies included."""
        for name, group in _by_role(actions).items():
            if growing := [action for action in group if _growth(action) > 0]:
                role = cloud.by_output(IAMRole, "name", name)
                total = sum(map(policy_size, role.inline().values() if role else ())) + sum(map(_growth, group))
                yield from (
                    each._replace(task=growing[0].id) for each in size_problems(total, MAX_INLINE_SIZE, _TOGETHER)
                )

    @classmethod
    def sequence(cls, actions: Sequence[Action]) -> Iterator[tuple[Action, Action]]:
        """Shrink before growing, so that the sum fits at every moment."""
        for group in _by_role(actions).values():
            growth = {action: _growth(action) for action in group} if len(group) > 1 else {}
            yield from ((first, then) for first in growth for then in growth if growth[first] < 0 < growth[then])

    def create(self, cloud: AwsCloud) -> Self:
        return self.created().replaced(policy_document={}, external_policies=[])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        role = IAMRole.live(name=self.role)
        if "policy_document" in changes:
            role.write_inline(cloud, self.name, self.policy_document)
        if "external_policies" in changes:
            role.write_attachments(cloud, actual.external_policies or (), self.external_policies or ())

    def delete(self, cloud: AwsCloud) -> None:
        role = IAMRole.live(name=self.role)
        if self.policy_document:
            role.write_inline(cloud, self.name, None)
        role.write_attachments(cloud, self.external_policies or (), ())


def _by_role(actions: Sequence[Any]) -> dict[str, list[Action]]:
    groups = defaultdict(list)
    for action in actions:
        groups[action.subject.role].append(action)
    return groups


def _growth(action: Any) -> int:
    if action.writes and action.wanted.policy_document is None:
        return 0
    before = action.actual and action.actual.policy_document
    return policy_size(action.writes and action.wanted.policy_document) - policy_size(before)
