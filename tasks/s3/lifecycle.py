"""A bucket's lifecycle rules."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from reconciler.engine import Default, Model, Problem, between, matches, model
from reconciler.engine.compare import as_json
from reconciler.engine.model import plain
from reconciler.targets.aws import Api, Aws
from reconciler.targets.aws.tags import tag_list
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf

_DAYS = between(1, 2**31 - 1)


def _status(enabled: bool) -> str:
    return "Enabled" if enabled else "Disabled"


@model
class Transition(Model):
    """A move to another storage class."""

    days: Annotated[int, between(0, 2**31 - 1), Cfn("TransitionInDays"), "The age at which it moves."]
    storage_class: Annotated[
        Literal["STANDARD_IA", "ONEZONE_IA", "INTELLIGENT_TIERING", "GLACIER_IR", "GLACIER", "DEEP_ARCHIVE"],
        "Where it moves.",
    ]


def _noncurrent(days: str, storage_class: str) -> Any:
    return lambda moves: [{days: move.days, storage_class: move.storage_class} for move in moves] or None


@model
class LifecycleRule(Model):
    """What happens to objects as they age. A rule is exact: what it leaves out does not happen."""

    id: Annotated[str, matches(r".{1,255}", "1 to 255 characters"), Api("ID"), "Unique within the bucket."]
    enabled: Annotated[
        bool, Default(True), Aws("Status", _status, lambda status: status == "Enabled"), Tf("status", _status),
        "Whether it acts.",
    ] = True  # fmt: skip
    prefix: Annotated[str | None, Api(None), Tf(None), "Only keys that start with this."] = None
    tags: Annotated[
        Mapping[str, str] | None, Api(None), Cfn("TagFilters", lambda tags: tag_list(tags) or None), Tf(None),
        "Only objects with all these tags.",
    ] = None  # fmt: skip
    larger_than: Annotated[
        int | None, Api(None), Cfn("ObjectSizeGreaterThan", str), Tf(None), "Only objects of more bytes than this."
    ] = None
    smaller_than: Annotated[
        int | None, Api(None), Cfn("ObjectSizeLessThan", str), Tf(None), "Only objects of fewer bytes than this."
    ] = None
    expiration_days: Annotated[
        int | None, _DAYS, Api("Expiration.Days"), Cfn("ExpirationInDays"), Tf("expiration.days"),
        "The age at which an object is deleted.",
    ] = None  # fmt: skip
    expired_object_delete_marker: Annotated[
        bool | None, Api("Expiration.ExpiredObjectDeleteMarker"), Tf("expiration.expired_object_delete_marker"),
        "Remove delete markers that have no version behind them.",
    ] = None  # fmt: skip
    transitions: Annotated[Sequence[Transition] | None, Tf("transition"), "Moves of current versions."] = None
    noncurrent_expiration_days: Annotated[
        int | None, _DAYS, Aws("NoncurrentVersionExpiration.NoncurrentDays"),
        Tf("noncurrent_version_expiration.noncurrent_days"), "How long a version is kept once it is superseded.",
    ] = None  # fmt: skip
    noncurrent_versions_kept: Annotated[
        int | None, between(1, 100), Aws("NoncurrentVersionExpiration.NewerNoncurrentVersions"),
        Tf("noncurrent_version_expiration.newer_noncurrent_versions"), "How many superseded versions never expire.",
    ] = None  # fmt: skip
    noncurrent_transitions: Annotated[
        Sequence[Transition] | None,
        Api(
            "NoncurrentVersionTransitions",
            _noncurrent("NoncurrentDays", "StorageClass"),
            lambda items: [Transition(days=i["NoncurrentDays"], storage_class=i["StorageClass"]) for i in items],
        ),
        Cfn("NoncurrentVersionTransitions"),
        Tf("noncurrent_version_transition", _noncurrent("noncurrent_days", "storage_class")),
        "Moves of superseded versions.",
    ] = None
    abort_incomplete_upload_days: Annotated[
        int | None, _DAYS, Aws("AbortIncompleteMultipartUpload.DaysAfterInitiation"),
        Tf("abort_incomplete_multipart_upload.days_after_initiation"), "When an unfinished upload is discarded.",
    ] = None  # fmt: skip

    def validate(self) -> Iterator[Problem]:
        expiry = self.expiration_days or self.expired_object_delete_marker or self.noncurrent_expiration_days
        if not (expiry or self.transitions or self.noncurrent_transitions or self.abort_incomplete_upload_days):
            yield Problem("does nothing", "Give it an expiration, a transition or abort_incomplete_upload_days.")
        if self.expired_object_delete_marker is not None and self.expiration_days:
            yield Problem("cannot stand beside expiration_days", path=("expired_object_delete_marker",))
        if self.noncurrent_versions_kept and not self.noncurrent_expiration_days:
            yield Problem("needs noncurrent_expiration_days", path=("noncurrent_versions_kept",))
        for name in ("expired_object_delete_marker", "abort_incomplete_upload_days"):
            if getattr(self, name) and (self.tags or self.larger_than or self.smaller_than):
                yield Problem("cannot be in a rule that filters by tag or size", "Give it a rule of its own.", (name,))
        for index, move in enumerate(self.transitions or ()):
            if self.expiration_days and move.days >= self.expiration_days:
                yield Problem("must come before expiration_days", path=("transitions", index, "days"))

    def conditions(self) -> dict[str, Any]:
        """The filter's parts under their API names. Several, or any tags, go inside an `And`."""
        parts = {
            "Prefix": self.prefix,
            "Tags": tag_list(self.tags or {}),
            "ObjectSizeGreaterThan": self.larger_than,
            "ObjectSizeLessThan": self.smaller_than,
        }
        return {name: part for name, part in parts.items() if part}

    def request(self) -> dict[str, Any]:
        parts = self.conditions()
        if len(parts) > 1 or len(self.tags or ()) > 1:
            parts = {"And": parts}
        elif self.tags:
            parts = {"Tag": parts["Tags"][0]}
        return Api.render(self) | {"Filter": parts or {"Prefix": ""}}

    @classmethod
    def from_reply(cls, item: Mapping[str, Any]) -> Self:
        parts = item.get("Filter", item)  # old rules hold their prefix themselves
        parts = parts.get("And", parts)
        tags = [parts["Tag"]] if "Tag" in parts else parts.get("Tags", ())
        return cls.unchecked(
            **Api.values(cls, item),
            prefix=parts.get("Prefix") or None,
            tags={tag["Key"]: tag["Value"] for tag in tags} or None,
            larger_than=parts.get("ObjectSizeGreaterThan"),
            smaller_than=parts.get("ObjectSizeLessThan"),
        )


def canonical_rules(rules: Sequence[LifecycleRule]) -> set[str]:
    def canonical(rule: LifecycleRule) -> str:
        values = {name: value for name, value in plain(rule).items() if value}
        return as_json({name: sorted(map(as_json, v)) if isinstance(v, list) else v for name, v in values.items()})

    return set(map(canonical, rules))
