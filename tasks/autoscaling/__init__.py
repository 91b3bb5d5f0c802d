"""Auto Scaling kinds."""

__all__: list[str] = []
