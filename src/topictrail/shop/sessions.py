"""Sort one partition of visitors' events into sessions, dropping what no shopper did."""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from topictrail import limits
from topictrail.models.ordering import event_order
from topictrail.models.recall import PURCHASE
from topictrail.readers.spellings import TIME
from topictrail.settings import SessionSettings
from topictrail.shop.logins import stored_events
from topictrail.shop.pages import page_numbers, read_pages
from topictrail.shop.visits import Visits, expand, microseconds
from topictrail.workspace.batches import read, save_arrays, scan
from topictrail.workspace.store import Partition, StoredBatch

_INHUMAN_RATES = {100: 60, 300: 1800}
"""So many pages within so many seconds."""
_MONITOR_REQUESTS, _MONITOR_SECONDS = 30, 1200
_OWN_PAGE_SECONDS = 30


class Events(NamedTuple):
    who: np.ndarray
    time: np.ndarray
    kind: np.ndarray
    page: np.ndarray
    row: np.ndarray  # among the stored rows, which have what only a few events are asked for

    def where(self, places: np.ndarray) -> "Events":
        return Events(*(field[places] for field in self))


def split_sessions(
    out: Path,
    batches: list[StoredBatch],
    pages: Path,
    logins: Path,
    partition: Partition,
    settings: SessionSettings,
    since: datetime | None,
) -> dict[str, Any]:
    stored = _stored_rows(batches, logins, partition)
    files = pl.DataFrame([batch[1:] for batch in batches], ["source", "file", "is_log"], orient="row")
    events, gap = _sorted_events(stored, pages), settings.gap_microseconds
    starts, dropped = _session_starts(events, gap), []

    def origins(places: np.ndarray) -> pl.DataFrame:
        rows = stored.select("visitor", "batch", "line")[events.row[places]]
        return rows.hstack(files[rows["batch"]])

    def drop(reason: str, places: np.ndarray) -> None:
        nonlocal events, starts
        dropped.append(origins(places).select("file", "line", reason=pl.repeat(reason, len(places))))
        if len(places):
            events = events.where(np.delete(np.arange(len(events.who)), places))
            starts = _session_starts(events, gap)

    if since:
        drop("outside the history window", np.flatnonzero(events.time < microseconds(since)))
    twins = _twins(events)
    drop("repeated", twins[_repeats(events.where(twins), origins(twins))])
    suspects = _suspects(events, starts)
    drop("crawler behaviour", suspects[_robots(events.where(suspects), origins(suspects), gap)])
    drop("session too long", _overflow(events, starts))

    visits = Visits(*events[1:4], _evidence(events, pages), starts, _starts(np.diff(events.who) != 0, len(events.who)))
    save_arrays(out, **visits._asdict())
    firsts = visits.visitor_starts[:-1]
    names = stored["visitor"].gather(events.row[firsts])
    pl.DataFrame([names, pl.Series("who", events.who[firsts])]).write_parquet(
        out / "visitors.parquet", compression="lz4"
    )
    _sessions(visits, names).write_parquet(out / "sessions.parquet", compression="lz4")
    bought = np.flatnonzero(visits.kind == PURCHASE)
    origins(bought).select(
        "visitor",
        "source",
        time=pl.Series(visits.time[bought]).cast(TIME),
        page=visits.page[bought],
        evidence_before=bought - np.searchsorted(np.flatnonzero(~visits.evidence), bought),
    ).write_parquet(out / "purchases.parquet", compression="lz4")
    left_out = pl.concat(dropped)
    left_out.write_parquet(out / "dropped.parquet")
    return {
        "visitors": len(names),
        "sessions": len(starts) - 1,
        "dropped": Counter(dict(left_out["reason"].value_counts().rows())),
    }


def _stored_rows(batches: list[StoredBatch], logins: Path, partition: Partition) -> pl.DataFrame:
    width = 2**64 // partition.of
    low, high = (pl.lit(bound, pl.UInt64) for bound in (partition.number * width, (partition.number + 1) * width - 1))
    here = pl.col("who").is_between(low, high)
    columns = ["who", "visitor", "time", "kind", "page", "batch", "line"]
    events = stored_events([batch.path for batch in batches]).filter(here)
    if len(devices := read(logins / "devices.parquet")):
        events = events.filter(pl.col("device").is_not_null() | ~pl.col("who").is_in(devices["who"].implode()))
    linked = scan(logins / "events.parquet").filter(here)
    return pl.concat([events.select(columns), linked.select(columns)]).collect().rechunk()


def _sorted_events(stored: pl.DataFrame, pages: Path) -> Events:
    who, time, kind, batch, own_page = (
        stored[name].to_physical().to_numpy() for name in ("who", "time", "kind", "batch", "page")
    )
    page = page_numbers(pages, batch, own_page)
    # Logs have one-second stamps, so ties are common. They go by content, never by the order of the lines.
    order = event_order(who, time, kind.astype(np.int64) << 32 | page)
    return Events(who.take(order), time.take(order), kind.take(order).astype(np.int8), page.take(order), order)


