"""What a manifest says of an instance, and the checks that need no account."""

from collections.abc import Iterator
from typing import Annotated

from reconciler.engine import (
    Default,
    Immutable,
    Link,
    Output,
    Problem,
    Required,
    Separate,
    To,
    matches,
    model,
)
from reconciler.targets.aws import Api, Aws
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.ec2 import machine
from reconciler.tasks.ec2.machine import Machine, unless_empty
from reconciler.tasks.vpc import SecurityGroup, Subnet


@model
class InstanceDeclaration(Machine):
    image: Annotated[
        str | None,
        Required,
        Immutable,
        matches(r"ami-[0-9a-f]+", "an image's id, such as ami-0123456789abcdef0"),
        Aws("ImageId"),
        Tf("ami"),
        "The id of its AMI.",
    ] = None
    instance_type: Annotated[machine.InstanceType, Required, "Such as t3.micro. A change stops and starts it."] = None
    subnet: Annotated[
        Link | None, To(Subnet), Immutable, Aws("SubnetId"), Tf("subnet_id"), "Unset: one of the default VPC's."
    ] = None
    security_groups: Annotated[machine.Groups, To(SecurityGroup, holds=True)] = None
    private_ip: Annotated[
        str | None,
        Immutable,
        matches(r"\d{1,3}(\.\d{1,3}){3}", "an IPv4 address"),
        Aws("PrivateIpAddress"),
        Output(),
        "Its address in the subnet. EC2 chooses one if it is unset.",
    ] = None
    associate_public_ip: Annotated[
        bool | None,
        Immutable,
        Aws(None),
        Tf("associate_public_ip_address"),
        "Whether it gets a public IPv4 address. Unset: as its subnet says.",
    ] = None
    ssh_key: Annotated[machine.KeyName, Immutable] = None
    instance_profile: Annotated[
        machine.Profile,
        Api("IamInstanceProfile", lambda name: name and {"Name": name}, lambda held: held["Arn"].rpartition("/")[2]),
        Cfn("IamInstanceProfile", unless_empty),
        Tf("iam_instance_profile"),
    ] = None
    user_data: Annotated[machine.UserData, Immutable, Api("UserData", unless_empty)] = None  # boto3 encodes it here
    root_volume: Annotated[machine.RootVolume, "The volume that it boots from. It can grow, and change type."] = None
    block_devices: Annotated[machine.BlockDevices, Immutable] = None
    monitoring: Annotated[
        bool | None,
        Default(False),
        Api("", lambda on: {"Enabled": on}, lambda now: now["State"] in ("enabled", "pending")),
        "Metrics every minute.",
    ] = None
    ebs_optimized: Annotated[bool | None, Immutable, Default(False), "Whether EBS gets bandwidth of its own."] = None
    source_dest_check: Annotated[bool | None, Separate, Default(True), "False lets it route others' traffic."] = None

    public_ip = Output(volatile=True)
    public_dns_name = Output(Tf("public_dns"), volatile=True)
    private_dns_name = Output(Tf("private_dns"))
    zone = Output(Cfn("AvailabilityZone"), Tf("availability_zone"))

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        if self.root_volume and self.root_volume.snapshot_id:
            yield Problem("is the image's to choose", path=("root_volume", "snapshot_id"))
