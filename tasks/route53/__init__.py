"""Route 53 kinds."""

__all__: list[str] = []
