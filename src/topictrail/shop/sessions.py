"""Sort one partition of visitors' events into sessions, dropping what no shopper did."""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from topictrail import limits
from topictrail.models.recall import PURCHASE
from topictrail.readers.spellings import TIME
from topictrail.settings import SessionSettings
from topictrail.shop.logins import stored_events
from topictrail.shop.pages import read_pages
from topictrail.shop.visits import Visits, expand
from topictrail.workspace.batches import load_arrays, read, save_arrays, scan
from topictrail.workspace.store import Partition, StoredBatch

_INHUMAN_RATES = {100: 60, 300: 1800}
"""So many pages within so many seconds."""
_MONITOR_REQUESTS, _MONITOR_SECONDS = 30, 1200
_OWN_PAGE_SECONDS = 30


def split_sessions(
    out: Path,
    batches: list[StoredBatch],
    pages: Path,
    logins: Path,
    partition: Partition,
    settings: SessionSettings,
    since: datetime | None,
) -> dict[str, Any]:
    events = _sorted_events(batches, pages, logins, partition)
    gap, dropped = settings.gap_microseconds, []

    def drop(reason: str, rows: np.ndarray) -> None:
        nonlocal events
        if len(rows):
            dropped.append(events[rows].select("batch", "line", reason=pl.lit(reason)))
            keep = np.ones(len(events), bool)
            keep[rows] = False
            events = events.filter(keep)

    if since:
        drop("outside the history window", (events["time"] < since).arg_true().to_numpy())
    drop("repeated", _repeats(events, np.array([batch.source for batch in batches])))
    from_log = np.array([batch.is_log for batch in batches])
    drop("crawler behaviour", _robots(events, _session_starts(events, gap), from_log))
    drop("session too long", _overflow(events, _session_starts(events, gap)))

    visits = _as_visits(events, _session_starts(events, gap), pages)
    save_arrays(out, **visits._asdict())
    _write_tables(out, events, visits, pl.Series([batch.source for batch in batches]))
    files = pl.Series([batch.file for batch in batches])
    none = events.clear().select("batch", "line", reason=pl.lit(""))
    rows = pl.concat([none, *dropped]).select(pl.lit(files).gather("batch").alias("file"), "line", "reason")
    rows.write_parquet(out / "dropped.parquet")
    return {
        "visitors": len(visits.visitor_starts) - 1,
        "sessions": len(visits.session_starts) - 1,
        "dropped": Counter(dict(rows["reason"].value_counts().rows())),
    }


def _sorted_events(batches: list[StoredBatch], pages: Path, logins: Path, partition: Partition) -> pl.DataFrame:
    width = 2**64 // partition.of
    low, high = (pl.lit(bound, pl.UInt64) for bound in (partition.number * width, (partition.number + 1) * width - 1))
    here = pl.col("who").is_between(low, high)
    columns = ["who", "visitor", "time", "kind", "page", "batch", "line"]
    events, devices = (
        stored_events([batch.path for batch in batches]).filter(here),
        read(logins / "devices.parquet"),
    )
    if len(devices):
        events = events.filter(pl.col("device").is_not_null() | ~pl.col("who").is_in(devices["who"].implode()))
    linked = scan(logins / "events.parquet").filter(here)
    rows = pl.concat([events.select(columns), linked.select(columns)]).collect()
    numbers, batch_starts = load_arrays(pages, ["numbers", "batch_starts"])
    page = numbers[batch_starts[rows["batch"].to_numpy()] + rows["page"].to_numpy()]
    # Logs have one-second stamps, so ties are common. They go by content, never by the order of the lines.
    return rows.with_columns(page=page, kind=pl.col("kind").to_physical().cast(pl.Int8)).sort(
        "who", "time", "kind", "page"
    )


def _arrays(events: pl.DataFrame, *names: str) -> list[np.ndarray]:
    return [events[name].to_physical().to_numpy() for name in names]


def _starts(breaks: np.ndarray, length: int) -> np.ndarray:
    """The starts of runs, and one past the end, from whether each event differs from the one before."""
    return np.r_[0, np.flatnonzero(breaks) + 1, length] if length else np.zeros(1, np.int64)


def _session_starts(events: pl.DataFrame, gap: int) -> np.ndarray:
    who, time = _arrays(events, "who", "time")
    return _starts((who[1:] != who[:-1]) | (np.diff(time) > gap), len(who))


