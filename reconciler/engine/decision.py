"""The decision about one declared task: its lifecycle, and what to change."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from reconciler.engine.cloud import Cloud
from reconciler.engine.compare import Change, Changes
from reconciler.engine.failures import Denied, NeedsReplacement
from reconciler.engine.graph import located
from reconciler.engine.markers import Binding, Immutable
from reconciler.engine.marks import DIRECT, Mark, marked_id
from reconciler.engine.model import plain
from reconciler.engine.ownership import Ownership, identify
from reconciler.engine.plan import Action, Verb
from reconciler.engine.references import Reference, map_texts, parse, texts
from reconciler.engine.run import Run
from reconciler.engine.secrets import HIDDEN, redact
from reconciler.engine.task import Task
from reconciler.errors import Problem, ReconError, dotted, raise_any


def changes_of(wanted: Task, actual: Task | None) -> dict[str, Change]:
    changes = wanted.diff(actual)
    if actual and wanted.mark and wanted.mark != actual.mark:
        changes["mark"] = Change("mark", _shown_mark(actual.mark), _shown_mark(wanted.mark))
    return changes


def _shown_mark(mark: Mark | None) -> dict[str, object] | None:
    return mark and {"owner": mark.owner, "task": mark.task_id, "target": mark.target, "protect": mark.protect}


class Decider:
    def __init__(self, run: Run) -> None:
        self.run, self.graph, self.options = run, run.graph, run.options
        self.replacing = set(map(self.graph.full_id, self.options.replace))
        self.actions: dict[str, Action] = {}
        self.ownership = Ownership(run)
        for task in map(self.graph.tasks.__getitem__, sorted(self.replacing)):
            if not task.is_wanted or (run.focus is not None and task not in run.focus):
                remedy = "It must be present, have a lifecycle that writes, and be within --only."
                raise ReconError(located(task, Problem("cannot be replaced in this run", remedy)))

    def decide(self, task: Task) -> None:
        cloud = self.run.cloud(task)
        try:
            action = self._decide(task, cloud)
        except Denied as error:
            if task.lifecycle not in ("WarnIfInsufficientAccess", "Ignore"):
                raise
            self.run.warn(f"was not checked: {error.problems[0].message}")
            action = Action(task.task_id, "keep", cloud.region, self.run.resolved(task))
            self.run.record(action.subject, action.subject.predict(cloud))
            with suppress(Denied):  # what can be listed but not read in full is declared all the same: no leftover
                if listed := cloud.match(action.subject):
                    self.ownership.claimed.add(identify(cloud, listed))
                    self.run.record(action.subject, listed.outputs or {})
        self.actions[task.task_id] = action
        if action.actual:
            self.ownership.declaring[identify(cloud, action.actual)] = action

    def _decide(self, task: Task, cloud: Cloud) -> Action:
        wanted = self.run.resolved(task)
        # An upstream update rarely moves the outputs that identify this task, so look with today's.
        hoped = (
            self.run.resolved(task, hopeful=True)
            if self.run.unsettled.keys() & self.graph.needs[task.task_id]
            else wanted
        )
        actual = hoped.find(cloud)
        if actual:
            actual = actual.steered_by(task)
            self.run.record(actual, actual.outputs or {})
            self.ownership.claimed.update(identify(cloud, task, each) for each in wanted.claims(actual))
        kept = Action(task.task_id, "keep", cloud.region, wanted, actual)
        if self.options.observe:
            return kept
        if not task.writes:
            if not self.options.destroy:
                self._check_shared(hoped, actual, cloud)
            return kept
        if self.options.destroy or task.state == "absent":
            return self._removal(kept, cloud)

        unreadable = dict.fromkeys(self._with_unreadable_secrets(task, actual))
        wanted, hoped = wanted.replaced(**unreadable), hoped.replaced(**unreadable)
        mark = self.ownership.mark_of(cloud, actual) if actual else None
        self.ownership.check_owner(mark)
        if task.markable:
            protect = bool(mark and mark.protect) if task.protect is None else task.protect
            target = mark.target if mark and not self.options.adopt else DIRECT
            ours = wanted.mark_as(Mark(cloud.owner, marked_id(task.task_id), target, protect))
            wanted, hoped = wanted.replaced(mark=ours), hoped.replaced(mark=ours)
        return self._write(wanted, hoped, actual and self._after_replacements(task, actual), mark, cloud)

    def _after_replacements(self, task: Task, actual: Task) -> Task:
        """Deleting a thing cuts the ties to it, even if its successor has the same name."""
        needs = self.graph.needs[task.task_id] if self.replacing else ()
        replaced = [self.actions[task_id] for task_id in needs if self.actions[task_id].verb == "replace"]
        for field, _ in task.set_fields() if replaced else ():
            live = getattr(actual, field.name)
            if Binding in field.flags:
                arns = [(action.actual.outputs or {}).get("arn") for action in replaced if action.actual]
                live = None if any(text in arns for _, text in texts(live)) else live
            elif field.link and not field.link.parent and Immutable not in field.flags:
                of_kind = (action.id for action in replaced if isinstance(action.subject, field.link.kind))
                cut = [self.run.values[task_id].get(field.link.attribute) for task_id in of_kind]
                if isinstance(live, list):
                    live = [item for item in live if item not in cut]
                elif live in cut:
                    live = None
            actual = actual.replaced(**{field.name: live})
        return actual

    def _write(self, wanted: Task, hoped: Task, actual: Task | None, mark: Mark | None, cloud: Cloud) -> Action:
        task_id = wanted.task_id
        changes = changes_of(wanted, actual)
        if actual and not mark and changes:
            self.ownership.require_adoption(actual)
        verb: Verb = "update" if actual else "create"
        reasons: list[str] = []
        try:
            hoped.check_changes(actual, changes if hoped is wanted else changes_of(hoped, actual))
        except NeedsReplacement as error:
            if not (error.harmless or task_id in self.replacing or self._parent_is_replaced(wanted)):
                remedy = f"Undo the change, or pass --replace {task_id} to delete it and create it anew."
                raise ReconError(*(each._replace(remedy=each.remedy or remedy) for each in error.problems)) from None
            verb, reasons = "replace", [str(problem._replace(remedy="")) for problem in error.problems]
        if actual and ((task_id in self.replacing and not wanted.replaces_within) or self._parent_is_replaced(wanted)):
            verb = "replace"

        if verb != "update":
            changes = changes if actual else changes_of(wanted.with_defaults(), None)
            self.run.values.pop(task_id, None)
            self.run.record(wanted, wanted.predict(cloud))
        elif all(change.unsure for change in changes.values()):
            verb = "recheck" if changes else "keep"
        elif "mark" in changes and not (mark and wanted.mark and mark.target == wanted.mark.target):
            verb = "adopt"
        if verb != "keep" and not wanted.should_create(actual, changes):
            verb, changes = "keep", {}
        if actual and verb in ("update", "adopt") and changes.keys() - {"mark", "tags"}:
            self._unsettle(wanted, changes)
        if verb == "recheck" and mark and mark.target != DIRECT:
            verb = "keep"
        if verb != "keep":
            self._check_outside(wanted, cloud)
            self.ownership.refuse_foreign_target(
                wanted, mark if actual else self.ownership.inherited_mark(cloud, wanted)
            )
        self.ownership.refusals += [
            located(wanted, each) for each in wanted.refusals(None if verb == "replace" else actual)
        ]
        notes = (*reasons, *wanted.notes(cloud, actual, changes))
        shown = tuple(self._shown(task_id, change) for change in changes.values() if not change.unsure)
        if "mark" in changes and len(shown) > 1:  # a mark that only follows the tags is not worth a line
            shown = tuple(change for change in shown if change.field != "mark" or change.before != change.after)
        widens = tuple(map(redact, dict.fromkeys(wanted.widens(actual, changes)))) if changes else ()
        if widens and any(change.after == HIDDEN for change in shown):  # they might quote an earlier secret
            widens = ("perhaps, but a field that changes holds a secret, so it is not shown how",)
        return Action(task_id, verb, cloud.region, wanted, actual, shown, tuple(map(redact, notes)), widens)

    def _unsettle(self, wanted: Task, changes: Changes) -> None:
        values = self.run.values[wanted.task_id]
        moving = {name for name in values if name in changes or ((out := wanted.output(name)) and out.volatile)}
        if moving:
            self.run.unsettled[wanted.task_id] = moving

    def _removal(self, kept: Action, cloud: Cloud) -> Action:
        if not kept.actual:
            return kept
        mark = self.ownership.mark_of(cloud, kept.actual) or self.ownership.rivals_mark(cloud, kept.actual)
        if not self.options.destroy:
            self.ownership.check_owner(mark)
            if not mark:
                self.ownership.require_adoption(kept.actual)
        elif mark.owner != cloud.owner if mark else not (self.options.adopt and not kept.actual.markable):
            whose = f"belongs to the deployment {mark.owner!r}" if mark else "carries no mark"
            remedy = "" if mark or kept.actual.markable else "Its parent is not ours. Pass --adopt to delete it too."
            self.run.warn(f"is left alone: it {whose}", remedy)
            return kept
        self.ownership.refuse_foreign_target(kept.subject, mark)
        return Action(kept.id, "delete", kept.region, kept.wanted, kept.actual)

    def _parent_is_replaced(self, task: Task) -> bool:
        field = None if task.markable else task.parent_field()
        parent = field and self.graph.linked(getattr(self.graph.tasks[task.task_id], field.name), Task)
        return bool(parent and self.actions[parent.task_id].verb == "replace")

    # Checks

    def _check_shared(self, wanted: Task, actual: Task | None, cloud: Cloud) -> None:
        if wanted.lifecycle == "Ignore":
            if not actual:
                self.run.record(wanted, wanted.predict(cloud))
            return
        if not actual:
            raise ReconError(f"does not exist, and the lifecycle {wanted.lifecycle} never creates it")
        shown = [self._shown(wanted.task_id, change) for change in wanted.diff(actual).values() if not change.unsure]
        problems = [Problem(f"is {change.before!r}, not {change.after!r}", path=(change.field,)) for change in shown]
        if wanted.lifecycle == "ExistsAndValidates":
            raise_any(problems)
        self.run.warnings += (located(wanted, problem) for problem in problems)

    def _check_outside(self, wanted: Task, cloud: Cloud) -> None:
        """What a task leans on must exist before the first write, not fail the tenth."""
        problems = []
        for path, link, text in self.graph.outside.get(wanted.task_id, ()):
            if self._is_declared(wanted, text):
                continue
            try:
                if not link.kind.exists_outside(cloud, text):
                    problems.append(Problem(f"{text} does not exist here", link.kind.provider.where_to_look, path))
            except Denied:
                continue  # using a thing does not take the right to list it
        raise_any(problems)
        for task_id in self.graph.needs[wanted.task_id]:
            needed = self.actions[task_id]
            if needed.verb == "keep" and not needed.actual:
                self._check_unmade(wanted, needed)

    def _with_unreadable_secrets(self, task: Task, actual: Task | None) -> Iterator[str]:
        """The fields that take a secret which was given out once, in an earlier apply. They are left as they are."""
        for field in {str(path[0]) for path in self.graph.secret_paths.get(task.task_id, ())}:
            parts = (part for _, text in texts(getattr(task, field)) for part in parse(text))
            for source, attribute in (part for part in parts if isinstance(part, Reference)):
                giver = self.actions.get(source)
                if not (giver and giver.actual) or giver.deletes or attribute in self.run.values[source]:
                    continue
                if not ((output := giver.subject.output(attribute)) and output.sensitive):
                    continue
                cause = f"the {attribute} of {source} cannot be read again"
                if not actual or task.task_id in self.replacing:
                    raise ReconError(Problem(cause, f"Pass --replace {source} to make a new one.", (field,)))
                self.run.warn(f"{field} is neither compared nor written: {cause}")
                yield field

    def _is_declared(self, wanted: Task, text: str) -> bool:
        needed = (self.graph.tasks[task_id] for task_id in self.graph.needs[wanted.task_id])
        return not set(wanted.provider.mentions(text)).isdisjoint(alias for task in needed for alias in task.aliases())

    def _check_unmade(self, wanted: Task, needed: Action) -> None:
        if f" {needed.id}." in str(plain(wanted)):
            raise ReconError(f"needs a value of {needed.id}, which was not found and is not to be created")

    def _shown(self, task_id: str, change: Change) -> Change:
        if _overlaps(change.field, map(dotted, self.graph.secret_paths.get(task_id, ()))):
            return Change(change.field, None if change.before is None else HIDDEN, HIDDEN, change.immutable)
        before, after = (map_texts(plain(value), redact) for value in (change.before, change.after))
        return change._replace(before=before, after=after)


def _overlaps(field: str, paths: Iterable[str]) -> bool:
    def within(inner: str, outer: str) -> bool:
        return inner == outer or inner.startswith((f"{outer}.", f"{outer}["))

    return any(within(field, path) or within(path, field) for path in paths)
