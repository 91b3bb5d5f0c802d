"""The DAG as Mermaid, DOT or one HTML page. An arrow leads from a task to one that needs it."""

import json
import re
from collections.abc import Mapping
from importlib.resources import files

from reconciler.engine.graph import Graph
from reconciler.engine.plan import Plan
from reconciler.views.layout import columns, direct_needs
from reconciler.views.text import detail_lines

FILLS = {
    "create": "#c6efce",
    "update": "#ffeb9c",
    "adopt": "#ffeb9c",
    "replace": "#e4c7f5",
    "delete": "#ffc7ce",
    "leftover": "#bde7f0",
}


class Drawing:
    """Edges that others imply are left out."""

    def __init__(self, graph: Graph, plan: Plan | None = None) -> None:
        self.title = graph.spec.name
        self.changes = {action.id: action for action in plan.changes} if plan else {}
        undeclared: Mapping[str, list[str]] = {task_id: [] for task_id in self.changes if task_id not in graph.tasks}
        self.needs = dict(sorted({**direct_needs(graph.needs), **undeclared}.items()))
        self.numbers = {task_id: number for number, task_id in enumerate(self.needs)}
        self.edges = [
            (self.numbers[each], self.numbers[task]) for task, needed in self.needs.items() for each in needed
        ]

    def _verb(self, task_id: str) -> str:
        return self.changes[task_id].verb if task_id in self.changes else ""

    def mermaid(self) -> str:
        lines = ["flowchart LR"]
        for task_id, number in self.numbers.items():
            label = re.sub(r"[^\w ./:@-]", lambda match: f"#{ord(match[0])};", task_id)
            lines.append(f'  n{number}["{label}"]' + (f":::{verb}" if (verb := self._verb(task_id)) else ""))
        lines += (f"  n{first} --> n{then}" for first, then in self.edges)
        verbs = sorted({action.verb for action in self.changes.values()})
        return "\n".join((*lines, *(f"  classDef {verb} fill:{FILLS[verb]},color:#000" for verb in verbs)))

    def dot(self) -> str:
        names = ['"' + re.sub(r'["\\]', r"\\\g<0>", task_id) + '"' for task_id in self.needs]
        lines = [
            f'digraph "{self.title}" {{',
            "  rankdir=LR",
            '  node [shape=box, style="rounded,filled", fillcolor=white]',
        ]
        for name, task_id in zip(names, self.needs, strict=True):
            lines.append(f"  {name}" + (f' [fillcolor="{FILLS[verb]}"]' if (verb := self._verb(task_id)) else ""))
        return "\n".join((*lines, *(f"  {names[first]} -> {names[then]}" for first, then in self.edges), "}"))

    def html(self) -> str:
        places = columns(self.needs)
        nodes = [
            {
                "id": task_id,
                "column": places[task_id][0],
                "row": places[task_id][1],
                "verb": self._verb(task_id),
                "details": list(detail_lines(self.changes[task_id])) if task_id in self.changes else [],
            }
            for task_id in self.needs
        ]
        data = json.dumps({"title": self.title, "nodes": nodes, "edges": self.edges, "fills": FILLS})
        page = files(__package__).joinpath("graph.html").read_text(encoding="utf-8")
        return page.replace("GRAPH_DATA", data.replace("<", "\\u003c"))
