"""Resolving CloudFormation templates that are in files."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from reconciler import cfn
from reconciler.errors import raise_any
from reconciler.files import read_text

File = str | PathLike[str]


def read_template(file: File) -> cfn.Template:
    return cfn.Template(read_text(Path(file)), str(file))


def read_inputs(file: File) -> cfn.Inputs:
    return cfn.parse_inputs(read_text(Path(file)), str(file))


def resolve_template(
    template: File | Mapping[str, Any],
    parameters: Mapping[str, Any] | None = None,
    *,
    params: File | Mapping[str, Any] | list[Any] | None = None,
    region: str | None = None,
    account: str | None = None,
    stack_name: str | None = None,
    strict: bool = False,
    show_secrets: bool = False,
) -> dict[str, Any]:
    """The template at a path, or in a mapping, with the values that CloudFormation would use.

    `params` is a parameter file or its content; the other arguments win over it. Raises ReconError for
    what CloudFormation would reject and, if `strict`, for what cannot be known offline.
    """
    resolution = cfn.resolve(
        template if isinstance(template, Mapping) else read_template(template),
        parameters,
        region=region,
        account=account,
        stack_name=stack_name,
        inputs=read_inputs(params) if isinstance(params, str | PathLike) else cfn.parse_inputs(params or {}),
        show_secrets=show_secrets,
    )
    if strict:
        raise_any(resolution.unknowns)
    return resolution.template
