"""A task-graph infrastructure reconciler with no state file."""

__version__ = "0.1.0"
