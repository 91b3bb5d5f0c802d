"""A plan and its result as JSON data. docs/review.md describes the format."""

from typing import Any

from reconciler.engine.plan import Action, Plan, Result
from reconciler.errors import Problem, dotted
from reconciler.views.text import shown_actions

FORMAT_VERSION = 1


def plan_data(plan: Plan) -> dict[str, Any]:
    counts = plan.counts()
    return {
        "format_version": FORMAT_VERSION,
        "deployment": plan.deployment,
        "changes": [_action(action) for action in plan.changes],
        "notes": {action.id: action.notes for action in shown_actions(plan) if action.verb in ("keep", "recheck")},
        "summary": {verb: counts[verb] for verb in ("create", "update", "adopt", "replace", "delete", "leftover")}
        | {"unchanged": counts["keep"] + counts["recheck"]},
        "warnings": list(map(problem_data, plan.warnings)),
        "refusals": list(map(problem_data, plan.refusals)),
    }


def result_data(result: Result) -> dict[str, Any]:
    groups = {"done": result.done, "failed": result.failed, "skipped": result.skipped}
    return {name: [action.id for action in group] for name, group in groups.items()} | {"outputs": result.outputs}


def problem_data(problem: Problem) -> dict[str, Any]:
    data = {**problem._asdict(), "path": dotted(problem.path)}
    return {key: value for key, value in data.items() if value}


def _action(action: Action) -> dict[str, Any]:
    return {
        "id": action.id,
        "kind": type(action.subject).__name__,
        "action": action.verb,
        "region": action.region,
        "fields": [
            {"field": change.field, "before": change.before, "after": change.after, "immutable": change.immutable}
            for change in action.changes
        ],
        "notes": action.notes,
        "widens": action.widens,
    }
