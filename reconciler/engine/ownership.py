"""Whose a live thing is, and what that allows."""

from collections.abc import Hashable

from reconciler.engine.cloud import Cloud
from reconciler.engine.graph import located
from reconciler.engine.marks import DIRECT, Mark
from reconciler.engine.plan import Action
from reconciler.engine.run import Run
from reconciler.engine.task import Task
from reconciler.errors import Problem, ReconError

Identity = tuple[type[Task], str | None, Hashable]


def identify(cloud: Cloud, thing: Task, identity: Hashable = None) -> Identity:
    return type(thing), cloud.region if thing.regional else None, thing.identity() if identity is None else identity


class Ownership:
    """Also records which live things the declared tasks account for, as the plan finds them."""

    def __init__(self, run: Run) -> None:
        self.graph, self.options = run.graph, run.options
        self.claimed: set[Identity] = set()
        self.declaring: dict[Identity, Action] = {}
        self.refusals: list[Problem] = []

    def mark_of(self, cloud: Cloud, thing: Task) -> Mark | None:
        if not thing.markable:
            # Where only the direct target can mark a kind, that mark counts under a parent that is not ours.
            return self.inherited_mark(cloud, thing) or thing.mark
        mark = thing.mark
        # A stack's mark spreads to its resources, which are still not ours to manage one by one.
        spread = mark and mark.owner == cloud.owner and mark.kind not in ("", type(thing).__name__)
        return None if spread else mark

    def inherited_mark(self, cloud: Cloud, child: Task) -> Mark | None:
        parent = None if child.markable else cloud.parent_of(child)
        if parent is None:
            return None
        declared = self.declaring.get(identify(cloud, parent))
        if declared and not declared.subject.writes:
            return None
        if declared and declared.verb == "delete" and self.options.adopt:
            return Mark(cloud.owner)
        mark = (declared and declared.subject.mark) or self.mark_of(cloud, (declared and declared.actual) or parent)
        return mark._replace(protect=False) if mark and mark.owner == cloud.owner else None

    def rivals_mark(self, cloud: Cloud, child: Task) -> Mark | None:
        """Where the manifest takes another deployment's thing for its own, the children are no more ours than it is."""
        parent = None if child.markable else cloud.parent_of(child)
        declared = parent and self.declaring.get(identify(cloud, parent))
        return self.mark_of(cloud, parent) if parent and declared and declared.subject.writes else None

    def check_owner(self, mark: Mark | None) -> None:
        if mark and mark.owner != self.graph.spec.name:
            remedy = "Choose another name, or read it with `lifecycle: ExistsAndValidates`."
            raise ReconError(f"exists and belongs to the deployment {mark.owner!r}", remedy=remedy)

    def require_adoption(self, actual: Task) -> None:
        if reason := actual.built_in():
            raise ReconError(f"cannot be managed: {reason}", remedy="Read it with `lifecycle: ExistsAndValidates`.")
        if not self.options.adopt:
            cause = "carries no mark of ours" if actual.markable else "has a parent that is not ours"
            raise ReconError(f"exists already ({actual.identity()}) and {cause}", remedy="Pass --adopt to manage it.")

    def refuse_foreign_target(self, task: Task, mark: Mark | None) -> None:
        if mark and mark.target != DIRECT and not self.options.adopt:
            remedy = f"Make the change through {mark.target}, or pass --adopt to manage it directly from now on."
            self.refusals.append(located(task, Problem(f"was deployed with {mark.target}", remedy)))
