"""The IAM policies that a deployment needs, from what its kinds declare."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from reconciler.engine import Graph, Task
from reconciler.engine.registry import all_kinds
from reconciler.targets.aws.actions import iam_action
from reconciler.targets.aws.lease import ACTIONS as LEASE_ACTIONS
from reconciler.tasks.aws import AwsTask
from reconciler.tasks.iam import IAMAccessKey

_PARAMETER = "arn:*:ssm:*:*:parameter/"


def policies(graph: Graph) -> dict[str, Any]:
    """The policy for planning and the one for applying; neither if the deployment does not use AWS."""
    if "aws" not in graph.providers:
        return {}
    written = {type(task) for task in graph.tasks.values() if task.writes}
    linked = {outside.link.kind for mentions in graph.outside.values() for outside in mentions}
    parents = {field.link.kind for kind in graph.kinds if (field := kind.parent_field()) and field.link}
    # A parent's undeclared children are read as leftovers, and deleted with it.
    children = {
        k for k in all_kinds() if (f := k.parent_field()) and f.link and f.link.kind in written and not k.markable
    }
    reading = declared_actions(all_kinds(), "sweep") | declared_actions(
        {*graph.kinds, *linked, *parents, *children}, "read"
    )
    writing = declared_actions(written, "write") | {
        each for each in declared_actions(children, "write") if _removes(each)
    }

    own = f"/recon/{graph.spec.name}/*"
    named = {name for task in graph.tasks.values() if isinstance(task, AwsTask) for name in task.ssm_parameters()}

    def statements(purpose: str, actions: set[str], parameters: set[str]) -> Iterator[dict[str, Any]]:
        """Parameters hold other people's secrets, so the rights to them are narrowed to those in use."""
        on_parameters = {action for action in actions if action.startswith("ssm:")}
        arns = sorted({_PARAMETER + re.sub(r"\$\{\{.*\}\}", "*", name).lstrip("/") for name in parameters})
        for sid, chosen, resource in (
            (purpose, actions - on_parameters, "*"),
            (f"{purpose}Parameters", on_parameters, arns),
        ):
            if chosen:
                yield {"Sid": sid, "Effect": "Allow", "Action": sorted(chosen), "Resource": resource}

    written_parameters = {name for task in graph.of_kind(IAMAccessKey) if task.writes for name in task.ssm_parameters()}
    read = list(statements("Read", reading, {own, *named}))
    write = statements("Write", (writing - reading) | set(LEASE_ACTIONS), {own, *written_parameters})
    return {"plan": _policy(*read), "apply": _policy(*read, *write)}


def declared_actions(kinds: Iterable[type[Task]], group: str) -> set[str]:
    return {
        name if ":" in name else iam_action(kind.service, name)
        for kind in kinds
        if issubclass(kind, AwsTask)
        for name in getattr(kind.permissions, group).split()
    }


def _removes(action: str) -> bool:
    return action.partition(":")[2].startswith(
        ("Delete", "Detach", "Remove", "Revoke", "Disassociate", "Untag", "Change")
    )


def _policy(*statements: dict[str, Any]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": list(statements)}
