"""Consul kinds."""

__all__: list[str] = []
