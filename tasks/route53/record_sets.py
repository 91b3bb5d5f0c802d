"""A zone's record sets: listed once, changed in batches, and marked by companion TXT sets.

The companion is a storage format. That of `api.example.com A` is `_recon-a.api.example.com TXT`, and that of
`*.example.com A` is `_recon-a-wildcard.example.com TXT`. Each value is one of the mark's tags, as `"key=value"`. The
companion of a set with an identifier is a weighted set with the same identifier. No part of it is a digest of a field,
so Terraform and CloudFormation can write it for names that hold references. The direct target adds one value: a digest
of the answers that it wrote.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from reconciler.engine import Mark, ReconError
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.targets.aws.tags import split_tags
from reconciler.tasks.route53.text import plain_name, unquoted

MARK_PREFIX = "_recon-"
ANSWERS = "recon:answers"
_COMPANION = re.compile(rf"{MARK_PREFIX}([a-z]+)(-wildcard)?\.(.+)")
_MOST_VALUES, _MOST_CHARACTERS = 1000, 32000
_ROUTING = (
    "Weight",
    "Region",
    "Failover",
    "GeoLocation",
    "MultiValueAnswer",
    "GeoProximityLocation",
    "CidrRoutingConfig",
)

RecordSet = Mapping[str, Any]
Edit = Sequence[tuple[str, RecordSet]]
"""Actions that take effect together or not at all."""


class Slot(NamedTuple):
    """What tells a record set from the others of its zone."""

    name: str
    type: str
    set_identifier: str | None

    @classmethod
    def of(cls, item: RecordSet) -> Self:
        return cls(plain_name(item["Name"]), item["Type"], item.get("SetIdentifier"))

    @property
    def companion_name(self) -> str:
        wildcard = "-wildcard" * self.name.startswith("*.")
        return f"{MARK_PREFIX}{self.type.lower()}{wildcard}.{self.name.removeprefix('*.')}"


class Entry(NamedTuple):
    """What a zone holds for one slot. Either set may have been deleted by hand."""

    slot: Slot
    item: RecordSet | None = None
    companion: RecordSet | None = None
    mark: Mark | None = None

    @property
    def written(self) -> str | None:
        """The digest of the answers that recon last wrote, if it is known."""
        return _pairs(self.companion or {}).get(ANSWERS)

    def deletion(self) -> Edit:
        return [("DELETE", each) for each in (self.item, self.companion) if each]


def values_of(item: RecordSet) -> list[str]:
    return [each["Value"] for each in item.get("ResourceRecords", ())]


def routing_of(item: RecordSet) -> str | None:
    """The key of its routing policy."""
    return next((key for key in _ROUTING if item.get(key, False) is not False), None)


def entries(cloud: AwsCloud, zone_id: str) -> Mapping[Slot, Entry]:
    def read() -> dict[Slot, Entry]:
        try:
            items = cloud.client("route53").pages(
                "list_resource_record_sets", "ResourceRecordSets", HostedZoneId=zone_id
            )
        except AwsError as error:
            if not error.is_missing:
                raise
            return {}
        found: dict[Slot, Entry] = {}
        for item in items:
            slot, mark = _marking(item) or (Slot.of(item), None)
            entry = found.get(slot, Entry(slot))
            found[slot] = entry._replace(companion=item, mark=mark) if mark else entry._replace(item=item)
        return found

    return cloud.shared(("record sets", zone_id), read)


def _pairs(companion: RecordSet) -> dict[str, str]:
    return dict(unquoted(each).partition("=")[::2] for each in values_of(companion))


def _marking(item: RecordSet) -> tuple[Slot, Mark] | None:
    """For a companion, the slot that it marks and the mark."""
    match = _COMPANION.fullmatch(plain_name(item["Name"])) if item["Type"] == "TXT" else None
    if not (match and (mark := split_tags(_pairs(item))[1])):
        return None
    return Slot("*." * bool(match[2]) + match[3], match[1].upper(), item.get("SetIdentifier")), mark


def edit_zone(cloud: AwsCloud, zone_id: str, *edits: Edit) -> None:
    """Make edits, in calls shared with the zone's other tasks. Another task's bad edit does not fail these."""

    def send(brought: list[Sequence[Edit]]) -> dict[int, ReconError]:
        failures: dict[int, ReconError] = {}
        for batch in _within_limits([edit for each in brought for edit in each]):
            failures |= _failures(cloud, zone_id, batch)
        return failures

    failures = cloud.batch(("record sets", zone_id), edits, send)
    for edit in edits:
        if error := failures.get(id(edit)):
            raise error


def _within_limits(edits: Sequence[Edit]) -> Iterator[list[Edit]]:
    batch: list[Edit] = []
    count = characters = 0
    for edit in edits:
        values = [each for action, item in edit for each in (values_of(item) or [""]) * (1 + (action == "UPSERT"))]
        size = sum(map(len, values))
        if batch and (count + len(values) > _MOST_VALUES or characters + size > _MOST_CHARACTERS):
            yield batch
            batch, count, characters = [], 0, 0
        batch.append(edit)
        count, characters = count + len(values), characters + size
    if batch:
        yield batch


def _failures(cloud: AwsCloud, zone_id: str, batch: Sequence[Edit]) -> dict[int, ReconError]:
    """By the id of each edit that failed. A refused batch changes nothing, so halving it finds the culprits."""
    changes = [{"Action": action, "ResourceRecordSet": item} for edit in batch for action, item in edit]
    try:
        cloud.client("route53").change_resource_record_sets(HostedZoneId=zone_id, ChangeBatch={"Changes": changes})
    except ReconError as error:
        if len(batch) > 1 and isinstance(error, AwsError) and error.code in ("InvalidChangeBatch", "InvalidInput"):
            half = len(batch) // 2
            return _failures(cloud, zone_id, batch[:half]) | _failures(cloud, zone_id, batch[half:])
        return dict.fromkeys(map(id, batch), error)
    return {}
