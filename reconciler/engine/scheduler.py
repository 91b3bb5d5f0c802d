"""Runs a graph of work in threads. Each node starts as soon as all that it needs is done."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from queue import SimpleQueue
from typing import Generic, TypeVar

_N = TypeVar("_N")
_R = TypeVar("_R")

THREADS_PER_LANE = 48


class Outcome(Generic[_N]):
    """Nodes in neither `done` nor `failed` never started."""

    def __init__(self) -> None:
        self.done: list[_N] = []
        self.failed: dict[_N, BaseException] = {}


def run_graph(
    needs: Mapping[_N, Collection[_N]],
    work: Callable[[_N], object],
    lane: Callable[[_N], str],
    interrupt: Callable[[], None],
) -> Outcome[_N]:
    """A failure skips its dependents. Ctrl-C calls `interrupt`, which makes `work` fail fast; a second raises."""
    outcome: Outcome[_N] = Outcome()
    waiting = {node: len(needed) for node, needed in needs.items()}
    dependents = defaultdict(list)
    for node, needed in needs.items():
        for each in needed:
            dependents[each].append(node)
    pools: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(THREADS_PER_LANE, "recon"))
    finished: SimpleQueue[tuple[_N, BaseException | None]] = SimpleQueue()
    idle: SimpleQueue[None] = SimpleQueue()

    def attempt(node: _N) -> None:
        try:
            work(node)
        except BaseException as error:
            finished.put((node, error))
        else:
            finished.put((node, None))

    def dispatch() -> None:
        ready = [node for node, count in waiting.items() if not count]
        running = 0
        while ready or running:
            running += len(ready)
            for node in ready:
                pools[lane(node)].submit(attempt, node)
            node, error = finished.get()
            running, ready = running - 1, []
            if error:
                outcome.failed[node] = error
                continue
            outcome.done.append(node)
            for dependent in dependents[node]:
                waiting[dependent] -= 1
                if not waiting[dependent]:
                    ready.append(dependent)

    # The books are kept in a thread of their own, where Ctrl-C cannot land between two steps.
    dispatcher = ThreadPoolExecutor(1, "recon")
    dispatching = dispatcher.submit(dispatch)
    dispatching.add_done_callback(lambda _: idle.put(None))
    try:
        idle.get()
    except KeyboardInterrupt:
        interrupt()
    dispatching.result()
    for pool in (dispatcher, *pools.values()):
        pool.shutdown(wait=False)
    return outcome


def in_parallel(work: Callable[[_N], _R], items: Iterable[_N]) -> list[_R]:
    """`map`, in threads."""
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    context = copy_context()
    with ThreadPoolExecutor(min(len(items), THREADS_PER_LANE), "recon") as pool:
        return list(pool.map(lambda item: context.copy().run(work, item), items))
