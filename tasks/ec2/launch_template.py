from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Annotated, Literal, Self, TypeAlias

from reconciler.engine import (
    Changes,
    Compare,
    Default,
    Immutable,
    Output,
    Outputs,
    Problem,
    between,
    matches,
    model,
)
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.aws.tags import PREFIX
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.ec2.devices import USUAL_ROOTS, BlockDevice
from reconciler.tasks.ec2.machine import InstanceType, Machine, Profile, unless_empty
from reconciler.tasks.ec2.template_data import Data, keyed, listed, merged_device, writable
from reconciler.tasks.vpc.resource import Listing, ec2_permissions

_Tags: TypeAlias = Mapping[str, str] | None
_LAUNCH_TAGS = ("instance_tags", "volume_tags", "interface_tags")
_GROUPED = ("Interface", "MetadataOptions", "TagSpecifications")


@model
class LaunchTemplate(Machine):
    """How to launch the instances of an Auto Scaling group. Each change makes a new version."""

    types = (Cfn("AWS::EC2::LaunchTemplate"), Tf("aws_launch_template"))
    resource_type, id_prefix = "launch-template", "lt"
    listing = Listing("describe_launch_templates", "LaunchTemplates", "LaunchTemplateId", "")
    permissions = ec2_permissions(
        "DescribeLaunchTemplates DescribeLaunchTemplateVersions",
        "CreateLaunchTemplate CreateLaunchTemplateVersion ModifyLaunchTemplate DeleteLaunchTemplate",
        "DescribeImages DescribeKeyPairs",
    )

    name: Annotated[
        str,
        Immutable,
        matches(r"[\w().\-/]{3,128}", "3 to 128 letters, digits and ( ) . - / _"),
        Aws("LaunchTemplateName"),
        Output(Cfn("", lambda task: task.name)),
        "Unique in the region.",
    ]
    image: Annotated[
        str | None,
        matches(r"ami-[0-9a-f]+|resolve:ssm:.+", "an image's id, or resolve:ssm: and a parameter's name"),
        Aws("ImageId"),
        Tf("image_id"),
        "The id of an AMI, or `resolve:ssm:NAME` for the one that a parameter holds at each launch.",
    ] = None
    instance_type: InstanceType = None
    instance_profile: Annotated[
        Profile,
        Aws(
            "IamInstanceProfile",
            lambda name: {"Name": name} if name else None,
            lambda profile: profile.get("Name") or profile.get("Arn", "").rpartition("/")[2],
        ),
        Tf("iam_instance_profile.name", unless_empty),
    ] = None
    associate_public_ip: Annotated[
        bool | None,
        Aws("Interface.AssociatePublicIpAddress"),
        Tf("network_interfaces.associate_public_ip_address"),
        "Whether instances get a public IPv4 address. Unset: as their subnet says.",
    ] = None
    ipv6_address_count: Annotated[
        int | None,
        between(0, 50),
        Default(0),
        Aws("Interface.Ipv6AddressCount"),
        Tf("network_interfaces.ipv6_address_count"),
        "How many IPv6 addresses an instance gets.",
    ] = None
    delete_interface_on_termination: Annotated[
        bool | None,
        Aws("Interface.DeleteOnTermination"),
        Tf("network_interfaces.delete_on_termination"),
        "Whether an instance's network interface goes with it.",
    ] = None
    monitoring: Annotated[
        bool | None, Default(False), Aws("Monitoring.Enabled"), Tf("monitoring.enabled"), "Metrics every minute."
    ] = None
    ebs_optimized: Annotated[bool | None, "Whether EBS gets bandwidth of its own."] = None
    cpu_credits: Annotated[
        Literal["standard", "unlimited"] | None,
        Aws("CreditSpecification.CpuCredits"),
        Tf("credit_specification.cpu_credits"),
        "For burstable types: whether they may go past their credits, at a cost.",
    ] = None
    instance_tags: Annotated[
        _Tags, Aws("TagSpecifications.instance"), Tf("tag_specifications.instance"), "Tags of launched instances."
    ] = None
    volume_tags: Annotated[
        _Tags, Aws("TagSpecifications.volume"), Tf("tag_specifications.volume"), "Tags of their volumes."
    ] = None
    interface_tags: Annotated[
        _Tags,
        Aws("TagSpecifications.network-interface"),
        Tf("tag_specifications.network-interface"),
        "Tags of their network interfaces.",
    ] = None
    update_default_version: Annotated[
        bool | None,
        Compare(lambda wanted, actual: actual or not wanted),
        Api(None),
        Cfn.refused("CloudFormation never moves the default version; groups in the manifest follow the latest anyway"),
        "Makes each new version the default one, for those who launch from it outside the manifest.",
    ] = None

    latest_version = Output(Cfn("LatestVersionNumber"), volatile=True)

    def key(self) -> Hashable:
        return self.name

    def validate(self) -> Iterator[Problem]:
        yield from super().validate()
        for field in _LAUNCH_TAGS:
            problems = self.replaced(tags=getattr(self, field)).tag_problems()
            yield from (problem._replace(path=(field, *problem.path[1:])) for problem in problems)

    @classmethod
    def read(cls, cloud: AwsCloud) -> Iterable[Self]:
        api = cls.api(cloud)
        templates = api.pages("describe_launch_templates", "LaunchTemplates", MaxResults=200)
        request = {"Versions": ["$Latest"], "MaxResults": 200}
        latest = (
            api.pages("describe_launch_template_versions", "LaunchTemplateVersions", **request) if templates else []
        )
        by_id = {version["LaunchTemplateId"]: version for version in latest}
        for template in templates:
            identity = template["LaunchTemplateId"]
            # The two listings may disagree for a moment. One that the second lacks is gone only if EC2 says so.
            if not (version := by_id.get(identity)):
                own = api.optional("describe_launch_template_versions", LaunchTemplateId=identity, Versions=["$Latest"])
                if not own:
                    continue
                version = own["LaunchTemplateVersions"][0]
            item = keyed(version["LaunchTemplateData"])
            thing = cls.from_item(template, {"latest_version": str(version["VersionNumber"])})
            fields = {"ipv6_address_count": 0, "monitoring": False, **Api.values(cls, item)}
            for field in fields.keys() & _LAUNCH_TAGS:
                fields[field] = {key: value for key, value in fields[field].items() if not key.startswith(PREFIX)}
            yield thing.replaced(data=item, **fields).with_root(USUAL_ROOTS)

    def mappings(self) -> dict[str, Data]:
        """On a live thing: its block device mappings, by device name. EC2 keeps one without, but cannot launch it."""
        mappings = vars(self)["data"].get("BlockDeviceMappings", ())
        return {each["DeviceName"]: each for each in mappings if "DeviceName" in each}

    def with_root(self, names: Iterable[str]) -> Self:
        """On a live thing: a template does not say which of its devices is the root."""
        devices = {name: BlockDevice(**Api.values(BlockDevice, each)) for name, each in self.mappings().items()}
        root = next((devices.pop(name) for name in names if name in devices), None)
        return self.replaced(root_volume=root, block_devices=list(devices.values()))

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        if not wanted:
            return self
        named = wanted.root_volume and wanted.root_volume.device_name
        is_default = str(self.raw["DefaultVersionNumber"]) == self.latest_version
        thing = self if wanted.update_default_version is None else self.replaced(update_default_version=is_default)
        return thing.with_root((named, *USUAL_ROOTS)) if named else thing

    def built_in(self) -> str:
        by_service = "eks:nodegroup-name" in (self.tags or {}) or self.raw.get("Operator", {}).get("Managed")
        return "another AWS service made it" if by_service else ""

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterable[str]:
        if actual and _needs_version(changes):
            yield f"makes a new version after version {actual.latest_version}"

    def create(self, cloud: AwsCloud) -> Self:
        data = self.request()
        request = {"LaunchTemplateName": data.pop("LaunchTemplateName"), "TagSpecifications": self.tag_specifications()}
        data["BlockDeviceMappings"] = self.launch_mappings(cloud)
        made = self.api(cloud).create_launch_template(**request, LaunchTemplateData=listed(data))["LaunchTemplate"]
        return self.created(id=made["LaunchTemplateId"], latest_version=str(made["LatestVersionNumber"]))

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> Outputs:
        api, version = self.api(cloud), actual.latest_version
        if _needs_version(changes):
            data = listed(self._next_data(cloud, actual, changes))
            made = api.create_launch_template_version(LaunchTemplateId=actual.id, LaunchTemplateData=data)
            version = str(made["LaunchTemplateVersion"]["VersionNumber"])
        if self.update_default_version:
            api.modify_launch_template(LaunchTemplateId=actual.id, DefaultVersion=version)
        return {"latest_version": version}

    def _next_data(self, cloud: AwsCloud, actual: Self, changes: Changes) -> Data:
        """All of the live data with the changes in it: nothing could be removed from a version that inherits."""
        live, changed = writable(vars(actual)["data"]), self.request(changes)
        emptied = {Api.of(self.fields()[name]).name for name in changes if getattr(self, name) in ("", [])}
        data = {name: value for name, value in live.items() if name not in emptied} | changed
        data |= {name: live.get(name, {}) | changed.get(name, {}) for name in _GROUPED}
        return data | {"BlockDeviceMappings": list(self._next_mappings(cloud, actual, "image" in changes))}

    def _next_root(self, cloud: AwsCloud, actual: Self, new_image: bool) -> BlockDevice:
        """Another image may call its root device otherwise, needs its own snapshot, and may need more room."""
        root = actual.root_volume or self.with_defaults().devices()[0]
        if new_image or not root.device_name:
            of_image = self.replaced(image=self.image or actual.image).image_root(cloud)
            size = max(root.size or 0, of_image.size or 0) or None
            return root.replaced(device_name=of_image.device_name, size=size, snapshot_id=None)
        return root

    def _next_mappings(self, cloud: AwsCloud, actual: Self, new_image: bool) -> Iterator[Data]:
        live, fresh = actual.mappings(), self.with_defaults()
        if self.root_volume or actual.root_volume:
            root = Api.render(self._next_root(cloud, actual, new_image))
            yield merged_device(root, Api.render(self.root_volume or BlockDevice()))
        if self.block_devices is None:
            yield from (live[str(each.device_name)] for each in actual.block_devices or ())
        for device, new in zip(self.block_devices or (), fresh.block_devices or (), strict=True):
            before = live.get(str(device.device_name), {})
            yield merged_device(before, Api.render(device if "Ebs" in before else new))

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_launch_template(LaunchTemplateId=self.id)


def _needs_version(changes: Changes) -> bool:
    return bool(changes.keys() - {"mark", "tags", "update_default_version"})
