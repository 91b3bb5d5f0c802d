"""Times recon beside its peers in one run, and prints a Markdown table. Exits 1 if any row failed."""

import argparse
import compileall
import os
import platform
import sys
from collections import defaultdict
from fnmatch import fnmatchcase

from benchmark import table
from benchmark.contenders import CONTENDERS
from benchmark.scenarios import SCENARIOS
from benchmark.trial import Cost, Trial
from support import ROOT
from support.environment import isolate

ROWS = [f"{scenario.name}-{step}" for scenario in SCENARIOS for step in scenario.steps]


def matching_rows(pattern):
    if rows := [row for row in ROWS if fnmatchcase(row, pattern) or row.startswith(f"{pattern}-")]:
        return rows
    raise argparse.ArgumentTypeError(f"no row is called {pattern}; see --list")


def parse_options():
    parser = argparse.ArgumentParser(prog="hack/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", type=matching_rows, help="such as iam-10, iam-500-plan or '*-plan'")
    parser.add_argument("--list", action="store_true", help="print the names of the rows")
    parser.add_argument("--repeat", type=int, default=1, help="runs to take the median of (default: 1)")
    parser.add_argument("--latency", type=float, default=50, help="milliseconds added to each call (default: 50)")
    parser.add_argument("--tool", action="append", choices=CONTENDERS, help="run only this tool; may be repeated")
    return parser.parse_args()


def measure(rows, options):
    results = defaultdict(lambda: defaultdict(list))
    for scenario in SCENARIOS:
        steps = [step for step in scenario.steps if f"{scenario.name}-{step}" in rows]
        tools = [tool for tool in scenario.tools if steps and tool in (options.tool or CONTENDERS)]
        for tool in tools * options.repeat:  # by turns, so that a busy spell falls on all alike
            for step, cost in Trial(steps, options.latency / 1000).play(scenario.play, tool).items():
                row = f"{scenario.name}-{step}"
                results[row][tool].append(cost)
                print(row, tool, f"{cost.wall:.2f} s" if isinstance(cost, Cost) else "failed", file=sys.stderr)
    return results


def main():
    options = parse_options()
    if options.list:
        print(*ROWS, sep="\n")
        return 0
    isolate()
    for package in ("reconciler", "tasks", "targets"):  # as an install does
        compileall.compile_dir(ROOT / package, quiet=2)
    results = measure({row for rows in options.rows for row in rows} or set(ROWS), options)
    print(table.markdown(results))
    print(
        f"\nEach cell is recon / peer (peer ÷ recon). Median of {options.repeat}, at {options.latency:g} ms a call, on"
        f" {os.cpu_count()} cores ({platform.system()} {platform.machine()}, Python {platform.python_version()})."
    )
    for failure in (failures := table.failures(results)):
        print(f"failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


sys.exit(main())
