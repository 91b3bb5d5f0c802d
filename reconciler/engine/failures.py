"""The failures that the engine reacts to. Kinds and targets raise them."""

from reconciler.errors import Problem, ReconError


class ServiceError(ReconError):
    """A service's own refusal of a call."""

    @property
    def is_missing(self) -> bool:
        """Whether it says that there is no such thing."""
        return False


class Denied(ReconError):
    """The caller lacks a permission."""


class Unclear(ReconError):
    """A write may or may not have happened. The engine looks, for up to `patience` seconds, before it tries again."""

    def __init__(self, message: str, patience: float = 0) -> None:
        super().__init__(message)
        self.patience = patience


class NeedsReplacement(ReconError):
    """Only deleting and creating can make this change. `harmless` goes ahead without --replace: nothing is lost."""

    def __init__(self, *problems: Problem | str, harmless: bool = False) -> None:
        super().__init__(*problems)
        self.harmless = harmless


class Stopped(ReconError):
    """The run was interrupted or lost its lease, and starts nothing new."""
