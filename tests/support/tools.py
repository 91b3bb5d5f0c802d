"""Finding the programs that pip cannot install: on PATH, or in .tools/, where hack/test puts them.

As a script, this prints the conda-forge packages of those that are missing.
"""

import os
import shutil
import sys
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


def missing_packages(both_terraforms):
    finders = {
        "consul=1.7.3": lambda: program("consul"),  # the legacy ACL API, which the tests cover, ends at 1.10
        "terraform=1.15.5": lambda: program("terraform") if both_terraforms else program("terraform", "tofu"),
        "terraform-provider-aws=6.46.0 terraform-provider-consul=2.23.0": provider_mirror,
    }
    if both_terraforms:
        finders["opentofu=1.11.5"] = lambda: program("tofu")
    for packages, find in finders.items():
        try:
            find()
        except MissingToolError:
            yield packages


if __name__ == "__main__":
    print(*missing_packages(both_terraforms="--both" in sys.argv))
