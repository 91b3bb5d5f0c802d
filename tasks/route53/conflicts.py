"""Records that Route 53 refuses to hold together, or in a given zone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from reconciler.engine import Action, Graph, Problem, has_references
from reconciler.targets.aws import AwsCloud
from reconciler.tasks.route53 import text
from reconciler.tasks.route53.record_sets import Entry, Slot, entries, routing_of
from reconciler.tasks.route53.zone import DNSZone

if TYPE_CHECKING:
    from reconciler.tasks.route53.record import DNSRecord


def named(name: str, record: "DNSRecord", graph: Graph) -> list["DNSRecord"]:
    """The wanted records that have a name in this record's zone."""
    declared: Any = graph.tasks[record.task_id]
    namesakes = graph.linking(type(record), "name", name if has_references(name) else text.plain_name(name))
    return [each for each in namesakes if each.zone == declared.zone and each.is_wanted]


def in_manifest(record: "DNSRecord", graph: Graph) -> Iterator[Problem]:
    if record.is_wanted:
        yield from _misfits(record, graph.linked(record.zone, DNSZone))
        for other in named(record.name, record, graph):
            if reason := _clash(record, other.slot, other.routing):
                yield Problem(f"cannot share its name with {other.task_id}: {reason}")


def in_zones(cloud: AwsCloud, actions: Sequence[Any]) -> Iterator[Problem]:
    """What stands in the way of new records, and is to stay as it is."""
    changing = {action.actual.key() for action in actions if action.actual}
    for action in actions:
        record = action.wanted
        if action.verb != "create" or not (zone := cloud.by_output(DNSZone, "id", record.zone)):
            continue
        yield from (problem._replace(task=action.id) for problem in _misfits(record, zone))
        for entry in _by_name(cloud, zone.id).get(record.name, ()):
            # A companion that has lost its record still shows whether that had a set identifier.
            routing = routing_of(entry.item) if entry.item else record.routing
            if (zone.id, entry.slot) not in changing and (reason := _clash(record, entry.slot, routing)):
                ours = entry.mark and entry.mark.owner == cloud.owner
                remedy = "Pass --prune to delete that one first." if ours else "That one is not ours."
                message = f"cannot share its name with the {entry.slot.type} record that is there: {reason}"
                yield Problem(message, remedy, task=action.id)


def clearing_order(actions: Sequence[Any]) -> Iterator[tuple[Action, Action]]:
    """What is in a record's way goes first. Sets that change their routing together are left to share a batch."""
    live = defaultdict(list)
    for action in (action for action in actions if action.actual):
        live[action.actual.zone, action.actual.name].append(action)
    for new in (action for action in actions if action.writes):
        for old in live.get((new.subject.zone, new.subject.name), ()):
            if (old.deletes or not new.actual) and _clash(new.subject, old.actual.slot, old.actual.routing):
                yield old, new


def _clash(record: "DNSRecord", slot: Slot, routing: str | None) -> str:
    """Why a record cannot stand beside another of its name, if so."""
    if record.type != slot.type:
        return "a CNAME stands alone" if "CNAME" in (record.type, slot.type) else ""
    is_alike = bool(record.set_identifier) == bool(slot.set_identifier) and record.routing == routing
    return "" if is_alike else "records of one type need the same routing policy"


def _misfits(record: "DNSRecord", zone: DNSZone | None) -> Iterator[Problem]:
    if not (zone and zone.domain) or has_references([record.name, zone.domain]):
        return
    if not text.is_within(record.name, zone.domain):
        remedy = f"Write the whole name, such as {record.name.partition('.')[0]}.{zone.domain}."
        yield Problem(f"is not in the zone {zone.domain}", remedy, ("name",))
    elif record.name == zone.domain and record.type in ("CNAME", "NS"):
        yield Problem(f"cannot be {record.type} at the top of a zone", path=("type",))


def _by_name(cloud: AwsCloud, zone_id: str) -> dict[str, list[Entry]]:
    def index() -> dict[str, list[Entry]]:
        found = defaultdict(list)
        for entry in entries(cloud, zone_id).values():
            found[entry.slot.name].append(entry)
        return found

    return cloud.shared(("record names", zone_id), index)
