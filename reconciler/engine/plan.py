"""The plan: one immutable value, which the views show and the apply carries out."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, Literal, NamedTuple

import attrs

from reconciler.engine.compare import Change
from reconciler.engine.run import Event, Run
from reconciler.engine.task import Task
from reconciler.errors import Problem, ReconError

Verb = Literal["create", "update", "adopt", "replace", "delete", "leftover", "recheck", "keep"]


@attrs.frozen(eq=False)
class Action:
    """What the plan does about one thing. A `leftover` is owned but not declared, and stays without --prune.

    `changes`, `notes` and `widens` are for showing: no secret is in them.
    """

    id: str
    verb: Verb
    region: str | None
    wanted: Task | None = attrs.field(default=None, repr=False)
    actual: Task | None = attrs.field(default=None, repr=False)
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    widens: tuple[str, ...] = ()

    @property
    def subject(self) -> Task:
        subject = self.wanted or self.actual
        assert subject is not None
        return subject

    @property
    def deletes(self) -> bool:
        return self.verb in ("delete", "replace")

    @property
    def writes(self) -> bool:
        return self.verb in ("create", "update", "adopt", "replace", "recheck")


class Result(NamedTuple):
    """What an apply did. Skipped actions waited on one that failed, or on a run that stopped."""

    done: tuple[Action, ...] = ()
    failed: tuple[Action, ...] = ()
    skipped: tuple[Action, ...] = ()
    warnings: tuple[Problem, ...] = ()
    outputs: Mapping[str, Any] = {}


class ApplyError(ReconError):
    def __init__(self, result: Result, *problems: Problem | str) -> None:
        super().__init__(*problems)
        self.result = result


@attrs.frozen(eq=False)
class Plan:
    deployment: str
    actions: tuple[Action, ...]
    """One for every task and leftover, those that are kept as they are included."""
    warnings: tuple[Problem, ...]
    refusals: tuple[Problem, ...]
    """Why this plan can be read but not applied."""
    run: Run = attrs.field(repr=False)

    @property
    def changes(self) -> list[Action]:
        """What differs: empty when the world matches the deployment."""
        return [action for action in self.actions if action.verb not in ("keep", "recheck")]

    @property
    def work(self) -> list[Action]:
        """What an apply would carry out."""
        return [action for action in self.actions if action.writes or action.deletes]

    def counts(self) -> Counter[str]:
        return Counter(action.verb for action in self.actions)

    def apply(
        self, *, lock: bool = True, lock_timeout: float = 120, on_event: Callable[[Event], None] | None = None
    ) -> Result:
        """Carry out exactly this plan, or raise ReconError if the world has moved since it was made."""
        from reconciler.engine.apply import apply

        self.run.options = self.run.options._replace(wait=True)
        with closing(self.run):
            return apply(self, lock_timeout if lock else None, on_event)
