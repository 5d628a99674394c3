"""A first run, and one more day, for a simulated shop with 30 days of history and with 300."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.pipeline import OPTIONS, PAPER, SHOPS
from benchmarks.timing import TOPICTRAIL, measured, size_of, table
from topictrail import open_release, simulator


def run(data):
    header = "Days|Lines|First run (s)|One more day (s)|The same, with the weekly backtest (s)|Workspace (GB)"
    yield "history", table(header, map(_nights, (SHOPS["A tenth"], replace(PAPER, days=301))))


def _nights(shop):
    with tempfile.TemporaryDirectory() as temporary:
        folder, workspace = Path(temporary), Path(temporary, "workspace")
        logs, orders = simulator.write_logs(simulator.simulate(shop), folder)
        next_day, command = shutil.move(logs[-1], folder), [*TOPICTRAIL, "run", folder / "logs", "-w"]
        first, _ = measured(*command, workspace, "--orders", orders, *OPTIONS)
        lines, size = open_release(workspace).summary["rows"]["read"], size_of(workspace)
        shutil.move(next_day, folder / "logs")
        weekly = shutil.copytree(workspace, folder / "weekly", symlinks=True, copy_function=os.link)
        usual, tested = measured(*command, workspace)[0], measured(*command, weekly, "--backtest-every-days", 0)[0]
        return len(logs) - 1, f"{lines:,}", first, usual, tested, size
