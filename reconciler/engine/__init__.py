"""Tasks, their graph, plans and applies. The engine knows no service.

This module gathers what the author of a kind needs.
"""

from reconciler.engine.compare import Change, Changes
from reconciler.engine.failures import Denied, NeedsReplacement, Unclear
from reconciler.engine.graph import Graph
from reconciler.engine.markers import (
    Binding,
    Check,
    Compare,
    Default,
    Immutable,
    Local,
    OnCreate,
    Parse,
    Private,
    Required,
    Sensitive,
    Separate,
    To,
    Unordered,
    Verbatim,
    WriteOnly,
    between,
    compared_as,
    matches,
)
from reconciler.engine.marks import Mark
from reconciler.engine.model import Model, model
from reconciler.engine.plan import Action
from reconciler.engine.references import has_references, is_known
from reconciler.engine.scheduler import in_parallel
from reconciler.engine.target import FileTarget, Json
from reconciler.engine.task import Link, Output, Outputs, Task
from reconciler.errors import Problem, ReconError

__all__ = [
    "Action", "Binding", "Change", "Changes", "Check", "Compare", "Default", "Denied", "FileTarget", "Graph",
    "Immutable", "Json", "Link", "Local", "Mark", "Model", "NeedsReplacement", "OnCreate", "Output", "Outputs",
    "Parse", "Private", "Problem", "ReconError", "Required", "Sensitive", "Separate", "Task", "To", "Unclear",
    "Unordered", "Verbatim", "WriteOnly", "between", "compared_as", "has_references", "in_parallel", "is_known",
    "matches", "model",
]  # fmt: skip
