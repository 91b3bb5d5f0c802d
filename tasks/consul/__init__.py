"""Consul's ACL system."""

from reconciler.tasks.consul.acl import ACL
from reconciler.tasks.consul.policy import ConsulPolicy
from reconciler.tasks.consul.role import ConsulRole
from reconciler.tasks.consul.token import ConsulToken

__all__ = ["ACL", "ConsulPolicy", "ConsulRole", "ConsulToken"]
