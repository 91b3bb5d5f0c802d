"""CloudFormation kinds."""

__all__: list[str] = []
