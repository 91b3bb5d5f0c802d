from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

from reconciler.engine import (
    Change,
    Changes,
    Denied,
    NeedsReplacement,
    Outputs,
    Problem,
    ReconError,
    Task,
    model,
)
from reconciler.engine.compare import diff
from reconciler.engine.registry import kind_named
from reconciler.targets.aws import Api, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.contention import Contending
from reconciler.tasks.ec2 import restart
from reconciler.tasks.ec2.devices import RESIZABLE, BlockDevice, resize, volume_settings
from reconciler.tasks.ec2.instance_declaration import InstanceDeclaration
from reconciler.tasks.ec2.machine import user_data_text
from reconciler.tasks.ec2.volume import EBSVolume
from reconciler.tasks.vpc.resource import Listing, ec2_permissions
from reconciler.tasks.vpc.rules import tags_of

_GROUP_TAG = "aws:autoscaling:groupName"
_LAUNCHERS = (_GROUP_TAG, "aws:ec2:fleet-id", "aws:ec2spot:fleet-request-id")


@model
class Instance(Contending, InstanceDeclaration):
    """One EC2 instance."""

    types = (Cfn("AWS::EC2::Instance"), Tf("aws_instance"))
    resource_type, id_prefix = "instance", "i"
    listing = Listing("describe_instances", "Reservations", "InstanceId", "instance-id")
    lookup_id = "instance_id"
    permissions = ec2_permissions(
        "DescribeInstances",
        "RunInstances TerminateInstances StopInstances StartInstances ModifyInstanceAttribute ModifyVolume"
        " ModifyInstanceMetadataOptions MonitorInstances UnmonitorInstances DescribeIamInstanceProfileAssociations"
        " AssociateIamInstanceProfile ReplaceIamInstanceProfileAssociation DisassociateIamInstanceProfile iam:PassRole"
        " ModifyNetworkInterfaceAttribute",
        "DescribeImages DescribeVolumes DescribeInstanceAttribute DescribeKeyPairs",
    )

    # Reading

    @classmethod
    def items(cls, cloud: AwsCloud, ids: list[str] | None = None) -> list[Any]:
        instances = (each for reservation in super().items(cloud, ids) for each in reservation["Instances"])
        return [each for each in instances if ids or each["State"]["Name"] != "terminated"]

    @classmethod
    def from_item(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        outputs = {
            "private_ip": item.get("PrivateIpAddress", ""),
            "public_ip": item.get("PublicIpAddress", ""),
            "public_dns_name": item.get("PublicDnsName", ""),
            "private_dns_name": item.get("PrivateDnsName", ""),
            "zone": item["Placement"]["AvailabilityZone"],
        }
        groups = [group["GroupId"] for group in item.get("SecurityGroups") or _first_interface(item).get("Groups", ())]
        return super().from_item(item, outputs, security_groups=groups, associate_public_ip=_has_public_ip(item))

    def inspect(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        thing = self
        if wanted and self.associate_public_ip is None:
            thing = thing.replaced(associate_public_ip=wanted.associate_public_ip)
        if not wanted or wanted.user_data is not None:
            reply = self.api(cloud).describe_instance_attribute(InstanceId=self.id, Attribute="userData")
            thing = thing.replaced(user_data=user_data_text(reply.get("UserData", {}).get("Value", "")))
        return thing._with_devices(cloud, wanted) if not wanted or wanted.devices() else thing

    def _with_devices(self, cloud: AwsCloud, wanted: Self | None) -> Self:
        """Volumes that were attached later are not its devices, and EC2 lists none but those of EBS."""
        attached = {}
        for mapping in self.raw.get("BlockDeviceMappings", ()):
            name, identity = mapping["DeviceName"], mapping["Ebs"]["VolumeId"]
            if volume := cloud.by_output(EBSVolume, "id", identity) or EBSVolume.poll(cloud, identity):
                goes = mapping["Ebs"]["DeleteOnTermination"]
                attached[name] = BlockDevice(
                    device_name=name, delete_on_termination=goes, **volume_settings(volume.raw)
                )
        # The sandbox does not know the user's image, so it names a root device that the instance lacks.
        declared = wanted and wanted.root_volume and wanted.root_volume.device_name
        root = attached.pop(self.raw.get("RootDeviceName"), None) or attached.pop(declared, None)
        if wanted and self.status in ("pending", "shutting-down"):  # its volumes are coming or going
            return self.replaced(root_volume=wanted.root_volume, block_devices=wanted.block_devices)
        if wanted:
            others = [attached.get(each.device_name) if each.is_ebs else each for each in wanted.block_devices or ()]
        else:
            others = [each for each in attached.values() if each.delete_on_termination]
        return self.replaced(
            root_volume=root and root.replaced(snapshot_id=None), block_devices=[*filter(None, others)]
        )

    @property
    def status(self) -> str:
        return str(self.raw["State"]["Name"])

    def built_in(self) -> str:
        tags = tags_of(self.raw)
        return next((f"{tags[key]} launched it" for key in _LAUNCHERS if key in tags), "")

    def maker(self, cloud: AwsCloud) -> Task | None:
        if (group := tags_of(self.raw).get(_GROUP_TAG)) and self.status != "shutting-down":
            with suppress(Denied):  # EC2 itself still refuses to delete what the instance uses
                return cloud.by_output(kind_named("AutoScalingGroup"), "name", group)
        return None

    def is_pending(self) -> bool:
        return self.status == "pending"

    # Planning

    def contested(self, other: Self) -> str:
        is_same = self.private_ip and (self.private_ip, self.subnet) == (other.private_ip, other.subnet)
        return f"the address {self.private_ip}" if is_same else ""

    def diff(self, actual: Self | None) -> dict[str, Change]:
        changes = super().diff(actual)
        if actual and self.root_volume and "root_volume" in changes:
            parts = diff(self.root_volume, actual.root_volume)
            shrinks = "size" in parts and parts["size"].after < (parts["size"].before or 0)
            fixed = shrinks or bool(parts.keys() - {*RESIZABLE, "delete_on_termination"})
            changes["root_volume"] = changes["root_volume"]._replace(immutable=fixed)
        if actual and self.writes and restart.DUE in actual.raw.get("Tags", ()):
            changes["running"] = Change("running", actual.status == "running", True)
        if actual and self.writes and actual.status == "shutting-down":
            changes["status"] = Change("status", actual.status, "running")
        return changes

    def check_changes(self, actual: Self | None, changes: Changes) -> None:
        if actual and actual.status == "shutting-down":
            raise NeedsReplacement("it is being terminated", harmless=True)
        if "security_groups" in changes and actual and not self.security_groups:
            raise ReconError(Problem("cannot be emptied: an instance needs at least one", path=("security_groups",)))
        super().check_changes(actual, changes)

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterable[str]:
        if actual and "instance_type" in changes and actual.status != "stopped":
            yield "it is stopped and started, which empties its instance store and may change its public address"

    # Writing

    def create(self, cloud: AwsCloud) -> Self:
        request = self.with_interface(self.request(), "Groups") | {"BlockDeviceMappings": self.launch_mappings(cloud)}
        request["IamInstanceProfile"] = request.get("IamInstanceProfile") or None
        request |= {"MinCount": 1, "MaxCount": 1, "ClientToken": self.client_token(cloud)}
        (item,) = self.create_call(cloud, "run_instances", **request)["Instances"]
        return self.created(**self.from_item(item).outputs or {}).replaced(raw=item)

    def with_interface(self, body: dict[str, Any], groups: str) -> dict[str, Any]:
        """Only an interface can ask for a public address, and the other network settings must then be on it too."""
        if self.associate_public_ip is None:
            return body
        moved = {"SubnetId": "SubnetId", "PrivateIpAddress": "PrivateIpAddress", "SecurityGroupIds": groups}
        interface = {
            "DeviceIndex": 0,
            "DeleteOnTermination": True,
            "AssociatePublicIpAddress": self.associate_public_ip,
        }
        interface |= {there: body[here] for here, there in moved.items() if here in body}
        return body | dict.fromkeys(moved) | {"NetworkInterfaces": [interface]}

    def reconcile(self, cloud: AwsCloud, actual: Self, changes: Changes) -> Outputs | None:
        outputs = super().reconcile(cloud, actual, changes)
        if "status" in changes:
            restart.reach(cloud, actual, "running")
        return outputs

    def update(self, cloud: AwsCloud, actual: Self, changes: Changes) -> Outputs | None:
        api, target = self.api(cloud), {"InstanceId": actual.id}
        if "security_groups" in changes:
            actual._set_on_first_interface(cloud, Groups=self.security_groups)
        if "source_dest_check" in changes:
            actual._set_on_first_interface(cloud, SourceDestCheck={"Value": self.source_dest_check})
        if "metadata_options" in changes and self.metadata_options:
            options = Api.render(actual.metadata_options or self.metadata_options) | Api.render(self.metadata_options)
            api.modify_instance_metadata_options(**target, **options)
        if "monitoring" in changes:
            (api.monitor_instances if self.monitoring else api.unmonitor_instances)(InstanceIds=[actual.id])
        if "instance_profile" in changes:
            self._set_profile(cloud, actual.id)
        if "root_volume" in changes and self.root_volume:
            self._change_root(cloud, actual, self.root_volume)
        if changes.keys() & {"instance_type", "running"}:
            return restart.with_type(cloud, actual, self.instance_type if "instance_type" in changes else None).outputs
        return None

    def _set_on_first_interface(self, cloud: AwsCloud, **setting: Any) -> None:
        """EC2 takes such a setting for the instance only while that has one interface."""
        if len(self.raw.get("NetworkInterfaces", ())) > 1:
            interface = _first_interface(self.raw)["NetworkInterfaceId"]
            self.api(cloud).modify_network_interface_attribute(NetworkInterfaceId=interface, **setting)
        else:
            self.api(cloud).modify_instance_attribute(InstanceId=self.id, **setting)

    def _set_profile(self, cloud: AwsCloud, identity: str) -> None:
        api, profile = self.api(cloud), {"IamInstanceProfile": {"Name": self.instance_profile}}
        filters = [{"Name": "instance-id", "Values": [identity]}]
        listed = api.pages(
            "describe_iam_instance_profile_associations", "IamInstanceProfileAssociations", Filters=filters
        )
        held = next((each["AssociationId"] for each in listed if each["State"].startswith("associat")), None)
        if held and self.instance_profile:
            api.replace_iam_instance_profile_association(AssociationId=held, **profile)
        elif held:
            api.disassociate_iam_instance_profile(AssociationId=held)
        elif self.instance_profile:
            api.associate_iam_instance_profile(InstanceId=identity, **profile)

    def _change_root(self, cloud: AwsCloud, actual: Self, root: BlockDevice) -> None:
        parts, name = diff(root, actual.root_volume), actual.raw["RootDeviceName"]
        if parts.pop("delete_on_termination", None):
            mapping = {"DeviceName": name, "Ebs": {"DeleteOnTermination": root.delete_on_termination}}
            self.api(cloud).modify_instance_attribute(InstanceId=actual.id, BlockDeviceMappings=[mapping])
        if parts:
            (mapping,) = (each for each in actual.raw["BlockDeviceMappings"] if each["DeviceName"] == name)
            resize(cloud, mapping["Ebs"]["VolumeId"], root, parts)

    def delete(self, cloud: AwsCloud) -> None:
        """Until it is terminated, it holds on to its subnet and its security groups."""
        self.api(cloud).terminate_instances(InstanceIds=[self.id])
        cloud.wait(f"{self.id} to end", lambda: not (now := self.poll(cloud, self.id)) or now.status == "terminated")


def _first_interface(item: Mapping[str, Any]) -> Mapping[str, Any]:
    attached = ((each, each["Attachment"]) for each in item.get("NetworkInterfaces", ()))
    return next((each for each, at in attached if not (at["DeviceIndex"] or at.get("NetworkCardIndex"))), {})


def _has_public_ip(item: Mapping[str, Any]) -> bool | None:
    """None where that cannot be told: a stopped instance has no such address, and an Elastic IP hides it."""
    owners = {
        each["Association"].get("IpOwnerId") for each in item.get("NetworkInterfaces", ()) if "Association" in each
    }
    return bool(item.get("PublicIpAddress")) if item["State"]["Name"] == "running" and owners <= {"amazon"} else None
