"""The direct target's connection to Consul. urllib3 is imported only once a call is to be made."""

from reconciler.targets.consul.provider import ConsulCloud, ConsulProvider, Item, id_of
from reconciler.targets.consul.settings import ConsulSettings

__all__ = ["ConsulCloud", "ConsulProvider", "ConsulSettings", "Item", "id_of"]