def _repeats(events: pl.DataFrame, source_of_batch: np.ndarray) -> np.ndarray:
    """An event that several files report counts as often as the file that has it most often."""
    content = ["who", "time", "kind", "page"]
    same = np.logical_and.reduce([values[1:] == values[:-1] for values in _arrays(events, *content)])
    rows = np.union1d(np.flatnonzero(same), np.flatnonzero(same) + 1)
    twins = (
        events[rows]
        .with_columns(row=rows, source=pl.lit(pl.Series(source_of_batch)).gather("batch"))
        .sort("source", "line", descending=[True, False])
    )
    twins = twins.with_columns(occurrence=pl.col("row").cum_count().over(*content, "source"))
    return twins.filter(~pl.struct(*content, "occurrence").is_first_distinct())["row"].to_numpy()


def _robots(events: pl.DataFrame, starts: np.ndarray, from_log: np.ndarray) -> np.ndarray:
    """The events of logged sessions that buy nothing, and are too fast for a person or poll one page."""
    long = np.flatnonzero(np.diff(starts) >= _MONITOR_REQUESTS)
    rows = expand(starts[long], starts[long + 1])
    suspects = events[rows].with_columns(row=rows, session=np.repeat(long, np.diff(starts)[long]))
    time, session = pl.col("time").to_physical(), pl.col("session")
    fast = pl.any_horizontal(
        (session == session.shift(count - 1)) & (time - time.shift(count - 1) <= seconds * 10**6)
        for count, seconds in _INHUMAN_RATES.items()
    )
    polling = (pl.col("page").min() == pl.col("page").max()) & (time.max() - time.min() >= _MONITOR_SECONDS * 10**6)
    verdicts = (
        suspects.with_columns(fast=fast, logged=pl.lit(pl.Series(from_log)).gather("batch"))
        .group_by("session")
        .agg(robot=(pl.col("fast").any() | polling) & pl.col("logged").all() & (pl.col("kind") != PURCHASE).all())
    )
    robots = verdicts.filter("robot")["session"].to_numpy()
    return expand(starts[robots], starts[robots + 1])


def _overflow(events: pl.DataFrame, starts: np.ndarray) -> np.ndarray:
    """What a session holds past the limit, except its purchases."""
    long = np.flatnonzero(np.diff(starts) > limits.EVENTS_IN_A_SESSION)
    rows = expand(starts[long] + limits.EVENTS_IN_A_SESSION, starts[long + 1])
    return rows[events["kind"].to_numpy()[rows] != PURCHASE]


def _as_visits(events: pl.DataFrame, session_starts: np.ndarray, pages: Path) -> Visits:
    who, time, kind, page = _arrays(events, "who", "time", "kind", "page")
    evidence = kind != PURCHASE

    # Trackers report the confirmation page as a view too, a moment before or after the purchase.
    purchases = np.flatnonzero(~evidence)
    near = np.clip(purchases[:, None] + np.r_[-8:9], 0, max(len(who) - 1, 0))
    close = (who[near] == who[purchases, None]) & (
        np.abs(time[near] - time[purchases, None]) <= _OWN_PAGE_SECONDS * 10**6
    )
    bought, viewed = np.broadcast_to(purchases[:, None], near.shape)[close], near[close]
    described = read_pages(pages, "url", "item")
    same_url = described["url"].gather(page[bought]) == described["url"].gather(page[viewed])
    evidence[viewed[(same_url & described["item"].gather(page[viewed]).is_null()).fill_null(False).to_numpy()]] = False
    return Visits(time, kind, page, evidence, session_starts, _starts(who[1:] != who[:-1], len(who)))


def _write_tables(out: Path, events: pl.DataFrame, visits: Visits, source_of_batch: pl.Series) -> None:
    first, last = visits.session_starts[:-1], visits.session_starts[1:] - 1
    sessions = events.select("visitor", start="time")[first].select(
        "visitor",
        session=pl.concat_str("visitor", pl.col("start").dt.epoch("s"), separator="@"),
        start="start",
        end=pl.Series(visits.time[last]).cast(TIME),
        events=pl.Series(last - first + 1),
    )
    sessions.write_parquet(out / "sessions.parquet", compression="lz4")
    events.select("visitor", "who")[visits.visitor_starts[:-1]].write_parquet(
        out / "visitors.parquet", compression="lz4"
    )
    bought = np.flatnonzero(visits.kind == PURCHASE)
    purchases = events[bought].select(
        "visitor",
        "time",
        "page",
        source=pl.lit(source_of_batch).gather("batch"),
        evidence_before=np.cumsum(visits.evidence)[bought],
    )
    purchases.write_parquet(out / "purchases.parquet")
