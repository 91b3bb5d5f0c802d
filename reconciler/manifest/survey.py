"""Which live things an import takes, read through the kinds' own reads."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from reconciler.engine import Denied, Task, in_parallel
from reconciler.engine.graph import reachable
from reconciler.engine.registry import all_kinds, kind_named
from reconciler.engine.removal import live_links
from reconciler.engine.run import Run
from reconciler.errors import ReconError


class Selection(NamedTuple):
    """A thing must pass every filter that is set. Its children come with it."""

    kinds: Collection[str] = ()
    names: Collection[str] = ()
    tags: Mapping[str, str] = {}
    vpc: str | None = None
    provider: str = "aws"


class Survey:
    def __init__(self, run: Run, selection: Selection) -> None:
        self.run, self.selection = run, selection
        self.skipped: list[str] = []
        self._asked = {_with_ancestors(kind_named(name))[-1] for name in selection.kinds}
        kinds = [kind for kind in all_kinds() if kind.provider.name in run.providers and self._must_read(kind)]
        self.things = [thing for found in in_parallel(self._read, kinds) for thing in found]
        self._by_value: dict[object, Task] = {}
        for thing in self.things:
            for attribute, value in {"name": thing.name, **(thing.outputs or {})}.items():
                self._by_value[type(thing), attribute, value] = thing

    def linked(self, kind: type[Task], attribute: str, value: object) -> Task | None:
        return self._by_value.get((kind, attribute, value))

    def parent(self, thing: Task) -> Task | None:
        field = thing.parent_field()
        return (
            self.linked(field.link.kind, field.link.attribute, getattr(thing, field.name))
            if field and field.link
            else None
        )

    def chosen(self) -> list[Task]:
        """The things to import, read in full. Each that passes the filters and is left out is noted in `skipped`."""
        in_vpc = self._in_vpc() if self.selection.vpc else None
        taken: dict[Task, None] = {}
        for thing in sorted(self.things, key=lambda thing: _depth(type(thing))):
            follows_parent = thing.parent_field() and (not thing.markable or self.parent(thing) in taken)
            if self.parent(thing) in taken if follows_parent else self._passes(thing, in_vpc):
                if reason := self._reason_to_skip(thing):
                    self.skip(thing, reason)
                else:
                    taken[thing] = None
        return list(filter(None, in_parallel(self._in_full, taken)))

    def skip(self, thing: Task, reason: str) -> None:
        self.skipped.append(f"{type(thing).__name__} {thing.name}: {reason}")

    def _must_read(self, kind: type[Task]) -> bool:
        return not self._asked or bool(self.selection.vpc) or not self._asked.isdisjoint(_with_ancestors(kind))

    def _read(self, kind: type[Task]) -> Iterable[Task]:
        try:
            return self.run.cloud(kind).all(kind)
        except Denied as error:
            if self._asked & set(_with_ancestors(kind)):
                raise
            self.skipped.append(f"every {kind.__name__}: {error.problems[0].message}")
            return ()

    def _in_full(self, thing: Task) -> Task | None:
        try:
            return thing.inspect(self.run.cloud(type(thing)), None).replaced(listed=thing)
        except Denied as error:
            self.skip(thing, error.problems[0].message)
            return None

    def _passes(self, thing: Task, in_vpc: Collection[Task] | None) -> bool:
        tags = getattr(thing, "tags", None) or {}
        names = self.selection.names
        return (
            (not self._asked or not self._asked.isdisjoint(_with_ancestors(type(thing))))
            and (not names or any(fnmatchcase(thing.name, pattern) for pattern in names))
            and self.selection.tags.items() <= tags.items()
            and (in_vpc is None or thing in in_vpc)
        )

    def _reason_to_skip(self, thing: Task) -> str:
        cloud, mark = self.run.cloud(type(thing)), thing.mark
        if mark and mark.owner != cloud.owner:
            return f"it belongs to the deployment {mark.owner}"
        if reason := thing.built_in() or thing.made_elsewhere(cloud):
            return reason
        # A stack takes its mark through an update of all that it holds, and its template may hold secrets.
        is_unasked = not (mark or self._asked) and type(thing) is kind_named("Stack")
        return "adopting it would deploy it again, so it takes --kind Stack" if is_unasked else ""

    def _targets(self, thing: Task) -> Iterator[Task]:
        return filter(None, (self.linked(link.kind, link.attribute, value) for link, value in live_links(thing)))

    def _in_vpc(self) -> set[Task]:
        """What leads to the VPC through links, and the regional things that those use, such as addresses."""
        vpc = self.linked(kind_named("VPC"), "id", self.selection.vpc)
        if not vpc:
            raise ReconError(f"there is no VPC {self.selection.vpc} in this region")
        users = defaultdict(list)
        for thing in self.things:
            for target in self._targets(thing):
                users[target].append(thing)
        inside = reachable({vpc}, lambda thing: users[thing])
        return reachable(
            inside, lambda thing: (t for t in self._targets(thing) if t.regional and type(t) is not type(vpc))
        )


def _depth(kind: type[Task]) -> int:
    field = kind.parent_field()
    return 1 + _depth(field.link.kind) if field and field.link else 0


def _with_ancestors(kind: type[Task]) -> list[type[Task]]:
    """An unmarkable kind is imported through its parent."""
    field = None if kind.markable else kind.parent_field()
    return [kind, *(_with_ancestors(field.link.kind) if field and field.link else ())]