def _starts(breaks: np.ndarray, length: int) -> np.ndarray:
    """The starts of runs, and one past the end, from whether each event differs from the one before."""
    return np.r_[0, np.flatnonzero(breaks) + 1, length] if length else np.zeros(1, np.int64)


def _session_starts(events: Events, gap: int) -> np.ndarray:
    return _starts((events.who[1:] != events.who[:-1]) | (np.diff(events.time) > gap), len(events.who))


def _twins(events: Events) -> np.ndarray:
    """The events that are the same as a neighbour."""
    same = np.flatnonzero(np.logical_and.reduce([values[1:] == values[:-1] for values in events[:4]]))
    return np.union1d(same, same + 1)


def _repeats(twins: Events, origins: pl.DataFrame) -> np.ndarray:
    """An event that several files report counts as often as the file that has it most often."""
    content = Events._fields[:4]
    rows = pl.DataFrame(twins._asdict()).hstack(origins).with_row_index("place")
    rows = rows.sort("source", "line", descending=[True, False])
    rows = rows.with_columns(occurrence=pl.col("place").cum_count().over(*content, "source"))
    return rows.filter(~pl.struct(*content, "occurrence").is_first_distinct())["place"].to_numpy()


def _suspects(events: Events, starts: np.ndarray) -> np.ndarray:
    """The events of sessions that are long enough to be too fast, or that end on the page where they began."""
    first, stop = starts[:-1], starts[1:]
    circular = (stop - first >= _MONITOR_REQUESTS) & (events.page[first] == events.page[stop - 1])
    chosen = circular | (stop - first >= min(_INHUMAN_RATES))
    return expand(first[chosen], stop[chosen])


def _robots(suspects: Events, origins: pl.DataFrame, gap: int) -> np.ndarray:
    """The events of logged sessions that buy nothing, and are too fast for a person or poll one page."""
    starts = _session_starts(suspects, gap)
    rows = pl.DataFrame(suspects._asdict()).with_columns(
        origins["is_log"], session=np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    )
    time, session = pl.col("time"), pl.col("session")
    fast = pl.any_horizontal(
        (session == session.shift(count - 1)) & (time - time.shift(count - 1) <= seconds * 10**6)
        for count, seconds in _INHUMAN_RATES.items()
    )
    polling = (pl.col("page").min() == pl.col("page").max()) & (time.max() - time.min() >= _MONITOR_SECONDS * 10**6)
    verdicts = (
        rows.with_columns(fast=fast)
        .group_by("session")
        .agg(robot=(pl.col("fast").any() | polling) & pl.col("is_log").all() & (pl.col("kind") != PURCHASE).all())
    )
    robots = verdicts.filter("robot")["session"].sort().to_numpy()
    return expand(starts[robots], starts[robots + 1])


def _overflow(events: Events, starts: np.ndarray) -> np.ndarray:
    """What a session holds past the limit, except its purchases."""
    long = np.flatnonzero(np.diff(starts) > limits.EVENTS_IN_A_SESSION)
    places = expand(starts[long] + limits.EVENTS_IN_A_SESSION, starts[long + 1])
    return places[events.kind[places] != PURCHASE]


def _evidence(events: Events, pages: Path) -> np.ndarray:
    """Not a purchase, nor its confirmation page, which trackers report as a view a moment before or after."""
    who, time, kind, page, _ = events
    evidence = kind != PURCHASE
    purchases = np.flatnonzero(~evidence)
    near = np.clip(purchases[:, None] + np.r_[-8:9], 0, max(len(who) - 1, 0))
    close = (who[near] == who[purchases, None]) & (
        np.abs(time[near] - time[purchases, None]) <= _OWN_PAGE_SECONDS * 10**6
    )
    bought, viewed = np.broadcast_to(purchases[:, None], near.shape)[close], near[close]
    described = read_pages(pages, "url", "item")
    same_url = described["url"].gather(page[bought]) == described["url"].gather(page[viewed])
    evidence[viewed[(same_url & described["item"].gather(page[viewed]).is_null()).fill_null(False).to_numpy()]] = False
    return evidence


def _sessions(visits: Visits, visitors: pl.Series) -> pl.DataFrame:
    first, stop = visits.session_starts[:-1], visits.session_starts[1:]
    start, end = (pl.Series(visits.time[places]).cast(TIME) for places in (first, stop - 1))
    return pl.DataFrame({"visitor": visitors.gather(visits.owners())}).with_columns(
        session=pl.concat_str("visitor", start.dt.epoch("s"), separator="@"), start=start, end=end, events=stop - first
    )
