"""EventBridge kinds."""

__all__: list[str] = []
