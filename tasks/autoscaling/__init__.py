"""Auto Scaling kinds."""

from reconciler.tasks.autoscaling import group_files as group_files  # registers its renderers
from reconciler.tasks.autoscaling.group import AutoScalingGroup
from reconciler.tasks.autoscaling.lifecycle_hook import LifecycleHook
from reconciler.tasks.autoscaling.settings import InstanceRefresh, MixedInstances, WarmPool

__all__ = ["AutoScalingGroup", "InstanceRefresh", "LifecycleHook", "MixedInstances", "WarmPool"]
