"""The CloudFormation JSON target."""

from reconciler.targets.cloudformation.resources import Cfn, Resource, description, logical_id, render
from reconciler.targets.cloudformation.template import CloudFormation

__all__ = ["Cfn", "CloudFormation", "Resource", "description", "logical_id", "render"]
