"""Files that are rotated while they are read, overwritten in place, or gone when a setting changes."""

import shutil
from datetime import timedelta

import polars as pl
import pytest

from support import line, write
from topictrail.readers import files
from topictrail.settings import ShopSettings
from topictrail.shop import parsing
from topictrail.shop.ingest import ingest, input_files
from topictrail.shop.preparation import prepare
from topictrail.shop.sessions import scan_sessions
from topictrail.workspace.cache import Runner
from topictrail.workspace.folder import Workspace
from topictrail.workspace.store import Ledger, Store

HEADER = "user_id,timestamp,event,url,order_id"


class Nights:
    """A store that takes files night after night, with no models."""

    def __init__(self, folder):
        self.workspace, self.store = Workspace(folder), Store()

    def __call__(self, *paths, **options):
        settings, run = ShopSettings(**options), Runner(self.workspace.cache)
        with self.workspace.locked():
            self.store = ingest(run, self.workspace, input_files(list(map(str, paths)), settings), self.store, settings)
            shop = prepare(run, self.workspace.store, self.store, settings)
        self.orders = pl.read_parquet(shop.orders / "orders.parquet")
        self.sessions = scan_sessions(shop.partitions[0]).drop("session_number").collect().sort("session")
        return self.sessions["events"].sum()


@pytest.fixture
def night(tmp_path):
    return Nights(tmp_path / "w")


def days(*numbers):
    """Four visitors a day, of whom the last buys."""
    return [
        f"u{day}-{n},2026-03-{day:02} {8 + 4 * n:02}:00,{'purchase' if n == 3 else 'view'},/a,{f'T{day}' * (n == 3)}"
        for day in numbers
        for n in range(4)
    ]


def test_a_log_that_is_truncated_while_it_is_parsed_loses_nothing(night, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 20_000)
    log = write(tmp_path / "access.log", *(line("10:00", f"/{n}", f"203.0.{n // 200}.{n % 200}") for n in range(2000)))
    store_batch = parsing.store_batch
    shutil.copy(log, tmp_path / "access.log.1")
    monkeypatch.setattr(parsing, "store_batch", lambda *arguments: log.write_bytes(b"") or store_batch(*arguments))
    assert night(log) < 2000
    assert night(log, tmp_path / "access.log.1") == 2000
    assert Ledger.of(night.store.sources).read == 2000


def test_a_table_that_is_rewritten_while_it_is_read_is_not_stored(night, tmp_path, monkeypatch):
    path, store_batch = write(tmp_path / "events.csv", HEADER, *days(1, 2)), parsing.store_batch
    with monkeypatch.context() as patch, pytest.raises(OSError, match="rewritten while"):
        patch.setattr(parsing, "store_batch", lambda *a: write(path, HEADER, *days(3)) and store_batch(*a))
        night(path)
    assert night(path) == 4


def test_a_table_that_is_corrected_in_place_equals_a_first_reading_and_can_be_put_back(night, tmp_path):
    path, rows = tmp_path / "events.csv", days(1, 2, 3)
    night(write(path, HEADER, *rows))
    corrected = [row.replace("u1-3", "pat") for row in rows if not row.endswith(("T2", "T3"))]
    assert night(write(path, HEADER, *corrected)) == 10
    assert (night.orders.select("visitor", "order").rows(), len(night.store.sources)) == ([("pat", "T1")], 1)
    for version in (rows, rows + days(4), rows, rows[:4] + rows[8:], rows):
        assert night(write(path, HEADER, *version)) >= len(version)
    assert night.orders["order"].to_list()[:3] == ["T1", "T2", "T3"]
    assert night(write(path, HEADER, *rows[:-1])) == 15


def test_a_rolling_export_keeps_its_history_and_corrects_its_window(night, tmp_path):
    path = tmp_path / "events.csv"
    for first in range(1, 5):
        assert night(write(path, HEADER, *days(first, first + 1, first + 2)[1:])) == 4 * (first + 2) - 1
    assert night(write(path, HEADER, *(row for row in days(5, 6, 7) if not row.endswith("T6")))) == 26
    assert night.orders["order"].to_list() == ["T1", "T2", "T3", "T4", "T5", "T7"]
    assert night(write(path, HEADER, *days(6, 7))) == 27


def test_late_rows_stray_dates_an_empty_version_and_a_rotated_one_replace_nothing(night, tmp_path):
    path = tmp_path / "events.csv"
    night(write(path, HEADER, *days(1, 2, 3)))
    assert night(write(path, HEADER, "x,2001-01-01 10:00,view,/a,", "x,2026-03-01 09:00,view,/a,", *days(4))) == 18
    assert night(write(path, HEADER)) == 18
    night(write(path, HEADER, *days(5)))
    rotated = path.rename(tmp_path / "events.1.csv")
    assert night(write(path, HEADER, *(f"other-{row}" for row in days(5))), rotated) == 26


