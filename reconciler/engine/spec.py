"""A deployment as the engine sees it, and the options of one plan."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from reconciler.engine.task import Origin, Task

if TYPE_CHECKING:
    from reconciler.engine.cloud import Provider


class Spec(NamedTuple):
    name: str
    tasks: Sequence[Task]
    region: str | None = None
    tags: Mapping[str, str] = {}
    defaults: Mapping[str, Mapping[str, Any]] = {}
    outputs: Mapping[str, Any] = {}
    secrets: Mapping[str, str | None] = {}
    settings: Mapping[str, Any] = {}
    """Each provider's settings, by its name."""
    providers: Collection[type["Provider"]] = ()
    """Providers in use even when no task needs them."""
    origins: Mapping[tuple[str, ...], Origin] = {}
    """Where each output and setting was declared."""


class Options(NamedTuple):
    prune: bool = False
    adopt: bool = False
    only: Collection[str] = ()
    replace: Collection[str] = ()
    max_deletes: int | None = None
    destroy: bool = False
    preview: bool = False
    """Kinds may ask their service for its own preview, if they clean up after it."""
    wait: bool = False
    """Wait out an operation that is in progress, however long. A plan that is only to be read does not."""
    observe: bool = False
    """Only find the tasks, for the values of their outputs."""
