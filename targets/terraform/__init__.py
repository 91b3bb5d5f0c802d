"""The Terraform JSON target."""

from reconciler.targets.terraform.blocks import (
    Block,
    Call,
    Expression,
    Tf,
    TfData,
    local_name,
    lookup,
    provider_arguments,
    render,
)
from reconciler.targets.terraform.module import Terraform

__all__ = [
    "Block",
    "Call",
    "Expression",
    "Terraform",
    "Tf",
    "TfData",
    "local_name",
    "lookup",
    "provider_arguments",
    "render",
]
