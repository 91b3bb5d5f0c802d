"""What the load balancing kinds share: tags that are read apart, and attributes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

from reconciler.engine import Changes, in_parallel, matches, model
from reconciler.targets.aws import Api, AwsCloud
from reconciler.targets.aws.tags import tag_list
from reconciler.targets.cloudformation import Cfn
from reconciler.tasks.aws import Tagged

NAME = matches(r"(?!-)[A-Za-z0-9-]{1,32}(?<!-)", "1 to 32 letters, digits and hyphens, with no hyphen at either end")
_ARNS_PER_CALL = 20


class Attribute(NamedTuple):
    """The field is one of the thing's attributes, which are text, and have calls of their own."""

    key: str


def attribute(key: str) -> tuple[Any, ...]:
    return Attribute(key), Api(None), Cfn(None)


@model
class ElbTask(Tagged):
    service = "elbv2"
    noun: ClassVar[str]
    """As in `create_<noun>`."""

    @classmethod
    def arn_key(cls) -> str:
        return f"{Api.habit(cls.noun)}Arn"

    def selector(self) -> dict[str, str]:
        return {self.arn_key(): (self.outputs or {})["arn"]}

    @classmethod
    def with_tags(cls, cloud: AwsCloud, items: Sequence[Any]) -> Iterable[tuple[Any, Any]]:
        """Each item of a listing with its tags, less those that were deleted in between."""

        def read(arns: list[str]) -> list[Any]:
            found = cls.api(cloud).optional("describe_tags", ResourceArns=arns).get("TagDescriptions", [])
            return found if found or len(arns) == 1 else [each for arn in arns for each in read([arn])]

        arns = [item[cls.arn_key()] for item in items]
        pages = in_parallel(read, (arns[n : n + _ARNS_PER_CALL] for n in range(0, len(arns), _ARNS_PER_CALL)))
        tags = {each["ResourceArn"]: each.get("Tags", []) for page in pages for each in page}
        return ((item, tags[arn]) for item, arn in zip(items, arns, strict=True) if arn in tags)

    def write_tags(self, cloud: AwsCloud, actual: Self, put: Mapping[str, str], remove: Collection[str]) -> None:
        arns = list(actual.selector().values())
        if put:
            self.api(cloud).add_tags(ResourceArns=arns, Tags=tag_list(put))
        else:
            self.api(cloud).remove_tags(ResourceArns=arns, TagKeys=list(remove))

    @classmethod
    @cache
    def attribute_keys(cls) -> Mapping[str, str]:
        return {name: marker.key for name, field in cls.fields().items() if (marker := field.marker(Attribute))}

    def attributes(self, only: Collection[str] | None = None) -> dict[str, str]:
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for name, key in self.attribute_keys().items()
            if (value := getattr(self, name)) is not None and (only is None or name in only)
        }

    def read_attributes(self, cloud: AwsCloud) -> dict[str, str]:
        reply = self.api(cloud).call(f"describe_{self.noun}_attributes", self.selector())
        return {each["Key"]: each.get("Value", "") for each in reply["Attributes"]}

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        if not (wanted.attributes() if wanted else self.attribute_keys()):
            return self
        return self.with_attributes(self.read_attributes(cloud))

    def with_attributes(self, texts: Mapping[str, str]) -> Self:
        values = {}
        for name, key in self.attribute_keys().items():
            type_, text = self.fields()[name].types[0], texts.get(key)
            if text is not None:
                values[name] = {"true": True, "false": False}.get(text) if type_ is bool else type_(text)
        return self.replaced(**values)

    def write_attributes(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        if changed := self.attributes(changes):
            request = {**actual.selector(), "Attributes": tag_list(changed)}
            self.api(cloud).call(f"modify_{self.noun}_attributes", request)

    def create_call(self, cloud: AwsCloud, **more: Any) -> Any:
        """Returns the new thing as a listing would show it."""
        request = {**self.request(), **more, "Tags": tag_list(self.all_tags())}
        return self.api(cloud).call(f"create_{self.noun}", request)[f"{Api.habit(self.noun)}s"][0]

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).call(f"delete_{self.noun}", self.selector())
