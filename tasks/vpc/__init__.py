"""Network kinds."""

__all__: list[str] = []