@pytest.mark.parametrize("dated", [False, True])
def test_lines_and_orders_that_are_taken_out_of_an_orders_file_go(night, tmp_path, dated):
    def orders(*rows):
        timed = (f"{row},2026-03-0{row[1]} 20:00" if dated else row for row in rows)
        return write(
            tmp_path / "orders.csv",
            "order_id,category,revenue,timestamp".removesuffix(",timestamp" * (not dated)),
            *timed,
        )

    events = write(tmp_path / "events.csv", HEADER, *days(1, 2, 3, 4))
    night(events, orders=orders("T1,mats,5", "T2,mats,5", "T2,tents,90", "T3,mats,5", "T4,mats,5"))
    night(events, orders=orders("T2,mats,5", "T4,mats,5"))
    assert night.orders["revenue"].to_list() == [5, 5, None, 5]


@pytest.mark.parametrize(
    "change",
    [{"timezone": "America/New_York"}, {"columns": {"user": "member"}}, {"event_names": {"view": "cart"}}],
    ids=str,
)
def test_a_change_of_settings_counts_no_row_twice_when_its_first_file_is_gone(night, events, tmp_path, change):
    rows = events.head(3000).with_columns(
        pl.col("timestamp").dt.replace_time_zone(None), member="m" + pl.col("user_id")
    )
    rows.head(2000).write_csv(first := tmp_path / "a.csv")
    rows.tail(2000).write_csv(second := tmp_path / "b.csv")
    night(first)
    first.unlink()
    assert night(second, **change) == night(second, **change) == 3000
    if "timezone" in change:
        rows.write_csv(first)
        (whole := Nights(tmp_path / "whole"))(first, **change)
        assert night.sessions.equals(whole.sessions)
        assert night.sessions["start"].min() - events["timestamp"].min() == timedelta(hours=5)


@pytest.mark.parametrize("header", ["order_id,timestamp,revenue", "order_id,note,revenue"])
def test_an_export_of_the_orders_that_have_changed_keeps_the_others(night, tmp_path, header):
    def orders(revenue, *numbers):
        return write(tmp_path / "orders.csv", header, *(f"T{n},2026-03-0{n} 20:00,{revenue}" for n in numbers))

    events = write(tmp_path / "events.csv", HEADER, *days(*range(1, 8)))
    night(events, orders=orders(5, *range(1, 7)))
    night(events, orders=orders(9, 1, 5, 7))
    assert night.orders["revenue"].to_list() == [9, 5, 5, 5, 9, 5, 9]


def test_a_time_zone_that_is_taken_back_and_a_correction_whose_file_is_gone(night, tmp_path):
    (folder := tmp_path / "orders").mkdir()
    header, events = "order_id,timestamp,revenue,status", write(tmp_path / "a.csv", HEADER, *days(1, 2))
    write(folder / "1.csv", header, "T1,2026-03-01 20:00,5,paid", "T2,2026-03-02 20:00,5,paid")
    night(events, orders=folder)
    correction = write(folder / "2.csv", header, "T1,2026-03-01 20:00,5,cancelled")
    night(orders=folder)
    sessions = night.sessions
    events.unlink(), correction.unlink()
    for zone in ("America/New_York", "UTC"):
        night(orders=folder, timezone=zone)
        assert (night.orders["order"].to_list(), night.sessions.equals(sessions)) == (["T2"], zone == "UTC")


def test_a_refund_outlasts_a_rolling_export_and_counts_once(night, tmp_path):
    def export(name, *rows):
        return write(tmp_path / name, "user_id,timestamp,sent,event,order_id,revenue,currency", *rows)

    bought = ["a,2026-03-01 10:00,2026-03-01 10:01,purchase,T1,10000,JPY"]
    refund, view = "a,2026-03-02 10:00,2026-03-02 10:01,refund,T1,3000,", "b,2026-03-03 10:00,2026-03-03 10:01,view,,,"
    money = {"currency": "EUR", "rates": {"JPY": 0.01}}
    night(export("first.csv", *bought), export("e.csv", refund, view), **money)
    night(export("e.csv", view, view.replace("03-03", "03-04")), **money)
    assert night.orders["revenue"].to_list() == [70]
    night(export("again.csv", *bought, refund, view), columns={"time": "sent"}, **money)
    assert night.orders["revenue"].to_list() == [70]
