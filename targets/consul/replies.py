"""Consul's two ways to say that something is not there."""

from reconciler.errors import ReconError


class NotFound(ReconError):
    """404."""


class UnknownToken(ReconError):
    """403 "ACL not found". Before 1.15, Consul also says this of a policy or a token that a call asks for."""
