"""Carries out a plan, under the deployment's lease."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from reconciler.engine.compare import as_json
from reconciler.engine.failures import Stopped
from reconciler.engine.graph import located
from reconciler.engine.marks import digest
from reconciler.engine.model import plain
from reconciler.engine.ordering import Step, order_steps
from reconciler.engine.plan import Action, ApplyError, Plan, Result
from reconciler.engine.planner import make_plan
from reconciler.engine.references import SECRETS, Reference, map_texts, resolve
from reconciler.engine.run import Event, Run, current_task
from reconciler.engine.scheduler import run_graph
from reconciler.engine.secrets import HIDDEN, redact, redacted
from reconciler.engine.steps import carry_out
from reconciler.errors import Problem, ReconError, raise_any


def apply(
    plan: Plan,
    lock_timeout: float | None,
    listener: Callable[[Event], None] | None,
    on_new_plan: Callable[[Plan], None] | None = None,
) -> Result:
    """If the world has moved since `plan`, tell `on_new_plan` and apply the new one; without it, refuse."""
    run = plan.run
    run.listener = listener
    raise_any(plan.refusals)
    if not plan.work:
        for provider in run.providers.values() if lock_timeout is not None else ():
            provider.clear_abandoned_lease()
        return Result(outputs=output_values(run))
    with ExitStack() as leases:
        if lock_timeout is not None:
            for name in sorted({action.subject.provider.name for action in plan.work}):
                leases.enter_context(run.providers[name].lease(lock_timeout))
        confirmed = make_plan(run, sweep={type(action.subject) for action in plan.actions})
        if _shown(plan) != _shown(confirmed) and (
            moved := list(differences(fingerprints(plan), fingerprints(confirmed)))
        ):
            if not on_new_plan:
                raise ReconError(Problem("the plan is out of date, and nothing was changed", "Plan again."), *moved)
            on_new_plan(confirmed)
        raise_any(confirmed.refusals)
        return _execute(confirmed)


def _shown(plan: Plan) -> list[object]:
    """Two plans of one run that are equal in this have equal fingerprints, which are slower to make."""
    return [
        (each.id, each.verb, each.changes, each.actual and (each.actual.identity(), plain(each.actual)))
        for each in plan.work
    ]


def fingerprints(plan: Plan) -> dict[str, str]:
    """For each piece of work, its verb and a digest of its declaration and its changes. No secret goes into it."""
    prints = {}
    for action in plan.work:
        identity = str(action.actual.identity()) if action.actual else ""
        declared = plain(plan.run.graph.tasks[action.id]) if action.wanted else None
        changes = [(change.field, _in_order(change.before), _in_order(change.after)) for change in action.changes]
        changes.sort(key=lambda change: change[0])
        if action.verb == "delete" and action.actual and not action.actual.markable:
            # Its name alone could stand for other content by now. Even a digest would confirm a guess at a secret.
            content = None if plan.run.graph.secret_paths.get(action.id) else map_texts(plain(action.actual), redact)
            changes.append(("content", digest(as_json(_in_order(content)), 4), None))
        name = action.id if action.wanted else f"{action.id} ({identity})"
        prints[name] = f"{action.verb} {digest(as_json([action.region, identity, declared, changes]), 64)}"
    return prints


def _in_order(value: Any) -> Any:
    """Services return lists in any order."""
    if isinstance(value, dict):
        return {key: _in_order(item) for key, item in value.items()}
    return sorted(map(_in_order, value), key=str) if isinstance(value, list) else value


def differences(reviewed: dict[str, str], now: dict[str, str]) -> Iterator[Problem]:
    for name in sorted(reviewed.keys() | now.keys()):
        if reviewed.get(name) != now.get(name):
            before, after = (side.get(name, "keep").split()[0] for side in (reviewed, now))
            moved = f"was to {before}, and is now to {after}" if before != after else f"the {after} is not the same"
            yield Problem(moved, task=name)


def output_values(run: Run, show_secrets: bool = False) -> dict[str, Any]:
    """The deployment's outputs. What does not exist yet stays a reference, as `Unknown` text."""

    def value_of(reference: Reference) -> str | None:
        task = run.graph.tasks.get(reference.source)
        output = task and task.output(reference.attribute)
        if not show_secrets and (reference.source == SECRETS or (output and output.sensitive)):
            return HIDDEN
        value: str = run.resolve(str(reference), hopeful=True)
        return value if type(value) is str else None

    outputs: dict[str, Any] = map_texts(run.graph.outputs, lambda text: resolve(text, value_of))
    return outputs


def _execute(plan: Plan) -> Result:
    run = plan.run
    run.warnings = []

    def action_of(step: Step) -> Action | None:
        phase, action = step
        return (
            action if isinstance(action, Action) and (action.deletes if phase == "delete" else action.writes) else None
        )

    def work(step: Step) -> None:
        if action := action_of(step):
            current_task.set(action.id)
            if step[0] == "confirm":
                action.subject.confirm(run.cloud(action.subject), run.values.get(action.id, {}))
            else:
                carry_out(run, action, deleting=step[0] == "delete")

    def lane(step: Step) -> str:
        return action.subject.service if (action := action_of(step)) else ""

    outcome = run_graph(order_steps(plan), work, lane, run.interrupt)
    finished = set(outcome.done)
    errors = {action: error for step, error in outcome.failed.items() if (action := action_of(step))}
    failed = {action: error for action, error in errors.items() if not isinstance(error, Stopped)}
    done = dict.fromkeys(a for a in plan.work if ("write" if a.writes else "delete", a) in finished and a not in errors)
    skipped = tuple(action for action in plan.work if action not in done and action not in failed)
    result = Result(tuple(done), tuple(failed), skipped, tuple(run.warnings), output_values(run))
    problems = [
        located(action.subject, redacted(each)) for action, error in failed.items() for each in _problems(error)
    ]
    if run.stop_reason and skipped:
        problems.append(Problem(f"stopped early: {run.stop_reason}", "Run again to finish."))
    if problems:
        raise ApplyError(result, *problems)
    return result


def _problems(error: BaseException) -> tuple[Problem, ...]:
    return error.problems if isinstance(error, ReconError) else (Problem(f"unexpected {error!r}"),)
