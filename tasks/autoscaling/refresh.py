"""Instance refreshes. What is outdated is read from the instances, so a kill cannot lose a refresh that is due."""

from collections.abc import Mapping
from typing import Any

from reconciler.engine import ReconError
from reconciler.targets.aws import Api, AwsCloud, AwsError
from reconciler.tasks.autoscaling.settings import InstanceRefresh

_UNDER_WAY = ("Pending", "InProgress", "Baking", "Cancelling", "RollbackInProgress")


def outdated(cloud: AwsCloud, group: Mapping[str, Any], template: object, version: str | None) -> int:
    """How many instances run another template or version, with no refresh on its way to them."""

    def is_outdated(launched: Mapping[str, str]) -> bool:
        numbered = (version or "").isdigit() and launched["Version"].isdigit()
        return launched["LaunchTemplateId"] != template or (numbered and launched["Version"] != version)

    serving = (each for each in group.get("Instances", ()) if each["LifecycleState"] == "InService")
    if not (count := sum(is_outdated(each["LaunchTemplate"]) for each in serving if "LaunchTemplate" in each)):
        return 0
    api = cloud.client("autoscaling")
    latest = api.describe_instance_refreshes(AutoScalingGroupName=group["AutoScalingGroupName"], MaxRecords=1)
    return 0 if any(each["Status"] in _UNDER_WAY for each in latest["InstanceRefreshes"]) else count


def start(cloud: AwsCloud, name: str, settings: InstanceRefresh) -> None:
    try:
        cloud.client("autoscaling").start_instance_refresh(AutoScalingGroupName=name, Preferences=Api.render(settings))
    except AwsError as error:
        if error.code != "InstanceRefreshInProgress":
            raise
        remedy = "Run again once it has ended, to replace the instances that it missed."
        raise ReconError("was updated, but an earlier instance refresh is still under way", remedy=remedy) from None
