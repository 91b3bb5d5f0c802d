"""Compute kinds."""

from reconciler.tasks.ec2 import instance_files as instance_files  # these register their renderers
from reconciler.tasks.ec2 import launch_template_files as launch_template_files
from reconciler.tasks.ec2.cfn_authentication import Authentication
from reconciler.tasks.ec2.cfn_bootstrap import Bootstrap
from reconciler.tasks.ec2.cfn_init import (
    Init,
    InitCommand,
    InitConfig,
    InitFile,
    InitGroup,
    InitPackages,
    InitService,
    InitServices,
    InitUser,
    NestedConfigSet,
)
from reconciler.tasks.ec2.devices import BlockDevice
from reconciler.tasks.ec2.instance import Instance
from reconciler.tasks.ec2.launch_template import LaunchTemplate
from reconciler.tasks.ec2.machine import MetadataOptions
from reconciler.tasks.ec2.ssh_key import SSHKey
from reconciler.tasks.ec2.volume import EBSVolume

__all__ = [
    "Authentication", "BlockDevice", "Bootstrap", "EBSVolume", "Init", "InitCommand", "InitConfig", "InitFile",
    "InitGroup", "InitPackages", "InitService", "InitServices", "InitUser", "Instance", "LaunchTemplate",
    "MetadataOptions", "NestedConfigSet", "SSHKey",
]  # fmt: skip
