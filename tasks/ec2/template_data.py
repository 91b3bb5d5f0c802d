"""A launch template's data in a form that can be merged and addressed by name: its lists become mappings."""

from collections.abc import Mapping
from typing import Any

from reconciler.targets.aws.tags import tag_list

Data = dict[str, Any]


def keyed(data: Mapping[str, Any]) -> Data:
    """The first network interface becomes `Interface`, less its groups, and launch tags go by resource type."""
    interfaces = data.get("NetworkInterfaces", [])
    primary = (each for each in interfaces if not (each.get("DeviceIndex") or each.get("NetworkCardIndex")))
    first: Data = next(primary, {})
    return {
        **data,
        "Interface": {name: value for name, value in first.items() if name != "Groups"},
        "NetworkInterfaces": [each for each in interfaces if each is not first],
        "SecurityGroupIds": first.get("Groups") or data.get("SecurityGroupIds", []),
        "TagSpecifications": {
            each["ResourceType"]: {tag["Key"]: tag.get("Value", "") for tag in each.get("Tags", ())}
            for each in data.get("TagSpecifications", ())
        },
    }


def listed(data: Data) -> Data:
    """The form that the API and CloudFormation take. With an interface, the security groups must be on it."""
    data = dict(data)
    if interface := data.pop("Interface", None):
        groups = {"Groups": ids} if (ids := data.pop("SecurityGroupIds", None)) else {}
        data["NetworkInterfaces"] = [{"DeviceIndex": 0, **interface, **groups}, *data.get("NetworkInterfaces", ())]
    tags = data.get("TagSpecifications", {})
    data["TagSpecifications"] = [{"ResourceType": kind, "Tags": tag_list(each)} for kind, each in tags.items() if each]
    return {name: value for name, value in data.items() if value not in (None, [], {})}


def writable(data: Data) -> Data:
    """Keyed data without what EC2 reports but does not take."""
    options = {name: value for name, value in data.get("MetadataOptions", {}).items() if name != "State"}
    return {**data, "MetadataOptions": options, "Operator": None}


def merged_device(live: Mapping[str, Any], wanted: Mapping[str, Any]) -> Data:
    """A mapping with its unmanaged settings kept, unless the new ones rule them out."""
    if {*live, *wanted} & {"VirtualName", "NoDevice"}:
        return dict(wanted)
    before, after = live.get("Ebs", {}), wanted.get("Ebs", {})
    stale = {"KmsKeyId"} if after.get("Encrypted") is False else set()
    if after.get("VolumeType", before.get("VolumeType")) != before.get("VolumeType"):
        stale |= {"Iops", "Throughput"}
    return {**live, **wanted, "Ebs": {name: value for name, value in before.items() if name not in stale} | after}
