"""The order among stacks that exports and imports ask for."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from reconciler.engine import Action, Graph, Task

if TYPE_CHECKING:
    from reconciler.tasks.cloudformation.stack import Stack


def needed(stack: "Stack", graph: Graph) -> Iterator[Task]:
    """The stacks whose exports it imports, and the bucket that its template goes through."""
    if stack.is_wanted and (bucket := graph.tasks.get(f"S3Bucket/{stack.template_bucket}")):
        yield bucket
    if imports := set(_exports_and_imports(stack, graph)[1]):
        for other in graph.of_kind(type(stack)):
            is_near = other is not stack and (other.region or graph.spec.region) == (stack.region or graph.spec.region)
            if is_near and not imports.isdisjoint(_exports_and_imports(other, graph)[0]):
                yield other


def _exports_and_imports(stack: "Stack", graph: Graph) -> tuple[Collection[str], Collection[str]]:
    if not (stack.source and (body := stack.body)):
        return (), ()
    return stack.source.once("wiring", lambda: body.exports_and_imports(*stack.offline(graph)))


def importers_first(actions: Sequence[Any]) -> Iterator[tuple[Action, Action]]:
    """A stack cannot go while another imports from it. They may no longer be declared, so ask the live ones."""
    live = [action for action in actions if action.actual]
    exporter_of = {name: each for each in live if each.verb == "delete" for name in each.actual.deployed.exports}
    for action in live if exporter_of and len(live) > 1 else ():
        yield from ((action, exporter_of[name]) for name in action.actual.deployed.imports if name in exporter_of)
