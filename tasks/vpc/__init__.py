"""Network kinds."""

from reconciler.tasks.vpc import rule_rendering as rule_rendering  # these register their renderers
from reconciler.tasks.vpc import subnet_files as subnet_files
from reconciler.tasks.vpc.dhcp_options import DHCPOptions, VPCDHCPOptionsAssociation
from reconciler.tasks.vpc.elastic_ip import ElasticIP
from reconciler.tasks.vpc.gateways import EgressOnlyInternetGateway, InternetGateway
from reconciler.tasks.vpc.nat_gateway import NatGateway
from reconciler.tasks.vpc.route import Route
from reconciler.tasks.vpc.route_table import RouteTable, RouteTableAssociation
from reconciler.tasks.vpc.security_group import SecurityGroup
from reconciler.tasks.vpc.security_group_rule import SecurityGroupRule
from reconciler.tasks.vpc.subnet import Subnet
from reconciler.tasks.vpc.vpc import VPC

__all__ = [
    "VPC", "DHCPOptions", "EgressOnlyInternetGateway", "ElasticIP", "InternetGateway", "NatGateway", "Route",
    "RouteTable", "RouteTableAssociation", "SecurityGroup", "SecurityGroupRule", "Subnet", "VPCDHCPOptionsAssociation",
]  # fmt: skip
