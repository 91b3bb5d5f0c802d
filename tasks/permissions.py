"""The IAM policies that a deployment needs, from what its kinds declare and what its tasks name."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from reconciler.engine import Graph, Task
from reconciler.engine.registry import all_kinds
from reconciler.targets.aws.actions import iam_action
from reconciler.targets.aws.lease import ACTIONS as LEASE_ACTIONS
from reconciler.targets.aws.tags import OWNER
from reconciler.tasks.aws import AwsTask
from reconciler.tasks.cloudformation import Stack
from reconciler.tasks.ec2 import LaunchTemplate
from reconciler.tasks.iam import IAMAccessKey, IAMInstanceProfile, IAMOIDCProvider, IAMPolicy, IAMRole, IAMUser
from reconciler.tasks.s3 import S3Bucket, S3Object

MOST_NAMES = 12
"""More names of one kind than this give way to their common start, so that the policy stays within IAM's size."""

# The actions that are narrowed to what the manifest names. Those left out of IAM's reach others' things by design:
# a policy or a role that is deleted first comes off whatever holds it. Those left out of S3's prune a leftover.
_NARROWED = {
    "Parameters": r"ssm:.*",
    "Buckets": r"s3:(Create|Put|Tag|GetObject|DeleteObject).*",
    "PassedRoles": r"iam:PassRole",
    "Identities": r"iam:(?!Get|List|Detach|PassRole|CreateServiceLinkedRole|RemoveRoleFrom|RemoveUserFrom).*",
}


def policies(graph: Graph) -> dict[str, Any]:
    """The policy for planning and the one for applying; neither if the deployment does not use AWS."""
    if "aws" not in graph.providers:
        return {}
    tasks = [task for task in graph.tasks.values() if isinstance(task, AwsTask)]
    writers = [task for task in tasks if task.writes]
    written = set(map(type, writers))
    linked = {outside.link.kind for mentions in graph.outside.values() for outside in mentions}
    parents = {field.link.kind for kind in graph.kinds if (field := kind.parent_field()) and field.link}
    # A parent's undeclared children are read as leftovers, and deleted with it.
    children = {
        k for k in all_kinds() if (f := k.parent_field()) and f.link and f.link.kind in written and not k.markable
    }
    reading = declared_actions(all_kinds(), "sweep") | declared_actions(
        {*graph.kinds, *linked, *parents, *children}, "read"
    )
    writing = declared_actions(written, "write") | set(filter(_removes, declared_actions(children, "write")))

    stacks = graph.of_kind(Stack)
    templates = [stack.source.bucket for stack in stacks if stack.source and stack.source.bucket]
    uploads = [stack.template_bucket for stack in stacks if stack.writes and stack.template_bucket]
    to_read = {
        "Parameters": _parameters(graph, tasks),
        "Buckets": _buckets([*templates, *_names(graph, graph.of_kind(S3Object), S3Bucket)]),
    }
    to_write = {
        "Parameters": _parameters(graph, [task for task in writers if isinstance(task, IAMAccessKey)]),
        "Buckets": _buckets([*uploads, *_names(graph, writers, S3Bucket)]),
        "PassedRoles": _entities(IAMRole, _passed_roles(graph, writers)),
        "Identities": [
            arn
            for kind in (IAMInstanceProfile, IAMOIDCProvider, IAMPolicy, IAMRole, IAMUser)
            for arn in _entities(kind, _names(graph, writers, kind))
        ],
    }
    read = list(_statements("Read", reading, to_read))
    write = list(_statements("Write", (writing - reading) | set(LEASE_ACTIONS), to_write))
    # CloudFormation reads a large template from S3 with the caller's rights.
    if sources := _buckets([*templates, *uploads]) if Stack in written else []:
        write.append(_allow("SendTemplates", {"s3:GetObject", "s3:GetObjectVersion"}, sources))
    if removals := set(filter(_removes, _narrowed("Identities", writing))):
        ours = {"StringEquals": {f"aws:ResourceTag/{OWNER}": graph.spec.name}}
        write.append(_allow("PruneIdentities", removals, "*") | {"Condition": ours})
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


def _narrowed(scope: str, actions: set[str]) -> set[str]:
    return {action for action in actions if re.fullmatch(_NARROWED[scope], action)}


def _statements(purpose: str, actions: set[str], resources: dict[str, list[str]]) -> Iterator[dict[str, Any]]:
    narrowed = {scope: _narrowed(scope, actions) for scope in resources}
    if wide := actions.difference(*narrowed.values()):
        yield _allow(purpose, wide, "*")
    for scope, arns in resources.items():
        if narrowed[scope] and arns:
            yield _allow(purpose + scope, narrowed[scope], arns)


def _allow(sid: str, actions: set[str], resource: str | list[str]) -> dict[str, Any]:
    return {"Sid": sid, "Effect": "Allow", "Action": sorted(actions), "Resource": resource}


def _policy(*statements: dict[str, Any]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": list(statements)}


# What the tasks name


def _names(graph: Graph, tasks: Iterable[Task], kind: type[Task]) -> Iterator[str]:
    """Of the things of one kind that these tasks are, or are children of."""
    for task in tasks:
        field = task.parent_field()
        if isinstance(task, kind):
            yield str(task.key()) if kind is IAMOIDCProvider else task.name
        elif field and field.link and field.link.kind is kind:
            yield _linked_name(graph, getattr(task, field.name), kind)


def _passed_roles(graph: Graph, writers: Collection[Task]) -> Iterator[str]:
    for task in writers:
        for field, value in task.set_fields():
            kind = field.link.kind if field.link and value and field is not task.parent_field() else None
            if kind is IAMRole:
                yield _linked_name(graph, value, IAMRole)
            elif kind in (IAMInstanceProfile, LaunchTemplate):
                holder = graph.linked(value, Task)
                if not (holder and holder.writes):
                    yield "*"  # the manifest does not say which role it holds


def _linked_name(graph: Graph, link: str, kind: type[Task]) -> str:
    """What is outside the manifest is held by its name, or by its ARN."""
    task = graph.linked(link, kind)
    return task.name if task else _pattern(link).rpartition("/")[2]


def _pattern(declared: str) -> str:
    return re.sub(r"\$\{\{.*\}\}", "*", declared)


def _few(names: Iterable[str]) -> list[str]:
    patterns = sorted(set(map(_pattern, names)))
    if len(patterns) > MOST_NAMES or "*" in patterns:
        return [os.path.commonprefix(patterns).rstrip("*") + "*"]  # noqa: RUF071 (these are not paths)
    return patterns


def _entities(kind: type[AwsTask], names: Iterable[str]) -> list[str]:
    """A path stands before the name in an ARN, and the manifest may leave it unmanaged."""
    paths = ("", "*/") if "path" in kind.fields() else ("",)
    return [f"arn:*:iam::*:{kind.arn_prefix}{path}{name}" for name in _few(names) for path in paths]


def _buckets(names: Iterable[str]) -> list[str]:
    return [f"arn:*:s3:::{name}{objects}" for name in _few(names) for objects in ("", "/*")]


def _parameters(graph: Graph, tasks: Iterable[AwsTask]) -> list[str]:
    names = {f"/recon/{graph.spec.name}/*", *(name for task in tasks for name in task.ssm_parameters())}
    return sorted({f"arn:*:ssm:*:*:parameter/{_pattern(name).lstrip('/')}" for name in names})
