from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from reconciler.engine import (
    Action,
    Change,
    Changes,
    Check,
    Default,
    Denied,
    Graph,
    Immutable,
    Link,
    Output,
    Outputs,
    Problem,
    ReconError,
    To,
    Unordered,
    between,
    compared_as,
    has_references,
    in_parallel,
    is_known,
    matches,
    model,
)
from reconciler.engine.marks import DIRECT, digest
from reconciler.engine.model import plain
from reconciler.engine.references import label
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.aws.tags import mark_tags
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import AwsTask, Permissions
from reconciler.tasks.route53 import conflicts, text
from reconciler.tasks.route53.record_fields import Alias, Geolocation, as_alias
from reconciler.tasks.route53.record_sets import (
    ANSWERS,
    MARK_PREFIX,
    Entry,
    RecordSet,
    Slot,
    edit_zone,
    entries,
    routing_of,
    values_of,
)
from reconciler.tasks.route53.zone import DNSZone
from reconciler.tasks.searching import searches_others

TTL = 300
_SETS_PER_PAGE = 300
_SPARE_CALLS = 25
"""Route 53 may allow a whole account only five a second."""
_POLICIES = ("weight", "latency_region", "failover", "geolocation", "multivalue")


@model
class DNSRecord(AwsTask):
    """A record set, in any zone. A TXT record beside it carries its mark.

    Its id ends with its type, and its set identifier if it has one: `DNSRecord/example.com/api.example.com/A`.
    """

    types = (Cfn("AWS::Route53::RecordSetGroup"), Tf("aws_route53_record"))
    service = "route53"
    regional = False
    permissions = Permissions(sweep=DNSZone.permissions.sweep, read="", write="ChangeResourceRecordSets")

    name: Annotated[str, Check(text.domain_name), Aws("Name"), "The whole domain name. It may start with `*.`."]
    zone: Annotated[Link, To(DNSZone, parent=True), Aws(None), Tf("zone_id"), "The zone that it is in."]
    type: Annotated[
        Literal["A", "AAAA", "CAA", "CNAME", "DS", "HTTPS", "MX", "NAPTR", "NS", "PTR", "SPF", "SRV", "SSHFP", "SVCB",
                "TLSA", "TXT"],
        Immutable, Default("A"), "The type of its values.",
    ] = "A"  # fmt: skip
    records: Annotated[
        Sequence[str] | None, Unordered, Aws(None), Tf(None), "Its values. TXT values need no quotes and no splitting."
    ] = None
    ttl: Annotated[
        int | None, between(0, 2**31 - 1), Aws("TTL"), f"Seconds for which resolvers keep `records`. Unset: {TTL}."
    ] = None
    alias: Annotated[
        Alias | Link | None, Check(as_alias, early=True), Aws("AliasTarget"),
        "In place of `records`: the name of a NetworkLoadBalancer task, or any alias target.",
    ] = None  # fmt: skip
    set_identifier: Annotated[
        str | None, Immutable, matches(r"[ -~]{1,128}", "1 to 128 ASCII characters"),
        "Tells it from the others of its name and type. It goes with one routing policy.",
    ] = None  # fmt: skip
    weight: Annotated[
        int | None, between(0, 255), Tf("weighted_routing_policy.weight"), "Routing: its share of the answers."
    ] = None
    latency_region: Annotated[
        str | None, Aws("Region"), Tf("latency_routing_policy.region"), "Routing: answer clients nearest this region."
    ] = None
    failover: Annotated[
        Literal["PRIMARY", "SECONDARY"] | None, Tf("failover_routing_policy.type"), "Routing: its part in a failover."
    ] = None
    geolocation: Annotated[
        Geolocation | None, compared_as(plain), Aws("GeoLocation"), Tf("geolocation_routing_policy"),
        "Routing: answer clients here.",
    ] = None  # fmt: skip
    multivalue: Annotated[
        Literal[True] | None, Immutable, Aws("MultiValueAnswer"), Tf("multivalue_answer_routing_policy"),
        "Routing: answer together with the other healthy ones.",
    ] = None  # fmt: skip
    health_check_id: Annotated[str | None, "The Route 53 health check that says whether to answer with it."] = None

    fqdn = Output(Cfn("", lambda record: record.name))

    @property
    def task_id(self) -> str:
        if "fixed_id" not in self.__dict__:
            name = label(str(self.name)).lower().removesuffix(".")
            parts = ("DNSRecord", *self._parent_label(), name, self.type or "A", self.set_identifier)
            self.__dict__["fixed_id"] = "/".join(label(str(part)) for part in parts if part is not None)
        return super().task_id

    @property
    def slot(self) -> Slot:
        return Slot(self.name, self.type, self.set_identifier)

    @property
    def routing(self) -> str | None:
        return routing_of(self.request(_POLICIES))

    def key(self) -> Hashable:
        return self.zone, self.slot

    def validate(self) -> Iterator[Problem]:
        if self.name.startswith(MARK_PREFIX):
            yield Problem(f"starts with {MARK_PREFIX}, which is kept for marks", path=("name",))
        if not self.is_wanted:
            return
        if len(self.slot.companion_name) > text.LONGEST_NAME and not has_references(self.name):
            yield Problem("is too long to leave room for its mark", path=("name",))
        if bool(self.records) == bool(self.alias):
            yield Problem("needs either records or an alias")
        if self.alias and self.ttl is not None:
            yield Problem("an alias takes its target's TTL", "Remove it.", ("ttl",))
        if self.type == "CNAME" and len(self.records or ()) > 1:
            yield Problem("a CNAME has one value", path=("records",))
        if sum(getattr(self, name) is not None for name in _POLICIES) != bool(self.set_identifier):
            yield Problem(f"a set_identifier goes with exactly one of {', '.join(_POLICIES)}")
        for index, value in enumerate(self.records or ()):
            try:
                has_references(value) or text.meaning(self.type, value)
            except ValueError:
                yield Problem(f"is no value for the type {self.type}", "Check the record's `type`.", ("records", index))

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        return conflicts.in_manifest(self, graph)

    def needs(self, graph: Graph) -> Iterable["DNSRecord"]:
        """An alias to a record of the same zone is refused until that exists."""
        targets = conflicts.named(self.alias.name, self, graph) if isinstance(self.alias, Alias) else ()
        return (each for each in targets if each.type == self.type and each.name != self.name)

    def with_defaults(self) -> Self:
        return super().with_defaults().replaced(ttl=TTL if self.records and self.ttl is None else self.ttl)

    def completed_by(self, actual: Self) -> Self:
        """Values and routing are alternatives to each other, so only the rest carries over."""
        ttl = None if self.alias else actual.ttl
        kept = self.unchecked(ttl=ttl, alias=self.alias and actual.alias, health_check_id=actual.health_check_id)
        return super().completed_by(kept).with_defaults()

    def predict(self, cloud: AwsCloud) -> Outputs:
        return {"fqdn": self.name}

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        """Ours, in any zone. `find` looks in a declared record's own zone."""

        def records(zone: DNSZone) -> list[Self]:
            try:
                found = entries(cloud, zone.id).values()
            except Denied as error:
                cloud.run.listing_denied(error)
                return []
            return [cls._from_entry(zone, entry) for entry in found if entry.mark or cloud.importing]

        if not (cloud.sweeping or cloud.importing):
            return ()
        named = cloud.wanted(DNSZone) | {zone.existing_id or zone.domain for zone in cloud.graph.of_kind(DNSZone)}
        # Every zone starts with two sets.
        zones = [zone for zone in cloud.all(DNSZone) if zone.raw.get("ResourceRecordSetCount", 3) > 2]
        near = [z for z in zones if named & {z.id, z.domain} or (z.mark and z.mark.owner == cloud.owner)]
        others = set(zones) - set(near)
        calls = sum(1 + zone.raw.get("ResourceRecordSetCount", 0) // _SETS_PER_PAGE for zone in others)
        wide = searches_others(cloud, cls, f"{len(others)} other zones", calls <= _SPARE_CALLS)
        pages: list[list[Self]] = in_parallel(records, zones if wide else near)
        return [record for page in pages for record in page]

    @classmethod
    def _from_entry(cls, zone: DNSZone, entry: Entry) -> Self:
        item = entry.item or {}
        values = [text.unquoted(each) if entry.slot.type in text.TEXT_TYPES else each for each in values_of(item)]
        fields = Api.values(cls, item) | entry.slot._asdict() | {"zone": zone.id, "records": values or None}
        fields["multivalue"] = fields.get("multivalue") or None
        reason = "it is part of its zone" if zone.is_part_of_zone(entry) else zone.built_in()
        reason = "a traffic policy made it" if "TrafficPolicyInstanceId" in item else reason
        return cls.live({"fqdn": entry.slot.name}, entry.mark, entry, **fields).replaced(reason=reason)

    def find(self, cloud: AwsCloud) -> Self | None:
        zone = cloud.by_output(DNSZone, "id", self.zone)
        entry = zone and entries(cloud, zone.id).get(self.slot)
        return self._from_entry(zone, entry) if zone and entry else None

    def built_in(self) -> str:
        return getattr(self, "reason", "")

    def distinct_values(self) -> dict[Hashable, str]:
        def meaning(value: str) -> Hashable:
            try:
                return text.meaning(self.type, value) if is_known(value) else value
            except ValueError:
                return value  # it came from a reference, and Route 53 will say what is wrong

        return {meaning(value): value for value in self.records or ()}

    def _answers(self) -> str:
        """A digest of its values, however they are spelt. This is a storage format."""
        target = [text.plain_name(self.alias.name)] if isinstance(self.alias, Alias) else []
        return digest(str(target or sorted(map(str, self.distinct_values()))))

    def _is_anothers_work(self) -> bool:
        """On a live thing. Route 53 cannot tell an edit from a new record under the mark of a deleted one."""
        return bool(self.raw.item) and self.raw.written not in (None, self._answers())

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterator[str]:
        if actual and changes.keys() & {"records", "alias"} and actual._is_anothers_work():
            yield "someone else has changed it, or made it anew, since recon wrote it"

    def check_delete(self, cloud: AwsCloud) -> None:
        if self._is_anothers_work() and self.task_id not in cloud.graph.tasks and not cloud.run.options.adopt:
            remedy = f"To keep it, delete the TXT record {self.slot.companion_name}. To delete it, pass --adopt."
            raise ReconError("holds values that recon did not write, so it may be someone else's", remedy=remedy)

    def diff(self, actual: Self | None) -> dict[str, Change]:
        changes = super().diff(actual)
        changes.pop("name", None)
        if actual and self.distinct_values().keys() == actual.distinct_values().keys():
            changes.pop("records", None)
        return changes

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Any]) -> Iterator[Problem]:
        return conflicts.in_zones(cloud, actions)

    @classmethod
    def sequence(cls, actions: Sequence[Any]) -> Iterator[tuple[Action, Action]]:
        return conflicts.clearing_order(actions)

    def companion(self) -> "DNSRecord":
        written = {ANSWERS: self._answers()} if self.mark and self.mark.target == DIRECT else {}
        values = [f"{key}={value}" for key, value in (mark_tags(self.mark) | written).items()]
        routing: dict[str, Any] = {"set_identifier": self.set_identifier, "weight": 0} if self.set_identifier else {}
        return DNSRecord(name=self.slot.companion_name, zone=self.zone, type="TXT", records=values, ttl=TTL, **routing)

    def record_set(self) -> RecordSet:
        write = text.quoted if self.type in text.TEXT_TYPES else str
        values = [{"Value": write(value)} for value in self.distinct_values().values()]
        return self.request() | ({"ResourceRecords": values} if values else {})

    def create(self, cloud: AwsCloud) -> Self:
        """CREATE fails where someone has taken the name since the plan, and the mark fails with it."""
        edit_zone(cloud, str(self.zone), [("CREATE", self.record_set()), ("CREATE", self.companion().record_set())])
        return self.created(fqdn=self.name)

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        entry: Entry = actual.raw
        edit: list[tuple[str, RecordSet]] = []
        if changes.keys() - {"mark"}:
            item = self.completed_by(actual).record_set()
            if entry.item and routing_of(entry.item) != self.routing:
                edit += ("DELETE", entry.item), ("CREATE", item)  # UPSERT cannot change the routing policy
            else:
                edit.append(("UPSERT", item))
        if "mark" in changes or entry.written != self._answers():
            edit.append(("UPSERT" if entry.companion else "CREATE", self.companion().record_set()))
        edit_zone(cloud, str(self.zone), edit)

    def delete(self, cloud: AwsCloud) -> None:
        edit_zone(cloud, str(self.zone), self.raw.deletion())
