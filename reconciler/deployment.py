"""The library's front door."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from reconciler.engine import Check, Graph, Model, Task, has_references, in_parallel, is_known, matches, model
from reconciler.engine.apply import apply, output_values
from reconciler.engine.linking import build_graph
from reconciler.engine.plan import Plan, Result
from reconciler.engine.planner import make_plan
from reconciler.engine.references import SECRETS, Reference
from reconciler.engine.registry import kind_named, target_named
from reconciler.engine.run import Event, Run
from reconciler.engine.spec import Options, Spec
from reconciler.engine.structure import from_mapping, structure
from reconciler.engine.task import REGION, Lifecycle, Origin
from reconciler.errors import Problem, ReconError, raise_any
from reconciler.files import remove, write_text
from reconciler.targets.aws import AwsProvider, AwsSettings
from reconciler.targets.consul import ConsulProvider, ConsulSettings

_IDENTIFIER = r"[A-Za-z_][\w-]{0,100}"
_WITHOUT_DEFAULT = {"lifecycle": "Use lifecycle_overrides, or set it on each task.", "state": "Set it on each task."}


def secret(name: str) -> str:
    """A reference to one of `Deployment.secrets`, for use inside any text."""
    return str(Reference(SECRETS, name))


def _boto3_session(session: object) -> object:
    if not (hasattr(session, "client") and hasattr(session, "get_credentials")):
        raise ValueError("must be a boto3.Session")
    return session


@model
class Deployment(Model):
    """Tasks under one name. Nothing here prints, exits or configures logging; every fault is a ReconError."""

    name: Annotated[
        str, matches(r"[A-Za-z0-9][\w.-]{0,63}", "1 to 64 letters, digits and _.-"), "Marks what the deployment owns."
    ]
    tasks: Annotated[Sequence[Task], "What should exist."] = ()
    region: Annotated[str | None, REGION, "The default AWS region. Unset: --region, or the usual AWS settings."] = None
    regions: Annotated[Sequence[str] | None, REGION, "Further regions in which to look for leftovers."] = None
    account: Annotated[str | None, matches(r"\d{12}", "12 digits"), "Refuse to run against any other AWS account."] = (
        None
    )
    assume_role: Annotated[
        str | None, matches(r"arn:[\w-]+:iam::\d{12}:role/\S+", "a role's ARN"), "A role to assume for every AWS call."
    ] = None
    consul: Annotated[ConsulSettings | None, "How to reach Consul. Unset: its usual environment variables."] = None
    tags: Annotated[Mapping[str, str] | None, "Put on everything that takes tags."] = None
    defaults: Annotated[Mapping[str, Mapping[str, Any]] | None, "By kind: fields for tasks that leave them out."] = None
    outputs: Annotated[Mapping[str, Any] | None, "Values to print after an apply, and with `recon outputs`."] = None
    secrets: Annotated[Mapping[str, Any] | None, "Values that are never shown or written to a file."] = None
    lifecycle_overrides: Annotated[Mapping[str, Lifecycle] | None, "By kind: the lifecycle of all its tasks."] = None
    profile: Annotated[str | None, "The AWS profile."] = None
    session: Annotated[object | None, Check(_boto3_session), "The boto3 session to use."] = None

    def __repr__(self) -> str:
        return f"<Deployment {self.name} of {len(self.tasks)} tasks>"

    def graph(self) -> Graph:
        """Validate offline, and raise every error at once."""
        problems: list[Problem] = []
        origins: Mapping[tuple[str, ...], Origin] = getattr(self, "origins", {})
        sound = structure(self, problems)
        problems += sound._name_problems()
        for name in ("name", "region", "regions", "account", "assume_role", "profile"):
            if has_references(getattr(sound, name)):
                remedy = "Only ${{ var.NAME }} and ${{ env.NAME }} can stand here, and no secret."
                problems.append(Problem("cannot hold a reference", remedy, (name,)))
        problems = [_placed(problem, origins) for problem in problems]
        try:
            graph = build_graph(sound._spec(origins), sound.lifecycle_overrides or {})
        except ReconError as error:
            problems += error.problems
        raise_any(problems)
        return graph

    def plan(
        self,
        *,
        prune: bool = False,
        adopt: bool = False,
        only: Collection[str] = (),
        replace: Collection[str] = (),
        max_deletes: int | None = None,
        destroy: bool = False,
        change_sets: bool = False,
        wait: bool = False,
        on_event: Callable[[Event], None] | None = None,
    ) -> Plan:
        """Read, and decide what to change. With `destroy`, plan the deletion of all that the deployment owns."""
        options = Options(prune, adopt, _ids(only), _ids(replace), max_deletes, destroy, change_sets, wait)
        with closing(Run(self.graph(), options, on_event)) as run:
            return make_plan(run)

    def apply(
        self,
        *,
        lock: bool = True,
        lock_timeout: float = 120,
        on_event: Callable[[Event], None] | None = None,
        on_plan: Callable[[Plan], None] = lambda plan: None,
        only: Collection[str] = (),
        replace: Collection[str] = (),
        change_sets: bool = False,
        wait: bool = True,
        prune: bool = False,
        adopt: bool = False,
        max_deletes: int | None = None,
        destroy: bool = False,
    ) -> Result:
        """Plan with the options of `plan`, and apply. If another apply got there first, the plan is made anew."""
        options = Options(prune, adopt, _ids(only), _ids(replace), max_deletes, destroy, change_sets, wait)
        with closing(Run(self.graph(), options, on_event)) as run:
            plan = make_plan(run)
            on_plan(plan)
            return apply(plan, lock_timeout if lock else None, on_event, on_plan)

    def live_outputs(self, *, show_secrets: bool = False) -> dict[str, Any]:
        graph = self.graph()
        with closing(Run(graph, Options(only=graph.output_sources(), adopt=True, observe=True))) as run:
            make_plan(run, sweep=())
            values = output_values(run, show_secrets)
        raise_any(_no_value(name, value, run.warnings) for name, value in values.items() if not is_known(value))
        return values

    def render(self, target: str, folder: str | os.PathLike[str], *, imports: bool = False) -> list[Path]:
        """Write a file target's files, offline. `imports` reads what exists, so that the target can take it over."""
        target_type, graph = target_named(target), self.graph()
        if imports and not target_type.takes_over:
            raise ReconError(f"the {target} target cannot import", remedy="Use --imports with --target=terraform.")
        writer = target_type(graph, _existing(graph) if imports else None)
        files = writer.files()
        for path in writer.earlier_files(Path(folder)):
            if path.name not in files:
                remove(path)
        for name, text in files.items():
            write_text(Path(folder, name), text)
        return [Path(folder, name) for name in files]

    def _spec(self, origins: Mapping[tuple[str, ...], Origin]) -> Spec:
        aws = AwsSettings(self.region, self.regions or (), self.account, self.assume_role, self.profile, self.session)
        uses_aws = self.region or not (self.tasks or self.consul)
        return Spec(
            name=self.name,
            tasks=self.tasks or (),
            region=self.region,
            tags=self.tags or {},
            defaults=self.defaults or {},
            outputs=self.outputs or {},
            secrets={name: None if value is None else str(value) for name, value in (self.secrets or {}).items()},
            settings={AwsProvider.name: aws, ConsulProvider.name: self.consul},
            providers=[*([AwsProvider] if uses_aws else []), *([ConsulProvider] if self.consul else [])],
            origins=origins,
        )

    def _name_problems(self) -> list[Problem]:
        problems: list[Problem] = []
        for section in ("defaults", "lifecycle_overrides"):
            for kind, value in (getattr(self, section) or {}).items():
                try:
                    from_mapping(kind_named(kind), value if section == "defaults" else {}, problems, (section, kind))
                except ReconError as error:
                    problems += (problem._replace(path=(section, kind)) for problem in error.problems)
        for kind, fields in (self.defaults or {}).items():
            for name, remedy in _WITHOUT_DEFAULT.items():
                if name in fields:
                    problems.append(Problem("cannot have a default", remedy, ("defaults", kind, name)))
        for section in ("outputs", "secrets"):
            for name in getattr(self, section) or ():
                if not re.fullmatch(_IDENTIFIER, name, re.ASCII):
                    problems.append(Problem("must be named with letters, digits, _ and -", path=(section, name)))
        return problems


def _ids(given: Collection[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _no_value(name: str, value: Any, warnings: Sequence[Problem]) -> Problem:
    for warning in warnings:
        if f" {warning.task}." in str(value):
            return Problem(f"has no value: {warning.task}: {warning.message}", warning.remedy, ("outputs", name))
    return Problem("has no value yet", "Apply the deployment first.", ("outputs", name))


def _placed(problem: Problem, origins: Mapping[tuple[str, ...], Origin]) -> Problem:
    steps = tuple(map(str, problem.path))
    origin = origins.get(steps[:2]) or origins.get(steps[:1]) or origins.get(())
    return origin.place(problem) if origin else problem


def _existing(graph: Graph) -> dict[str, Task]:
    """Everything that the deployment declares and that exists, read in full."""

    def in_full(action: Any) -> Task:
        thing: Task = action.actual.inspect(run.cloud(action.wanted), None)
        return thing

    with closing(Run(graph, Options(adopt=True))) as run:
        plan = make_plan(run, sweep=())
        found = [action for action in plan.actions if action.wanted and action.wanted.is_wanted and action.actual]
        return dict(zip((action.id for action in found), in_parallel(in_full, found), strict=True))
