"""A plan as lines of text, each with the colour that a terminal may give it."""

from collections.abc import Iterator, Mapping
from difflib import unified_diff
from typing import Any

from reconciler.engine.compare import Change, as_json
from reconciler.engine.plan import Action, Plan, Result

Line = tuple[str, str | None]

SIGNS = {
    "create": "+",
    "update": "~",
    "adopt": "~",
    "replace": "±",
    "delete": "-",
    "leftover": "?",
    "recheck": "=",
    "keep": "=",
}
COLOURS = {"+": "green", "~": "yellow", "±": "magenta", "-": "red", "?": "cyan", "!": "red"}
LEFTOVER = "owned, but not declared; --prune deletes it"


def plan_lines(plan: Plan) -> Iterator[Line]:
    for action in shown_actions(plan):
        sign = SIGNS[action.verb]
        yield f"{sign} {action.verb} {action.id}{heading_detail(plan, action)}", COLOURS.get(sign)
        for line in detail_lines(action):
            yield f"    {line}", COLOURS.get(line.lstrip()[:1])
        yield "", None
    yield summary(plan), None


def shown_actions(plan: Plan) -> list[Action]:
    return [action for action in plan.actions if action.verb != "keep" or action.notes]


def heading_detail(plan: Plan, action: Action) -> str:
    details = []
    if action.actual and action.verb != "keep" and (live_id := (action.actual.outputs or {}).get("id")):
        details.append(live_id)
    if action.region != plan.run.providers[action.subject.provider.name].regions()[0]:
        details.append(f"in {action.region}")
    if action.verb == "leftover":
        details.append(LEFTOVER)
    return f" ({', '.join(details)})" if details else ""


def detail_lines(action: Action) -> Iterator[str]:
    for change in sorted(action.changes, key=lambda change: change.field in ("tags", "mark")):
        if action.verb == "create" and change.field == "name":
            continue
        first, *rest = change_lines(change, new=action.verb == "create")
        yield first + (" (needs replacement)" if change.immutable else "")
        yield from (f"  {line}" for line in rest)
    yield from (f"note: {_one_line(note)}" for note in action.notes)
    yield from (f"! widens access: {_one_line(what)}" for what in action.widens)


def _one_line(text: str) -> str:
    """A line break in a policy or a name would let its text pass for a line of the plan."""
    return text.replace("\n", "\\n")


def change_lines(change: Change, new: bool = False) -> list[str]:
    """The field, and then any lines that it takes to show how it changes. No line holds a line break."""
    before, after, field = change.before, change.after, _shown(change.field)
    if change.lines:
        lines = list(change.lines(before, after))
    elif isinstance(after, Mapping | list) and not before and len(as_json(after)) < 80:
        lines = []
    elif isinstance(after, Mapping) and isinstance(before or {}, Mapping):
        lines = list(_mapping_lines(before or {}, after))
    elif isinstance(after, list) and isinstance(before or [], list):
        old, now = [_shown(item) for item in before or ()], [_shown(item) for item in after]
        lines = [f"- {item}" for item in old if item not in now] + [f"+ {item}" for item in now if item not in old]
    elif isinstance(after, str) and isinstance(before or "", str) and "\n" in after + (before or ""):
        lines = _text_lines(before or "", after)
    else:
        lines = []
    if lines:
        return [f"{field}:", *map(_one_line, lines)]
    return [f"{field}: {_shown(after)}" if new else f"{field}: {_shown(before)} -> {_shown(after)}"]


def _mapping_lines(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for key in {**before, **after}:
        if before.get(key) != after.get(key):
            yield from (
                f"{sign} {key}: {_shown(side[key])}" for sign, side in (("-", before), ("+", after)) if key in side
            )


def _text_lines(before: str, after: str, most: int = 60) -> list[str]:
    hunks = list(unified_diff(before.splitlines(), after.splitlines(), n=1, lineterm=""))[3:]
    lines = ["  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in hunks]
    # All of a change is shown. Of something new, which the manifest shows whole, the start is enough.
    return lines if before or len(lines) <= most else [*lines[:most], f"  ... and {len(lines) - most} more lines"]


def _shown(value: Any) -> str:
    if value is None:
        return "(unset)"
    return (
        value if isinstance(value, str) and value and value.isprintable() and value == value.strip() else as_json(value)
    )


def summary(plan: Plan) -> str:
    counts = plan.counts()
    parts = [f"{counts[verb]} to {verb}" for verb in ("create", "update", "adopt", "replace", "delete") if counts[verb]]
    parts += [f"{counts['leftover']} left over"] if counts["leftover"] else []
    unchanged = counts["keep"] + counts["recheck"]
    if not parts:
        return "Nothing to delete." if plan.run.options.destroy else f"No changes. {unchanged} up to date."
    widening = sum(bool(action.widens) for action in plan.actions)
    parts += [f"{unchanged} unchanged"] if unchanged else []
    return f"Plan: {', '.join(parts)}." + (f" Access widens in {widening}." if widening else "")


def result_lines(result: Result) -> Iterator[Line]:
    yield from ((f"failed: {action.id}", "red") for action in result.failed)
    yield from ((f"skipped: {action.id}", "yellow") for action in result.skipped)
    counts = f"{len(result.done)} done, {len(result.failed)} failed, {len(result.skipped)} skipped."
    yield (f"Apply incomplete: {counts}", "red") if result.failed or result.skipped else (f"Applied: {counts}", "green")


def output_lines(outputs: Mapping[str, Any]) -> Iterator[Line]:
    return ((f"{name} = {_shown(value)}", None) for name, value in outputs.items())
