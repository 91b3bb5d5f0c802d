"""SQS kinds."""

__all__: list[str] = []
