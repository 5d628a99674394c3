"""What many tests share."""

import gzip
import io
import itertools
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import Mock

import httpx
import numpy as np
import polars as pl
import pytest

from topictrail import cli
from topictrail.workspace import atomic

ROOT = Path(__file__).parents[1]
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:132.0) Gecko/20100101 Firefox/132.0"
SUBJECTS = {
    "tents": "tent peg pole canvas pitch flysheet groundsheet guyline porch dome",
    "stoves": "stove burner fuel gas flame kettle pan boil simmer canister",
    "boots": "boot sole lace heel ankle leather tread gaiter blister insole",
    "kayaks": "kayak paddle river rapids hull spraydeck cockpit rudder eddy capsize",
}


def line(
    clock,
    url,
    address="198.51.100.1",
    status=200,
    agent=BROWSER,
    day="03/Mar/2026",
    zone="+0000",
    method="GET",
    extra="",
):
    clock += ":00" * (clock.count(":") == 1)
    return f'{address} - - [{day}:{clock} {zone}] "{method} {url} HTTP/1.1" {status} 512 "-" "{agent}"{extra}'


def write(path, *lines, end="\n"):
    content = ("\n".join(lines) + end).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def at(clock, day=3):
    return datetime.fromisoformat(f"2026-03-{day:02}T{clock}").replace(tzinfo=UTC)


def later(events, weeks=6):
    """The same shop, with new visitors, some weeks on."""
    return events.with_columns(pl.col("user_id", "order_id") + "-later", pl.col("timestamp") + timedelta(weeks=weeks))


def save(table, path):
    table.write_parquet(path)
    return path


def changes(release):
    rows = json.loads((release.path / "artifacts.json").read_text("utf-8"))["tables"]["changes"]["rows"]
    return " ".join(row["change"] for row in rows)


def command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "topictrail", *map(str, arguments)], capture_output=True, text=True, **options
    )


def invoke(*arguments):
    """Do what `command` does in this process, which saves seconds of imports."""
    out, error, failure = io.StringIO(), io.StringIO(), None
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(error):
        patch.setattr(sys, "argv", ["topictrail", *map(str, arguments)])
        # The command tunes its process, which here is the tests' too.
        patch.setattr(cli, "gc", Mock())
        patch.setattr(cli, "ctypes", Mock())
        try:
            cli.main()
        except SystemExit as exit:
            failure = exit.code
    return subprocess.CompletedProcess(
        arguments, int(bool(failure)), out.getvalue(), error.getvalue() + f"{failure or ''}"
    )


@contextmanager
def serving(workspace, *options, **environment):
    arguments = [sys.executable, "-m", "topictrail", "serve", "-w", workspace, "--port", "0", *options]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().split()[2]) as client:
                yield client
        finally:
            process.kill()


def wait_for(condition, seconds=120, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return result


def documents(subject, count, start=0, time=None, extra=""):
    """Simulated texts on one subject, with some words that every subject has."""
    random = np.random.default_rng([start, len(subject), ord(subject[0])])
    words, common = (
        f"{SUBJECTS[subject]} {extra}".split(),
        [f"filler{letter}{other}" for letter in "abcdef" for other in "ghijkl"],
    )
    texts = [" ".join([*random.choice(words, 10), *random.choice(common, 4)]) for _ in range(count)]
    table = pl.DataFrame({"id": [f"{subject}-{start + number}" for number in range(count)], "text": texts})
    return table.with_columns(time=pl.lit(time)) if time else table


def theme_of(release, subject):
    """The one theme of the documents on a subject."""
    return release["document_themes"].filter(pl.col("document").str.starts_with(subject))["theme"].unique().item()


def everything_in(folder):
    """All that a folder holds, as bytes to search, with Parquet files unpacked."""
    files = [path for path in [Path(folder), *Path(folder).rglob("*")] if path.is_file()]
    return b"".join(
        pl.read_parquet(path).write_ndjson().encode() if path.suffix == ".parquet" else path.read_bytes()
        for path in files
    )


class KilledError(Exception):
    pass


@contextmanager
def dying(writes):
    """Stop whatever runs inside at a write, and let it clean nothing up. Yields a list that is not empty if it died."""
    flush, remove, count, death = atomic._flush, atomic.remove, itertools.count(), []

    def flush_or_die(path):
        if death or next(count) == writes:
            death.append(path)
            raise KilledError
        flush(path)

    with pytest.MonkeyPatch.context() as patch, suppress(KilledError):
        patch.setattr(atomic, "_flush", flush_or_die)
        patch.setattr(atomic, "remove", lambda path: death or remove(path))
        yield death


def same_tables(first, second, *names, apart_from=()):
    for name in names:
        left, right = (release[name].drop(apart_from, strict=False).sort(pl.all()) for release in (first, second))
        assert len(left)
        assert left.equals(right), name
