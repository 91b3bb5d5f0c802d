"""Creating, updating and deleting a stack."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from reconciler.engine import Changes, Problem, ReconError, is_known
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.targets.aws.tags import mark_tags, split_tags, tag_list
from reconciler.tasks.cloudformation import statuses
from reconciler.tasks.cloudformation.change_sets import Refused, change_set, says_nothing_to_do
from reconciler.tasks.cloudformation.deployed import describe
from reconciler.tasks.cloudformation.difference import filled
from reconciler.tasks.cloudformation.operations import Item, Operation, new_token

if TYPE_CHECKING:
    from reconciler.tasks.cloudformation.stack import Stack

PROTECTION = "enable_termination_protection"


def create(cloud: AwsCloud, stack: "Stack") -> Item:
    listed = cloud.match(stack)
    if listed and listed.deployed.status == statuses.SHELL:
        shell = describe(cloud, listed.deployed.id)
        if shell["StackStatus"] == statuses.SHELL:
            delete(cloud, shell["StackId"], stack.patience)
    request = _request(cloud, stack, None) | stack.request(["timeout_in_minutes", PROTECTION])
    request |= stack.request(["on_failure" if stack.on_failure else "disable_rollback"])  # the API takes only one
    reply = stack.api(cloud).create_stack(StackName=stack.name, ClientRequestToken=new_token(), **request)
    return Operation(cloud, reply["StackId"], stack.patience).finish("CREATE_COMPLETE")


def update(cloud: AwsCloud, stack: "Stack", actual: "Stack", changes: Changes) -> Item:
    api, operation = stack.api(cloud), Operation(cloud, actual.deployed.id, stack.patience)
    if actual.deployed.status not in statuses.UPDATABLE:  # our own create, whose reply was lost, has failed
        operation.finish("CREATE_COMPLETE")
    item: Item = describe(cloud, actual.deployed.id)
    if statuses.is_busy(item["StackStatus"]) or item.get("LastUpdatedTime") != actual.raw.get("LastUpdatedTime"):
        raise ReconError("was changed by someone else after the plan read it", remedy="Run again.")
    if PROTECTION in changes:
        api.update_termination_protection(StackName=actual.deployed.id, **stack.request([PROTECTION]))
    if not changes.keys() - {PROTECTION}:
        return item

    request = _request(cloud, stack, actual)
    updated = _through_change_set(cloud, stack, item, request)
    item = updated or item
    # A change set may pass over what touches no resource: tags, the role, outputs, or a parameter that only they use.
    sure = [field for field, change in changes.items() if not change.unsure and field != PROTECTION]
    are_outputs_edited = any(field.startswith("template.Outputs") for field in sure)
    are_outputs_stale = are_outputs_edited and item.get("Outputs") == actual.raw.get("Outputs")
    if (_unmet(request, item) or are_outputs_stale) if updated else sure:
        updated = _directly(operation, request) or updated
        item = updated or item
    if left := _unmet(request, item) if updated else sure:
        message = f"CloudFormation finds nothing to update, so this still differs: {', '.join(left)}"
        cloud.run.warn(message, "It is deployed with the next change to a resource.")
    return item


def _through_change_set(cloud: AwsCloud, stack: "Stack", item: Item, request: dict[str, Any]) -> Item | None:
    """The stack after the update, or None if the change set is empty."""
    nesting = _nesting(stack)
    try:
        return _execute(cloud, stack, item, request, nesting)
    except Refused as refusal:
        if not nesting:
            raise
        # CloudFormation cannot look into some sound nested stacks, such as those given an import or an attribute.
        if not stack.may_lose_data(cloud):
            way_on = f"--replace {stack.task_id} updates them unseen, whatever becomes of their data"
            raise Refused(refusal.reason, f"If it only fails to preview the nested stacks, {way_on}.") from None
        cloud.run.tell(f"{refusal.reason}; trying without a preview of the nested stacks")
    return _execute(cloud, stack, item, request, {})


def _execute(
    cloud: AwsCloud, stack: "Stack", item: Item, request: dict[str, Any], nesting: dict[str, bool]
) -> Item | None:
    is_half_updated = item["StackStatus"] == statuses.HALF_UPDATED
    operation = Operation(cloud, item["StackId"], stack.patience)
    with change_set(cloud, item, request | nesting, stack.patience) as ready:
        if ready:
            steps = list(ready.steps())
            for line in list(map(str, steps)) or ["changes no resource"]:
                cloud.run.tell(f"change set: {line}")
            if (losses := [step for step in steps if step.loses_data]) and not stack.may_lose_data(cloud):
                remedy = f"The change set was not executed. If that is meant, pass --replace {stack.task_id}."
                raise ReconError(*(Problem(f"the update would {step}, which holds data", remedy) for step in losses))
            if not (steps or is_half_updated) and _unmet(request, item) and (done := _directly(operation, request)):
                return done
            operation.expect()
            # A stack that failed with rollback off takes only an update with rollback off.
            return ready.execute(operation, disable_rollback=is_half_updated)
    if is_half_updated:
        remedy = f"Change what failed, or run `aws cloudformation rollback-stack --stack-name {item['StackName']}`."
        raise ReconError(f"is {statuses.HALF_UPDATED}, and CloudFormation finds nothing to change", remedy=remedy)
    return None


def _directly(operation: Operation, request: dict[str, Any]) -> Item | None:
    """Only for a request that a change set has just shown to leave every resource as it now is."""
    api = operation.cloud.client("cloudformation")
    operation.expect()
    try:
        api.update_stack(StackName=operation.stack_id, ClientRequestToken=new_token(), **request)
    except AwsError as error:
        if says_nothing_to_do(error.message):
            return None
        raise
    return operation.finish("UPDATE_COMPLETE")


def _unmet(request: dict[str, Any], item: Item) -> list[str]:
    """The settings that a stack does not show, although they were asked for."""
    (tags, mark), (live_tags, live_mark) = split_tags(request["Tags"]), split_tags(item.get("Tags", ()))
    is_met = {
        "tags": tags == live_tags,
        "mark": mark == live_mark,
        "role_arn": request.get("RoleARN") in (None, item.get("RoleARN")),
    }
    return [field for field, met in is_met.items() if not met]


def preview(cloud: AwsCloud, stack: "Stack", actual: "Stack") -> Iterator[str]:
    """CloudFormation's own account of an update."""
    if not is_known([stack.parameters, stack.tags, stack.role_arn]):
        yield "no change set: some values are not known until the apply"
    elif stack.source and stack.source.is_large and stack.template_bucket and not _is_deployed(stack, actual):
        yield "no change set: the template would have to be uploaded"
    else:
        request = _request(cloud, stack, actual) | _nesting(stack)
        with change_set(cloud, actual.raw, request, stack.patience, preview=True) as ready:
            steps = list(ready.steps()) if ready else []
        yield from (f"change set: {step}{', which holds data' * step.loses_data}" for step in steps)
        if not steps:
            yield "change set: changes no resource"


