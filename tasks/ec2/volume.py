from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, Self

from reconciler.engine import (
    Change,
    Changes,
    Default,
    Denied,
    Immutable,
    Local,
    OnCreate,
    Outputs,
    Problem,
    ReconError,
    Required,
    Task,
    model,
)
from reconciler.engine.registry import kind_named
from reconciler.engine.spec import Spec
from reconciler.targets import cloudformation, terraform
from reconciler.targets.aws import Aws, AwsCloud
from reconciler.targets.aws.tags import tag_list
from reconciler.targets.cloudformation import Cfn, CloudFormation, Resource
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.ec2 import devices
from reconciler.tasks.vpc.resource import ZONE_IS_MEANT, Ec2Resource, Listing, ec2_permissions

_DISPOSABLE = {"Key": "recon:force-destroy", "Value": "true"}
"""Keeps `force_destroy` on the volume, so that --prune can honour it once the declaration is gone."""


@model
class EBSVolume(Ec2Resource):
    """A block storage volume that outlives instances."""

    types = (Cfn("AWS::EC2::Volume"), Tf("aws_ebs_volume"))
    resource_type, id_prefix = "volume", "vol"
    listing = Listing("describe_volumes", "Volumes", "VolumeId", "volume-id")
    permissions = ec2_permissions("DescribeVolumes", "CreateVolume ModifyVolume DeleteVolume")

    zone: Annotated[
        str | None, Required, Immutable, Aws("AvailabilityZone"), Tf("availability_zone"), "Its availability zone."
    ] = None
    size: Annotated[devices.Size, "In GiB. It can only grow. Required unless it comes from a snapshot."] = None
    type: Annotated[devices.VolumeType | None, Default("gp2"), Aws("VolumeType"), "Its type."] = None
    iops: devices.Iops = None
    throughput: devices.Throughput = None
    encrypted: Annotated[devices.Encrypted, Immutable, OnCreate(True)] = None
    kms_key_id: Annotated[devices.KmsKey, Immutable] = None
    snapshot_id: Annotated[devices.Snapshot, Immutable] = None
    force_destroy: Annotated[bool | None, Local, "Allows deleting it, with all its data."] = None

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.is_wanted:
            yield from devices.ebs_problems(self)
            if not (self.size or self.snapshot_id):
                yield Problem("is required, unless there is a snapshot_id", path=("size",))

    def prepared(self, spec: Spec) -> Self:
        """Taking `force_destroy` out of the manifest takes the consent back."""
        return super().prepared(spec).replaced(force_destroy=bool(self.force_destroy))

    @classmethod
    def items(cls, cloud: AwsCloud, ids: list[str] | None = None) -> list[Any]:
        return [item for item in super().items(cloud, ids) if item["State"] not in ("deleting", "deleted")]

    @classmethod
    def from_item(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        disposable = _DISPOSABLE in item.get("Tags", ())
        return super().from_item(item, force_destroy=disposable or None, **devices.volume_settings(item))

    def built_in(self) -> str:
        attachments = self.raw.get("Attachments", ())
        goes_with = [each["InstanceId"] for each in attachments if each.get("DeleteOnTermination") is not False]
        return f"it is a device of the instance {goes_with[0]}" if goes_with and not self.mark else ""

    def is_pending(self) -> bool:
        if self.raw["State"] == "error":
            raise ReconError(f"{self.id} has failed", remedy="Delete it with the AWS console or CLI, and run again.")
        return bool(self.raw["State"] == "creating")

    def diff(self, actual: Self | None) -> dict[str, Change]:
        changes = super().diff(actual)
        if actual and self.writes and (_DISPOSABLE in actual.raw.get("Tags", ())) != self.force_destroy:
            changes["force_destroy"] = Change("force_destroy", not self.force_destroy, self.force_destroy)
        if actual and "size" in changes and (self.size or 0) < (actual.size or 0):
            changes["size"] = changes["size"]._replace(immutable=True)
        return changes

    def check_delete(self, cloud: AwsCloud) -> None:
        if not self.force_destroy:
            raise ReconError("would be deleted with all its data", remedy="Declare it with `force_destroy: true`.")

    def held_by(self, cloud: AwsCloud) -> Iterator[Task]:
        attached = (each for each in self.raw.get("Attachments", ()) if each["State"] not in ("detaching", "detached"))
        for attachment in attached:
            with suppress(Denied):  # EC2 itself still refuses
                instance = cloud.by_output(kind_named("Instance"), "id", attachment.get("InstanceId"))
                if instance and instance.raw["State"]["Name"] != "shutting-down":
                    yield instance.maker(cloud) or instance

    def marked(self) -> Self:
        task = super().marked()
        consent = {_DISPOSABLE["Key"]: _DISPOSABLE["Value"]} if self.force_destroy else {}
        return task.replaced(tags={**(task.tags or {}), **consent})

    def create(self, cloud: AwsCloud) -> Self:
        marked = self.marked()
        made = marked.create_call(cloud, "create_volume", ClientToken=self.client_token(cloud))
        return self.created(id=made["VolumeId"]).replaced(raw=made | {"Tags": tag_list(marked.all_tags())})

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> None:
        if "force_destroy" in changes:
            write = self.api(cloud).create_tags if self.force_destroy else self.api(cloud).delete_tags
            write(Resources=[actual.id], Tags=[_DISPOSABLE])
        if changes.keys() & devices.RESIZABLE.keys():
            devices.resize(cloud, actual.id, self, changes)

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_volume(VolumeId=self.id)


@terraform.render.register
def _(volume: EBSVolume, module: Terraform) -> Iterator[Block]:
    yield Block.of(volume) if volume.force_destroy else Block.of(volume, lifecycle={"prevent_destroy": True})


@cloudformation.render.register
def _(volume: EBSVolume, template: CloudFormation) -> Iterator[Resource]:
    fate = "Delete" if volume.force_destroy else "Retain"
    yield Resource.of(volume)._replace(
        attributes={**ZONE_IS_MEANT, "DeletionPolicy": fate, "UpdateReplacePolicy": fate}
    )
