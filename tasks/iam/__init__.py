"""IAM kinds."""

__all__: list[str] = []
