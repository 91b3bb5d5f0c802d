"""EBS settings, and the block devices of instances and launch templates."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal, TypeAlias

from reconciler.engine import Model, OnCreate, Problem, ReconError, between, matches, model
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf

VolumeType = Literal["gp3", "gp2", "io1", "io2", "st1", "sc1", "standard"]
Size: TypeAlias = Annotated[int | None, between(1, 65536), "In GiB."]
Iops: TypeAlias = Annotated[int | None, between(100, 256000), "Operations a second, for gp3, io1 and io2."]
Throughput: TypeAlias = Annotated[int | None, between(125, 2000), "MiB a second, for gp3."]
Encrypted: TypeAlias = Annotated[bool | None, "Whether it is encrypted. What recon creates is, unless this is false."]
KmsKey: TypeAlias = Annotated[
    str | None,
    matches(r"arn:[^:]+:kms:[^:]+:\d+:key/.+", "a key's ARN, as EC2 reports no alias or bare id"),
    "The ARN of the key that encrypts it. Unset: the account's default for EBS.",
]
Snapshot: TypeAlias = Annotated[
    str | None, matches(r"snap-[0-9a-f]+", "a snapshot's id"), "The snapshot to start from."
]

RESIZABLE = {"size": "Size", "type": "VolumeType", "iops": "Iops", "throughput": "Throughput"}
"""What ModifyVolume changes."""
USUAL_ROOTS = ("/dev/xvda", "/dev/sda1", "/dev/sda", "xvda")
NAME_THE_ROOT = (
    "Set root_volume.device_name to the image's: /dev/xvda for Amazon Linux, /dev/sda1 for Ubuntu or Windows."
)
_WITH_IOPS = ("gp3", "io1", "io2")


@model
class BlockDevice(Model):
    """An EBS volume that is made with the instance, or one of its instance store volumes."""

    device_name: Annotated[str | None, "Such as /dev/sdf. For the root volume, the image's is looked up."] = None
    size: Annotated[Size, Aws("Ebs.VolumeSize"), Tf("ebs.volume_size")] = None
    type: Annotated[VolumeType | None, Aws("Ebs.VolumeType"), Tf("ebs.volume_type"), "The volume's type."] = None
    iops: Annotated[Iops, Aws("Ebs.Iops"), Tf("ebs.iops")] = None
    throughput: Annotated[Throughput, Aws("Ebs.Throughput"), Tf("ebs.throughput")] = None
    encrypted: Annotated[Encrypted, OnCreate(True), Aws("Ebs.Encrypted"), Tf("ebs.encrypted")] = None
    kms_key_id: Annotated[KmsKey, Aws("Ebs.KmsKeyId"), Tf("ebs.kms_key_id")] = None
    snapshot_id: Annotated[Snapshot, Aws("Ebs.SnapshotId"), Tf("ebs.snapshot_id")] = None
    delete_on_termination: Annotated[
        bool | None,
        OnCreate(True),
        Aws("Ebs.DeleteOnTermination"),
        Tf("ebs.delete_on_termination"),
        "Whether it goes with the instance, as it does unless this is false.",
    ] = None
    virtual_name: Annotated[
        str | None, matches(r"ephemeral\d+", "a name such as ephemeral0"), "An instance store volume, in place of EBS."
    ] = None
    no_device: Annotated[
        bool | None,
        Api("", lambda on: "" if on else None, lambda _: True),
        Cfn("", lambda on: "" if on else None),
        Tf("", lambda on: on or None),
        "Leaves out a device that the image has.",
    ] = None

    @property
    def is_ebs(self) -> bool:
        return not (self.virtual_name or self.no_device)

    def validate(self) -> Iterator[Problem]:
        if not self.is_ebs and "Ebs" in Api.render(self):
            yield Problem("is no EBS volume, so it takes only device_name and either virtual_name or no_device")
        yield from ebs_problems(self)

    def without_idle_defaults(self) -> "BlockDevice":
        return self if self.is_ebs else self.replaced(encrypted=None, delete_on_termination=None)


def ebs_problems(volume: Any) -> Iterator[Problem]:
    if volume.iops and volume.type not in _WITH_IOPS:
        yield Problem("needs the type gp3, io1 or io2", path=("iops",))
    if volume.throughput and volume.type != "gp3":
        yield Problem("needs the type gp3", path=("throughput",))
    if volume.type in ("io1", "io2") and not volume.iops:
        yield Problem(f"is required for the type {volume.type}", path=("iops",))
    if volume.kms_key_id and volume.encrypted is False:
        yield Problem("cannot go with `encrypted: false`", path=("kms_key_id",))


def volume_settings(item: Any) -> dict[str, Any]:
    """The fields of a live volume. EC2 also reports IOPS for the types where they cannot be set."""
    return {
        **{field: item.get(name) for field, name in RESIZABLE.items()},
        "iops": item.get("Iops") if item.get("VolumeType") in _WITH_IOPS else None,
        "encrypted": item.get("Encrypted", False),
        "kms_key_id": item.get("KmsKeyId") or None,
        "snapshot_id": item.get("SnapshotId") or None,
    }


def resize(cloud: AwsCloud, volume_id: str, wanted: Any, fields: Collection[str]) -> None:
    request = {name: getattr(wanted, field) for field, name in RESIZABLE.items() if field in fields}
    if "type" in fields and wanted.iops:
        request["Iops"] = wanted.iops
    cloud.client("ec2").modify_volume(VolumeId=volume_id, **request)


def root_of_image(cloud: AwsCloud, image_id: str | None, declared: str | None) -> BlockDevice:
    """A mapping under any other name would add a volume, and leave the root one as it is: unencrypted."""

    def look() -> list[Any]:
        filters = [{"Name": "image-id", "Values": [image_id]}]
        return cloud.client("ec2").pages("describe_images", "Images", Filters=filters, IncludeDeprecated=True)

    path = ("root_volume", "device_name")
    is_id = bool(image_id and image_id.startswith("ami-"))
    for image in cloud.shared(("image", image_id), look) if is_id else ():
        name = image["RootDeviceName"]
        if declared != name and (declared or name not in USUAL_ROOTS):
            raise ReconError(Problem(f"must be {name}, the root device of {image_id}", path=path))
        sizes = (each["Ebs"].get("VolumeSize") for each in image["BlockDeviceMappings"] if each["DeviceName"] == name)
        return BlockDevice(device_name=name, size=next(sizes, None))
    if is_id and cloud.client("ec2").is_aws:
        remedy = "An image's id holds in one region only, and the image must be public, yours or shared with you."
        raise ReconError(Problem(f"{image_id} does not exist here", remedy, ("image",)))
    if declared:
        return BlockDevice(device_name=declared)
    if is_id:
        remedy = f"Check its region. A sandbox knows few images; there, name the root device. {NAME_THE_ROOT}"
        raise ReconError(Problem(f"{image_id} does not exist here", remedy, ("image",)))
    raise ReconError(Problem("is needed to encrypt the root volume, as there is no image id", NAME_THE_ROOT, path))
