"""Stopping an instance to change its type, so that neither a kill nor a refusal leaves it stopped."""

from typing import TYPE_CHECKING

from reconciler.engine import ReconError
from reconciler.targets.aws import AwsCloud

if TYPE_CHECKING:
    from reconciler.tasks.ec2.instance import Instance

DUE = {"Key": "recon:restart", "Value": "true"}
"""On an instance that recon has stopped, so that the run after a kill starts it again."""


def with_type(cloud: AwsCloud, live: "Instance", new_type: str | None) -> "Instance":
    """Without a type, it only finishes an earlier run's restart. One that somebody else had stopped stays stopped."""
    api, ids = live.api(cloud), [live.id]
    was_running = live.status in ("pending", "running")
    if was_running and new_type:
        api.create_tags(Resources=ids, Tags=[DUE])
        api.stop_instances(InstanceIds=ids)
    if new_type or not was_running:
        reach(cloud, live, "stopped")
    try:
        if new_type:
            api.modify_instance_attribute(InstanceId=live.id, InstanceType={"Value": new_type})
    finally:
        if was_running or DUE in live.raw.get("Tags", ()):
            api.start_instances(InstanceIds=ids)
            live = reach(cloud, live, "running")
            api.delete_tags(Resources=ids, Tags=[DUE])
    return live


def reach(cloud: AwsCloud, live: "Instance", status: str) -> "Instance":
    now = live.when(cloud, live.id, f"to be {status}", lambda now: now.status in (status, "terminated"))
    if now.status != status:
        raise ReconError(f"{live.id} was terminated: {now.raw.get('StateReason', {}).get('Message', 'by EC2')}")
    return now
