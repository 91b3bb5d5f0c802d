"""Finding the programs that pip cannot install: on PATH, or in .tools/, where hack/test puts them."""

import os
import shutil
from pathlib import Path

from support import ROOT

INSTALLED = ROOT / ".tools" / "conda"


class MissingToolError(Exception):
    """The fixtures turn this into a skip."""


def search_path():
    return os.pathsep.join([os.environ["PATH"], str(INSTALLED / "bin")])


def program(*names):
    """The first of these programs that is installed."""
    for name in names:
        if found := shutil.which(name, path=search_path()):
            return found
    raise MissingToolError(" or ".join(names))


def provider_mirror():
    """A `plugins` folder with both providers, beside a folder of programs as conda lays them out."""
    prefixes = [Path(folder).parent for folder in search_path().split(os.pathsep)]
    for mirror in [prefix / "plugins" for prefix in [*prefixes, Path.home() / ".terraform.d"]]:
        if all((mirror / "registry.terraform.io/hashicorp" / name).is_dir() for name in ("aws", "consul")):
            return mirror.resolve()
    raise MissingToolError("Terraform's aws and consul providers")
