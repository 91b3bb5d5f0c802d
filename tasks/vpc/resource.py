"""What all of EC2's tagged kinds share."""

import re
import uuid
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from reconciler.engine import (
    Change,
    Changes,
    Local,
    Model,
    Output,
    Outputs,
    Problem,
    ReconError,
    Required,
    Task,
    has_references,
    model,
)
from reconciler.engine.marks import marked_id
from reconciler.engine.references import only_reference
from reconciler.targets import terraform
from reconciler.targets.aws import AwsCloud
from reconciler.targets.aws.tags import OWNER, tag_list
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.aws import Permissions, Tagged

MAX_FILTER_VALUES = 200
ZONE_IS_MEANT = {"Metadata": {"cfn-lint": {"config": {"ignore_checks": ["W3010"]}}}}
"""A manifest names a zone on purpose, so cfn-lint's advice against that does not apply."""


class Listing(NamedTuple):
    """How a kind is listed: the operation, the reply's list, an item's id, and the filter on that id."""

    operation: str
    items: str
    id_key: str
    id_filter: str
    filters: str = "Filters"


def ec2_permissions(describe: str, write: str, read: str = "") -> Permissions:
    return Permissions(f"DescribeTags {describe}", f"{describe} {read}".strip(), f"CreateTags DeleteTags {write}")


def literal(text: str) -> str:
    """Text as the value of a filter, where * and ? are wildcards."""
    return re.sub(r"[*?\\]", r"\\\g<0>", text)


def is_id(prefix: str, text: str) -> bool:
    return bool(re.fullmatch(rf"{prefix}-[0-9a-f]{{8,17}}", text))


def one_of(task: Model, *fields: str) -> Iterator[Problem]:
    given = [field for field in fields if getattr(task, field)]
    if not given:
        yield Problem(f"needs one of: {', '.join(fields)}")
    elif len(given) > 1:
        yield Problem(f"cannot go with {given[0]}", "Keep one of them.", (given[1],))


def is_replaced(link: object, live: Task | None) -> bool:
    """Whether a resolved link waits for the successor of this live thing, which cannot go while it is in use."""
    reference = only_reference(link)
    return bool(reference and live and live.mark and live.mark.task == marked_id(reference.source))


def owns_any(cloud: AwsCloud, *id_prefixes: str) -> bool:
    """Whether the deployment has marked something with such an id. One call answers for all kinds."""

    def prefixes() -> set[str]:
        filters = [{"Name": "key", "Values": [OWNER]}, {"Name": "value", "Values": [literal(cloud.owner)]}]
        tags = cloud.client("ec2").pages("describe_tags", "Tags", Filters=filters, MaxResults=1000)
        return {tag["ResourceId"].rpartition("-")[0] for tag in tags}

    return cloud.importing or not cloud.shared("prefixes of our EC2 ids", prefixes).isdisjoint(id_prefixes)


