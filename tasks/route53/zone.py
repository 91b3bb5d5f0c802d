import re
import uuid
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from reconciler.engine import (
    Change,
    Changes,
    Check,
    Graph,
    Immutable,
    Link,
    Local,
    Mark,
    NeedsReplacement,
    Output,
    Outputs,
    Problem,
    ReconError,
    To,
    Unclear,
    Unordered,
    has_references,
    in_parallel,
    is_known,
    matches,
    model,
)
from reconciler.engine.marks import marked_id
from reconciler.engine.spec import Spec
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.targets.aws.tags import OWNER, PREFIX, tag_list
from reconciler.targets.cloudformation import Cfn, logical_id
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions, Tagged
from reconciler.tasks.route53.record_sets import Entry, edit_zone, entries
from reconciler.tasks.route53.text import domain_name, plain_name
from reconciler.tasks.vpc import VPC

_PER_CALL = 10  # zones whose tags are read, and tags that are written
_PROTECTED = " protected"
_FIRST_MARK = re.compile(rf"{OWNER}=(\S+)({_PROTECTED})?")
"""CreateHostedZone takes no tags, so the comment holds the mark until they are on. It is a storage format."""


def _name_server(index: int) -> Output:
    return Output(
        Cfn("", lambda zone: {"Fn::Select": [index, {"Fn::GetAtt": [logical_id(zone), "NameServers"]}]}),
        Tf(f"name_servers[{index}]"),
    )


def _outputs(item: Mapping[str, Any], reply: Mapping[str, Any]) -> dict[str, str]:
    servers = sorted(reply.get("DelegationSet", {}).get("NameServers", ()))
    return {"id": item["Id"].rpartition("/")[2]} | {f"name_server_{n}": each for n, each in enumerate(servers, 1)}


