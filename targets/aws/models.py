"""botocore's service models, loaded once a process and without their prose.

Every plan needs about ten of them, and loading them as botocore does costs more than all of a small plan's calls.
"""

import gzip
import json
import re
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from botocore.loaders import JSONFileLoader, Loader

_PROSE = re.compile(rb'"documentation":"<.*>"(?=,?\n)')


class _Files(JSONFileLoader):
    def load_file(self, file_path: str) -> Any:
        packed = Path(f"{file_path}.json.gz")
        if not packed.is_file():
            return super().load_file(file_path)
        return json.loads(_PROSE.sub(b'"documentation":""', gzip.decompress(packed.read_bytes())))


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
