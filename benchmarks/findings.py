"""How often the report finds a leak, a channel or a trend in simulated shops, with and without one planted."""

import tempfile
from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks.timing import table
from topictrail import simulator, track_intents
from topictrail.flows.server import prefect_server

PLAIN = replace(simulator.DEMO, leaking=None, emailed=None, rising=None)
SHOPS = {
    "Nothing planted": [replace(PLAIN, seed=seed) for seed in range(1, 21)],
    "Nothing planted, ten times the visitors": [
        replace(PLAIN, visitors=200_000, buyers=10_000, seed=seed) for seed in range(1, 4)
    ],
    "The demo's leak, channel and rise": [replace(simulator.DEMO, seed=seed) for seed in range(1, 6)],
}


def found(shop, folder):
    folder.mkdir()
    simulator.event_table(simulator.simulate(shop)).write_parquet(folder / "events.parquet")
    release = track_intents(folder / "events.parquet", folder / "workspace")
    has_leak = any(release[name]["is_leak"].any() for name in ("intent_drop_offs", "recent_drop_offs"))
    return has_leak, release["intent_channels"]["stands_out"].any(), len(release["trends"]) > 0


def run(_):
    with tempfile.TemporaryDirectory() as temporary, prefect_server():
        rows = []
        for name, shops in SHOPS.items():
            results = [found(shop, Path(temporary, f"{name} {shop.seed}")) for shop in shops]
            rows.append((name, len(shops), *pl.DataFrame(results, orient="row").sum().row(0)))
    yield "false-findings", table("Shops|Number|With a leak|With a channel that stands out|With a trend", rows)
