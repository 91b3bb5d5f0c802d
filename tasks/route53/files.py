"""Zones and records in the file targets."""

from collections.abc import Iterator
from typing import Any

from reconciler.targets import cloudformation, terraform
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource
from reconciler.targets.terraform import Block, Expression, Terraform, Tf
from reconciler.tasks.route53 import text
from reconciler.tasks.route53.record import DNSRecord
from reconciler.tasks.route53.record_sets import Slot
from reconciler.tasks.route53.zone import DNSZone


@cloudformation.render.register
def _(zone: DNSZone, template: CloudFormation) -> Iterator[Resource]:
    pairs = zip(zone.vpcs or (), zone.vpc_regions(template.graph), strict=True)
    vpcs = [{"VPCId": vpc, "VPCRegion": region or {"Ref": "AWS::Region"}} for vpc, region in pairs]
    yield Resource.of(zone, VPCs=vpcs or None)


@terraform.render.register
def _(zone: DNSZone, module: Terraform) -> Iterator[Block]:
    pairs = zip(zone.vpcs or (), zone.vpc_regions(module.graph), strict=True)
    vpcs = [{"vpc_id": vpc} | ({"vpc_region": region} if region else {}) for vpc, region in pairs]
    lifecycle = {"ignore_changes": ["vpc"]} if zone.exclusive is False else None
    yield Block.of(zone, vpc=vpcs or None, comment=zone.comment or "", lifecycle=lifecycle)


@terraform.lookup.register
def _(zone: DNSZone, module: Terraform) -> Block:
    by_name = {"name": zone.domain, "private_zone": zone.private, "vpc_id": next(iter(zone.vpcs or ()), None)}
    return Block(Tf.type_of(zone), {"zone_id": zone.existing_id} if zone.existing_id else by_name)


def _declared_values(record: DNSRecord) -> list[str] | None:
    write = text.quoted_template if record.type in text.TEXT_TYPES else str
    return list(map(write, record.distinct_values().values())) or None


@cloudformation.render.register
def _(record: DNSRecord, template: CloudFormation) -> Iterator[Resource]:
    sets = [
        Cfn.render(each) | {"ResourceRecords": _declared_values(each), "TTL": None if each.alias else str(each.ttl)}
        for each in (record, record.companion())
    ]
    yield Resource(Cfn.type_of(record), {"HostedZoneId": record.zone, "RecordSets": sets})


@terraform.render.register
def _(record: DNSRecord, module: Terraform) -> Iterator[Block]:
    def block(each: DNSRecord, suffix: str, part: str, **more: Any) -> Block:
        def import_id(live: DNSRecord) -> str | None:
            item = getattr(live.raw, part)
            return "_".join(filter(None, (str(live.zone), *Slot.of(item)))) if item else None

        values = _declared_values(each)
        if values and each.type in text.TEXT_TYPES:  # the provider adds the outer quotes
            values = [value[1:-1] for value in values]
        return Block(Tf.type_of(each), Tf.render(each) | {"records": values, **more}, suffix, import_id)

    yield block(record, "", "item")
    # The mark follows the record, so that it never comes to stand beside someone else's.
    yield block(record.companion(), "mark", "companion", zone_id=Expression(f"{module.address(record)}.zone_id"))
