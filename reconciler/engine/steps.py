"""One step of an apply, carried through unclear outcomes without making anything twice."""

from reconciler.engine.cloud import Cloud
from reconciler.engine.decision import changes_of
from reconciler.engine.failures import Denied, Stopped, Unclear
from reconciler.engine.plan import Action
from reconciler.engine.references import Unknown, texts
from reconciler.engine.run import Run
from reconciler.engine.task import Task
from reconciler.errors import Problem, ReconError, raise_any

UNCLEAR_DEADLINE = 120


def carry_out(run: Run, action: Action, deleting: bool) -> None:
    run.before_write()
    cloud = run.cloud(type(action.subject), action.region)
    if deleting or action.verb != "replace":
        run.tell(action.verb, "started")
    try:
        (_delete if deleting else _write)(cloud, action)
    except Stopped:
        raise
    except Exception as error:
        # Half a replacement would leave two of the thing, or none.
        is_excused = action.subject.lifecycle == "WarnIfInsufficientAccess" and action.verb != "replace"
        if not (isinstance(error, Denied) and is_excused):
            run.tell(action.verb, "failed")
            raise
        run.warn(f"was not written: {error.problems[0].message}")
    if not (deleting and action.verb == "replace"):
        run.tell(action.verb, "done")


def _delete(cloud: Cloud, action: Action) -> None:
    planned = doomed = action.actual
    for _ in cloud.run.attempts(UNCLEAR_DEADLINE):
        if not (planned and doomed):
            return None
        try:
            return doomed.delete(cloud)
        except Unclear as error:
            unclear = error
        if action.wanted:
            now = [action.wanted.find(cloud.afresh(action.wanted))]
        else:
            now = list(cloud.afresh(None).all(type(planned)))
        same = (thing.steered_by(planned) for thing in now if thing and thing.identity() == planned.identity())
        doomed = next(same, None)
    raise ReconError(*unclear.problems)


def _write(cloud: Cloud, action: Action) -> None:
    run = cloud.run
    wanted = run.resolved(run.graph.tasks[action.id]).replaced(mark=action.subject.mark)
    unmanaged = (name for name in run.graph.templated.get(action.id, ()) if getattr(action.subject, name) is None)
    wanted = wanted.replaced(**dict.fromkeys(unmanaged))
    raise_any(Problem(f"{text} has no value", path=path) for path, text in texts(wanted) if isinstance(text, Unknown))
    creating = action.verb in ("create", "replace")
    actual = None if creating else action.actual
    if creating:
        wanted = wanted.with_defaults()
    elif action.id in run.graph.templated:  # the plan could only hope that these would not move
        wanted.check_changes(actual, changes_of(wanted, actual))

    for _ in run.attempts(UNCLEAR_DEADLINE):
        try:
            actual = actual or wanted.create(cloud)
            outputs = dict(actual.outputs or {})
            if creating:
                run.made.update(outputs.values(), [wanted.name] if wanted.markable else ())
            if changes := changes_of(wanted, actual):
                outputs |= wanted.reconcile(cloud, actual, changes) or {}
        except Unclear as error:
            unclear = error
            run.tell(f"{error}; looking before trying again")
            actual = _look(cloud, wanted, 0 if actual else error.patience, creating) or actual
        else:
            run.record(wanted, outputs)
            run.unsettled.pop(action.id, None)
            return
    raise ReconError(*unclear.problems)


def _look(cloud: Cloud, wanted: Task, patience: float, creating: bool) -> Task | None:
    """What is there now, allowing for a new thing to show late."""
    for _ in cloud.run.attempts(patience, longest_pause=1):
        if found := wanted.find(cloud.afresh(wanted)):
            if creating and wanted.markable and not (found.mark and found.mark.owner == cloud.owner):
                raise ReconError(f"{found.identity()} was made by someone else during this apply", remedy="Plan again.")
            return found
    return None
