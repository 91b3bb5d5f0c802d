"""What goes wrong, said so that a person can mend it."""

from collections.abc import Iterable
from typing import NamedTuple

Path = tuple[str | int, ...]


class Problem(NamedTuple):
    """One fault: what it is, where it is, and the way on."""

    message: str
    remedy: str = ""
    path: Path = ()
    task: str = ""
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        text = ": ".join(filter(None, (place, self.task, dotted(self.path), self.message)))
        return f"{text}\n  {self.remedy}" if self.remedy else text


class ReconError(Exception):
    """Every error that recon raises on purpose. `problems` holds all that was found."""

    def __init__(self, *problems: Problem | str, remedy: str = "") -> None:
        self.problems = tuple(Problem(each, remedy) if isinstance(each, str) else each for each in problems)
        super().__init__(*self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def raise_any(problems: Iterable[Problem]) -> None:
    if unique := dict.fromkeys(problems):
        raise ReconError(*unique)


def dotted(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def suggest(word: object, choices: Iterable[str], otherwise: str = "") -> str:
    """A remedy that names the choice nearest to a misspelt word."""
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(str(word).lower(), by_lower, n=1)
    return f"Did you mean {by_lower[nearest[0]]!r}?" if nearest else otherwise
