"""The example cluster, applied and deleted under faults. Each run must leave the account as a clean one does."""

import os
import random

import pytest

from support import ROOT
from support.snapshot import differences, snapshot

APPLY = ("update", "-f", ROOT / "examples/cluster", "--yes")
DELETE = ("delete", *APPLY[1:])
EVERY_WRITE = os.environ.get("RECON_EVERY_WRITE") == "1"
LEASE = "/recon/demo/lease"
_clean = {}


@pytest.fixture
def clean(aws, recon):
    """By command, the account after a run that met no fault. It is worked out once."""
    if not _clean:
        empty = snapshot(aws)
        recon(*APPLY).expect(0)
        _clean.update({APPLY: snapshot(aws), DELETE: empty})
        aws.reset()
    return _clean


def assert_as_after_a_clean(command, aws, clean):
    assert differences(snapshot(aws), clean[command]) == []


def kill_after(count, aws, recon, command, reply_arrives):
    """Let `count` writes take effect and no more. It dies with the last one's reply on its way, or at the next one."""
    taking_over = aws.client("ssm").get_parameters(Names=[LEASE])["Parameters"]
    number = (2 if taking_over else 1) + count + reply_arrives
    for later in range(number + 1, number + 100):  # other threads' writes would slip through while it dies
        aws.wire.at_write(later, lambda: None, drop=True)
    result = recon.kill_at_write(aws.wire, number, *command, after=not reply_arrives)
    return result.code == -9 or not result.expect(0)


def test_kills(aws, recon, clean):
    """Each run takes up where the last was killed, so that one account meets all the kills."""
    dice = random.Random(0)
    for command in (APPLY, DELETE):
        kills = 0
        while kill_after(1 if EVERY_WRITE else dice.randint(8, 24), aws, recon, command, reply_arrives=kills % 2):
            kills += 1
            assert kills < 200, f"it makes no progress: {aws.wire.writes[-9:]}"
        print(f"{command[0]}: {kills} kills")
        assert kills >= (60 if EVERY_WRITE else 2)
        assert_as_after_a_clean(command, aws, clean)


def test_a_killed_apply_is_deleted_whole(aws, recon, clean):
    assert kill_after(30, aws, recon, APPLY, reply_arrives=False)
    recon(*DELETE).expect(0)
    assert_as_after_a_clean(DELETE, aws, clean)


FAULTS = {
    "lost replies": lambda wire: wire.unreliable(lose=0.3),
    "ten calls a second": lambda wire: wire.throttle(10),
    "a fifth of calls failing": lambda wire: wire.unreliable(fail=0.2),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_run_gets_through(fault, aws, recon, clean):
    FAULTS[fault](aws.wire)
    for command in (APPLY, DELETE):
        aws.wire.clear()
        recon(*command).expect(0)
        assert aws.wire.faults
        assert_as_after_a_clean(command, aws, clean)


def test_three_racing_runs(aws, recon, clean):
    for command in (APPLY, DELETE):
        results = [process.result().expect(0) for process in [recon.spawn(*command) for _ in range(3)]]

        assert sum("Waiting for the apply" in result.err for result in results) >= 1
        assert sorted("69 done" in result.out for result in results) == [False, False, True]
        assert_as_after_a_clean(command, aws, clean)
