"""What a plan checks and says about a stack, once its references are resolved and its template is at hand."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from reconciler.engine import Action, Changes, Denied, Problem, ReconError, in_parallel, is_known
from reconciler.engine.compare import as_json
from reconciler.engine.references import Reference, parse, texts
from reconciler.errors import suggest
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.tasks.cloudformation import difference, statuses, writing
from reconciler.tasks.cloudformation.body import Place, capability_problems
from reconciler.tasks.cloudformation.change_sets import HOLDS_DATA
from reconciler.tasks.cloudformation.deployed import Deployed
from reconciler.tasks.cloudformation.operations import Item, Operation, StillRunning

if TYPE_CHECKING:
    from reconciler.tasks.cloudformation.stack import Stack

GLANCE_SECONDS = 10
SECONDS_TO_BEGIN = 20
"""For a create that we only find, rather than saw accepted. A sound one begins its first resource within seconds."""


def wait_out(cloud: AwsCloud, stack: "Stack", live: Deployed) -> Item:
    """A busy stack, once it is at rest. Whoever only asks for a plan is not kept waiting for long."""
    is_brief = stack.wait_minutes is None and not cloud.run.options.wait
    seconds = GLANCE_SECONDS if is_brief else stack.patience
    limit = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"
    cloud.run.tell(f"waiting for {live.status} to end, for up to {limit}")
    try:
        to_begin = SECONDS_TO_BEGIN if stack.wait_minutes is None else math.inf
        return Operation(cloud, live.id, seconds).wait(seconds_to_begin=to_begin)
    except StillRunning as error:
        if not is_brief:
            raise
        message = f"cannot be compared while an operation is in progress ({error.status})"
        remedy = "Plan again when it has ended. An apply waits for it, and so does a plan if `wait_minutes` is set."
        raise ReconError(message, remedy=remedy) from None


def _values(stack: "Stack") -> dict[str, str | None]:
    return {name: value if is_known(value) else None for name, value in stack.given.items()}


def problems(cloud: AwsCloud, stack: "Stack", actual: "Stack | None", changes: Changes) -> Iterator[Problem]:
    """The offline checks again, with what they could not know."""
    if not (stack.source and (body := stack.body)):
        return
    if changes or stack.source.bucket:
        stays = actual if actual and actual.deployed.status in statuses.UPDATABLE else None
        values = _values(stack) | dict.fromkeys(stack.kept(stays))
        yield from body.problems(values, stack.capabilities or (), Place(stack.name, cloud.region, cloud.account_id))
    for name in _attributes_in_use(cloud).get(stack.task_id, ()) if stack.source.bucket else ():
        if not stack.output(name):
            remedy = suggest(name, stack.attributes())
            yield Problem(f"has no output {name!r}, which the manifest refers to", remedy, ("template",))


def _attributes_in_use(cloud: AwsCloud) -> dict[str, set[str]]:
    def collect() -> dict[str, set[str]]:
        graph, used = cloud.graph, dict[str, set[str]]()
        held = [getattr(graph.tasks[each], name) for each in graph.tasks for name in graph.templated.get(each, ())]
        for _, text in texts([held, graph.outputs]):
            for part in parse(text):
                if isinstance(part, Reference):
                    used.setdefault(part.source, set()).add(part.attribute)
        return used

    return cloud.shared("attributes in use", collect)


def check_prune(live: Deployed) -> None:
    """A forgotten file must not cost a database. CloudFormation itself refuses to delete a bucket that has objects."""
    if live.status in (statuses.SHELL, statuses.EMPTIED):
        return
    remedy = "If that is meant, declare it with `state: absent`."
    if not live.body.is_readable:
        raise ReconError("would be pruned, and its template cannot be read to see if it holds data", remedy=remedy)
    lost = [
        name
        for name, resource in live.body.resources.items()
        if live.body.resource_types[name] in HOLDS_DATA - {"AWS::S3::Bucket"}
        and resource.get("DeletionPolicy") not in ("Retain", "RetainExceptOnCreate", "Snapshot")
    ]
    if lost:
        raise ReconError(f"would be pruned, and with it the data in {', '.join(sorted(lost))}", remedy=remedy)


def review(cloud: AwsCloud, actions: Sequence[Action]) -> list[Problem]:
    """CloudFormation's own check of each new template, so that it stops the plan and not the apply half way."""

    def check(action: Any) -> list[Problem]:
        stack, api = action.wanted, cloud.client("cloudformation")
        try:
            summary = stack.source.once("summary", lambda: api.get_template_summary(TemplateBody=stack.body.text))
        except Denied:
            return []  # the call that writes checks it too
        except AwsError as error:
            found = [Problem(f"CloudFormation refuses it: {error.message}", path=("template",))]
        else:
            # For any nested stack it lists every capability, though a write needs only those that the child does.
            needed = dict.fromkeys(() if stack.body.nests else summary.get("Capabilities", ()), "the template")
            found = list(capability_problems(needed, stack.capabilities or ()))
        return [problem._replace(task=action.id) for problem in found]

    def is_checked(action: Any) -> bool:
        is_new = action.verb == "replace" or any(each.field.startswith("template") for each in action.changes)
        return bool(action.writes and is_new and not action.wanted.source.is_large)

    return [problem for found in in_parallel(check, list(filter(is_checked, actions))) for problem in found]


def notes(cloud: AwsCloud, stack: "Stack", actual: "Stack | None", changes: Changes) -> Iterator[str]:
    if not actual:
        if (listed := cloud.match(stack)) and listed.deployed.status == statuses.SHELL:
            yield f"an empty stack of this name is {statuses.SHELL}: it is deleted first, with its change sets"
        return
    if (
        not (stack.source and (body := stack.body))
        or stack.create_only
        or actual.deployed.status not in statuses.UPDATABLE
    ):
        return
    if actual.deployed.status == statuses.HALF_UPDATED:
        yield "its last update failed and was not rolled back, so this one runs with rollback off too"
    if secrets := sorted(body.secrets & stack.given.keys()):
        yield f"NoEcho parameters cannot be compared; an apply deploys any change to them: {', '.join(secrets)}"
    yield from (
        f"{field} {each.after}; an apply deploys any change"
        for field, each in changes.items()
        if each.unsure and each.after
    )
    if not (sure := [change[:3] for change in changes.values() if not change.unsure]):
        return
    if kept := sorted(stack.kept(actual)):
        yield f"these keep their deployed values: {', '.join(kept)}"

    hidden = [str(path[1]) for path in cloud.graph.secret_paths.get(stack.task_id, ()) if path[0] == "parameters"]
    values = difference.filled(body, stack.given, stack.kept(actual)) | _values(stack)
    effects = difference.effects(actual.deployed, body, values, hidden)
    yield from difference.effect_notes(effects)
    if actual.deployed.body.is_readable and not stack.may_lose_data(cloud):
        types = actual.deployed.body.resource_types
        removed = {
            *(types.keys() - body.resource_types.keys()),
            *(each[0] for each, _, now in effects if not each[1:] and not now),
        }
        for name in sorted(name for name in types if name in removed and types[name] in HOLDS_DATA):
            yield f"{name} holds data, so the apply stops before removing it, unless given --replace {stack.task_id}"
    if cloud.run.options.preview and changes.keys() - {writing.PROTECTION} and not actual.raw.get("ParentId"):
        # The plan that confirms this one under the lease finds the answer here.
        yield from stack.source.once(as_json(sure), lambda: list(writing.preview(cloud, stack, actual)))
