"""`${{ var.NAME }}` and `${{ env.NAME }}`. They are replaced as a manifest loads; secrets stay references."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from reconciler.documents import MAX_BYTES, MAX_DEPTH
from reconciler.engine import Model, Parse, Verbatim
from reconciler.engine.references import OPEN, escape, guard_end, is_known, map_texts, resolve
from reconciler.errors import Path, Problem, ReconError, suggest
from reconciler.manifest.sources import FileText

_VARIABLE = re.compile(r"\$\$\{\{|\$\{\{\s*+(var|env)\.([\w-]++)\s*+\}\}")
_LONGEST_CHAIN = 50
_MOST_GROWTH = 4 * MAX_BYTES


def is_secret(declaration: Any) -> bool:
    """A secret is declared as `{secret: true}`, perhaps with a `default`."""
    return isinstance(declaration, dict) and declaration.get("secret") is True


class Variables:
    def __init__(self, declared: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        """`declared` values are manifest text, and may hold references. `given` ones are plain, and win."""
        self.given = {name: value for name, value in given.items() if value is not None}
        # A null takes a default away: what was meant as an override must not quietly fall back.
        blank = {name for name in given.keys() - self.given.keys() if not is_secret(declared.get(name))}
        self.declared: Mapping[str, Any] = {**declared, **dict.fromkeys(blank)}
        self.problems: list[Problem] = []
        self._values: dict[str, Any] = {}
        self._open: list[str] = []
        self._growth = 0

    def declaration_problems(self) -> Iterator[Problem]:
        for name, declaration in self.declared.items():
            given, path = self.given.get(name), ("variables", name)
            if is_secret(declaration):
                yield from self._secret_problems(name, path)
            elif isinstance(declaration, dict):  # a slip in `{secret: true}` would make the value public
                if declaration.keys() <= {"secret", "default"} and "secret" in declaration:
                    yield Problem("must be true; for a plain variable, write just its default", path=(*path, "secret"))
                elif not isinstance(given, dict | None):
                    remedy = "A secret is declared as {secret: true}."
                    yield Problem("is a mapping, but was given a single value", remedy, path)
            elif isinstance(declaration, list) and isinstance(given, str) and given.startswith("["):
                yield Problem("is a list, but was given text that only looks like one", "Use --var-file.", path)

    def _secret_problems(self, name: str, path: Path) -> Iterator[Problem]:
        value = self._secret(name)
        if isinstance(value, list | dict):
            yield Problem("is a secret, which cannot be a list or a mapping", "Put its value in quotes.", path)
        elif not is_known(_resolved(_text(value))):
            remedy = "Join the parts where they are used."
            yield Problem("can refer only to the environment and to plain variables", remedy, (*path, "default"))

    def _secret(self, name: str) -> Any:
        """A secret's value as manifest text. It may lack one: only the direct target needs it."""
        if name in self.given:
            return map_texts(self.given[name], escape)
        known_before = len(self.problems)
        default = self.expand(self.declared[name].get("default"), ("variables", name))
        usable = len(self.problems) == known_before
        del self.problems[known_before:]
        return default if usable else None

    def secrets(self) -> dict[str, str | None]:
        values = {name: self._secret(name) for name, declaration in self.declared.items() if is_secret(declaration)}
        return {name: None if value is None else _plain(_text(value)) for name, value in values.items()}

    def expand_fields(self, cls: type[Model], values: Mapping[str, Any], path: Path = ()) -> dict[str, Any]:
        """Text with a structure of its own is parsed first, so that no variable can break out of its place."""
        expanded = {}
        for name, value in values.items():
            field, where = cls.fields().get(name), (*path, name)
            if field and Verbatim in field.flags:
                expanded[name] = value if isinstance(value, FileText) else map_texts(self.expand(value, where), _plain)
                continue
            if field and isinstance(value, str) and OPEN in value and (parser := field.marker(Parse)):
                with suppress(ValueError, ReconError):  # validation reports it, if expanding does not mend it
                    value = value if _VARIABLE.fullmatch(value) else parser.read(value)
                if isinstance(value, str) and isinstance(text := self.expand(value, where), str) and not text.strip():
                    remedy = "To mean 'nothing', say so in the manifest itself."
                    self.problems.append(Problem("is empty once its variables are replaced", remedy, where))
            if field and field.nested and isinstance(value, list):
                items = ((item, (*where, index)) for index, item in enumerate(value))
                expanded[name] = [self._nested(field.nested, item, place) for item, place in items]
            else:
                expanded[name] = self._nested(
                    field.nested if field and field.nested in field.types else None, value, where
                )
        return expanded

    def _nested(self, cls: type[Model] | None, value: Any, path: Path) -> Any:
        return self.expand_fields(cls, value, path) if cls and isinstance(value, dict) else self.expand(value, path)

    def expand(self, value: Any, path: Path) -> Any:
        if isinstance(value, str):
            if OPEN not in value:
                return value
            if (whole := _VARIABLE.fullmatch(value)) and whole[1]:
                return self._value(whole, path)
            return _VARIABLE.sub(lambda match: self._piece(match, path), value)
        if len(path) > MAX_DEPTH:
            raise ReconError(Problem(f"nests deeper than the limit of {MAX_DEPTH} levels", path=path[:2]))
        if isinstance(value, list):
            return [self.expand(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        expanded = {
            _text(self.expand(key, (*path, key))): self.expand(item, (*path, key)) for key, item in value.items()
        }
        if len(expanded) != len(value):
            self.problems.append(Problem("has a duplicate key once its variables are replaced", path=path))
        return expanded

    def _piece(self, match: re.Match[str], path: Path) -> str:
        value = self._value(match, path) if match[1] else match[0]
        if isinstance(value, list | dict):
            self.problems.append(Problem(f"{match[0]} is a list or mapping, so it cannot be part of a text", path=path))
        text = _text(value)
        return guard_end(text) if match.string.startswith(("$", "{"), match.end()) else text

    def _value(self, match: re.Match[str], path: Path) -> Any:
        source, name = match.groups()
        if source == "env":
            if name in os.environ:
                return escape(os.environ[name])
            return self._missing(f"the environment variable {name} is not set", "", path)
        if is_secret(self.declared.get(name)):
            return match[0]
        if name in self._open:
            raise ReconError(
                Problem(f"variables refer to each other without end: {' -> '.join(self._open)}", path=path)
            )
        if len(self._open) >= _LONGEST_CHAIN:
            raise ReconError(Problem(f"variables nest deeper than the limit of {_LONGEST_CHAIN}", path=path))
        if name not in self._values:
            if name in self.given:
                self._values[name] = map_texts(self.given[name], escape)
            elif self.declared.get(name) is None:
                remedy = f"Pass --var {name}=VALUE." if name in self.declared else "Add it to `variables`."
                return self._missing(
                    f"var.{name} has no value", suggest(name, self.declared.keys() - {name}, remedy), path
                )
            else:
                self._open.append(name)
                self._values[name] = self.expand(self.declared[name], path)
                self._open.pop()
        self._growth += len(str(self._values[name]))
        if self._growth > _MOST_GROWTH:
            raise ReconError(Problem(f"variables expand past the limit of {_MOST_GROWTH // 2**20} MiB", path=path))
        return self._values[name]

    def _missing(self, message: str, remedy: str, path: Path) -> str:
        self.problems.append(Problem(message, remedy, path))
        return "unknown"


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _plain(text: str) -> str:
    """Declared text for a place where nothing resolves references later."""
    return str(_resolved(text))


def _resolved(text: str) -> str:
    try:
        return resolve(text, lambda reference: None)
    except ValueError:
        return text
