"""The results as Markdown. `results[row][tool]` lists a Cost, or a reason for failing, for each repeat."""

from dataclasses import astuple
from math import inf
from statistics import median

from benchmark.trial import Cost

UNITS = {
    "wall": lambda seconds: f"{seconds:.2f} s",
    "cpu": lambda seconds: f"{seconds:.2f} s",
    "memory": lambda size: f"{size / 1e6:,.0f} MB",
    "calls": lambda count: f"{count:,.0f}",
}


def failures(results):
    return [
        f"{row}, {tool}: {reason}"
        for row, tools in results.items()
        for tool, runs in tools.items()
        for reason in dict.fromkeys(run for run in runs if not isinstance(run, Cost))
    ]


def markdown(results):
    lines = [["row", "faster peer", "wall time", "CPU", "peak memory", "API calls"], ["---"] * 6]
    lines += [_line(row, tools) for row, tools in results.items()]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _median(runs):
    """None if any repeat failed."""
    if all(isinstance(run, Cost) for run in runs):
        return Cost(*map(median, zip(*map(astuple, runs), strict=True)))
    return None


def _line(row, tools):
    costs = {tool: _median(runs) for tool, runs in tools.items()}
    peers = sorted(
        (tool for tool in costs if tool != "recon"), key=lambda tool: costs[tool].wall if costs[tool] else inf
    )
    shown = [costs[tool] for tool in ["recon", *peers[:1]] if tool in costs]
    return [row, peers[0] if peers else "", *(_cell(shown, measure) for measure in UNITS)]


def _cell(costs, measure):
    values = [cost and getattr(cost, measure) for cost in costs]
    text = " / ".join("failed" if value is None else UNITS[measure](value) for value in values)
    return f"{text} (**{values[1] / values[0]:.1f}x**)" if len(values) == 2 and all(values) else text
