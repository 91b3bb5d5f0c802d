"""What a kind tells the Terraform target."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import singledispatch
from typing import Any, NamedTuple, Self

from reconciler.engine.marks import digest
from reconciler.engine.naming import Name
from reconciler.engine.task import Task

_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9-]*")


class Tf(Name):
    """On a kind, `encode` gives a live thing's import id. On an output, it gives an Expression from the task."""

    title = "Terraform"


class TfData(Tf):
    """On an output that only a data source gives: `encode` gives its Block from the task."""


class Expression(NamedTuple):
    """Terraform code. Anything else in a block is data, and is escaped."""

    code: str


class Call(NamedTuple):
    """A function of Terraform's, such as base64encode, applied to text that may hold references."""

    function: str
    text: str


class Block(NamedTuple):
    """A resource. `suffix` tells apart a task's blocks of one type. None leaves an argument out.

    It gets its task's `region` and `prevent_destroy`, unless its body says otherwise.
    """

    type: str
    body: Mapping[str, Any]
    suffix: str = ""
    import_id: Callable[[Any], str | None] | None = None
    """Given the live thing, this block's import id; None if that part does not exist yet."""
    named_after: Task | None = None
    """What gives the address, where several tasks may ask for this one resource."""
    renamed: Mapping[str, str] = {}
    """On a data source: its names for the attributes that the resource calls otherwise."""

    @classmethod
    def of(cls, task: Task, **arguments: Any) -> Self:
        """The block that a task's field declarations describe, with further arguments."""
        marker = Tf.among(task.types)
        import_id = (marker and marker.encode) or (lambda live: live.outputs.get("id", live.name))
        return cls(Tf.type_of(task), Tf.render(task) | arguments, import_id=import_id)


def local_name(task: Task, suffix: str = "") -> str:
    """The second part of a block's address. It follows from the task id alone, and is a storage format."""
    parts = [*task.task_id.split("/")[1:], *filter(None, [suffix])]
    if all(map(_PLAIN.fullmatch, parts)) and len(parts) == 1 + bool(task.parent_field()) + bool(suffix):
        return "_".join(parts)
    readable = re.sub(r"[^A-Za-z0-9-]+", "_", "_".join(parts)).strip("_")[:80]
    return f"{'' if readable[:1].isalpha() else '_'}{readable}__{digest(chr(0).join((task.task_id, suffix)))}"


@singledispatch
def render(task: Task, module: Any) -> Iterator[Block]:
    """A task's blocks. Register a function for a kind whose shape differs from its field declarations."""
    yield Block.of(task)


@singledispatch
def lookup(task: Task, module: Any) -> Block | None:
    """The data source that finds a task which is only read. Without one, its attributes become variables."""
    return None


@singledispatch
def provider_arguments(settings: object) -> Mapping[str, Any]:
    """What a provider's settings put in its block: never an endpoint or a credential."""
    return {}
