import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from reconciler.engine import (
    Change,
    Changes,
    Check,
    Default,
    Immutable,
    Local,
    Mark,
    OnCreate,
    Output,
    Outputs,
    Problem,
    ReconError,
    Separate,
    compared_as,
    in_parallel,
    model,
)
from reconciler.engine.marks import marked_id
from reconciler.targets.aws import AwsCloud
from reconciler.targets.aws.tags import OWNER, mark_tags, tag_list
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.aws import Permissions
from reconciler.tasks.discovery import Discovered
from reconciler.tasks.s3 import contents, finding, intents
from reconciler.tasks.s3.finding import Found, NameTaken, call
from reconciler.tasks.s3.lifecycle import LifecycleRule, canonical_rules
from reconciler.tasks.s3.settings import SETTINGS, BucketEncryption, PublicAccessBlock, versioning_status

_RESERVED = r"(xn--|sthree-|amzn-s3-demo-).*|.*(-s3alias|--ol-s3|\.mrap|--x-s3|--table-s3)|\d+(\.\d+){3}|.*\.\..*"


def _bucket_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", name):
        raise ValueError("must be 3 to 63 lower-case letters, digits, dots and hyphens, with none of .- at an end")
    if re.fullmatch(_RESERVED, name):
        raise ValueError("has two dots in a row, looks like an IP address, or starts or ends in a way S3 reserves")
    return name


