"""What a plan removes beyond what is declared absent: leftovers, and the children of what goes."""

from collections.abc import Iterable, Iterator
from typing import Any

from reconciler.engine.cloud import Cloud
from reconciler.engine.failures import Denied
from reconciler.engine.markers import Immutable, To
from reconciler.engine.model import Field, Model
from reconciler.engine.ownership import Ownership, identify
from reconciler.engine.plan import Action
from reconciler.engine.registry import all_kinds
from reconciler.engine.run import Run
from reconciler.engine.task import Task


def live_links(value: Any, link: To | None = None) -> Iterator[tuple[To, str]]:
    """What a live thing points at."""
    if isinstance(value, Model):
        for field, item in value.set_fields():
            yield from live_links(item, field.link)
    elif isinstance(value, list):
        for item in value:
            yield from live_links(item, link)
    elif link and value:
        yield link, value


def displaced(run: Run, actions: Iterable[Action]) -> Iterator[tuple[Action, Task]]:
    """Each update or deletion, with each live thing that is in its way."""
    for action in actions:
        cloud = run.cloud(type(action.subject), action.region)
        if action.actual and action.deletes:
            yield from ((action, thing) for thing in action.actual.held_by(cloud))
        elif action.actual and action.verb in ("update", "adopt"):
            yield from ((action, thing) for thing in action.subject.displaces(cloud, action.actual))


def _ties(kind: type[Task]) -> Iterator[Field]:
    return (field for field in kind.fields().values() if field.link and Immutable in field.flags)


def ends_with(kind: type[Task]) -> list[Field]:
    """The links to what a thing cannot outlive: its parent, and what it is tied to."""
    return [field for field in (kind.parent_field(), *(() if kind.markable else _ties(kind))) if field]


class Removal:
    def __init__(self, run: Run, ownership: Ownership) -> None:
        self.run, self.ownership, self.options = run, ownership, run.options
        self.known = dict(ownership.declaring)
        self.pruned = 0

    def completed(self, declared: list[Action], listings: Iterable[tuple[type[Task], str | None]]) -> list[Action]:
        """The declared actions and those on undeclared things."""
        undeclared: list[Action] = []
        for kind, region in listings:
            if kind.markable:
                undeclared += self._leftovers(self.run.cloud(kind, region), kind)
        parents = {(type(action.subject), action.region) for action in (*declared, *undeclared) if action.deletes}
        for kind, region in dict.fromkeys((*listings, *self._child_listings(parents))):
            if not kind.markable:
                undeclared += self._leftovers(self.run.cloud(kind, region), kind)
        return declared + sorted(undeclared, key=lambda action: (action.id, str(action.subject.identity())))

    def _child_listings(self, parents: set[tuple[type[Task], str | None]]) -> Iterator[tuple[type[Task], str | None]]:
        """Children go with their parent or what they are tied to, also where --only spares the search for leftovers."""
        for kind in all_kinds() if parents else ():
            linked = {field.link.kind for field in ends_with(kind) if field.link}
            for parent, region in parents:
                if parent in linked and self._is_listed(kind, parent, region):
                    yield kind, region

    def _is_listed(self, child: type[Task], parent: type[Task], region: str | None) -> bool:
        """Deleting a thing does not take rights in another service, which no task uses."""
        try:
            self.run.cloud(child, region).all(child)
        except Denied as error:
            if child.service == parent.service or child in self.run.graph.kinds:
                raise
            self.run.listing_denied(error)
            return False
        return True

    def _leftovers(self, cloud: Cloud, kind: type[Task]) -> Iterator[Action]:
        for thing in cloud.all(kind):
            identity = identify(cloud, thing)
            mark = (
                None if identity in self.ownership.claimed or thing.built_in() else self.ownership.mark_of(cloud, thing)
            )
            if not mark or mark.owner != cloud.owner:
                continue
            goes = self.options.prune or self.options.destroy
            follows = False
            if kind.markable:
                task_id = mark.task_id or thing.task_id
            else:
                parent = self.known.get(identify(cloud, cloud.parent_of(thing) or thing))
                made_by_us = thing.mark and thing.mark.owner == cloud.owner and self.run.focus is None
                task_id, follows = thing.task_id, bool(parent or made_by_us) and self._is_tied_to_doomed(cloud, thing)
                if not (made_by_us or follows or (parent and (parent.deletes or self._reports_children(parent)))):
                    continue
                if parent:
                    goes = parent.deletes or follows or (goes and parent.verb != "leftover")
                    follows |= parent.deletes and parent.id in self.run.graph.tasks
                    task_id = f"{kind.__name__}/{parent.id.partition('/')[2]}/{thing.name}"
            if goes:
                self.ownership.refuse_foreign_target(thing.replaced(fixed_id=task_id), mark)
                self.pruned += not follows
            actual = thing.replaced(fixed_id=task_id)
            self.known[identity] = Action(task_id, "delete" if goes else "leftover", cloud.region, actual=actual)
            yield self.known[identity]

    def _is_tied_to_doomed(self, cloud: Cloud, child: Task) -> bool:
        """An association, say, ends with either of the things that it joins."""
        doomed = (action for field in _ties(type(child)) for action in self.doomed(cloud, child, field))
        return any(action.id in self.run.graph.tasks for action in doomed)

    def doomed(self, cloud: Cloud, thing: Task, field: Field) -> Iterator[Action]:
        """The deletions of what a live thing's field points at."""
        for link, value in live_links(getattr(thing, field.name), field.link):
            used = cloud.by_output(link.kind, link.attribute, value)
            if used and (action := self.known.get(identify(cloud, used))) and action.deletes:
                yield action

    def _reports_children(self, parent: Action) -> bool:
        return self.run.focus is None and getattr(parent.subject, "exclusive", None) is not False
