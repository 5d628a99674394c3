import polars as pl
import pytest

from support import invoke, later, line, save, write
from topictrail import InputError, open_release, track_intents


def test_vanished_orders_and_a_collapsed_parse_rate_stop_the_run(own_shop, events, tmp_path):
    quiet = save(later(events).filter(pl.col("event") != "purchase"), tmp_path / "quiet.parquet")
    with pytest.raises(InputError, match=r"quiet\.parquet: no orders in .*--force"):
        track_intents(quiet, own_shop)
    with pytest.raises(InputError, match=r"changed\.log: 40% of the new rows cannot be parsed"):
        track_intents(write(tmp_path / "changed.log", *[line("10:00", "/a")] * 180, *["new format"] * 120), own_shop)
    assert open_release(own_shop).number == 1
    assert track_intents(quiet, own_shop, force=True).number == 2


def test_collapsed_identity_stops_the_run(server, events, tmp_path):
    lines = [line(f"{n // 60:02}:{n % 60:02}", f"/p/{n}", f"10.0.0.{n % 3}") for n in range(600)]
    with pytest.raises(InputError, match=r"proxied\.log: one address .* X-Forwarded-For .*--force"):
        track_intents(write(tmp_path / "proxied.log", *lines), tmp_path / "a")
    with pytest.raises(InputError, match="orders, so identity has collapsed"):
        track_intents(save(events.with_columns(user_id=pl.lit("de")), tmp_path / "e.parquet"), tmp_path / "b")


def test_a_quiet_days_empty_log_is_fine_and_a_mistyped_orders_path_is_not(own_shop, tmp_path):
    quiet = write(tmp_path / "quiet.log", end="")
    assert invoke("run", quiet, "-w", own_shop).stdout.startswith("Nothing new")
    assert "the file is empty" in invoke("run", quiet, "-w", tmp_path / "new").stderr
    orders = write(tmp_path / "orders.csv", "order_id,category", "A1,tents")
    track_intents([], own_shop, orders=orders)
    with pytest.raises(InputError, match=r"odrers\.csv: no such file"):
        track_intents([], own_shop, orders=tmp_path / "odrers.csv")
    orders.unlink()
    assert track_intents([], own_shop).summary["order_rows"]["kept"] == 1
