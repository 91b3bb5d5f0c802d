"""S3 kinds."""

__all__: list[str] = []
