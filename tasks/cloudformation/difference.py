"""How a declared template and its parameters differ from what is deployed."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from reconciler.engine import Change, ReconError, is_known
from reconciler.engine.compare import as_json
from reconciler.engine.marks import digest
from reconciler.engine.secrets import HIDDEN
from reconciler.errors import Path, dotted
from reconciler.tasks.cloudformation.body import Body, Values
from reconciler.tasks.cloudformation.deployed import Deployed, is_masked

REMOVED = "(removed)"
_BLURRED = "holds characters outside ASCII, which CloudFormation does not return"
_MOST_EFFECTS = 100
_NOT_ASCII = re.compile(r"[?\x80-\U0010ffff]+")

Difference = tuple[Path, Any, Any]


def differences(before: Any, after: Any, path: Path = ()) -> Iterator[Difference]:
    """The smallest parts that differ to CloudFormation, for which numbers and booleans are text."""
    if path[-1:] == ("Fn::GetAtt",):
        before, after = (each.split(".", 1) if isinstance(each, str) else each for each in (before, after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from differences(before.get(key), after.get(key), (*path, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, (*path, index))
    elif _as_text(before) != _as_text(after):
        yield path, before, after


def _as_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, int | float) else value


def _may_be_same(live: Any, wanted: Any) -> bool:
    """CloudFormation returns `?` in place of each character outside ASCII."""
    if not (isinstance(live, str) and isinstance(wanted, str) and live.isascii() and not wanted.isascii()):
        return False
    return _NOT_ASCII.sub("?", live) == _NOT_ASCII.sub("?", wanted)


def _unsure(field: str, why: str) -> Change:
    """`after` is what the plan's note says."""
    return Change(field, None, why, unsure=True)


def new_template(body: Body, label: str) -> Change:
    def lines(before: str | None, after: str) -> list[str]:
        return [f"  {after}", *(f"+ {name} ({kind})" for name, kind in body.resource_types.items())]

    return Change("template", None, f"{label or 'inline'} (sha256 {digest(body.text, 12)})", lines=lines)


def template_changes(live: Body, wanted: Body, label: str) -> Iterator[Change]:
    is_blurred = _may_be_same(live.text, wanted.text)
    if not is_blurred and not live.is_readable:
        yield new_template(wanted, label)._replace(before="(not readable)")
    elif not is_blurred and live.text != wanted.text:
        secrets = live.secrets | wanted.secrets
        for path, before, after in differences(live.template.value, wanted.template.value):
            if _may_be_same(before, after):
                is_blurred = True
            else:
                before, after = (_without_secrets(each, path, secrets) for each in (before, after))
                yield Change(dotted(("template", *path)), before, REMOVED if after is None else after)
    if is_blurred:
        yield _unsure("template", _BLURRED)
    elif wanted.nests or wanted.template.macros:
        yield _unsure("template", "has nested stacks or transforms, whose content cannot be compared")


def _without_secrets(value: Any, path: Path, secrets: Collection[str]) -> Any:
    """A NoEcho parameter's declaration can hold its value."""
    if path[0] != "Parameters" or value is None or (path[1:] and path[1] not in secrets):
        return value
    if path[2:]:
        return HIDDEN if path[2] in ("Default", "AllowedValues") else value
    if not isinstance(value, dict):
        return value
    return {key: _without_secrets(item, (*path, key), secrets) for key, item in value.items()}


def filled(body: Body, given: Mapping[str, str], kept: Collection[str]) -> dict[str, str]:
    """The values that the stack is to have, less those that it keeps."""
    defaults = {name: each.default for name, each in body.parameters.items() if each.default is not None}
    return {name: value for name, value in defaults.items() if name not in kept} | dict(given)


def parameter_changes(body: Body, values: Mapping[str, str], live: Deployed | None) -> Iterator[Change]:
    secrets = body.secrets | (live.secrets if live else set())
    declared = {name: body.parameters[name] for name in values if name in body.parameters}
    keys = [values[name] for name, each in declared.items() if each.from_ssm and is_known(values[name])]
    in_ssm = live.ssm_values(keys) if live and keys else {}
    for name, parameter in declared.items():
        field, value, before = f"parameters.{name}", values[name], live.values.get(name) if live else None
        if before is None or not live:
            yield Change(field, None, HIDDEN if name in secrets else value)
        elif name in secrets:
            if is_masked(before) or before != value or parameter.from_ssm:
                yield _unsure(field, "")
        elif parameter.from_ssm and name not in live.resolved:
            yield _unsure(field, "is read from SSM, and the stack does not say what it read")
        elif _may_be_same(before, value):
            yield _unsure(field, _BLURRED)
        elif parameter.is_list and before.replace("'", "") == f"[{', '.join(parameter.ref(value))}]":
            yield _unsure(field, "comes back in brackets, which may or may not be part of its value")  # as moto has it
        elif parameter.ref(before) != parameter.ref(value) or not is_known(value):
            yield Change(field, before, value)
        elif parameter.from_ssm and value not in in_ssm:
            yield _unsure(field, f"cannot be compared, as {value} could not be read from SSM")
        elif parameter.from_ssm and in_ssm[value] != live.resolved[name]:
            yield Change(field, f"{value} = {live.resolved[name]}", f"{value} = {in_ssm[value]}")


def effects(live: Deployed, body: Body, values: Values, hidden: Collection[str]) -> list[Difference]:
    """What changes in the resources once parameters and conditions are evaluated, beyond the template's own edits."""
    if not live.body.is_readable:
        return []
    unshown = dict.fromkeys({*hidden, *live.secrets, *body.secrets})
    try:
        before = live.body.resolve(live.values | unshown, live.place).template.get("Resources") or {}
        after = body.resolve({**live.values, **values, **unshown}, live.place).template.get("Resources") or {}
    except ReconError:
        return []  # the checks report a fault of the new template, and one of the old no longer matters
    edits = differences(live.body.template.section("Resources"), body.template.section("Resources"))
    shown = {(path, as_json(old), as_json(new)) if path[1:] else path for path, old, new in edits}
    return [
        (path, old, new)
        for path, old, new in differences(before, after)
        if path not in shown and (path, as_json(old), as_json(new)) not in shown
    ]


def effect_notes(found: list[Difference]) -> Iterator[str]:
    for path, before, after in found[:_MOST_EFFECTS]:
        if path[1:]:
            old, new = ("(unset)" if each is None else as_json(each) for each in (before, after))
            yield f"evaluated, {dotted(path)}: {old} -> {new}"
        else:
            yield f"evaluated, {path[0]} ({(before or after).get('Type')}) is {'removed' if before else 'added'}"
    if len(found) > _MOST_EFFECTS:
        yield f"evaluated, {len(found) - _MOST_EFFECTS} more properties change"
