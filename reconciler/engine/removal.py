"""What a plan removes: leftovers, and the guards that stand before every deletion."""

from collections.abc import Iterable, Iterator
from typing import Any

from reconciler.engine.cloud import Cloud
from reconciler.engine.failures import Denied
from reconciler.engine.graph import located
from reconciler.engine.markers import Immutable, To
from reconciler.engine.model import Field, Model
from reconciler.engine.ownership import Identity, Ownership, identify
from reconciler.engine.plan import Action
from reconciler.engine.registry import all_kinds
from reconciler.engine.run import Run
from reconciler.engine.scheduler import in_parallel
from reconciler.engine.task import Task
from reconciler.errors import Problem, ReconError

FEW_DELETIONS = 10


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


def displaced(run: Run, actions: Iterable[Action]) -> Iterator[tuple[Action, Identity]]:
    """Each update, with each live thing that is in its way."""
    for action in actions:
        if action.verb in ("update", "adopt") and action.actual:
            cloud = run.cloud(action.subject)
            yield from ((action, identify(cloud, thing)) for thing in action.subject.displaces(cloud, action.actual))


def _ties(kind: type[Task]) -> Iterator[Field]:
    return (field for field in kind.fields().values() if field.link and Immutable in field.flags)


def _holds(kind: type[Task], field: Field, link: To) -> bool:
    return Immutable in field.flags and kind.markable if link.holds is None else link.holds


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

    def problems(self, actions: list[Action]) -> Iterator[Problem]:
        """Why the deletions among the completed actions are not safe."""
        declared = [action for action in actions if action.wanted]
        deletions = [action for action in actions if action.deletes]
        yield from (problem for found in in_parallel(self._objections, deletions) for problem in found)
        yield from (*self._still_used(deletions), *self._still_wanted(deletions))
        yield from (*self._in_the_way(declared), *self._stranded(declared), *self._too_many(actions))

    def _child_listings(self, parents: set[tuple[type[Task], str | None]]) -> Iterator[tuple[type[Task], str | None]]:
        """Children go with their parent or what they are tied to, also where --only spares the search for leftovers."""
        for kind in all_kinds() if parents else ():
            fields = (kind.parent_field(), *(() if kind.markable else _ties(kind)))
            ends_with = {field.link.kind for field in fields if field and field.link}
            for parent, region in parents:
                if parent in ends_with and self._is_listed(kind, parent, region):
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
        doomed = (action for field in _ties(type(child)) for action in self._doomed(cloud, child, field))
        return any(action.id in self.run.graph.tasks for action in doomed)

    def _doomed(self, cloud: Cloud, thing: Task, field: Field) -> Iterator[Action]:
        """The deletions of what a live thing's field points at."""
        for link, value in live_links(getattr(thing, field.name), field.link):
            used = cloud.by_output(link.kind, link.attribute, value)
            if used and (action := self.known.get(identify(cloud, used))) and action.deletes:
                yield action

    def _reports_children(self, parent: Action) -> bool:
        return self.run.focus is None and getattr(parent.subject, "exclusive", None) is not False

    def _objections(self, action: Action) -> list[Problem]:
        actual = action.actual
        assert actual is not None
        if actual.protect or (actual.markable and actual.mark and actual.mark.protect):
            remedy = "Declare it with `protect: false` and apply that first."
            return [located(action.subject, Problem("is protected, and would be deleted", remedy))]
        try:
            actual.check_delete(self.run.cloud(type(actual), action.region))
        except ReconError as error:
            return [located(action.subject, problem) for problem in error.problems]
        return []

    def _stranded(self, declared: list[Action]) -> Iterator[Problem]:
        """A child that recon may only read cannot go with its parent."""
        for action in declared:
            if action.actual and not action.subject.writes and not action.subject.markable:
                cloud = self.run.cloud(action.subject)
                parent = cloud.parent_of(action.actual)
                if parent and (fate := self.known.get(identify(cloud, parent))) and fate.deletes:
                    message = f"would go with {fate.id}, which its lifecycle {action.subject.lifecycle} forbids"
                    yield located(action.subject, Problem(message, "Remove its lifecycle, or delete it by hand."))

    def _still_used(self, deletions: list[Action]) -> Iterator[Problem]:
        """A thing that cannot let go of what is to be deleted would fail the apply half way."""
        doomed = {(type(action.subject), action.region) for action in deletions}
        for kind in all_kinds() if doomed else ():
            for field in kind.fields().values():
                if field.link and _holds(kind, field, field.link):
                    for region in {region for parent, region in doomed if parent is field.link.kind}:
                        yield from dict.fromkeys(self._users(self.run.cloud(kind, region), kind, field))

    def _users(self, cloud: Cloud, kind: type[Task], field: Field) -> Iterator[Problem]:
        try:
            things = cloud.all(kind)
        except Denied:
            return
        for thing in things:
            for action in self._doomed(cloud, thing, field):
                holder = thing.maker(cloud) or thing
                identity = identify(cloud, holder)
                fate = self.known.get(identity)
                of_our_stack = holder.mark and holder.mark.owner == cloud.owner and not fate
                if (fate and fate.deletes) or of_our_stack or (holder is thing and thing.built_in()):
                    continue
                if holder is not thing:
                    maker = fate.id if fate else holder.task_id
                    remedy = f"First apply without deleting this, and wait until {maker} has replaced them."
                    message = f"cannot be deleted while {kind.__name__}s of {maker} use it"
                    yield located(action.subject, Problem(message, remedy))
                elif not self._lets_go(identity, field, action):
                    user, remedy = self._obstacle(identity, thing)
                    if fate and fate.wanted and action.verb == "replace":
                        remedy = f"Pass --replace {user} too, or rename this task and pass --prune."
                    elif fate and fate.wanted and Immutable not in field.flags:
                        remedy = f"Point its {field.name} elsewhere."
                    yield located(action.subject, Problem(f"cannot be deleted while {user} uses it", remedy))

    def _lets_go(self, user: Identity, field: Field, doomed: Action) -> bool:
        """Whether the field is pointed elsewhere in time. An update that waits for the successor comes too late."""
        if Immutable in field.flags:
            return False
        if not (fate := self.known.get(user)):
            return user in self.ownership.claimed
        waits = doomed.id in self.run.graph.needs.get(fate.id, ())
        return not waits and any(change.field == field.name for change in fate.changes)

    def _still_wanted(self, deletions: list[Action]) -> Iterator[Problem]:
        """A task may name a leftover by its id or ARN, as if it were something outside."""
        kinds = {type(action.subject) for action in deletions if not action.wanted}
        for task in self.run.graph.tasks.values() if kinds and self.options.prune and not self.options.destroy else ():
            for link, text in live_links(task) if task.is_wanted else ():
                if link.kind not in kinds or self.run.graph.linked(text, link.kind):
                    continue
                cloud = self.run.cloud(task)
                used = cloud.by_output(link.kind, link.attribute, self.run.resolve(text, task))
                if used and (fate := self.known.get(identify(cloud, used))) and fate.deletes and not fate.wanted:
                    remedy = "Declare it again, perhaps with `lifecycle: Ignore`, or stop using it."
                    yield Problem(f"would be pruned, but {task.task_id} still uses it", remedy, task=fate.id)

    def _in_the_way(self, declared: list[Action]) -> Iterator[Problem]:
        for action, identity in displaced(self.run, declared):
            if not ((fate := self.known.get(identity)) and fate.deletes):
                user, remedy = self._obstacle(identity)
                yield located(action.subject, Problem(f"would lose what {user} still uses", remedy))

    def _obstacle(self, identity: Identity, thing: Task | None = None) -> tuple[str, str]:
        """What to call a live thing that stays, and how to be rid of it."""
        if fate := self.known.get(identity):
            return fate.id, "Pass --prune to delete that too." if fate.verb == "leftover" else "Remove that first."
        kind, _, name = identity
        what = thing.task_id if thing and not kind.markable else f"the {kind.__name__} {name}"
        return f"{what}, which is not ours,", "Remove that first."

    def _too_many(self, actions: list[Action]) -> Iterator[Problem]:
        owned = sum(1 for action in actions if action.actual and action.subject.writes)
        limit = self.options.max_deletes
        if self.options.prune and self.pruned > (max(FEW_DELETIONS, owned // 3) if limit is None else limit):
            remedy = f"If that is meant, pass --max-deletes {self.pruned}."
            yield Problem(f"--prune would delete {self.pruned} of the deployment's {owned} resources", remedy)
