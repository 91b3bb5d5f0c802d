"""EC2 kinds."""

__all__: list[str] = []
