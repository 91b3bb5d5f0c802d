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
_SHAPES_START, _SHAPES_END = b'\n  "shapes":{', b"\n  }"
_SHAPE = re.compile(rb'\n    "([^"]+)":')


class _Shapes(Mapping[str, Any]):
    def __init__(self, text: bytearray, start: int, end: int) -> None:
        self._text = text
        self._starts = {match[1].decode(): match.end() for match in _SHAPE.finditer(text, start, end)}
        self._end = end
        self._parsed: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._parsed:
            following = _SHAPE.search(self._text, start := self._starts[name], self._end)
            self._parsed[name] = json.loads(
                self._text[start : following.start() if following else self._end].rstrip(b",")
            )
        return self._parsed[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._starts)

    def __len__(self) -> int:
        return len(self._starts)


class _Files(JSONFileLoader):
    def load_file(self, file_path: str) -> Any:
        packed = Path(f"{file_path}.json.gz")
        if not packed.is_file():
            return super().load_file(file_path)
        text = bytearray()
        with gzip.open(packed) as file:
            while lines := file.read(2**16) + file.readline():
                text += _PROSE.sub(b'"documentation":""', lines)
        # botocore merges a service's extras into its shapes, which it takes for dicts.
        if (start := text.find(_SHAPES_START)) < 0 or Path(f"{file_path}.sdk-extras.json").exists():
            return json.loads(text)
        start += len(_SHAPES_START)
        end = text.index(_SHAPES_END, start)
        return json.loads(text[:start] + text[end:]) | {"shapes": _Shapes(text, start, end)}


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
