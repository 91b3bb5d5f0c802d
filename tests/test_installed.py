"""recon outside its checkout: from a wheel and from a git URL, beside a user's own tasks.py, and with a plug-in."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from support import ROOT
from support.contract import write_manifest
from support.policies import allow, policy

SOURCE = ("pyproject.toml", "README.md", "LICENSE", "reconciler", "tasks", "targets")
PROGRAM = """
import tasks, reconciler
from reconciler import Deployment
from reconciler.tasks import IAMUser
Deployment(name="shop", region="us-east-1", tasks=[IAMUser(name=tasks.NAME)]).plan().apply()
print(reconciler.__file__)
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments):
    run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")


def copy_of_source(folder):
    folder.mkdir()
    for name in SOURCE:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_command_and_the_library_run(aws, tmp_path, origin):
    source, site, project = copy_of_source(tmp_path / "source"), tmp_path / "site", tmp_path / "project"
    if origin == "wheel":
        pip("wheel", source, "--wheel-dir", tmp_path)
        pip("install", *tmp_path.glob("*.whl"), "--target", site)
    else:
        git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com")
        for step in ("init",), ("add", "."), ("commit", "-m", "recon"):
            run(*git, *step)
        pip("install", f"git+{source.as_uri()}", "--target", site)
    project.mkdir()
    (project / "tasks.py").write_text("NAME = 'from-my-tasks'")
    # Without `site`, the editable install of this checkout is not seen, but the dependencies are.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join((str(site), sysconfig.get_path("purelib")))}
    python = {"cwd": project, "env": environment}

    assert str(site) in run(sys.executable, "-S", "-c", PROGRAM, **python)
    run(sys.executable, "-S", site / "bin/recon", "init", **python)
    assert "<svg>" in run(sys.executable, "-S", site / "bin/recon", "graph", "--format=html", **python)
    assert aws.client("iam").get_user(UserName="from-my-tasks")
    assert not (site / "tasks").exists()


def test_a_plug_in_adds_a_kind_and_a_target(aws, recon, tmp_path):
    pip("install", shutil.copytree(ROOT / "tests/plugin", tmp_path / "plugin"), "--target", tmp_path / "site")
    environment = {"PYTHONPATH": os.pathsep.join((str(tmp_path / "site"), str(ROOT)))}
    manifest = write_manifest(
        tmp_path, [policy("publish", policy_document=allow("sns:Publish", "${{ Topic/news.arn }}"))]
    )
    (tmp_path / "topic.yaml").write_text("tasks: [{kind: Topic, name: news}]")

    def command(*arguments):
        return (
            recon.spawn(*arguments, "-f", manifest, "-f", tmp_path / "topic.yaml", env=environment).result().expect(0)
        )

    command("update", "--yes")
    assert len(aws.client("sns").list_topics()["Topics"]) == 1
    command("diff")
    for target in "inventory", "terraform":
        command("update", "--target", target, "--out", tmp_path / "out")
    assert (tmp_path / "out/inventory.txt").read_text() == "IAMPolicy/publish\nTopic/news\n"
    assert "${aws_sns_topic.news.arn}" in (tmp_path / "out/main.tf.json").read_text()
