"""Runs a command, and writes what it cost as JSON: meter.py REPORT COMMAND...

It is a small process of its own because Linux counts a parent's memory into the peak of a child that it starts.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

PAGE = os.sysconf("SC_PAGE_SIZE")
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class TreeMemory(threading.Thread):
    """The peak of the resident memory of a process and its descendants together, sampled from /proc."""

    def __init__(self, root):
        super().__init__(daemon=True)
        self.peak = 0
        self._tree = {root}
        self._seen = set()

    def run(self):
        while Path("/proc").is_dir():
            self._find_descendants()
            self.peak = max(self.peak, sum(map(_resident, self._tree)))
            time.sleep(0.025)

    def _find_descendants(self):
        running = {int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()}
        for pid in sorted(running - self._seen):
            with suppress(OSError, IndexError):
                if int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]) in self._tree:
                    self._tree.add(pid)
        self._seen = running
        self._tree &= running


def _resident(pid):
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * PAGE
    return 0


def main(report, *command):
    started = time.perf_counter()
    pid = os.posix_spawn(command[0], command, os.environ)
    memory = TreeMemory(pid)
    memory.start()
    _, status, usage = os.wait4(pid, 0)  # the usage includes the children that the command waited for
    cost = {
        "wall": time.perf_counter() - started,
        "cpu": usage.ru_utime + usage.ru_stime,
        "memory": max(memory.peak, usage.ru_maxrss * MAXRSS_UNIT),
    }
    Path(report).write_text(json.dumps({"code": os.waitstatus_to_exitcode(status), **cost}))


if __name__ == "__main__":
    main(*sys.argv[1:])
