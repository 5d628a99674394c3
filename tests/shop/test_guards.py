import polars as pl
import pytest

from support import later, line, save, write
from topictrail import InputError, open_release, track_intents


def test_vanished_orders_and_a_collapsed_parse_rate_stop_the_run(own_shop, events, tmp_path):
    quiet = save(later(events).filter(pl.col("event") != "purchase"), tmp_path / "quiet.parquet")
    with pytest.raises(InputError, match=r"quiet\.parquet: no orders in .* --force"):
        track_intents(quiet, own_shop)
    with pytest.raises(InputError, match=r"changed\.log: 40% of the new rows cannot be parsed"):
        track_intents(write(tmp_path / "changed.log", *[line("10:00", "/a")] * 180, *["new format"] * 120), own_shop)
    assert open_release(own_shop).number == 1
    assert track_intents(quiet, own_shop, force=True).number == 2
