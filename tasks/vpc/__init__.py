"""Network kinds."""

from reconciler.tasks.vpc.elastic_ip import ElasticIP
from reconciler.tasks.vpc.security_group import SecurityGroup
from reconciler.tasks.vpc.subnet import Subnet
from reconciler.tasks.vpc.vpc import VPC

__all__ = ["VPC", "ElasticIP", "SecurityGroup", "Subnet"]
