"""What IAMRolePolicy and IAMUserPolicy share."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, Self

from reconciler.engine import Action, Changes, Graph, Json, Link, Problem, ReconError, To, Unordered, model
from reconciler.engine.marks import digest
from reconciler.engine.references import label
from reconciler.engine.task import UNPROTECT
from reconciler.targets.aws import AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import AwsTask
from reconciler.tasks.iam.entity import iam_name
from reconciler.tasks.iam.managed_policy import IAMPolicy
from reconciler.tasks.iam.principal import Principal
from reconciler.tasks.policy import Policy, policy_problems, policy_size, size_problems


@model
class PrincipalPolicy(AwsTask):
    """A subclass adds the link to its holder, a role or a user."""

    service = "iam"
    regional = False
    markable = False
    holder_kind: ClassVar[type[Principal]]
    max_inline_size: ClassVar[int]

    name: Annotated[str, iam_name(128), Cfn("PolicyName"), "Unique among the policies of its holder."]
    policy_document: Annotated[Policy, Tf("policy", Json), "The inline policy. Empty: remove it."] = None
    external_policies: Annotated[
        Sequence[Link] | None, To(IAMPolicy, "arn"), Unordered, Cfn(None), Tf(None), "Managed policies to attach."
    ] = None

    @property
    def holder(self) -> str:
        return str(getattr(self, self.holder_kind.noun))

    @classmethod
    def _size_problems(cls, total: int) -> Iterator[Problem]:
        return size_problems(total, cls.max_inline_size, f"brings the {cls.holder_kind.noun}'s inline policies to")

    def key(self) -> Hashable:
        """Live, each attachment stands alone under its ARN, so that it can be a leftover by itself."""
        if self.outputs is not None and self.policy_document is None and self.external_policies:
            return self.holder, self.external_policies[0]
        return self.holder, self.name.lower()

    def validate(self) -> Iterator[Problem]:
        if self.is_wanted and self.policy_document is None and self.external_policies is None:
            yield Problem("says nothing", "Give it a policy_document, external_policies or both.")
        yield from policy_problems(self.policy_document or None, "policy_document", "identity")

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        inline = [task for task in self.siblings(graph) if task.policy_document]
        if inline and inline[-1] is self:
            total = sum(policy_size(task.policy_document, declared=True) for task in inline)
            yield from self._size_problems(total)

    def siblings(self, graph: Graph) -> list[Self]:
        """The tasks that say something is on the same holder, this one and those that only read included."""
        holder = getattr(graph.tasks[self.task_id], self.holder_kind.noun)
        return [task for task in graph.linking(type(self), self.holder_kind.noun, holder) if task.state == "present"]

    def settles_attachments(self, graph: Graph) -> bool:
        """Whether this is the task that detaches what none of the holder's tasks lists."""
        holder = graph.linked(getattr(graph.tasks[self.task_id], self.holder_kind.noun), self.holder_kind)
        listing = (task.task_id for task in self.siblings(graph) if task.writes and task.external_policies is not None)
        is_ours = bool(holder and holder.is_wanted and holder.exclusive is not False)
        return is_ours and self.task_id == min(listing, default="")

    def needs(self, graph: Graph) -> Iterable[IAMPolicy]:
        """To know what its siblings list, it must wait for their policies too."""
        listed = (arn for task in self.siblings(graph) for arn in task.external_policies or ())
        policies = (graph.linked(arn, IAMPolicy) for arn in listed) if self.external_policies is not None else ()
        return filter(None, policies)

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        for holder in cloud.all(cls.holder_kind):
            link: dict[str, Any] = {holder.noun: holder.name}
            names = {name.lower() for name in holder.inline()}
            for name, document in holder.inline().items():
                yield cls.live(name=name, policy_document=document, **link)
            for arn in holder.attached():
                name = arn.rpartition("/")[2]
                name = f"{name[:119]}-{digest(arn)}" if name.lower() in names else name
                names.add(name.lower())
                yield cls.live(name=name, external_policies=[arn], **link)

    def find(self, cloud: AwsCloud) -> Self | None:
        holder = cloud.by_output(self.holder_kind, "name", getattr(self, self.holder_kind.noun))
        inline = cloud.match(self) if self.policy_document is not None or self.external_policies is None else None
        attached = set(holder.attached() if holder and self.external_policies is not None else ())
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
        link: dict[str, Any] = {self.holder_kind.noun: self.holder}
        return self.live(name=self.name, policy_document=document, external_policies=sorted(attached), **link)

    def claims(self, actual: Self) -> Iterable[Hashable]:
        inline = [self.key()] if actual.policy_document else []
        return *inline, *((self.holder, arn) for arn in actual.external_policies or ())

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if self.protect and actual and actual.policy_document and self.policy_document == {}:
            raise ReconError(
                Problem("is empty, which would delete a protected policy", UNPROTECT, ("policy_document",))
            )
        super().check_changes(actual, changes)

    def should_create(self, actual: Self | None, changes: Changes) -> bool:
        return bool(actual or self.policy_document or self.external_policies)

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        yield from super().widens(actual, changes)
        before = (actual and actual.external_policies) or ()
        yield from (f"attaches {label(str(arn))}" for arn in self.external_policies or () if arn not in before)

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Action]) -> Iterator[Problem]:
        """The limit is on the sum over a holder, others' inline policies included."""
        for name, group in _by_holder(actions).items():
            if growing := [action for action in group if _growth(action) > 0]:
                holder = cloud.by_output(cls.holder_kind, "name", name)
                total = sum(map(policy_size, holder.inline().values() if holder else ())) + sum(map(_growth, group))
                yield from (each._replace(task=growing[0].id) for each in cls._size_problems(total))

    @classmethod
    def sequence(cls, actions: Sequence[Action]) -> Iterator[tuple[Action, Action]]:
        """Shrink before growing, so that the sum fits at every moment."""
        for group in _by_holder(actions).values():
            growth = {action: _growth(action) for action in group} if len(group) > 1 else {}
            yield from ((first, then) for first in growth for then in growth if growth[first] < 0 < growth[then])

    def create(self, cloud: AwsCloud) -> Self:
        return self.created().replaced(policy_document={}, external_policies=[])

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        holder = self.holder_kind.live(name=self.holder)
        if "policy_document" in changes:
            holder.write_inline(cloud, self.name, self.policy_document)
        if "external_policies" in changes:
            holder.write_attachments(cloud, actual.external_policies or (), self.external_policies or ())

    def delete(self, cloud: AwsCloud) -> None:
        holder = self.holder_kind.live(name=self.holder)
        if self.policy_document:
            holder.write_inline(cloud, self.name, None)
        holder.write_attachments(cloud, self.external_policies or (), ())


def inline_import_id(live: PrincipalPolicy) -> str | None:
    return f"{live.holder}:{live.name}" if live.policy_document else None


def _by_holder(actions: Sequence[Any]) -> dict[str, list[Action]]:
    groups = defaultdict(list)
    for action in actions:
        groups[action.subject.holder].append(action)
    return groups


def _growth(action: Any) -> int:
    if action.writes and action.wanted.policy_document is None:
        return 0
    before = action.actual and action.actual.policy_document
    return policy_size(action.writes and action.wanted.policy_document) - policy_size(before)
