"""What all AWS kinds share."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

from reconciler.engine import (
    Change,
    Changes,
    Denied,
    Mark,
    Outputs,
    Problem,
    Separate,
    Task,
    has_references,
    in_parallel,
    model,
)
from reconciler.engine.marks import marked_id
from reconciler.engine.references import escape, map_texts
from reconciler.engine.spec import Spec
from reconciler.errors import raise_any
from reconciler.targets import cloudformation
from reconciler.targets.aws import Api, AwsCloud, AwsProvider
from reconciler.targets.aws.tags import PREFIX, Tags, key_digests, mark_tags, split_tags, tag_list, was_set_by_us
from reconciler.targets.cloudformation import Cfn

if TYPE_CHECKING:
    from reconciler.targets.aws.client import Client

MAX_TAGS = 50
_PLAIN_TAGS = {"iam": "IAM", "s3": "S3", "elbv2": "Elastic Load Balancing"}
_PLAIN = re.compile(r"[\w .:/=+@-]*")


class Permissions(NamedTuple):
    """The IAM actions that a kind needs, separated by spaces. One without a prefix is of the kind's own service."""

    sweep: str
    """For the search for leftovers, which every plan runs whether or not the kind is declared."""
    read: str
    """What else a plan needs when the kind is declared."""
    write: str