def delete(cloud: AwsCloud, stack_id: str, seconds: float) -> None:
    item: Item = describe(cloud, stack_id)
    # A create can be cut short. Anything else must end first.
    if statuses.is_busy(item["StackStatus"]) and item["StackStatus"] != "CREATE_IN_PROGRESS":
        item = Operation(cloud, stack_id, seconds).wait()
    if item["StackStatus"] != statuses.GONE:
        operation = Operation(cloud, stack_id, seconds)
        operation.expect()
        cloud.client("cloudformation").delete_stack(StackName=stack_id, ClientRequestToken=new_token())
        operation.finish(statuses.GONE)


def _request(cloud: AwsCloud, stack: "Stack", actual: "Stack | None") -> dict[str, Any]:
    assert stack.source and stack.source.body
    live = actual.deployed.values if actual else {}
    values = filled(stack.source.body, stack.given, stack.kept(actual))
    # A default is stated where the plan showed a return to it, or where YAML has several spellings of it.
    stated = [
        name
        for name, value in values.items()
        if name in stack.given or live.get(name, value) != value or value in ("true", "false")
    ]
    parameters = [{"ParameterKey": name, "ParameterValue": values[name]} for name in stated]
    kept = [{"ParameterKey": name, "UsePreviousValue": True} for name in sorted(stack.kept(actual))]
    tags = stack._tags_after(actual) if actual else stack.tags or {}
    return {
        **(
            {"UsePreviousTemplate": True}
            if _is_deployed(stack, actual)
            else stack.source.argument(cloud, stack.template_bucket)
        ),
        **stack.request(["capabilities", "role_arn"]),
        "Parameters": [*parameters, *kept],
        "Tags": tag_list({**tags, **mark_tags(stack.mark)}),
    }


def _is_deployed(stack: "Stack", actual: "Stack | None") -> bool:
    """Whether the template need not be sent. If `recon import` wrote it, it may have `?` where the stack's has not."""
    body = stack.body
    return bool(
        actual and body and body.text == actual.deployed.body.text and not (body.nests or body.template.transforms)
    )


def _nesting(stack: "Stack") -> dict[str, bool]:
    return {"IncludeNestedStacks": True} if stack.body and stack.body.nests else {}
