"""What a kind tells the CloudFormation target."""

import re
from collections.abc import Iterator, Mapping
from functools import singledispatch
from typing import Any, NamedTuple, Self

from reconciler.engine.marks import digest
from reconciler.engine.naming import Name, pascal_case
from reconciler.engine.task import Task


class Cfn(Name):
    """On an output, "Ref" is the resource's Ref, and `encode` gives any other intrinsic from the task."""

    habit = staticmethod(pascal_case)
    title = "CloudFormation"
    way_on = "Use --target=aws or --target=terraform for this task."


class Resource(NamedTuple):
    """`suffix` tells a task's further resources from its main one. None leaves a property out.

    Text is escaped and its references are translated. Intrinsics, written as mappings, pass as they are.
    """

    type: str
    properties: Mapping[str, Any]
    suffix: str = ""
    attributes: Mapping[str, Any] = {}
    """What stands beside Properties, such as Metadata."""

    @classmethod
    def of(cls, task: Task, **properties: Any) -> Self:
        """The resource that a task's field declarations describe, with further properties."""
        return cls(Cfn.type_of(task), Cfn.render(task) | properties)


def logical_id(task: Task | str, suffix: str = "") -> str:
    """It follows from the task id alone, and is a storage format: a new id would replace the resource."""
    task_id = task if isinstance(task, str) else task.task_id
    words = re.findall(r"[A-Za-z0-9]+", f"{task_id} {suffix}")
    readable = "".join(word[0].upper() + word[1:] for word in words)[:100]
    return readable + digest(f"{task_id}\0{suffix}").upper()


def description(deployment: str) -> str:
    """A template's Description. It marks the resources that CloudFormation cannot tag, so it is a storage format."""
    return f"Written by recon from the deployment {deployment}"


@singledispatch
def render(task: Task, template: Any) -> Iterator[Resource]:
    """A task's resources. Register a function for a kind whose shape differs from its field declarations."""
    yield Resource.of(task)
