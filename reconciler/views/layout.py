"""Where a graph's nodes go, in columns from left to right."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from graphlib import TopologicalSorter
from statistics import fmean

Needs = Mapping[str, Collection[str]]
_SWEEPS = 13


def _in_order(needs: Needs) -> list[str]:
    return list(TopologicalSorter({node: sorted(needs[node]) for node in sorted(needs)}).static_order())


def direct_needs(needs: Needs) -> dict[str, list[str]]:
    """The transitive reduction. Bit sets keep it quick where networkx's is quadratic, as on a long chain."""
    order = _in_order(needs)
    position = {node: index for index, node in enumerate(order)}
    ancestors: dict[str, int] = {}
    direct = {}
    for node in order:
        implied = 0
        for needed in needs[node]:
            implied |= ancestors[needed]
        direct[node] = sorted(needed for needed in needs[node] if not implied >> position[needed] & 1)
        ancestors[node] = implied | sum(1 << position[needed] for needed in direct[node])
    return direct


def columns(needs: Needs) -> dict[str, tuple[int, float]]:
    """Each node's column and row. A node stands right of all that it needs, and near its neighbours."""
    order = _in_order(needs)
    dependents = defaultdict(list)
    column: dict[str, int] = {}
    for node in order:
        column[node] = max((column[needed] + 1 for needed in needs[node]), default=0)
        for needed in needs[node]:
            dependents[needed].append(node)
    for node in reversed(order):  # what needs nothing stands just before its first use
        if not needs[node] and dependents[node]:
            column[node] = min(column[each] for each in dependents[node]) - 1

    members = defaultdict(list)
    for node in sorted(needs):
        members[column[node]].append(node)
    row = {node: float(index) for nodes in members.values() for index, node in enumerate(nodes)}
    for sweep in range(_SWEEPS):
        for number in sorted(members, reverse=bool(sweep % 2)):
            neighbours = {node: [*needs[node], *dependents[node]] for node in members[number]}
            row |= _spread(
                {node: fmean(row[each] for each in near) if near else row[node] for node, near in neighbours.items()}
            )
    top = min(row.values(), default=0)
    return {node: (column[node], round(row[node] - top, 2)) for node in needs}


def _spread(wishes: Mapping[str, float]) -> dict[str, float]:
    """Rows at least one apart, as near to the wished ones as can be: crowded runs merge, and centre on their mean."""
    nodes = sorted(wishes, key=lambda node: (round(wishes[node], 1), node))
    runs: list[tuple[float, int]] = []
    for index, node in enumerate(nodes):
        total, count = wishes[node] - index, 1
        while runs and runs[-1][0] / runs[-1][1] > total / count:
            earlier_total, earlier_count = runs.pop()
            total, count = total + earlier_total, count + earlier_count
        runs.append((total, count))
    offsets = (total / count for total, count in runs for _ in range(count))
    return {node: offset + index for index, (node, offset) in enumerate(zip(nodes, offsets, strict=True))}
