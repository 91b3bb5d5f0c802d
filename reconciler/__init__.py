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
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
