"""The guards that stand before every deletion."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from reconciler.engine.cloud import Cloud
from reconciler.engine.failures import Denied
from reconciler.engine.graph import located
from reconciler.engine.markers import Immutable, To
from reconciler.engine.model import Field
from reconciler.engine.ownership import Identity, identify
from reconciler.engine.plan import Action
from reconciler.engine.registry import all_kinds
from reconciler.engine.removal import Removal, displaced, ends_with, live_links
from reconciler.engine.scheduler import in_parallel
from reconciler.engine.task import UNPROTECT, Task
from reconciler.errors import Problem, ReconError

FEW_DELETIONS = 10


def _holds(kind: type[Task], field: Field, link: To) -> bool:
    return Immutable in field.flags and kind.markable if link.holds is None else link.holds


def _is_of_our_stack(cloud: Cloud, thing: Task) -> bool:
    """It has no action of its own, so whether it goes in time is left to the service."""
    return bool(thing.mark and thing.mark.owner == cloud.owner and thing.mark.kind != type(thing).__name__)


def _forbidden(task: Task, effect: str, fate: Action) -> Problem:
    if task.writes:
        return located(task, Problem(f"is protected, and would {effect} {fate.id}", UNPROTECT))
    message = f"would {effect} {fate.id}, which its lifecycle {task.lifecycle} forbids"
    return located(task, Problem(message, "Remove its lifecycle, or part the two by hand."))


class Guards:
    def __init__(self, removal: Removal) -> None:
        self.removal, self.ownership, self.known = removal, removal.ownership, removal.known
        self.run, self.options = removal.run, removal.options

    def problems(self, actions: list[Action]) -> Iterator[Problem]:
        """Why the deletions among the completed actions are not safe."""
        declared = [action for action in actions if action.wanted]
        deletions = [action for action in actions if action.deletes]
        yield from (problem for found in in_parallel(self._objections, deletions) for problem in found)
        yield from (*self._still_used(deletions), *self._still_wanted(deletions))
        yield from (*self._in_the_way(actions), *self._read_only_users(declared, deletions), *self._unseen(declared))
        yield from (*self._contested(declared), *self._copied(actions), *self._too_many(actions))

    def _objections(self, action: Action) -> list[Problem]:
        actual = action.actual
        assert actual is not None
        if actual.protect or (actual.markable and actual.mark and actual.mark.protect):
            return [located(action.subject, Problem("is protected, and would be deleted", UNPROTECT))]
        try:
            actual.check_delete(self.run.cloud(type(actual), action.region))
        except ReconError as error:
            return [located(action.subject, problem) for problem in error.problems]
        return []

    def _read_only_users(self, declared: list[Action], deletions: list[Action]) -> Iterator[Problem]:
        """What recon may only read must neither go with another thing, nor lose its link to it."""
        doomed = {type(action.subject) for action in deletions}
        for action in declared:
            if not action.actual or action.subject.writes:
                continue
            kind, cloud = type(action.subject), self.run.cloud(action.subject)
            for field in kind.fields().values():
                link = field.link
                if link and link.kind in doomed and link.holds is not False and not _holds(kind, field, link):
                    for fate in self.removal.doomed(cloud, action.actual, field):
                        yield _forbidden(action.subject, "go with" if field in ends_with(kind) else "lose", fate)

    def _unseen(self, declared: list[Action]) -> Iterator[Problem]:
        """A child is not looked for outside --only, or under a parent that is replaced. Its safeguards still hold."""
        actions, graph = {action.id: action for action in declared}, self.run.graph
        for task in graph.tasks.values():
            own = actions.get(task.task_id)
            if (task.writes and not task.protect) or (own and own.actual):
                continue
            for field in ends_with(type(task)):
                parent = graph.linked(getattr(task, field.name), Task)
                fate = actions.get(parent.task_id) if parent else None
                if fate and (fate.verb == "replace" or (fate.deletes and not own)):
                    yield _forbidden(task, "go with", fate)

    def _contested(self, declared: list[Action]) -> Iterator[Problem]:
        """Two tasks can find one live thing by different ways, such as its mark and its id."""
        finders: dict[Identity, list[Action]] = defaultdict(list)
        for action in declared:
            if action.actual and not self.options.observe:
                finders[identify(self.run.cloud(action.subject), action.actual)].append(action)
        for one, other in (pair for group in finders.values() for pair in combinations(group, 2)):
            if one.deletes != other.deletes or (not one.deletes and self._keeps(one) and self._keeps(other)):
                yield located(other.subject, Problem(f"describes the same thing as {one.id}", "Keep one of them."))

    def _copied(self, actions: list[Action]) -> Iterator[Problem]:
        """A console's copy takes the mark along, and cannot be told from what recon made."""
        bearers: dict[object, list[Action]] = defaultdict(list)
        for action in actions:
            mark = action.actual.mark if action.actual and action.actual.markable else None
            if mark and mark.task and mark.owner == self.run.graph.spec.name:
                bearers[type(action.subject), action.region, mark.task].append(action)
        for group in bearers.values():
            if not (doomed := next((action for action in group if action.deletes and not action.wanted), None)):
                continue
            things = sorted({str(action.actual.identity()) for action in group if action.actual})
            if len(things) > 1:
                remedy = "Take the recon: marks off the copies, or delete those by hand."
                yield Problem(f"is the mark of {len(things)} things: {', '.join(things)}", remedy, task=doomed.id)

    def _keeps(self, action: Action) -> bool:
        return action.subject.is_wanted and not self.options.destroy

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
            for action in self.removal.doomed(cloud, thing, field):
                holder = thing.maker(cloud) or thing
                identity = identify(cloud, holder)
                fate = self.known.get(identity)
                if self._goes(cloud, holder) or (holder is thing and thing.built_in()):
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

    def _goes(self, cloud: Cloud, thing: Task) -> bool:
        fate = self.known.get(identify(cloud, thing))
        return fate.deletes if fate else _is_of_our_stack(cloud, thing)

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

    def _in_the_way(self, actions: list[Action]) -> Iterator[Problem]:
        for action, thing in displaced(self.run, actions):
            cloud = self.run.cloud(type(thing), action.region)
            if not self._goes(cloud, thing):
                user, remedy = self._obstacle(identify(cloud, thing), thing)
                if action.deletes:
                    yield located(
                        action.subject, Problem(f"cannot be deleted while {user} uses it", "Detach it first.")
                    )
                else:
                    yield located(action.subject, Problem(f"would lose what {user} still uses", remedy))

    def _obstacle(self, identity: Identity, thing: Task) -> tuple[str, str]:
        """What to call a live thing that stays, and how to be rid of it."""
        if fate := self.known.get(identity):
            return fate.id, "Pass --prune to delete that too." if fate.verb == "leftover" else "Remove that first."
        if thing.mark and thing.mark.task and thing.mark.owner == self.run.graph.spec.name:
            return thing.mark.task_id, "Remove that first."
        kind, _, name = identity
        what = thing.task_id if not kind.markable else f"the {kind.__name__} {name}"
        return f"{what}, which is not ours,", "Remove that first."

    def _too_many(self, actions: list[Action]) -> Iterator[Problem]:
        owned = sum(1 for action in actions if action.actual and action.subject.writes)
        limit, pruned = self.options.max_deletes, self.removal.pruned
        if self.options.prune and pruned > (max(FEW_DELETIONS, owned // 3) if limit is None else limit):
            remedy = f"If that is meant, pass --max-deletes {pruned}."
            yield Problem(f"--prune would delete {pruned} of the deployment's {owned} resources", remedy)
