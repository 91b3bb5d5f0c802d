"""What IAM's entities share."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from reconciler.engine import (
    Check,
    Default,
    Immutable,
    Output,
    Outputs,
    Problem,
    in_parallel,
    matches,
    model,
)
from reconciler.targets import terraform
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.targets.aws.tags import tag_list
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.aws import Tagged

_CONFLICT_SECONDS = 60
"""IAM may go on counting what has just been detached."""


def iam_name(longest: int) -> Check:
    return matches(rf"[\w+=,.@-]{{1,{longest}}}", f"1 to {longest} letters, digits and _+=,.@-")


@model
class IamTagged(Tagged):
    service = "iam"
    regional = False
    noun: ClassVar[str]
    """What the API calls the kind in the names of its operations."""

    def selector(self) -> dict[str, str]:
        """On a live thing: the argument that names it in a call."""
        raise NotImplementedError

    def tag_problems(self) -> Iterator[Problem]:
        yield from super().tag_problems()
        if len({key.lower() for key in self.tags or ()}) < len(self.tags or ()):
            yield Problem("has two keys that differ only in case, which IAM takes for one", path=("tags",))

    def create_call(self, cloud: AwsCloud) -> Any:
        return self.api(cloud).named_create(f"create_{self.noun}", **self.request(), Tags=tag_list(self.all_tags()))

    def write_tags(self, cloud: AwsCloud, actual: Self, put: Mapping[str, str], remove: Collection[str]) -> None:
        if put:
            self.api(cloud).call(f"tag_{self.noun}", {**actual.selector(), "Tags": tag_list(put)})
        else:
            self.api(cloud).call(f"untag_{self.noun}", {**actual.selector(), "TagKeys": list(remove)})

    def read_tags(self, cloud: AwsCloud) -> list[Any]:
        try:
            return self.api(cloud).pages(f"list_{self.noun}_tags", "Tags", **self.selector())
        except AwsError as error:
            if not error.is_missing:
                raise
            return []  # it was deleted after it was listed

    def let_go(self, cloud: AwsCloud) -> None:
        """On a live thing: undo whatever IAM would refuse its deletion for."""

    def delete(self, cloud: AwsCloud) -> None:
        for _ in cloud.run.attempts(_CONFLICT_SECONDS):
            try:
                self.api(cloud).call(f"delete_{self.noun}", self.selector())
                return
            except AwsError as error:
                if error.code != "DeleteConflict":
                    raise
                conflict = error
            self.let_go(cloud)
        raise conflict


@model
class IamEntity(IamTagged):
    """Something with a name, which is unique whatever its case, and a path."""

    path: Annotated[
        str | None,
        Immutable,
        Default("/"),
        matches(r"/|/[\x21-\x7e]{1,510}/", "text that starts and ends with /"),
        "Groups entities in their ARNs.",
    ] = None

    arn = Output()

    def key(self) -> Hashable:
        return self.name.lower()

    def aliases(self) -> Iterable[Hashable]:
        yield "iam", self.arn_prefix + self.name

    def predict(self, cloud: AwsCloud) -> Outputs:
        return {"arn": cloud.arn("iam", f"{self.arn_prefix[:-1]}{self.path or '/'}{self.name}", regional=False)}

    def selector(self) -> dict[str, str]:
        return self.request(["name"])

    @classmethod
    def listed_with_tags(cls, cloud: AwsCloud, operation: str, key: str, **request: str) -> list[Self]:
        """IAM's listings may leave the tags out, which then cost a call each."""
        api, wanted = cls.api(cloud), {name.lower() for name in cloud.wanted(cls)}

        def with_tags(thing: Self) -> Self:
            tags = thing.raw["Tags"] if "Tags" in thing.raw else thing.read_tags(cloud)
            return cls.from_reply(thing.raw, thing.outputs, tags)

        things = (
            cls.from_reply(item, {"arn": item["Arn"]}) for item in api.pages(operation, key, MaxItems=1000, **request)
        )
        return in_parallel(with_tags, (thing for thing in things if cloud.sweeping or thing.key() in wanted))

    @classmethod
    def exists_outside(cls, cloud: AwsCloud, text: str) -> bool:
        def look() -> bool:
            selector = cls.live({"arn": text}, name=cls.from_outside(text, "name")).selector()
            reply = cls.api(cloud).optional(f"get_{cls.noun}", **selector)
            return any(item.get("Arn") == text for item in reply.values())

        return cloud.shared(("exists", text), look)


@terraform.lookup.register
def _(entity: IamEntity, module: Terraform) -> Block:
    argument = "user_name" if entity.noun == "user" else "name"
    return Block(Tf.type_of(entity), {argument: entity.name}, renamed={"name": argument})
