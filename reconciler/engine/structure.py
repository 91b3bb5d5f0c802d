"""Checks values against their field declarations, whether they came from a manifest or from Python."""

import datetime
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from reconciler.documents import MAX_DEPTH
from reconciler.engine.markers import Parse, Required
from reconciler.engine.model import Field, Model, alternatives
from reconciler.engine.references import has_references
from reconciler.engine.task import Task
from reconciler.errors import Path, Problem, ReconError, suggest

_M = TypeVar("_M", bound=Model)
_WRONG: Any = object()
_WORDING = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


def structure(model: _M, problems: list[Problem], path: Path = ()) -> _M:
    """A copy whose values have their declared types. Faulty fields are reported, and left unset."""
    known_before = len(problems)
    values = {}
    for name, field in model.fields().items():
        value, where = getattr(model, name), (*path, name)
        if value is not None and value is not field.default:
            values[name] = _field(field, value, problems, where)
        elif field.default is not None:
            values[name] = field.default
        elif field.mandatory or (Required in field.flags and getattr(model, "is_wanted", True)):
            problems.append(Problem("is required", field.doc, where))
    typed = model.replaced(**values)
    if len(problems) == known_before:
        problems += (problem._replace(path=path + problem.path) for problem in typed.validate())
    return typed


def from_mapping(cls: type[_M], values: Mapping[str, Any], problems: list[Problem], path: Path = ()) -> _M:
    fields = cls.fields()
    for key in values:
        if key not in fields:
            remedy = suggest(key, fields, f"The fields are: {', '.join(fields)}.")
            problems.append(Problem("unknown field", remedy, (*path, key)))
    return cls.unchecked(**{key: value for key, value in values.items() if key in fields})


def checked(field: Field, value: Any, problems: list[Problem], path: Path, is_final: Callable[[Any], bool]) -> Any:
    try:
        for check in field.checks:
            if check.early or is_final(value):
                value = check.apply(value)
    except ValueError as error:
        problems.append(Problem(str(error), path=path))
    return value


def _field(field: Field, value: Any, problems: list[Problem], path: Path) -> Any:
    known_before = len(problems)
    if isinstance(value, str | int | float | datetime.date | os.PathLike) and (parser := field.marker(Parse)):
        try:
            value = parser.read(_scalar(str, value))
        except ValueError as error:
            problems.append(Problem(str(error), path=path))
        except ReconError as error:
            problems += (problem._replace(path=path + problem.path) for problem in error.problems)
    if len(problems) == known_before:
        value = convert(field.types, value, problems, path)
    if len(problems) == known_before:
        value = checked(field, value, problems, path, lambda value: not has_references(value))
    return value if len(problems) == known_before or field.name == "name" else None


def convert(types: tuple[Any, ...], value: Any, problems: list[Problem], path: Path) -> Any:
    if type(value) in types and type(value) in _WORDING:
        return value
    if len(path) > MAX_DEPTH:
        problems.append(Problem(f"nests deeper than the limit of {MAX_DEPTH} levels", path=path[:1]))
        return None
    for hint in types:
        if (result := _convert(hint, value, problems, path)) is not _WRONG:
            return result
    choices = [str(choice) for hint in types if get_origin(hint) is Literal for choice in get_args(hint)]
    expected = " or ".join(dict.fromkeys(map(_wording, types)))
    problems.append(Problem(f"must be {expected}", suggest(value, choices) if isinstance(value, str) else "", path))
    return None


def _convert(hint: Any, value: Any, problems: list[Problem], path: Path) -> Any:
    if hint is Any:
        return _data(value, problems, path)
    origin, arguments = _parts(hint)
    if hint in _WORDING:
        return _scalar(hint, value)
    if origin is Literal:
        return next((choice for choice in arguments if _scalar(type(choice), value) == choice), _WRONG)
    if origin in (list, Sequence):
        if isinstance(value, str | Task) and str in alternatives(arguments[0]):
            value = [value]
        if not isinstance(value, list | tuple):
            return _WRONG
        return [convert(alternatives(arguments[0]), item, problems, (*path, n)) for n, item in enumerate(value)]
    if origin in (dict, Mapping):
        if not isinstance(value, Mapping):
            return _WRONG
        item_types = alternatives(arguments[1])
        return {str(key): convert(item_types, item, problems, (*path, key)) for key, item in value.items()}
    if issubclass(hint, Model) and not issubclass(hint, Task):
        if isinstance(value, Mapping):
            value = from_mapping(hint, value, problems, path)
        return structure(value, problems, path) if isinstance(value, hint) else _WRONG
    return value if isinstance(value, hint) else _WRONG


@cache
def _parts(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(hint), get_args(hint)


def _data(value: Any, problems: list[Problem], path: Path) -> Any:
    """Any JSON value. Policies are most of a large manifest, so their usual shapes go first."""
    if value is None or isinstance(value, (str, bool, int, float)):
        return value
    if type(value) is dict and len(path) < MAX_DEPTH:
        return {str(key): _data(item, problems, (*path, key)) for key, item in value.items()}
    if type(value) is list and len(path) < MAX_DEPTH:
        return [_data(item, problems, (*path, index)) for index, item in enumerate(value)]
    return convert((str, Mapping[str, Any], Sequence[Any]), value, problems, path)


def _scalar(hint: type, value: Any) -> Any:
    if isinstance(value, bool):
        return value if hint is bool else str(value).lower() if hint is str else _WRONG
    if hint is str:
        if isinstance(value, str):
            return value
        return str(value) if isinstance(value, int | float | datetime.date | os.PathLike) else _WRONG
    if hint is bool:
        return {"true": True, "false": False}.get(value.lower(), _WRONG) if isinstance(value, str) else _WRONG
    pattern = r"-?\d{1,18}" if hint is int else r"-?\d{1,18}(\.\d+)?"
    return hint(value) if isinstance(value, str | int | float) and re.fullmatch(pattern, str(value)) else _WRONG


def _wording(hint: Any) -> str:
    origin = get_origin(hint)
    if origin is Literal:
        return "one of " + ", ".join(map(str, get_args(hint)))
    if origin in (list, Sequence):
        return "a list"
    return "a task" if hint is Task else _WORDING.get(hint, "a mapping")
