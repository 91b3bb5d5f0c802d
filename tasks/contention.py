"""Ports, target groups and fixed addresses have one holder at a time, so they are given up before they are taken."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Self

from reconciler.engine import Action, Problem, model
from reconciler.engine.graph import find_cycle
from reconciler.targets.aws import AwsCloud
from reconciler.tasks.aws import AwsTask


@model
class Contending(AwsTask):
    def contested(self, other: Self) -> str:
        """What AWS would not let both have at once, if anything."""
        raise NotImplementedError

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Any]) -> Iterator[Problem]:
        yield from super().review(cloud, actions)
        fates = {action.actual.identity(): action for action in actions if action.actual}
        waits: dict[str, set[str]] = defaultdict(set)
        for action in (action for action in actions if action.writes):
            for live in filter(action.subject.contested, cloud.all(cls)):
                fate, what = fates.get(live.identity()), action.subject.contested(live)
                if fate is action or (fate and fate.deletes):
                    continue
                if fate and not action.subject.contested(fate.subject):
                    waits[action.id].add(fate.id)
                elif live.mark and live.mark.owner == cloud.owner:
                    remedy = "If that is no longer declared, pass --prune to delete it first."
                    yield Problem(f"{what} is held by {live.mark.task_id}", remedy, task=action.id)
                else:
                    yield Problem(f"{what} is held by {live.identity()}, which is not ours", task=action.id)
        if cycle := find_cycle(waits):
            remedy = "Move one of them out of the way in an apply of its own."
            yield Problem(f"cannot trade places with {cycle[1]}", remedy, task=cycle[0])

    @classmethod
    def sequence(cls, actions: Sequence[Any]) -> Iterator[tuple[Action, Action]]:
        for taker in (action for action in actions if action.writes):
            holders = (action for action in actions if action.actual and action is not taker)
            yield from ((holder, taker) for holder in holders if taker.subject.contested(holder.actual))
