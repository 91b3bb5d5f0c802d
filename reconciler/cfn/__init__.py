"""The CloudFormation evaluator: text and values in, values out, with no I/O."""

from reconciler.cfn.inputs import Inputs, parse_inputs
from reconciler.cfn.parameters import UNKNOWN, Parameter, parameter_text
from reconciler.cfn.resolution import Resolution, check_parameters, resolve
from reconciler.cfn.template import Template

__all__ = [
    "UNKNOWN",
    "Inputs",
    "Parameter",
    "Resolution",
    "Template",
    "check_parameters",
    "parameter_text",
    "parse_inputs",
    "resolve",
]
