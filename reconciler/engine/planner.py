"""Reads the world and decides. Nothing here writes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from graphlib import TopologicalSorter

from reconciler.engine.cloud import Provider
from reconciler.engine.decision import Decider
from reconciler.engine.failures import Denied, ServiceError
from reconciler.engine.graph import located
from reconciler.engine.guards import Guards
from reconciler.engine.plan import Action, Plan
from reconciler.engine.registry import all_kinds
from reconciler.engine.removal import Removal
from reconciler.engine.run import Run, current_task
from reconciler.engine.scheduler import in_parallel, run_graph
from reconciler.engine.secrets import redacted
from reconciler.engine.task import WRITING, Task
from reconciler.errors import Problem, ReconError, raise_any

Listing = tuple[type[Task], str | None]
_MOST_READINGS = 5


class _Vanished(ReconError):
    """Something that was listed was gone when it was read in full, as when another run is deleting it."""


def make_plan(run: Run, sweep: Collection[type[Task]] | None = None) -> Plan:
    """`sweep` narrows the search for leftovers to some kinds, beyond those that are declared."""
    last = None
    for _ in range(_MOST_READINGS):
        try:
            return _read_and_decide(run, sweep)
        except _Vanished as error:
            if last == error.problems:
                break
            last = error.problems
    raise ReconError(*last or ())


def _read_and_decide(run: Run, sweep: Collection[type[Task]] | None) -> Plan:
    graph, options = run.graph, run.options
    if options.prune and options.only:
        raise ReconError("--prune is refused with --only", remedy="To delete one thing, give it `state: absent`.")
    if options.prune and not graph.tasks:
        remedy = "To remove everything, use `recon delete`."
        raise ReconError("--prune is refused with a manifest with no tasks", remedy=remedy)
    run.forget_reads()
    decider = Decider(run)
    tasks = {task.task_id: task for task in (graph.tasks.values() if run.focus is None else run.focus)}
    listings: list[Listing] = []

    jobs: dict[object, Callable[[], object]] = {Provider: lambda: in_parallel(_check, run.providers.values())}
    jobs |= {task_id: _deciding(decider, task) for task_id, task in tasks.items()}
    for kind, region in {(type(task), run.region_of(task)) for task in tasks.values() if task.lifecycle != "Ignore"}:
        jobs[kind, region] = _prefetching(run, kind, region)
    if run.focus is None:
        jobs["sweep"] = lambda: listings.extend(_sweep(run, sweep))
    needs = {job: {Provider, *graph.needs[job]} if isinstance(job, str) and job in tasks else () for job in jobs}
    outcome = run_graph(needs, lambda job: jobs[job](), lambda job: str(job in tasks), run.interrupt)

    if run.stop_reason == "interrupted":
        raise KeyboardInterrupt
    run.sleep()
    _raise_failures(outcome.failed, tasks)
    order = TopologicalSorter({task_id: sorted(graph.needs[task_id]) for task_id in tasks}).static_order()
    removal = Removal(run, decider.ownership)
    actions = removal.completed([decider.actions[task_id] for task_id in order], listings)
    raise_any(map(redacted, (*Guards(removal).problems(actions), *_review(run, actions))))
    return Plan(
        graph.spec.name,
        tuple(actions),
        tuple(sorted(set(run.warnings), key=str)),
        tuple(decider.ownership.refusals),
        run,
    )


def _check(provider: Provider) -> None:
    provider.check()


def _deciding(decider: Decider, task: Task) -> Callable[[], None]:
    def decide() -> None:
        current_task.set(task.task_id)
        decider.decide(task)

    return decide


def _prefetching(run: Run, kind: type[Task], region: str | None) -> Callable[[], None]:
    """Every kind is read at once, not as the graph reaches it."""

    def prefetch() -> None:
        try:
            run.cloud(kind, region).all(kind)
        except ReconError:
            return  # the tasks that need this read report it

    return prefetch


def _sweep(run: Run, only: Collection[type[Task]] | None) -> list[Listing]:
    """Read every kind that might hold leftovers, and return those that could be read."""

    def read(listing: Listing) -> bool:
        kind, region = listing
        cloud = run.cloud(kind, region)
        try:
            return bool((kind in run.graph.kinds or kind.might_own(cloud)) and cloud.all(kind))
        except Denied as error:
            if kind.__name__ not in run.graph.lifecycles:  # or else the user has said that it may be denied
                run.listing_denied(error)
            return False

    kinds = dict.fromkeys((*run.graph.kinds, *(all_kinds() if only is None else only)))
    listings = [
        (kind, region)
        for kind in kinds
        if (provider := run.providers.get(kind.provider.name))
        and run.graph.lifecycles.get(kind.__name__, "Sync") in WRITING
        for region in provider.regions()[: None if kind.regional else 1]
    ]
    return [listing for listing, found in zip(listings, in_parallel(read, listings), strict=True) if found]


def _raise_failures(failed: dict[object, BaseException], tasks: dict[str, Task]) -> None:
    if Provider in failed:
        failed = {Provider: failed[Provider]}
    problems = []
    seen: set[int] = set()
    for job, error in sorted(failed.items(), key=lambda item: (item[0] not in tasks, str(item[0]))):
        if not isinstance(error, ReconError):
            raise error
        if id(error) not in seen:  # one failed read fails every task that shares it
            seen.add(id(error))
            task = tasks.get(job) if isinstance(job, str) else None
            problems += [located(task, problem) if task else problem for problem in error.problems]
    if failed and all(isinstance(error, ServiceError) and error.is_missing for error in failed.values()):
        raise _Vanished(*map(redacted, problems))
    raise_any(map(redacted, problems))


def _review(run: Run, actions: list[Action]) -> Iterator[Problem]:
    groups: dict[Listing, list[Action]] = defaultdict(list)
    for action in actions:
        if action.writes or action.deletes:
            groups[type(action.subject), action.region].append(action)
    for (kind, region), group in groups.items():
        for problem in kind.review(run.cloud(kind, region), group):
            task = run.graph.tasks.get(problem.task)
            yield located(task, problem) if task else problem
