"""Elastic Load Balancing kinds."""

__all__: list[str] = []