@model
class DNSZone(Tagged):
    """A Route 53 hosted zone. With `vpcs` it is private."""

    types = (Cfn("AWS::Route53::HostedZone"), Tf("aws_route53_zone"))
    service = "route53"
    regional = False
    permissions = Permissions(
        sweep="ListHostedZones ListTagsForResources ListResourceRecordSets",
        read="GetHostedZone",
        write="CreateHostedZone DeleteHostedZone UpdateHostedZoneComment ChangeTagsForResource ChangeResourceRecordSets"
        " AssociateVPCWithHostedZone DisassociateVPCFromHostedZone ec2:DescribeVpcs",
    )

    name: Annotated[str, Local, "Names the task, and is its domain unless `domain` is set."]
    domain: Annotated[
        str | None, Immutable, Check(domain_name), Cfn("Name"), Tf("name"), "For two zones that share a domain."
    ] = None
    private: Annotated[
        bool | None, Local,
        "Follows from `vpcs`. Set it to tell apart two zones that are only read.",
    ] = None  # fmt: skip
    vpcs: Annotated[
        Sequence[Link] | None, To(VPC), Unordered, Cfn(None), Tf(None), "The VPCs that alone can see it."
    ] = None
    comment: Annotated[
        str | None, matches(rf"(?!{PREFIX})(?s:.{{0,256}})", f"at most 256 characters, not starting with {PREFIX}"),
        Cfn("HostedZoneConfig.Comment"), "A note on the zone.",
    ] = None  # fmt: skip
    tags: Annotated[
        Mapping[str, str] | None, Cfn("HostedZoneTags", tag_list), "Added to the deployment's. Others' tags stay."
    ] = None
    exclusive: Annotated[bool | None, Local, "False keeps the VPCs that others associate with it."] = None
    force_destroy: Annotated[
        bool | None, Local, Tf("force_destroy"), "Deleting it also deletes others' records in it."
    ] = None
    existing_id: Annotated[str | None, Local, "The id of the live zone, where the domain is not enough."] = None

    id = Output(Cfn("Ref"), Tf("zone_id"))
    name_server_1, name_server_2, name_server_3, name_server_4 = (_name_server(index) for index in range(4))

    @classmethod
    def from_outside(cls, text: str, attribute: str) -> str | None:
        match = re.fullmatch(r"(?:(?:arn:[^:]+:route53:::|/)hostedzone/)?([A-Z0-9]{8,32})", text)
        return match[1] if match else None

    def key(self) -> Hashable:
        return self.existing_id or (self.domain, self.private, frozenset(self.vpcs or ()))

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.private is not None and self.private != bool(self.vpcs) and (self.is_wanted or self.vpcs):
            yield Problem("a private zone has at least one VPC, and a public one has none", path=("vpcs",))

    def prepared(self, spec: Spec) -> Self:
        task = super().prepared(spec)
        if self.vpcs or self.is_wanted:
            task = task.replaced(private=bool(self.vpcs))
        if self.domain or (self.existing_id and not self.is_wanted):
            return task
        try:
            return task.replaced(domain=self.name if has_references(self.name) else domain_name(self.name))
        except ValueError as error:
            raise ReconError(Problem(str(error), "Or set `domain`.", ("name",))) from None

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterator[Self]:
        def tag_sets(ids: list[str]) -> list[Any]:
            reply = api.optional("list_tags_for_resources", ResourceType="hostedzone", ResourceIds=ids)
            found: list[Any] = reply.get("ResourceTagSets", [])
            return found if found or len(ids) == 1 else [each for one in ids for each in tag_sets([one])]

        api = cls.api(cloud)
        items = {_outputs(item, {})["id"]: item for item in api.pages("list_hosted_zones", "HostedZones")}
        ids = list(items)
        pages = in_parallel(tag_sets, (ids[n : n + _PER_CALL] for n in range(0, len(ids), _PER_CALL)))
        for tag_set in (each for page in pages for each in page):
            yield cls._from_item(items[tag_set["ResourceId"]], tag_set.get("Tags", ()))

    @classmethod
    def _from_item(cls, item: Mapping[str, Any], tags: Any) -> Self:
        config, domain = item.get("Config", {}), plain_name(item["Name"])
        fields = {"domain": domain, "private": config.get("PrivateZone", False), "comment": config.get("Comment", "")}
        zone = cls.from_reply(item, _outputs(item, {}), tags, name=domain, **fields)
        if not zone.mark and (first := _FIRST_MARK.fullmatch(fields["comment"])):
            return zone.replaced(mark=Mark(first[1], protect=bool(first[2])), is_untagged=True)
        return zone

    def find(self, cloud: AwsCloud) -> Self | None:
        """Zones may share a domain, so a private one must also share a VPC."""
        zones, mark = cloud.all(type(self)), (cloud.owner, marked_id(self.task_id))
        if self.existing_id:
            found = [zone for zone in zones if zone.id == self.from_outside(self.existing_id, "id")]
            if not found and self.is_wanted and not cloud.run.options.destroy:
                raise ReconError(Problem(f"there is no zone {self.existing_id}", path=("existing_id",)))
        elif not (found := [zone for zone in zones if zone.mark and zone.mark[:2] == mark]):
            found = [zone for zone in zones if zone.domain == self.domain and self.private in (None, zone.private)]
            found = [zone for zone in found if not self.vpcs or set(self.vpcs) & zone.associations(cloud).keys()]
            found = [zone for zone in found if not zone._is_another_tasks(cloud)]
        if len(found) > 1:
            remedy = "Say which with `private`, `vpcs` or `existing_id`."
            raise ReconError(f"matches {len(found)} zones: {', '.join(zone.id for zone in found)}", remedy=remedy)
        return found[0].inspect(cloud, self) if found else None

    def _is_another_tasks(self, cloud: AwsCloud) -> bool:
        return bool(self.mark and self.mark.owner == cloud.owner and self.mark.task_id in cloud.graph.tasks)

    def _details(self, cloud: AwsCloud) -> Any:
        return cloud.shared(("zone", self.id), lambda: self.api(cloud).get_hosted_zone(Id=self.id))

    def associations(self, cloud: AwsCloud) -> dict[str, Any]:
        """On a live zone: each VPC as Route 53 names it, by id."""
        return {vpc["VPCId"]: vpc for vpc in self._details(cloud).get("VPCs", ()) if vpc.get("VPCId")}

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        associated = self.associations(cloud)
        if wanted and (wanted.exclusive is False or not wanted.writes):
            associated = {vpc: each for vpc, each in associated.items() if vpc in (wanted.vpcs or ())}
        outputs = _outputs(self.raw, self._details(cloud))
        return self.replaced(outputs=outputs, vpcs=sorted(associated), raw={**self.raw, "VPCs": associated})

    def built_in(self) -> str:
        service = self.raw.get("LinkedService", {}).get("ServicePrincipal")
        return f"{service} made it" if service else ""

    def diff(self, actual: Self | None) -> dict[str, Change]:
        changes = super().diff(actual)
        if actual and self.writes and _FIRST_MARK.fullmatch(actual.comment or ""):
            changes["comment"] = Change("comment", actual.comment, self.comment or "")
        return changes

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        super().check_changes(actual, changes)
        if actual and actual.private != self.private:
            raise NeedsReplacement(Problem("a zone cannot change between public and private", path=("vpcs",)))

    def all_tags(self) -> dict[str, str]:
        return dict(self.tags or {}) if getattr(self, "is_untagged", False) else super().all_tags()

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        new = [vpc for vpc in self.vpcs or () if actual and vpc not in (actual.vpcs or ())]
        return (f"can be seen from {vpc}" for vpc in new if is_known(vpc))

    def vpc_regions(self, graph: Graph) -> list[str | None]:
        """For each of `vpcs`, its region where that is not the deployment's."""
        declared: Any = graph.tasks[self.task_id]
        regions = [vpc.region if (vpc := graph.linked(link, VPC)) else None for link in declared.vpcs or ()]
        return regions if declared.vpcs else [None] * len(self.vpcs or ())

    def _wanted_vpcs(self, cloud: AwsCloud) -> list[dict[str, Any]]:
        pairs = zip(self.vpcs or (), self.vpc_regions(cloud.graph), strict=True)
        return [{"VPCId": vpc, "VPCRegion": region or cloud.region} for vpc, region in pairs]

    def create(self, cloud: AwsCloud) -> Self:
        assert self.mark is not None
        comment, vpcs = f"{OWNER}={cloud.owner}{_PROTECTED * self.mark.protect}", self._wanted_vpcs(cloud)[:1]
        # One reference for all of this apply's tries: Route 53 refuses it the second time.
        reference = cloud.shared(("caller reference", self.task_id), lambda: f"recon-{uuid.uuid4()}")
        request = {"CallerReference": reference, "HostedZoneConfig": {"Comment": comment, "PrivateZone": bool(vpcs)}}
        try:
            reply = self.api(cloud).create_hosted_zone(Name=self.domain, **request, **{"VPC": vpcs[0]} if vpcs else {})
        except AwsError as error:
            if error.code == "HostedZoneAlreadyExists":
                raise Unclear(str(error), patience=10) from None
            raise
        zone = self._from_item(reply["HostedZone"], ())
        return zone.replaced(outputs=_outputs(zone.raw, reply), vpcs=[vpc["VPCId"] for vpc in vpcs])

    def write_tags(self, cloud: AwsCloud, actual: Self, put: Mapping[str, str], remove: Collection[str]) -> None:
        mark_first = sorted(tag_list(put), key=lambda tag: not tag["Key"].startswith(PREFIX))
        argument, items = ("AddTags", mark_first) if put else ("RemoveTagKeys", list(remove))
        for n in range(0, len(items), _PER_CALL):
            request = {argument: items[n : n + _PER_CALL]}
            self.api(cloud).change_tags_for_resource(ResourceType="hostedzone", ResourceId=actual.id, **request)

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> Outputs | None:
        api = self.api(cloud)
        if "comment" in changes:
            api.update_hosted_zone_comment(Id=actual.id, Comment=self.comment or "")
        if "vpcs" in changes:
            for vpc in self._wanted_vpcs(cloud):
                if vpc["VPCId"] not in (actual.vpcs or ()):
                    api.associate_vpc_with_hosted_zone(HostedZoneId=actual.id, VPC=vpc)
            for vpc_id in sorted(set(actual.vpcs or ()) - set(self.vpcs or ()), key=str):
                api.disassociate_vpc_from_hosted_zone(HostedZoneId=actual.id, VPC=actual.raw["VPCs"][vpc_id])
        return None

    def is_part_of_zone(self, entry: Entry) -> bool:
        return entry.slot.name == self.domain and entry.slot.type in ("SOA", "NS")

    def _doomed_records(self, cloud: AwsCloud) -> list[Entry]:
        """What must go before the zone can. Raises ReconError if any of it must stay."""
        held = [entry for entry in entries(cloud, self.id).values() if not self.is_part_of_zone(entry)]
        if kept := next((entry.slot for entry in held if entry.mark and entry.mark.protect), None):
            remedy = "Declare the record with `protect: false` and apply that first."
            raise ReconError(f"holds {kept.name} {kept.type}, which is protected", remedy=remedy)
        foreign = [entry.slot for entry in held if not (entry.mark and entry.mark.owner == cloud.owner)]
        if foreign and not self.force_destroy:
            shown = ", ".join(f"{slot.name} {slot.type}" for slot in foreign[:3])
            more = f" and {len(foreign) - 3} more" if len(foreign) > 3 else ""
            remedy = "Delete them, or declare the zone with `force_destroy: true`."
            raise ReconError(f"holds records that are not ours: {shown}{more}", remedy=remedy)
        return held

    def check_delete(self, cloud: AwsCloud) -> None:
        self._doomed_records(cloud)

    def delete(self, cloud: AwsCloud) -> None:
        if doomed := self._doomed_records(cloud.provider.cloud(cloud.region)):
            edit_zone(cloud, self.id, *(entry.deletion() for entry in doomed))
        self.api(cloud).delete_hosted_zone(Id=self.id)
