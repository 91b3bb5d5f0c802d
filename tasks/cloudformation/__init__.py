"""CloudFormation stacks."""

from reconciler.tasks.cloudformation import file_targets as file_targets  # registers its renderers
from reconciler.tasks.cloudformation.stack import Stack

__all__ = ["Stack"]