@model
class Ec2Resource(Tagged):
    """Something whose id EC2 chooses. It is found by its mark, or else by its Name tag within its `scope`."""

    service = "ec2"
    resource_type: ClassVar[str]
    """What TagSpecifications and ARNs call the kind."""
    id_prefix: ClassVar[str]
    listing: ClassVar[Listing]
    lookup_id: ClassVar[str | None] = "id"
    """The argument that gives Terraform's data source an id; None where it has no data source."""

    name: Annotated[str, Local, "Names the task. It is also the Name tag, unless `tags` has one."]
    existing_id: Annotated[str | None, Local, "The id of the live thing to read or adopt, whatever its name."] = None

    id = Output(Cfn("Ref"))

    # Identity

    def scope(self) -> Hashable:
        """What its name is unique within."""
        return getattr(self, "vpc", None) or getattr(self, "subnet", None)

    def key(self) -> Hashable:
        return self.scope(), self.name

    @classmethod
    def from_outside(cls, text: str, attribute: str) -> str | None:
        bare = re.sub(rf"^arn:[^:]+:ec2:[^:]*:[^:]*:{cls.resource_type}/", "", text)
        return bare if attribute == "id" and is_id(cls.id_prefix, bare) else None

    @classmethod
    def exists_outside(cls, cloud: AwsCloud, text: str) -> bool:
        return cloud.by_output(cls, "id", cls.from_outside(text, "id")) is not None

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.existing_id and not has_references(self.existing_id) and not is_id(self.id_prefix, self.existing_id):
            yield Problem(f"must be an id such as {self.id_prefix}-0123456789abcdef0", path=("existing_id",))
        if len(self.name) > 256:
            yield Problem("must be at most 256 characters, as it becomes a tag", path=("name",))

    def name_tag(self) -> str:
        return (self.tags or {}).get("Name", self.name)

    def with_defaults(self) -> Self:
        return super().with_defaults().replaced(tags={"Name": self.name, **(self.tags or {})})

    # Reading

    @classmethod
    def might_own(cls, cloud: AwsCloud) -> bool:
        return owns_any(cloud, cls.id_prefix)

    @classmethod
    def items(cls, cloud: AwsCloud, ids: list[str] | None = None) -> list[Any]:
        """What EC2 lists, or that part of it which has these ids. Override it to leave out what is deleted."""
        listing = cls.listing
        request = {listing.filters: [{"Name": listing.id_filter, "Values": ids}]} if ids else {}
        return cls.api(cloud).pages(listing.operation, listing.items, **request)

    @classmethod
    def from_item(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        """A live thing. Override it to add the outputs and fields that the declarations do not find."""
        identity = item[cls.listing.id_key]
        thing = cls.from_reply(item, {"id": identity, **(outputs or {})}, **fields)
        return thing if thing.name else thing.replaced(name=(thing.tags or {}).get("Name") or identity)

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        return map(cls.from_item, cls.items(cloud))

    def find(self, cloud: AwsCloud) -> Self | None:
        if not self.existing_id:
            sought = self if type(self).key is not Ec2Resource.key else self.replaced(name=self.name_tag())
            return super(Ec2Resource, sought._placed(cloud)).find(cloud)
        pinned = cloud.by_output(type(self), "id", self.existing_id)
        marked = self._ours_by_task(cloud).get(marked_id(self.task_id))
        if pinned and marked and pinned is not marked and self.writes:
            remedy = f"Correct existing_id, or take the recon: marks off {marked.id}."
            raise ReconError(f"is pinned to {pinned.id}, but {marked.id} carries its mark", remedy=remedy)
        found = pinned or (marked if self.writes else None)
        return found and found.inspect(cloud, self)

    def find_untagged(self, cloud: AwsCloud) -> Self | None:
        """What our stack made is not made a second time because its tags are missing."""
        untagged = {thing.id: thing for thing in cloud.all(type(self)) if not (thing.mark or thing.built_in())}
        found = untagged.get(self.id_in_our_stack(cloud) or "") if untagged and self.writes else None
        return found and found.inspect(cloud, self)

    def _placed(self, cloud: AwsCloud) -> Self:
        """An instance, or a task that is only read, may leave out its VPC or subnet, where its name is enough."""
        place = next((name for name in ("vpc", "subnet") if name in self.fields()), None)
        if not place or getattr(self, place):
            return self
        named = [thing for thing in cloud.all(type(self)) if thing.name == self.name]
        if self.writes:
            ours = self._ours_by_task(cloud)
            if Required in self.fields()[place].flags or marked_id(self.task_id) in ours:
                return self
            named = [
                each
                for each in named
                if not (each.mark and each.mark.owner == cloud.owner and each.mark.task_id in cloud.graph.tasks)
            ]
        if len(named) > 1:
            candidates = ", ".join(sorted(thing.id for thing in named))
            raise ReconError(f"matches {len(named)} things: {candidates}", remedy=f"Give its {place} or existing_id.")
        return self.replaced(**{place: getattr(named[0], place)}) if named else self

    @classmethod
    def _ours_by_task(cls, cloud: AwsCloud) -> dict[str, Self]:
        def index() -> dict[str, Self]:
            return {each.mark.task: each for each in cloud.all(cls) if each.mark and each.mark.owner == cloud.owner}

        return cloud.shared((cls, "by task"), index)

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if self.existing_id and not actual:
            remedy = "Check the account and region, or remove existing_id to create a new one."
            raise ReconError(Problem(f"{self.existing_id} does not exist here", remedy, ("existing_id",)))
        super().check_changes(actual, changes)

    # Waiting

    def is_pending(self) -> bool:
        """On a live thing: whether EC2 is still making it. `reconcile` then waits, in this run or the next."""
        return False

    def diff(self, actual: Self | None) -> dict[str, Change]:
        changes = super().diff(actual)
        if actual and self.writes and actual.is_pending():
            changes["status"] = Change("status", "pending", "available")
        return changes

    def reconcile(self, cloud: AwsCloud, actual: Self, changes: Changes) -> Outputs | None:
        outputs: Outputs = {}
        if "status" in changes:
            outputs = self.when(cloud, actual.id, "to be ready", lambda now: not now.is_pending()).outputs or {}
        others = {name: change for name, change in changes.items() if name != "status"}
        return {**outputs, **(super().reconcile(cloud, actual, others) or {})}

    @classmethod
    def poll(cls, cloud: AwsCloud, identity: str) -> Self | None:
        """One thing as it is now. All who ask at about the same time share a call."""

        def look(ids: list[str]) -> dict[str, Self]:
            items = cls.items(cloud, sorted(set(ids)) if len(ids) <= MAX_FILTER_VALUES else None)
            return {thing.id: thing for thing in map(cls.from_item, items)}

        return cloud.batch((cls.id_prefix, "poll"), identity, look).get(identity)

    @classmethod
    def when(cls, cloud: AwsCloud, identity: str, what: str, holds: Callable[[Self], object]) -> Self:
        """Wait until something holds of a thing, and give the thing as it then is."""
        return cloud.wait(
            f"{identity} {what}", lambda: now if (now := cls.poll(cloud, identity)) and holds(now) else None
        )

    # Writing

    def tag_specifications(self) -> list[dict[str, Any]]:
        return [{"ResourceType": self.resource_type, "Tags": tag_list(self.all_tags())}]

    def client_token(self, cloud: AwsCloud) -> str:
        """The same for every try within one apply, and never again: an old one might replay what is deleted."""
        return cloud.shared((self.task_id, "client token"), lambda: str(uuid.uuid4()))

    def create_call(self, cloud: AwsCloud, operation: str, **request: Any) -> Any:
        """The one call that makes and marks it: its fields, and further arguments. None leaves one out."""
        whole = self.request() | request | {"TagSpecifications": self.tag_specifications()}
        return self.api(cloud).call(operation, {name: value for name, value in whole.items() if value is not None})

    def write_tags(self, cloud: AwsCloud, actual: Self, put: Mapping[str, str], remove: Collection[str]) -> None:
        if put:
            self.api(cloud).create_tags(Resources=[actual.id], Tags=tag_list(put))
        else:
            self.api(cloud).delete_tags(Resources=[actual.id], Tags=[{"Key": key} for key in remove])

    def lookup_filters(self) -> dict[str, Any]:
        """The filters that find it by name."""
        places = {f"{place}-id": getattr(self, place, None) for place in ("vpc", "subnet")}
        return {"tag:Name": literal(self.name_tag()), **places}


@terraform.lookup.register
def _(task: Ec2Resource, module: Terraform) -> Block | None:
    if task.lookup_id is None:
        return None
    if task.existing_id:
        return Block(Tf.type_of(task), {task.lookup_id: task.existing_id})
    filters = [{"name": name, "values": [value]} for name, value in task.lookup_filters().items() if value]
    return Block(Tf.type_of(task), {"filter": filters})
