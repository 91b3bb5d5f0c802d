"""A plan for a pull request comment. Users' text stands only inside code, where Markdown and HTML leave it alone."""

import re

from reconciler.engine.plan import Action, Plan, Result
from reconciler.views.text import LEFTOVER, detail_lines, result_lines, shown_actions, summary

MOST_CHARACTERS = 60_000  # GitHub refuses a comment of over 65,536


def plan_markdown(plan: Plan) -> str:
    actions = shown_actions(plan)
    notices = {
        "Cannot be applied": [code(str(problem)) for problem in plan.refusals],
        "Warnings": [code(str(problem)) for problem in plan.warnings],
        "Deletes": [f"{code(action.id)} ({action.verb})" for action in actions if action.deletes],
        "Widens access": [f"{code(action.id)}: {code(what)}" for action in actions for what in action.widens],
    }
    parts = [f"### recon plan for {code(plan.deployment)}", f"**{summary(plan)}**"]
    for title, items in notices.items():
        if items:
            parts += f"#### {title}", "\n".join(_within([f"- {item}" for item in items], MOST_CHARACTERS // 8))
    if actions:
        room = MOST_CHARACTERS - sum(map(len, parts))
        parts += "#### Changes", *_within(list(map(_action, actions)), room)
    return "\n\n".join(parts)


def result_markdown(result: Result) -> str:
    return "\n" + fenced([text for text, _ in result_lines(result)], "text")


def _action(action: Action) -> str:
    heading = f"**{action.verb}** {code(action.id)}" + (f": {LEFTOVER}" if action.verb == "leftover" else "")
    # A diff block colours a line by its first character.
    lines = [re.sub(r"^( +)([-+]) ", r"\2\1 ", line) if line[0] == " " else line for line in detail_lines(action)]
    return f"{heading}\n{fenced(lines, 'diff')}" if lines else heading


def _within(parts: list[str], room: int) -> list[str]:
    for count, part in enumerate(parts):
        if (room := room - len(part) - 2) < 0:
            return [*parts[:count], f"- … and {len(parts) - count} more, which `recon diff` shows."]
    return parts


def code(text: str) -> str:
    ticks = _ticks(text, 1)
    padding = " " * (len(ticks) > 1)
    return ticks + padding + " ".join(text.split()) + padding + ticks


def fenced(lines: list[str], language: str) -> str:
    text = "\n".join(lines)
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max(fewest, *(len(run) + 1 for run in re.findall("`*", text)))
