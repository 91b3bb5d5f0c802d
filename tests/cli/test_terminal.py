"""Mistyped commands, terminals and pipes."""

import os
import pty

import pytest

from support.contract import write_manifest
from support.policies import allow, role, role_policy


@pytest.mark.parametrize(
    ("typed", "ending"),
    [
        ("valdate", "Did you mean 'validate'?"),
        ("apply", "Did you mean 'update --yes'?"),
        ("update --dry-run", "Without --yes, nothing changes."),
    ],
)
def test_a_mistyped_command_is_shown_the_way_on(recon, typed, ending):
    assert recon(*typed.split()).expect(1).err.strip().endswith(ending)


def test_an_apply_finishes_when_nobody_reads_its_progress(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, [role("web"), role_policy("web", "read", policy_document=allow())])
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as unread:
        recon.spawn("update", "-f", manifest, "--yes", stderr=unread).result().expect(0)
    recon("diff", "-f", manifest).expect(0)


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_told_otherwise(recon, tmp_path, no_color):
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "w") as err:
        recon.spawn("validate", "-f", tmp_path, stderr=err, env={"NO_COLOR": no_color}).result().expect(1)
        assert shown.read(100).startswith(b"error: " if no_color else b"\x1b[31merror: ")
