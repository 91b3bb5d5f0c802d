import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from reconciler.engine import (
    Action,
    Changes,
    Graph,
    Link,
    Model,
    Problem,
    ReconError,
    Required,
    To,
    Unclear,
    between,
    has_references,
    in_parallel,
    is_known,
    model,
)
from reconciler.targets.aws import Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import AwsTask, Permissions
from reconciler.tasks.events.rule import NAME, EventBridgeRule, bus_and_name, or_none
from reconciler.tasks.iam.role import IAMRole
from reconciler.tasks.sqs.queue import SQSQueue

MAX_TARGETS = 5
_INPUTS = ("input", "input_path", "input_transformer")
_PASSING = ("ConcurrentModificationException", "ThrottlingException", "InternalException")


@model
class InputTransformer(Model):
    """Builds the target's input from parts of the event."""

    paths: Annotated[Mapping[str, str] | None, Aws("InputPathsMap"), Tf("input_paths"), "JSON paths, by name."] = None
    template: Annotated[str, Aws("InputTemplate"), Tf("input_template"), "The input, with <name> for each path."]


@model
class EventBridgeTarget(AwsTask):
    """Where a rule sends its events. A queue must also allow that in its `policy`."""

    types = (
        Cfn(None),
        Tf("aws_cloudwatch_event_target", lambda live: "/".join((*bus_and_name(live.rule), live.name))),
    )
    service = "events"
    markable = False
    permissions = Permissions(
        sweep=f"{EventBridgeRule.permissions.sweep} ListTargetsByRule",
        read=f"{EventBridgeRule.permissions.read} sqs:GetQueueUrl",
        write="PutTargets RemoveTargets iam:PassRole",
    )

    name: Annotated[str, NAME, Aws("Id"), Tf("target_id"), "Unique within the rule."]
    rule: Annotated[Link, To(EventBridgeRule, "arn", parent=True), Aws(None), Tf(None), "The rule that feeds it."]
    arn: Annotated[
        Link | None, Required, To(SQSQueue, "arn"), "An SQSQueue, or the ARN of anything else that takes events."
    ] = None
    role: Annotated[
        Link | None, To(IAMRole, "arn"), Aws("RoleArn", or_none), Tf("role_arn", or_none),
        "The role with which it is called. Empty: none.",
    ] = None  # fmt: skip
    input: Annotated[str | None, Aws("", or_none), Tf("", or_none), "JSON text to send in place of the event."] = None
    input_path: Annotated[str | None, Aws("", or_none), Tf("", or_none), "The part of the event to send."] = None
    input_transformer: Annotated[InputTransformer | None, "Builds what is sent."] = None
    message_group_id: Annotated[
        str | None, Aws("SqsParameters.MessageGroupId", or_none), Tf("sqs_target.message_group_id", or_none),
        "For a FIFO queue, which needs one.",
    ] = None  # fmt: skip
    dead_letter_queue: Annotated[
        Link | None, To(SQSQueue, "arn"), Aws("DeadLetterConfig.Arn", or_none), Tf("dead_letter_config.arn", or_none),
        "Takes the events that cannot be delivered. Empty: none.",
    ] = None  # fmt: skip
    maximum_retry_attempts: Annotated[
        int | None, between(0, 185), Aws("RetryPolicy.MaximumRetryAttempts"), Tf("retry_policy.maximum_retry_attempts"),
        "How often a delivery is tried again.",
    ] = None  # fmt: skip
    maximum_event_age_seconds: Annotated[
        int | None, between(60, 86400), Aws("RetryPolicy.MaximumEventAgeInSeconds"),
        Tf("retry_policy.maximum_event_age_in_seconds"), "How long a delivery is tried again.",
    ] = None  # fmt: skip

    def validate(self) -> Iterator[Problem]:
        if len(given := [name for name in _INPUTS if getattr(self, name)]) > 1:
            yield Problem(f"cannot stand beside {given[0]}", path=(given[1],))
        if self.input and not has_references(self.input):
            try:
                json.loads(self.input)
            except (ValueError, RecursionError):
                yield Problem("must be JSON text", path=("input",))

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        queue = graph.linked(self.arn, SQSQueue)
        if self.is_wanted and str(queue.name if queue else self.arn).endswith(".fifo") and not self.message_group_id:
            yield Problem("is a FIFO queue, which needs a message_group_id", path=("arn",))
        siblings = [task for task in graph.linking(EventBridgeTarget, "rule", self.rule) if task.is_wanted]
        if self in siblings[MAX_TARGETS:]:
            yield Problem(f"a rule can have only {MAX_TARGETS} targets")

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        rules = cloud.all(EventBridgeRule) if cloud.sweeping else ()
        ours = (rule.arn for rule in rules if cloud.importing or (rule.mark and rule.mark.owner == cloud.owner))
        return [target for each in in_parallel(lambda arn: cls._of(cloud, arn), ours) for target in each]

    @classmethod
    def _of(cls, cloud: AwsCloud, rule: str) -> list[Any]:
        def read() -> list[Any]:
            if not (is_known(rule) and EventBridgeRule.by_arn(cloud, rule)):
                return []
            items = cls.api(cloud).pages("list_targets_by_rule", "Targets", **_selector(rule))
            return [cls.from_reply(item, rule=rule, sibling_count=len(items)) for item in items]

        return cloud.shared((cls, rule), read)

    def find(self, cloud: AwsCloud) -> Self | None:
        return next((each for each in self._of(cloud, str(self.rule)) if each.name == self.name), None)

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        if actual and "arn" in changes:
            yield f"sends the rule's events to {self.arn}"

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Any]) -> Iterator[Problem]:
        """Others' targets count against the limit too."""
        growth: Counter[str] = Counter()
        for action in actions:
            growth[action.subject.rule] += {"create": 1, "delete": -1}.get(action.verb, 0)
        for action in (action for action in actions if action.verb == "create"):
            if (total := len(cls._of(cloud, action.subject.rule)) + growth[action.subject.rule]) > MAX_TARGETS:
                message = f"the rule would have {total} targets, and the limit is {MAX_TARGETS}"
                yield Problem(message, "Remove one; --prune deletes those that are not declared.", task=action.id)

    @classmethod
    def sequence(cls, actions: Sequence[Any]) -> Iterator[tuple[Action, Action]]:
        """Old targets go first where the rule has no room for old and new together."""
        for old in (action for action in actions if action.verb == "delete"):
            new = [action for action in actions if action.verb == "create" and action.subject.rule == old.subject.rule]
            if old.actual.sibling_count + len(new) > MAX_TARGETS:
                yield from ((old, action) for action in new)

    def create(self, cloud: AwsCloud) -> Self:
        self._send(cloud, "put_targets", "Targets", self.request())
        return self.created()

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        """PutTargets replaces the whole target, so what is not declared is sent as it is."""
        inputs = dict.fromkeys(_INPUTS) if any(getattr(self, name) for name in _INPUTS) else {}
        whole = actual.replaced(**inputs | {field.name: value for field, value in self.set_fields()})
        modelled = actual.request().keys()
        unmodelled = {name: value for name, value in (actual.raw or {}).items() if name not in modelled}
        self._send(cloud, "put_targets", "Targets", unmodelled | whole.request())

    def delete(self, cloud: AwsCloud) -> None:
        self._send(cloud, "remove_targets", "Ids", self.name)

    def _send(self, cloud: AwsCloud, operation: str, key: str, item: Any) -> None:
        """A rule's targets share a call, as it takes one change at a time. Failures come inside a 200."""
        selector = _selector(str(self.rule))
        reply = cloud.batch(
            (operation, self.rule), item, lambda items: self.api(cloud).call(operation, {**selector, key: items})
        )
        for failure in reply.get("FailedEntries", ()):
            if failure["TargetId"] == self.name:
                message = f"EventBridge refused it: {failure.get('ErrorCode')}: {failure.get('ErrorMessage')}"
                raise Unclear(message) if failure.get("ErrorCode") in _PASSING else ReconError(message)


def _selector(rule: str) -> dict[str, str]:
    return dict(zip(("EventBusName", "Rule"), bus_and_name(rule), strict=True))
