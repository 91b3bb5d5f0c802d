"""Elastic Load Balancing kinds."""

from reconciler.tasks.elb import files as files  # registers the renderers
from reconciler.tasks.elb.listener import Listener
from reconciler.tasks.elb.load_balancer import NetworkLoadBalancer, SubnetMapping
from reconciler.tasks.elb.target_group import HealthCheck, TargetGroup

__all__ = ["HealthCheck", "Listener", "NetworkLoadBalancer", "SubnetMapping", "TargetGroup"]
