"""What an instance and a launch template share: the description of a machine."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

from reconciler.engine import (
    Action,
    Changes,
    Check,
    Default,
    Graph,
    Link,
    Model,
    OnCreate,
    Private,
    Problem,
    ReconError,
    To,
    Unordered,
    between,
    is_known,
    matches,
    model,
)
from reconciler.engine.marks import DIRECT
from reconciler.errors import raise_any
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn, logical_id
from reconciler.targets.terraform import Tf
from reconciler.tasks.ec2.cfn_metadata import StackMetadata
from reconciler.tasks.ec2.devices import NAME_THE_ROOT, BlockDevice, root_of_image
from reconciler.tasks.ec2.ssh_key import SSHKey
from reconciler.tasks.iam import IAMInstanceProfile, IAMRole
from reconciler.tasks.vpc import SecurityGroup
from reconciler.tasks.vpc.resource import Ec2Resource

MAX_USER_DATA = 16384
_Switch = Literal["enabled", "disabled"] | None


def unless_empty(value: Any) -> Any:
    return value or None


def user_data_text(encoded: str) -> str | None:
    """None for what is not text, such as a compressed script. EC2 also keeps some that is not valid base64."""
    try:
        return base64.b64decode(encoded).decode()
    except ValueError:
        return None


def _fits(text: str) -> str:
    if (size := len(text.encode())) > MAX_USER_DATA:
        raise ValueError(f"is {size} bytes, and EC2 allows {MAX_USER_DATA}")
    return text


@model
class MetadataOptions(Model):
    """The instance metadata service."""

    http_tokens: Annotated[
        Literal["required", "optional"] | None, OnCreate("required"), "`required` is IMDSv2 only, as recon creates it."
    ] = None
    http_put_response_hop_limit: Annotated[int | None, between(1, 64), "2 lets containers reach the service."] = None
    http_endpoint: Annotated[_Switch, Default("enabled"), "Whether the service answers at all."] = None
    http_protocol_ipv6: Annotated[_Switch, Default("disabled"), "Whether it answers over IPv6."] = None
    instance_metadata_tags: Annotated[_Switch, Default("disabled"), "Whether it shows the instance's tags."] = None


InstanceType: TypeAlias = Annotated[
    str | None, matches(r"[a-z0-9-]+\.[a-z0-9-]+", "a type such as t3.micro"), "Such as t3.micro."
]
KeyName: TypeAlias = Annotated[
    Link | None,
    To(SSHKey, "name", holds=False),  # an instance keeps its own copy
    Aws("KeyName", unless_empty),
    Tf("key_name", unless_empty),
    "The SSH key: a task, or the name of one outside. Empty: none.",
]
Profile: TypeAlias = Annotated[Link | None, To(IAMInstanceProfile, "name"), "Gives it a role. Empty: none."]
Groups: TypeAlias = Annotated[
    Sequence[Link] | None,
    Unordered,
    Aws("SecurityGroupIds", unless_empty),
    Tf("vpc_security_group_ids", unless_empty),
    "Its security groups. Without any, EC2 uses the VPC's default one.",
]
UserData: TypeAlias = Annotated[
    str | None,
    Private,
    Check(_fits),
    Api("UserData", lambda text: base64.b64encode(text.encode()).decode() or None, user_data_text),
    Cfn("UserData", lambda text: {"Fn::Base64": text} if text else None),
    Tf("", unless_empty),
    "What runs at first boot, as plain text. Empty: nothing.",
]
RootVolume: TypeAlias = Annotated[
    BlockDevice | None, OnCreate(BlockDevice()), Aws(None), Tf(None), "The volume that it boots from."
]
BlockDevices: TypeAlias = Annotated[Sequence[BlockDevice] | None, Unordered, Aws(None), Tf(None), "Its other devices."]


@model
class Machine(StackMetadata, Ec2Resource):
    image: str | None = None
    ssh_key: KeyName = None
    instance_profile: Profile = None
    security_groups: Annotated[Groups, To(SecurityGroup)] = None
    associate_public_ip: bool | None = None
    user_data: UserData = None
    root_volume: RootVolume = None
    block_devices: BlockDevices = None
    metadata_options: Annotated[
        MetadataOptions | None, OnCreate(MetadataOptions()), "Settings of the instance metadata service."
    ] = None

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        yield from self.metadata_problems()
        if self.bootstrap and self.user_data is not None:
            yield Problem("cannot go with bootstrap, which writes it", "Move it to bootstrap.before.", ("user_data",))
        if self.root_volume and not self.root_volume.is_ebs:
            yield Problem("must be an EBS volume", path=("root_volume",))
        taken = {None, self.root_volume and self.root_volume.device_name}
        for index, device in enumerate(self.block_devices or ()):
            if device.device_name in taken:
                yield Problem("needs a device_name of its own", path=("block_devices", index))
            elif device.device_name in ("/dev/xvda", "/dev/sda1"):
                yield Problem("is a root device", "Describe it in root_volume.", ("block_devices", index))
            taken.add(device.device_name)

    def validate_in(self, graph: Graph) -> Iterator[Problem]:
        """cfn-init asks the metadata service for the role's credentials, so no other role can work."""
        profile = graph.linked(self.instance_profile, IAMInstanceProfile)
        held = profile and graph.linked(profile.role, IAMRole)
        for name, each in (self.authentication or {}).items():
            if each.role and (not self.instance_profile or (held and held is not graph.linked(each.role, IAMRole))):
                yield Problem("must be the role of instance_profile", path=("authentication", name, "role"))

    def with_defaults(self) -> Self:
        task = super().with_defaults()
        others = task.block_devices and [device.without_idle_defaults() for device in task.block_devices]
        return task.replaced(block_devices=others)

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if self.mark and self.mark.target == DIRECT:  # what a stack deployed can still be checked for drift
            raise_any(self.refusals_outside_a_stack())
        super().check_changes(actual, changes)

    @classmethod
    def review(cls, cloud: AwsCloud, actions: Sequence[Action]) -> Iterable[Problem]:
        """An image that is not there stops the plan, and not the apply half way."""
        for action in actions:
            launches = action.verb in ("create", "replace") or any(each.field == "image" for each in action.changes)
            if launches and isinstance(task := action.wanted, Machine) and is_known(task.image):
                try:
                    task.image_root(cloud)
                except ReconError as error:
                    yield from (problem._replace(task=action.id) for problem in error.problems)

    def image_root(self, cloud: AwsCloud) -> BlockDevice:
        return root_of_image(cloud, self.image, self.root_volume.device_name if self.root_volume else None)

    def launch_mappings(self, cloud: AwsCloud) -> list[dict[str, Any]]:
        """Its devices for a create call, with the root's name and size as the image has them unless they are set."""
        of_image, root = self.image_root(cloud), self.root_volume or BlockDevice()
        root = root.replaced(device_name=of_image.device_name, size=root.size or of_image.size)
        return [Api.render(each) for each in (root, *(self.block_devices or ()))]

    def devices(self) -> list[BlockDevice]:
        return [*filter(None, [self.root_volume]), *(self.block_devices or ())]

    def widens(self, actual: Self | None, changes: Changes) -> Iterable[str]:
        if "associate_public_ip" in changes and self.associate_public_ip:
            yield "a public IP address"
        if "instance_profile" in changes and self.instance_profile and actual:
            yield f"the role of the instance profile {self.instance_profile}"
        was_open = actual and (not actual.metadata_options or actual.metadata_options.http_tokens != "required")
        if self.metadata_options and self.metadata_options.http_tokens == "optional" and not was_open:
            yield "the metadata service answers without a token (IMDSv1)"

    def stack_properties(self, waiter: str | None) -> dict[str, Any]:
        """The fields under CloudFormation's names. `waiter` is the logical id that waits for cfn-signal."""
        if self.root_volume and not self.root_volume.device_name:
            message = "is needed to set up and encrypt the root volume, as a template cannot look it up"
            raise ReconError(Problem(message, NAME_THE_ROOT, ("root_volume", "device_name")))
        properties = Cfn.render(self) | {"BlockDeviceMappings": [Cfn.render(each) for each in self.devices()]}
        if self.bootstrap:
            script = self.bootstrap.script(logical_id(self), waiter if self.bootstrap.signal else None)
            properties["UserData"] = {"Fn::Base64": script}
        return properties
