"""botocore's service models, loaded once a process, without their prose, and each shape only when it is used.

Every plan needs about ten of them, and loading them as botocore does costs more than all of a small plan's calls.
"""

import gzip
import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from botocore.loaders import JSONFileLoader, Loader

# The files are indented by two spaces, with no line break inside a string. One that is not is parsed whole.
_PROSE = re.compile(rb'"documentation":"<.*>"(?=,?\n)')
_BULKY = re.compile(rb'\n(  (?="shapes")|    (?="services" ))"(\w+)" ?: ?\{(?=\n)')
"""A model's shapes, and each partition's services in the table of endpoints."""


class _Section(Mapping[str, Any]):
    """An object in a file, whose members are parsed as they are asked for."""

    def __init__(self, text: bytearray, start: int, indent: bytes) -> None:
        self._text, self._member = text, re.compile(rb'\n%b  "([^"]+)" ?:' % indent)
        self.end = text.index(b"\n%b}" % indent, start)
        self._starts = {match[1].decode(): match.end() for match in self._member.finditer(text, start, self.end)}
        self._parsed: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._parsed:
            following = self._member.search(self._text, start := self._starts[name], self.end)
            self._parsed[name] = json.loads(
                self._text[start : following.start() if following else self.end].rstrip(b",")
            )
        return self._parsed[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._starts)

    def __len__(self) -> int:
        return len(self._starts)


class _Files(JSONFileLoader):
    def load_file(self, file_path: str) -> Any:
        path = next(filter(Path.is_file, (Path(f"{file_path}.json"), Path(f"{file_path}.json.gz"))), None)
        if not path or Path(file_path).name not in ("service-2", "endpoints"):
            return super().load_file(file_path)
        text = bytearray()
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            while lines := file.read(2**16) + file.readline():
                text += _PROSE.sub(b'"documentation":""', lines)
        if Path(f"{file_path}.sdk-extras.json").exists():  # botocore merges these into the shapes, as dicts
            return json.loads(text)
        rest, position, sections = bytearray(), 0, []
        while match := _BULKY.search(text, position):
            sections.append((match[2].decode(), section := _Section(text, match.end(), bytes(match[1]))))
            rest += text[position : match.end()]
            position = section.end
        data = json.loads(rest + text[position:])
        holders = data.get("partitions", [data])
        if len(holders) != len(sections):
            return json.loads(text)
        for holder, (name, section) in zip(holders, sections, strict=True):
            holder[name] = section
        return data


class _Models(Loader):
    def list_available_services(self, type_name: str) -> list[str]:
        """botocore would look inside four hundred folders to check one name."""
        return self._services

    @cached_property
    def _services(self) -> list[str]:
        return [entry.name for folder in map(Path, self.search_paths) if folder.is_dir() for entry in folder.iterdir()]


@cache
def model_loader() -> Loader:
    return _Models(file_loader=_Files())
