"""The order of an apply's steps: writes along the graph, deletes against it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from reconciler.engine.graph import add_where_acyclic
from reconciler.engine.ownership import identify
from reconciler.engine.plan import Action, Plan
from reconciler.engine.references import texts
from reconciler.engine.removal import displaced, live_links

Step = tuple[Literal["write", "delete", "confirm", "all written"], object]
Edge = tuple[Step, Step]
"""(step, what it waits for)"""


def order_steps(plan: Plan) -> dict[Step, set[Step]]:
    """Every action has both steps, so that order carries through the tasks that have nothing to do."""
    declared = {action.id: action for action in plan.actions if action.wanted}
    needs: dict[Step, set[Step]] = {}
    for action in plan.actions:
        needs["delete", action] = set()
        needs["write", action] = {("delete", action)} if action.verb == "replace" else set()
        if action.writes and any(output.sensitive for output in action.subject.declared_outputs().values()):
            needs["confirm", action] = {("write", action)}
    for task_id, action in declared.items():
        for needed in map(declared.__getitem__, plan.run.graph.needs[task_id]):
            needs["write", action].add(("write", needed))
            needs["delete", needed].add(("delete", action))
            if ("confirm", needed) in needs:
                needs["confirm", needed].add(("write", action))
            if needed.verb == "delete" and action.writes:
                needs["write", action].add(("delete", needed))
    # From the strongest reason to the weakest: a later edge yields where it would close a cycle.
    for edges in (_live_users_go_first, _displaced_go_first, _kinds_own_order, _users_let_go_first, _new_before_old):
        wishes = list(edges(plan))
        for step in (step for edge in wishes for step in edge):
            needs.setdefault(step, set())
        add_where_acyclic(needs, wishes)
    return needs


def _live_uses(plan: Plan) -> Iterator[tuple[Action, Action]]:
    """Pairs (user, doomed) in which a live thing points at one that is to be deleted."""
    doomed: dict[object, list[Action]] = defaultdict(list)
    for action in plan.work:
        if action.deletes and action.actual:
            doomed[type(action.actual), action.actual.name].append(action)
            for name, value in (action.actual.outputs or {}).items():
                doomed[type(action.actual), value].append(action)
                if name in ("id", "arn"):
                    doomed[value].append(action)
    for user in plan.work if doomed else ():
        if user.actual:
            linked = [(link.kind, value) for link, value in live_links(user.actual)]
            for key in (*linked, *(text for _, text in texts(user.actual))):
                yield from ((user, used) for used in doomed.get(key, ()))


def _live_users_go_first(plan: Plan) -> Iterator[Edge]:
    return ((("delete", used), ("delete", user)) for user, used in _live_uses(plan) if user.deletes)


def _displaced_go_first(plan: Plan) -> Iterator[Edge]:
    doomed = {
        identify(plan.run.cloud(type(action.actual), action.region), action.actual): action
        for action in plan.work
        if action.deletes and action.actual
    }
    for action, thing in displaced(plan.run, plan.work):
        if obstacle := doomed.get(identify(plan.run.cloud(type(thing), action.region), thing)):
            yield ("delete" if action.deletes else "write", action), ("delete", obstacle)


def _users_let_go_first(plan: Plan) -> Iterator[Edge]:
    return ((("delete", used), ("write", user)) for user, used in _live_uses(plan) if not user.deletes)


def _kinds_own_order(plan: Plan) -> Iterator[Edge]:
    groups = defaultdict(list)
    for action in plan.work:
        groups[type(action.subject), action.region].append(action)
    for (kind, _), actions in groups.items():
        for first, then in kind.sequence(actions):
            yield ("write" if then.writes else "delete", then), ("delete" if first.deletes else "write", first)


def _new_before_old(plan: Plan) -> Iterator[Edge]:
    """Within a kind and parent, what is new is in place before what it succeeds goes."""
    writes: dict[object, list[Action]] = defaultdict(list)
    deletes: dict[object, list[Action]] = defaultdict(list)
    for action in plan.work:
        subject = action.actual or action.subject
        field = subject.parent_field()
        group = type(subject), action.region, field and getattr(subject, field.name)
        (writes if action.writes else deletes)[group].append(action)
    for key in writes.keys() & deletes.keys():
        gate: Step = "all written", key
        yield from ((gate, ("write", action)) for action in writes[key])
        yield from ((("delete", action), gate) for action in deletes[key])
