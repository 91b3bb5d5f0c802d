"""Fn::Sub: reading its text, and writing back what is left of it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from reconciler.cfn.values import Budget, Pending, as_text, is_pending

_MARK = re.compile(r"\$\{(!|[^}]*\}?)")


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[str, ...]:
    """Literal text and variable names by turns, starting and ending with text."""
    split = _MARK.split(text)
    pieces: list[str] = []
    literal = [split[0]]
    for mark, after in zip(split[1::2], split[2::2], strict=True):
        if mark.endswith("}"):
            pieces += "".join(literal), mark[:-1].strip()
            literal = [after]
        else:
            literal += "${" if mark == "!" else "${" + mark, after
    return (*pieces, "".join(literal))


def implied(name: str) -> dict[str, Any]:
    """The function that `${name}` stands for, unless the Sub defines the name itself."""
    return {"Fn::GetAtt": name.split(".", 1)} if "." in name else {"Ref": name}


def substitute(budget: Budget, text: str, values: Mapping[str, Any]) -> Any:
    pieces = parse(text)
    runs: list[list[str]] = [[pieces[0]]]
    left = []
    for name, after in zip(pieces[1::2], pieces[2::2], strict=True):
        if is_pending(values[name]):
            left.append(name)
            runs.append([after])
        else:
            runs[-1] += as_text(values[name], f"${{{name}}}"), after
    budget.spend(sum(len(piece) for run in runs for piece in run))
    if not left:
        return "".join(runs[0])
    literals = ["".join(run).replace("${", "${!") for run in runs]
    rest = literals[0] + "".join(f"${{{name}}}{after}" for name, after in zip(left, literals[1:], strict=True))
    own = {name: values[name] for name in left if values[name] != implied(name)}
    inlined = [values[name] for name in dict.fromkeys(left) if name not in own]
    return Pending({"Fn::Sub": [rest, own] if own else rest}, inlined=inlined)