@model
class S3Bucket(Discovered):
    """A bucket. It blocks public access unless `public_access_block` says otherwise."""

    types = (Cfn("AWS::S3::Bucket"), Tf("aws_s3_bucket"))
    service = "s3"
    listed_newest_first = True
    permissions = Permissions(
        sweep="ListAllMyBuckets GetBucketTagging tag:GetResources",
        read="ListBucket ListBucketVersions GetBucketVersioning GetEncryptionConfiguration GetBucketPublicAccessBlock"
        " GetBucketOwnershipControls GetLifecycleConfiguration GetBucketPolicy ssm:GetParametersByPath",
        write="CreateBucket TagResource PutBucketTagging PutBucketVersioning PutEncryptionConfiguration"
        " PutBucketPublicAccessBlock PutBucketOwnershipControls PutLifecycleConfiguration DeleteBucket DeleteObject"
        " DeleteObjectVersion ssm:PutParameter ssm:DeleteParameter",
    )

    name: Annotated[
        str, Immutable, Check(_bucket_name), Cfn("BucketName"), Tf("bucket"), Output(Cfn("Ref"), Tf("bucket")),
        "Unique among all accounts.",
    ]  # fmt: skip
    versioning: Annotated[
        bool | None, Separate, Default(False), Cfn("VersioningConfiguration.Status", versioning_status), Tf(None),
        "Keep old versions of objects. False suspends that, and deletes none.",
    ] = None  # fmt: skip
    encryption: Annotated[
        BucketEncryption | None,
        Separate,
        Default(BucketEncryption(algorithm="AES256", bucket_key=False)),
        Cfn("BucketEncryption.ServerSideEncryptionConfiguration", lambda encryption: [Cfn.render(encryption)]),
        Tf(None),
        "The default encryption. Unset on a new bucket: S3's own keys.",
    ] = None
    public_access_block: Annotated[
        PublicAccessBlock | None, Separate, OnCreate(PublicAccessBlock()), Default(PublicAccessBlock()),
        Cfn("PublicAccessBlockConfiguration"), Tf(None), "Unset on a new bucket: all four guards are on.",
    ] = None  # fmt: skip
    object_ownership: Annotated[
        Literal["BucketOwnerEnforced", "BucketOwnerPreferred", "ObjectWriter"] | None,
        Separate,
        Default(finding.OWNERSHIP),
        Cfn("OwnershipControls.Rules", lambda ownership: [{"ObjectOwnership": ownership}]),
        Tf(None),
        "Who owns what others upload. BucketOwnerEnforced turns ACLs off.",
    ] = None
    lifecycle_rules: Annotated[
        Sequence[LifecycleRule] | None,
        Separate,
        compared_as(canonical_rules),
        Cfn("LifecycleConfiguration.Rules", lambda rules: [Cfn.render(rule) for rule in rules] or None),
        Tf(None),
        "All its rules for expiring and moving objects.",
    ] = None
    force_destroy: Annotated[
        bool | None, Local, Tf("force_destroy"), "When the bucket is deleted, delete every object and version in it."
    ] = None
    exclusive: Annotated[bool | None, Local, "False: an undeclared bucket policy is no leftover."] = None

    arn = Output()

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if len({rule.id for rule in self.lifecycle_rules or ()}) != len(self.lifecycle_rules or ()):
            yield Problem("has two rules with one id", path=("lifecycle_rules",))

    def aliases(self) -> Iterable[Hashable]:
        yield "s3", self.name

    def predict(self, cloud: AwsCloud) -> Outputs:
        return {"arn": cloud.arn("s3", self.name, regional=False, in_account=False)}

    # Reading

    @classmethod
    def locators(cls, cloud: AwsCloud) -> Collection[str]:
        removing = cls in cloud.graph.kinds and (cloud.run.options.destroy or cloud.run.options.prune)
        return dict.fromkeys((*finding.listing(cloud), *(intents.recorded(cloud) if removing else ())))

    @classmethod
    def fetch(cls, cloud: AwsCloud, locator: str) -> Self | None:
        found = finding.examine(cloud, locator)
        if found and not found.tags and locator in cloud.wanted(cls) and not finding.exists(cloud, locator):
            found = None  # a deleted bucket stays in the listing for a while
        if not found and (intent := intents.recorded(cloud).get(locator)) and not cls._is_to_exist(cloud, locator):
            found = Found({}, True, Mark(cloud.owner, intent.task))  # only the note is left to delete
        return cls._described(cloud, locator, found) if found else None

    @classmethod
    def _is_to_exist(cls, cloud: AwsCloud, name: str) -> bool:
        present = (cloud.run.resolve(task.name, task) for task in cloud.declared(cls) if task.state == "present")
        return not cloud.run.options.destroy and name in present

    @classmethod
    def _described(cls, cloud: AwsCloud, name: str, found: Found) -> Self:
        bucket = cls.from_reply({}, tags={**found.tags, **mark_tags(found.presumed)}, name=name)
        return bucket.replaced(raw=found, outputs=bucket.predict(cloud))

    @classmethod
    def exists_outside(cls, cloud: AwsCloud, text: str) -> bool:
        name = cls.from_outside(text, "name")
        return cloud.shared(("exists", text), lambda: bool(cls.api(cloud).optional("head_bucket", Bucket=name)))

    def find(self, cloud: AwsCloud) -> Self | None:
        try:
            return super().find(cloud)
        except NameTaken as error:
            if self.writes and (self.state == "absent" or cloud.run.options.destroy):
                cloud.run.warn(f"is left alone: {error.problems[0].message}")
                return None
            if self.writes:
                raise
        # Another account's bucket can be used, but shows us none of its settings.
        self.api(cloud).head_bucket(Bucket=self.name)
        return self._described(cloud, self.name, Found({}))

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        managed = wanted and (wanted.with_defaults() if self.raw.unfinished else wanted)
        names = [name for name in SETTINGS if not managed or getattr(managed, name) is not None]
        values = in_parallel(lambda name: self.setting(cloud, name), names)
        return self.replaced(**dict(zip(names, values, strict=True)))

    def setting(self, cloud: AwsCloud, name: str) -> Any:
        return SETTINGS[name].decode(call(cloud, f"get_{SETTINGS[name].call}", self.name))

    # Planning

    def diff(self, actual: Self | None) -> dict[str, Change]:
        if not (actual and actual.raw.unfinished and self.writes):
            return super().diff(actual)
        changes = super(S3Bucket, self.with_defaults()).diff(actual)
        return changes | {"creation": Change("creation", "unfinished", "finished")}

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        before = (actual and actual.public_access_block) or PublicAccessBlock()
        for field, guarding in self.public_access_block.set_fields() if self.public_access_block else ():
            if getattr(before, field.name) and not guarding:
                yield f"turns off {field.name}"
        if "object_ownership" in changes and self.object_ownership != finding.OWNERSHIP:
            yield "lets ACLs grant access"

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterable[str]:
        if actual and actual.raw.presumed:
            yield "an interrupted apply made this bucket, and had not yet marked it"

    def check_delete(self, cloud: AwsCloud) -> None:
        declared = self._declared_keys(cloud)
        marks = dict(
            zip(declared, in_parallel(lambda key: contents.mark_of(cloud, self.name, key), declared), strict=True)
        )
        if protected := sorted(key for key, mark in marks.items() if mark and mark.protect):
            remedy = "Declare the object with `protect: false` and apply that first."
            raise ReconError(f"would be deleted, and holds {protected[0]!r}, which is protected", remedy=remedy)
        if not self.force_destroy:
            ours = [key for key, mark in marks.items() if not mark or mark.owner == cloud.owner]
            contents.require_empty(cloud, self.name, but_for=ours)

    def _declared_keys(self, cloud: AwsCloud) -> set[str]:
        from reconciler.tasks.s3.object import S3Object

        objects = (task for task in cloud.graph.of_kind(S3Object) if task.writes)
        places = (cloud.run.resolve([task.bucket, task.name], task) for task in objects)
        return {key for bucket, key in places if bucket == self.name}

    # Writing

    def create(self, cloud: AwsCloud) -> Self:
        self.require_unused(finding.exists(cloud, self.name))
        noted = intents.record(cloud, self.name, marked_id(self.task_id))
        place = {} if cloud.region == "us-east-1" else {"LocationConstraint": cloud.region}
        self.api(cloud).named_create(
            "create_bucket",
            Bucket=self.name,
            ObjectOwnership=finding.OWNERSHIP,
            CreateBucketConfiguration={**place, "Tags": tag_list(self.all_tags())},
        )
        cloud.run.made.add(self.name)
        tags = self.all_tags() if self.api(cloud).is_aws else finding.tags_of(cloud, self.name)
        return self._described(cloud, self.name, Found(tags, noted)).replaced(versioning=False)

    def reconcile(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        if changes.keys() & {"tags", "mark"} or OWNER not in actual.raw.tags:
            # One call replaces all the tags, so the mark is never off.
            kept = {key: value for key, value in actual.raw.tags.items() if key.startswith("aws:")}
            tags = kept | self._tags_after(actual) | mark_tags(self.mark)
            call(cloud, "put_bucket_tagging", self.name, Tagging={"TagSet": tag_list(tags)})
        for name, setting in SETTINGS.items():
            if (change := changes.get(name)) and change.after == []:
                call(cloud, "delete_bucket_lifecycle", self.name)
            elif change:
                call(cloud, f"put_{setting.call}", self.name, **setting.encode(change.after, change.before))
        if actual.raw.unfinished:
            intents.forget(cloud, self.name)

    def delete(self, cloud: AwsCloud) -> None:
        contents.empty(cloud, self.name, None if self.force_destroy else self._declared_keys(cloud))
        call(cloud, "delete_bucket", self.name)
        if self.raw.unfinished:
            intents.forget(cloud, self.name)
        if cloud.run.options.replace:
            cloud.wait(f"the name {self.name} to be free", lambda: not finding.exists(cloud, self.name))
