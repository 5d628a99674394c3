"""Clocks, child processes and Markdown tables."""

import os
import platform
import re
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

DOCS = Path(__file__).parents[1] / "docs"
TOPICTRAIL = [sys.executable, "-m", "topictrail"]
PLAIN = [sys.executable, "-m", "benchmarks.plain_scripts"]


def timed(work, repeats=1):
    """The least seconds that `work` took, and its result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def measured(*command, **options):
    """A command's seconds, and the peak of its own and its children's resident memory in GB."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children()]))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        assert process.wait() == 0, command
    return time.perf_counter() - started, peak / 1e9


def table(header, rows):
    def cell(value):
        return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}") if isinstance(value, float) else str(value)

    lines = [header.split("|"), ["---"] * len(header.split("|")), *rows]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines)


def ratio(value):
    return f"{value:.0f}x" if value >= 100 else f"{value:.1f}x" if value >= 2 else f"{value:.2f}x"


def interval(value, low, high):
    return f"{value:.3f} ({low:.3f} to {high:.3f})"


def size_of(folder):
    """In GB, counting a file with several links once."""
    files = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum({status.st_ino: status.st_size for status in files}.values()) / 1e9


def hardware():
    described = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = next(iter(re.findall(r"model name\s*: (.*)", described)), platform.processor())
    vectors = "AVX-512" if "avx512f" in described else "AVX2" if "avx2" in described else platform.machine()
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "polars", "tomotopy", "scikit-learn"))
    return (
        f"{os.cpu_count()} cores of an {name} ({vectors}), {psutil.virtual_memory().total / 2**30:.0f} "
        f"GB; Python {platform.python_version()}, {libraries}."
    )
