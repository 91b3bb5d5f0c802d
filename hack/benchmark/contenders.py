"""How each tool is set up in a folder, and the commands that it does each job with."""

import json
import os
import subprocess
import sys

import yaml

from support import ROOT
from support.terraform import Terraform
from support.tools import program

RESOLVER = "cfn-resolver-cli@1.1.7"


class Recon:
    def __init__(self, folder):
        self.folder = folder
        self.manifest = folder / "recon.yaml"

    def environment(self):
        return {**os.environ, "PYTHONPATH": str(ROOT)}

    def load(self, workload):
        self.manifest.write_text(yaml.safe_dump(workload.manifest, sort_keys=False))

    def load_example(self, path):
        self.manifest = path

    def command(self, *arguments):
        return [sys.executable, "-m", "reconciler", *arguments]

    def on_manifest(self, *arguments):
        return self.command(*arguments, "-f", self.manifest)

    def apply(self):
        return self.on_manifest("update", "--yes")

    def plan(self):
        return self.on_manifest("diff")

    def delete(self):
        return self.on_manifest("delete", "--yes")

    def render(self, target, out):
        return self.on_manifest("update", f"--target={target}", "--out", out)

    def resolve(self, *arguments):
        return self.command("resolve", *arguments)


class TerraformPeer:
    name = "terraform"

    def __init__(self, folder):
        self.folder = folder
        self._terraform = Terraform(folder, program(self.name))
        self.environment = self._terraform.environment

    def load(self, workload):
        (self.folder / "main.tf.json").write_text(json.dumps(workload.terraform))
        self._terraform.init(self.folder)

    def load_example(self, path):
        recon = Recon(self.folder)
        recon.load_example(path)
        done = subprocess.run(recon.render("terraform", self.folder), env=recon.environment(), capture_output=True)
        assert done.returncode == 0, f"recon did not render {path.name}: {done.stderr.decode()}"
        self._terraform.init(self.folder)

    def _command(self, *arguments):
        return [self._terraform.binary, *arguments, "-no-color", "-input=false", "-parallelism=64"]

    def apply(self):
        return self._command("apply", "-auto-approve")

    def plan(self):
        return self._command("plan", "-detailed-exitcode")

    def delete(self):
        return self._command("destroy", "-auto-approve")


class TofuPeer(TerraformPeer):
    name = "tofu"


class CfnResolver:
    def __init__(self, folder):
        prefix = ROOT / ".tools" / "npm"
        self._script = prefix / "node_modules" / ".bin" / "cfn-resolver"
        if not self._script.exists():
            install = [program("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", prefix]
            subprocess.run([*install, RESOLVER], stdout=sys.stderr, check=True)

    def environment(self):
        return dict(os.environ)

    def resolve(self, *arguments):
        return [program("node"), self._script, *arguments]


CONTENDERS = {"recon": Recon, "terraform": TerraformPeer, "tofu": TofuPeer, "cfn-resolver": CfnResolver}
