"""The base of every kind."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path as FilePath
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

from reconciler.documents import Document
from reconciler.engine.compare import Change, Changes, diff
from reconciler.engine.failures import NeedsReplacement
from reconciler.engine.markers import Local, Sensitive, Separate, matches
from reconciler.engine.marks import Mark
from reconciler.engine.model import Field, Model, model
from reconciler.engine.naming import Name
from reconciler.engine.references import Reference, escape, label, map_texts, only_reference
from reconciler.errors import Path, Problem

if TYPE_CHECKING:
    from reconciler.engine.cloud import Provider
    from reconciler.engine.graph import Graph
    from reconciler.engine.plan import Action
    from reconciler.engine.spec import Spec

Lifecycle = Literal["Sync", "Ignore", "WarnIfInsufficientAccess", "ExistsAndValidates", "ExistsAndWarnIfChanges"]
WRITING = ("Sync", "WarnIfInsufficientAccess")
Outputs = Mapping[str, str]
REGION = matches(r"[a-z]{2,4}(-[a-z]+)+-\d+", "a region such as us-east-1")
UNPROTECT = "Declare it with `protect: false` and apply that first."


class Origin(NamedTuple):
    """Where in a manifest something was declared."""

    document: Document
    part: int
    path: Path

    @property
    def folder(self) -> FilePath:
        return FilePath(self.document.file).parent

    def place(self, problem: Problem) -> Problem:
        if problem.file:
            return problem
        return problem._replace(file=self.document.file, line=self.document.line(self.path + problem.path, self.part))


class Output:
    """An attribute that other tasks can refer to: a reference on a declared task, the value on a live one.

    Inside `Annotated[...]` it makes a field one too. A `volatile` output may move when the task is updated.
    """

    def __init__(self, *names: Name, sensitive: bool = False, volatile: bool = False) -> None:
        self.names, self.sensitive, self.volatile = names, sensitive, volatile

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, task: "Task | None", owner: type) -> str:
        if task is None:
            return self  # type: ignore[return-value]
        return task.ref(self.name) if task.outputs is None else task.outputs[self.name]


@model
class Task(Model):
    """Something that should exist, or should not. A live thing is described by an instance of the same kind.

    In the methods, `cloud` is the run's view of the kind's provider in the task's region.
    """

    provider: ClassVar["type[Provider]"]
    service: ClassVar[str]
    """Tasks of one service share a concurrency limit."""
    types: ClassVar[tuple[Name, ...]] = ()
    """What each file target calls the kind."""
    markable: ClassVar[bool] = True
    """False where the service has no place for a mark: the thing then belongs to whoever owns its parent."""
    regional: ClassVar[bool] = False
    replaces_within: ClassVar[bool] = False
    """True where --replace only consents to replacing parts of the thing, unless `check_changes` needs more."""

    name: Annotated[str, Local, "Names the task."]
    state: Annotated[Literal["present", "absent"], Local, "`absent` deletes it."] = "present"
    lifecycle: Annotated[Lifecycle, Local, "Whether recon writes it, only reads it, or ignores it."] = "Sync"
    depends_on: "Annotated[Sequence[str | Task] | None, Local, 'Ids of tasks that go first.']" = None
    protect: Annotated[bool | None, Local, "Refuse to delete it, until an apply sets this to false."] = None
    region: Annotated[str | None, Local, REGION, "Overrides the deployment's region."] = None

    # Set by the engine and by `live`. They are not annotated, because they are not fields.
    if TYPE_CHECKING:

        @property
        def origin(self) -> Origin | None: ...
        @property
        def mark(self) -> Mark | None: ...
        @property
        def outputs(self) -> Outputs | None: ...
        @property
        def raw(self) -> Any: ...
    else:
        origin = mark = outputs = raw = None

    def __repr__(self) -> str:
        return f"<{self.task_id}>"

    # Identity

    @property
    def task_id(self) -> str:
        """`Kind/name`, or `Kind/parent/name`. Copies keep the id of the task that they were made from."""
        if "fixed_id" not in self.__dict__:
            self.__dict__["fixed_id"] = "/".join((type(self).__name__, *self._parent_label(), label(str(self.name))))
        return str(self.__dict__["fixed_id"])

    def _parent_label(self) -> tuple[str, ...]:
        field = self.parent_field()
        if not (field and field.link) or (parent := getattr(self, field.name)) is None:
            return ()
        if isinstance(parent, Task):
            return (parent.task_id.partition("/")[2],)
        if reference := only_reference(parent):
            parent = reference.source
        parent = label(str(parent)).removeprefix(f"{field.link.kind.__name__}/")
        return (field.link.kind.from_outside(parent, field.link.attribute) or parent,)

    def ref(self, attribute: str) -> str:
        """A reference to one of this task's outputs, for use inside any text."""
        return str(Reference(self.task_id, attribute))

    @classmethod
    @cache
    def parent_field(cls) -> Field | None:
        return next((field for field in cls.fields().values() if field.link and field.link.parent), None)

    @classmethod
    @cache
    def declared_outputs(cls) -> Mapping[str, Output]:
        members = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
        members |= {name: field.marker(Output) for name, field in cls.fields().items()}
        return {name: value for name, value in members.items() if isinstance(value, Output)}

    def output(self, attribute: str) -> Output | None:
        return self.declared_outputs().get(attribute)

    def attributes(self) -> Collection[str]:
        """The names that `output` knows, to suggest for a misspelt one."""
        return self.declared_outputs().keys()

    def key(self) -> Hashable:
        """What a live thing must have in common with this task to be it, marks aside."""
        field = self.parent_field()
        return (getattr(self, field.name), self.name) if field else self.name

    def aliases(self) -> Iterable[Hashable]:
        """How text can name this task without a reference. See `Provider.mentions`."""
        return ()

    @classmethod
    def from_outside(cls, text: str, attribute: str) -> str | None:
        """The `attribute` of something outside the manifest, if `text` is its id or the like."""
        return None

    @property
    def writes(self) -> bool:
        return self.lifecycle in WRITING

    @property
    def is_wanted(self) -> bool:
        return self.writes and self.state == "present"

    # Offline

    def prepared(self, spec: "Spec") -> Self:
        """The task with whatever it takes from the deployment or from local files. May raise ReconError."""
        return self

    def secret_paths(self) -> Iterable[Path]:
        """Where the task holds secrets, beyond its Sensitive fields."""
        return ()

    def needs(self, graph: "Graph") -> Iterable["Task"]:
        """Tasks that must go first although no field refers to them."""
        return ()

    def validate_in(self, graph: "Graph") -> Iterator[Problem]:
        """Yield a Problem for each fault that involves other tasks."""
        return iter(())

    def with_defaults(self) -> Self:
        """The task as it is created, or written to a file."""
        filled: Self = _with_defaults(self)
        return filled

    def completed_by(self, actual: Self) -> Self:
        """The task with its unset fields as they are live, for a target that would otherwise reset them."""
        filled: Self = _completed(self, actual)
        return filled

    def mark_as(self, mark: Mark) -> Mark:
        """The mark that this task should carry, given the engine's part of it."""
        return mark

    def marked(self) -> Self:
        """The task with its mark written into the field that carries it."""
        return self

    # Reading

    @classmethod
    def live(cls, outputs: Outputs | None = None, mark: Mark | None = None, raw: Any = None, **fields: Any) -> Self:
        """Describe a live thing. `raw` is for the kind's own use."""
        return cls.unchecked(outputs=outputs or {}, mark=mark, raw=raw, **fields)

    @classmethod
    def read(cls, cloud: Any) -> Iterable[Self]:
        """Every live thing of this kind, with its key and mark. Runs once a plan, through `cloud.all`.

        It may leave out what is neither in `cloud.wanted(cls)` nor, when `cloud.sweeping`, marked as ours,
        unless `cloud.importing`.
        """
        raise NotImplementedError

    @classmethod
    def might_own(cls, cloud: Any) -> bool:
        """False if a cheap look shows that the deployment owns none, which spares an undeclared kind's read."""
        return True

    @classmethod
    def exists_outside(cls, cloud: Any, text: str) -> bool:
        """Whether the id or ARN that `from_outside` accepted names something real."""
        return any(text in thing.outputs.values() for thing in cloud.all(cls))

    def find(self, cloud: Any) -> Self | None:
        """The live thing that this task describes. Fields that wait for the apply hold `Unknown` text."""
        found: Self | None = cloud.match(self)
        return found and found.inspect(cloud, self)

    def inspect(self, cloud: Any, wanted: Self | None) -> Self:
        """On a live thing: add what costs calls of its own, as far as `wanted` manages it (None: all of it)."""
        return self

    def steered_by(self, task: "Task") -> Self:
        """On a live thing: a copy with the id and the Local fields of its declaration."""
        steering = {f.name: value for f, value in task.set_fields() if Local in f.flags and f.name != "name"}
        return self.replaced(fixed_id=task.task_id, **steering)

    def identity(self) -> Hashable:
        """On a live thing: what tells it from every other of its kind in the region."""
        outputs = self.outputs or {}
        return outputs.get("id") or outputs.get("arn") or self.key()

    def claims(self, actual: Self) -> Iterable[Hashable]:
        """The identities of the live things that this task accounts for, which are thus no leftovers."""
        return (actual.identity(),)

    def built_in(self) -> str:
        """On a live thing: why it is the service's to manage and not the user's, if so."""
        return ""

    def maker(self, cloud: Any) -> "Task | None":
        """On a live thing that the service made for another: that other, whose deletion ends it."""
        return None

    def made_elsewhere(self, cloud: Any) -> str:
        """On a live thing, for `recon import`: what other tool manages it, if that can be told."""
        return ""

    # Planning

    def diff(self, actual: Self | None) -> dict[str, Change]:
        return diff(self, actual)

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        """Raise ReconError for a change that cannot be made."""
        if fixed := [field for field, change in changes.items() if change.immutable]:
            raise NeedsReplacement(*(Problem("cannot be changed in place", path=(field,)) for field in fixed))

    def refusals(self, actual: Self | None) -> Iterable[Problem]:
        """Why a plan with this task in it may be read, but not applied."""
        return ()

    def should_create(self, actual: Self | None, changes: Changes) -> bool:
        """Whether there is anything to write. The plan asks, and the apply follows the plan."""
        return True

    def check_delete(self, cloud: Any) -> None:
        """On a live thing, with the Local fields of its declaration: raise ReconError if it must not go."""

    def held_by(self, cloud: Any) -> Iterable["Task"]:
        """On a live thing: the live things that must be deleted before it can be, though no field links them to it."""
        return ()

    def displaces(self, cloud: Any, actual: Self) -> Iterable["Task"]:
        """The live things that must be deleted before this update can be made."""
        return ()

    def predict(self, cloud: Any) -> Outputs:
        """The outputs that are certain before this is created."""
        return {}

    def notes(self, cloud: Any, actual: Self | None, changes: Changes) -> Iterable[str]:
        """What else a reader of the plan should know."""
        return ()

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        """The access that these changes add."""
        for field, _ in self.set_fields():
            if field.name in changes and field.compare and field.compare.widens:
                yield from field.compare.widens(changes[field.name].before, changes[field.name].after)

    @classmethod
    def review(cls, cloud: Any, actions: Sequence["Action"]) -> Iterable[Problem]:
        """Faults that show only in all of a plan's actions on this kind together."""
        return ()

    @classmethod
    def sequence(cls, actions: Sequence["Action"]) -> Iterable[tuple["Action", "Action"]]:
        """Pairs (first, then) among a plan's actions on this kind. Otherwise writes go before deletes."""
        return ()

    # Writing

    def create(self, cloud: Any) -> Self:
        """Make the thing, marked, and return `self.created(...)`. What then still differs goes to `update`."""
        raise NotImplementedError

    def created(self, **outputs: str) -> Self:
        """The live thing right after its create call: as declared, less the Separate fields."""
        unset = {field.name: None for field in self.fields().values() if Separate in field.flags}
        return self.replaced(outputs=outputs, **unset)

    def update(self, cloud: Any, actual: Self, changes: Changes) -> Outputs | None:
        """Write the changed fields, and return any outputs that moved."""
        raise NotImplementedError

    def reconcile(self, cloud: Any, actual: Self, changes: Changes) -> Outputs | None:
        """`update`, with the change named `mark` too. A provider's base kind overrides it to write marks."""
        return self.update(cloud, actual, changes)

    def confirm(self, cloud: Any, outputs: Outputs) -> None:
        """On a kind with a sensitive output, after a write: every task that depends on it has been written too."""

    def delete(self, cloud: Any) -> None:
        """On a live thing: remove it. Its unmarkable children are gone by now."""
        raise NotImplementedError


Link: TypeAlias = str | Task
"""A task, its name, or the id or ARN of something outside. A kind's methods see only text."""


def _completed(value: Any, actual: Any) -> Any:
    if isinstance(value, list) and isinstance(actual, list):
        twins = (
            next((each for each in actual if isinstance(item, Model) and not diff(item, each)), None) for item in value
        )
        return list(map(_completed, value, twins))
    if not (isinstance(value, Model) and isinstance(actual, Model)):
        return value
    filled = {}
    for field, live in actual.set_fields():
        if (declared := getattr(value, field.name)) is not None:
            filled[field.name] = _completed(declared, live)
        elif not field.flags & {Local, Sensitive} and not field.is_default(live):
            filled[field.name] = map_texts(live, escape)
    return value.replaced(**filled)


def _with_defaults(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_defaults(item) for item in value]
    if not isinstance(value, Model):
        return value
    filled = {}
    for name, field in value.fields().items():
        if field.on_create or field.nested:
            item = getattr(value, name)
            filled[name] = _with_defaults(field.on_create.value if item is None and field.on_create else item)
    return value.replaced(**filled)
