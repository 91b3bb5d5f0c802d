"""EventBridge kinds."""

from reconciler.tasks.events import target_files as target_files  # registers its renderers
from reconciler.tasks.events.rule import EventBridgeRule
from reconciler.tasks.events.target import EventBridgeTarget, InputTransformer

__all__ = ["EventBridgeRule", "EventBridgeTarget", "InputTransformer"]
