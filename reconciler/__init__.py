"""A task-graph infrastructure reconciler with no state file."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Imported on first use, so that `recon --help` and `recon resolve` start at once.
_HOMES = {
    "ApplyError": "engine.plan",
    "Deployment": "deployment",
    "Plan": "engine.plan",
    "ReconError": "errors",
    "Result": "engine.plan",
    "load": "manifest",
    "load_plan": "saved_plans",
    "save_plan": "saved_plans",
    "resolve_template": "resolving",
    "secret": "deployment",
}

if TYPE_CHECKING:
    from reconciler.deployment import Deployment as Deployment
    from reconciler.deployment import secret as secret
    from reconciler.engine.plan import ApplyError as ApplyError
    from reconciler.engine.plan import Plan as Plan
    from reconciler.engine.plan import Result as Result
    from reconciler.errors import ReconError as ReconError
    from reconciler.manifest import load as load
    from reconciler.resolving import resolve_template as resolve_template
    from reconciler.saved_plans import load_plan as load_plan
    from reconciler.saved_plans import save_plan as save_plan
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
