import shutil
from pathlib import Path

import pytest

import topictrail
from topictrail.workspace import cache
from topictrail.workspace.cache import Runner
from topictrail.workspace.records import Record


class Total(Record):
    value: int


def add(out: Path, first, second=2) -> Total:
    return Total(value=(first if isinstance(first, int) else first.record.value) + second)


def test_every_argument_counts_however_it_is_passed(tmp_path):
    run = Runner(tmp_path)
    results = [run(add, 1), run(add, 1, 2), run(add, second=2, first=1), run(add, 1, second=3)]
    assert [(result.cached, result.record.value) for result in results] == [
        (False, 3),
        (True, 3),
        (True, 3),
        (False, 4),
    ]
    assert [result.cached for result in run.map(add, results)] == [False, True, True, False]


@pytest.mark.parametrize(
    ("file", "old", "new", "reads_again"),
    [
        ("readers/files.py", "# Given a file and not its name", "# Reworded.", False),
        ("readers/files.py", "Whole lines of a file.", "Reworded.", False),
        ("sql/ga4_records.sql", "-- One row", "-- A row", False),
        ("sql/orders.sql", "sum(revenue)", "max(revenue)", False),
        ("readers/files.py", "24 * 1024", "25 * 1024", True),
        ("events/privacy.py", "otp|", "", True),
        ("sql/ga4_records.sql", "double", "float", True),
        ("limits.py", "= 64 * 1024", "= 65 * 1024", True),
    ],
)
def test_files_are_read_again_only_for_a_change_to_the_logic_that_reads_them(
    tmp_path, monkeypatch, file, old, new, reads_again
):
    copy = shutil.copytree(topictrail.__path__[0], tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache, "_PACKAGE", copy)
    before, text = cache.logic_hash.__wrapped__("readers", "events", "limits.py"), (copy / file).read_text("utf-8")
    assert old in text
    (copy / file).write_text(text.replace(old, new), "utf-8")
    assert (cache.logic_hash.__wrapped__("readers", "events", "limits.py") != before) == reads_again