@model
class AwsTask(Task):
    provider = AwsProvider
    regional = True
    permissions: ClassVar[Permissions]
    arn_prefix: ClassVar[str] = ""
    """What stands between the account and the name in its ARN, such as `role/`."""

    @classmethod
    def api(cls, cloud: AwsCloud) -> "Client":
        return cloud.client(cls.service)

    def request(self, only: Collection[str] | None = None) -> dict[str, Any]:
        """Some fields under their API names. By default, those of the create call."""
        if only is None:
            only = [name for name, field in self.fields().items() if Separate not in field.flags]
        return Api.render(self, only)

    @classmethod
    def from_reply(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        """A live thing, from an item of a reply (kept as `raw`) and the fields that the item does not name."""
        return cls.live(outputs, raw=item, **Api.values(cls, item) | fields)

    @classmethod
    def from_outside(cls, text: str, attribute: str) -> str | None:
        if not (match := re.fullmatch(rf"arn:[^:]+:[^:]+:[^:]*:[^:]*:{cls.arn_prefix}(.+)", text)):
            return None
        return text if attribute == "arn" else match[1].rpartition("/")[2]

    def ssm_parameters(self) -> Iterable[str]:
        """The parameters that its `ssm:` permissions are for, beyond the deployment's own."""
        return ()

    def made_elsewhere(self, cloud: AwsCloud) -> str:
        marker = Cfn.among(self.types)
        made = cloud.shared("made by stacks", lambda: _made_by_stacks(cloud, lambda stack: True))
        names = [_without_host(name) for name in (self.name, *(self.outputs or {}).values())]
        stacks = (made[marker.name, name] for name in names if marker and (marker.name, name) in made)
        return next((f"the stack {resource['StackName']} owns it" for resource in stacks), "")


@model
class Tagged(AwsTask):
    """A kind whose mark is in its tags."""

    tags: Annotated[
        Mapping[str, str] | None, Api(None), Cfn("Tags", tag_list), "Added to the deployment's. Others' tags stay."
    ] = None

    @classmethod
    def from_reply(
        cls, item: Mapping[str, Any], outputs: Outputs | None = None, tags: Tags | None = None, **fields: Any
    ) -> Self:
        """`tags`, marks included, are taken from the item unless given."""
        theirs, mark = split_tags(item.get("Tags", ()) if tags is None else tags)
        return super().from_reply(item, outputs, tags=theirs, mark=mark, **fields)

    def all_tags(self) -> dict[str, str]:
        """The tags and the mark, for the create call."""
        return {**(self.tags or {}), **mark_tags(self.mark)}

    def write_tags(self, cloud: AwsCloud, actual: Self, put: Mapping[str, str], remove: Collection[str]) -> None:
        """Set some tags on the live thing, or remove some: one of the two is empty."""
        raise NotImplementedError

    def prepared(self, spec: Spec) -> Self:
        if not (spec.tags and self.writes):
            return self
        task = self.replaced(tags={**spec.tags, **(self.tags or {})}, own_tags=self.tags)
        raise_any(task.tag_problems())
        return task

    def validate(self) -> Iterator[Problem]:
        return self.tag_problems()

    def tag_problems(self) -> Iterator[Problem]:
        tags = self.tags or {}
        if len(tags) > MAX_TAGS - 5:
            yield Problem(f"has {len(tags)} tags; AWS allows {MAX_TAGS}, and the mark takes up to 5", path=("tags",))
        for key, value in tags.items():
            if key.lower().startswith((PREFIX, "aws:")):
                yield Problem("starts with a reserved prefix", "Rename it.", ("tags", key))
            elif has_references(key) or not 0 < len(key) <= 128:
                yield Problem("a tag's key must be 1 to 128 characters, with no reference", path=("tags", key))
            elif len(value) > 256 and not has_references(value):
                yield Problem("a tag's value must be at most 256 characters", path=("tags", key))
            elif self.service in _PLAIN_TAGS and not (has_references(value) or _PLAIN.fullmatch(key + value)):
                message = f"{_PLAIN_TAGS[self.service]} allows only letters, digits, spaces and _.:/=+-@ in a tag"
                yield Problem(message, path=("tags", key))

    def mark_as(self, mark: Mark) -> Mark:
        return mark._replace(tag_keys=key_digests(self.tags or ()))

    def marked(self) -> Self:
        if self.mark and self.mark.target == "cloudformation" and Cfn.of(self.fields()["tags"]).refusal:
            # The template's description is its mark. Only tags that the task itself asks for are refused.
            return self.replaced(tags=getattr(self, "own_tags", self.tags) or None)
        return self.replaced(tags=self.all_tags())

    def completed_by(self, actual: Self) -> Self:
        others = map_texts(actual.tags or {}, escape)
        return super().completed_by(actual).replaced(tags={**others, **(self.tags or {})})

    def find(self, cloud: AwsCloud) -> Self | None:
        found = super().find(cloud) or self.find_untagged(cloud)
        if (
            found
            and not found.mark
            and self.writes
            and not cloud.run.options.adopt
            and self._is_in_our_stack(cloud, found)
        ):
            mark = self.mark_as(Mark(cloud.owner, marked_id(self.task_id), "cloudformation", bool(self.protect)))
            return found.replaced(mark=mark, tags={**(self.tags or {}), **(found.tags or {})})
        return found

    def find_untagged(self, cloud: AwsCloud) -> Self | None:
        """For a kind whose very name is a tag."""
        return None

    def _is_in_our_stack(self, cloud: AwsCloud, found: Self) -> bool:
        physical_id = self.id_in_our_stack(cloud)
        return bool(physical_id) and physical_id in (found.name, *(found.outputs or {}).values())

    def id_in_our_stack(self, cloud: AwsCloud) -> str | None:
        """CloudFormation cannot tag every type, but knows what each stack made."""
        made = cloud.shared("made by our stacks", lambda: _made_by_our_stacks(cloud))
        return made.get(cloudformation.logical_id(self))

    def diff(self, actual: Self | None) -> dict[str, Change]:
        changes = super().diff(actual)
        if actual:
            changes.pop("tags", None)
            if (after := self._tags_after(actual)) != (actual.tags or {}):
                changes["tags"] = Change("tags", actual.tags or {}, after)
        return changes

    def _tags_after(self, actual: Self) -> dict[str, str]:
        ours = actual.mark if self.writes else None
        kept = {key: value for key, value in (actual.tags or {}).items() if not was_set_by_us(key, ours)}
        return {**kept, **(self.tags or {})}

    def reconcile(self, cloud: AwsCloud, actual: Self, changes: Changes) -> Outputs | None:
        if changes.keys() & {"tags", "mark"}:
            before, after = actual.all_tags(), {**self._tags_after(actual), **mark_tags(self.mark)}
            # Dropped tags go first: until they have, the old mark must still list them.
            if remove := sorted(before.keys() - after.keys()):
                self.write_tags(cloud, actual, {}, remove)
            if put := {key: value for key, value in after.items() if before.get(key) != value}:
                self.write_tags(cloud, actual, put, ())
        fields = {name: change for name, change in changes.items() if name not in ("tags", "mark")}
        return self.update(cloud, actual, fields) if fields else None


def listed_stacks(cloud: AwsCloud) -> list[Any]:
    """The region's CloudFormation stacks, read once a plan."""
    return cloud.shared("stacks", lambda: cloud.client("cloudformation").pages("describe_stacks", "Stacks"))


def _made_by_stacks(cloud: AwsCloud, wanted: Callable[[Any], bool]) -> dict[tuple[str | None, str], Any]:
    """Some stacks' resources, by type and physical id."""

    def resources(stack: Any) -> list[Any]:
        api = cloud.client("cloudformation")
        items = api.pages("list_stack_resources", "StackResourceSummaries", StackName=stack["StackId"])
        return [item | {"StackName": stack["StackName"]} for item in items]

    listings = in_parallel(resources, filter(wanted, listed_stacks(cloud)))
    return {
        (item["ResourceType"], _without_host(item.get("PhysicalResourceId", ""))): item
        for items in listings
        for item in items
    }


def _without_host(physical_id: str) -> str:
    """A queue's id is its URL, whose host depends on the endpoint that was asked."""
    return re.sub(r"^https?://[^/]+", "", physical_id)


def _made_by_our_stacks(cloud: AwsCloud) -> dict[str, str]:
    description = cloudformation.description(cloud.owner)
    try:
        made = _made_by_stacks(cloud, lambda stack: stack.get("Description") == description)
    except Denied:
        return {}  # it then counts as unmarked, which stops the plan
    return {item["LogicalResourceId"]: item.get("PhysicalResourceId") for item in made.values()}
