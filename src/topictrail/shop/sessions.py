"""Cut visitors' events into sessions, dropping what no shopper did."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail import limits
from topictrail.events.identity import PSEUDONYM
from topictrail.events.schema import CHANNELS
from topictrail.models.prediction.history import PURCHASE
from topictrail.models.sparse import expand_ranges
from topictrail.readers.times import TIME, microseconds
from topictrail.settings import SessionSettings
from topictrail.shop.bots import bot_events
from topictrail.shop.event_arrays import EventArrays, run_starts
from topictrail.shop.logins import LinksRecord, stored_events
from topictrail.shop.pages import Pages
from topictrail.shop.sorted_events import CONTENT, SortedEvents
from topictrail.workspace.batches import in_members
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read, save_arrays, scan, write
from topictrail.workspace.records import Record
from topictrail.workspace.store import StoredBatch

_CONFIRMATION_SECONDS = 30
_SECONDS_TO_LAND = 10
NO_CHANNEL, _UNASSIGNED = len(CHANNELS.categories), CHANNELS.categories.to_list().index("Unassigned")


class Partition(NamedTuple):
    """One of some equal ranges of the visitors' hashes."""

    number: int
    of: int


class SessionsRecord(Record):
    visitors: int
    sessions: int
    events: int
    dropped: dict[str, int]


class Sessions(NamedTuple):
    kept: SortedEvents
    arrays: EventArrays
    dropped: dict[str, SortedEvents]
    """By reason."""


def cut_sessions(events: SortedEvents, pages: Pages, since: datetime | None = None) -> Sessions:
    """Drop the events that are too old, repeated, a bot's or past a session's limit, and find the sessions."""
    start = microseconds(since) if since else 0
    filters: dict[str, Callable[[SortedEvents], np.ndarray]] = {
        "outside the history window": lambda events: np.flatnonzero(events.time < start),
        "repeated": _repeats,
        "crawler behaviour": bot_events,
        "session too long": _past_the_limit,
    }
    dropped = {}
    for reason, find in filters.items():
        dropped[reason] = events[places := find(events)]
        if len(places):
            events = events[np.delete(np.arange(len(events)), places)]
    visitor_starts = run_starts(np.diff(events.visitor_hash) != 0, len(events))
    browsing = _is_browsing(events, pages)
    named = events.rows["channel"].to_physical().fill_null(NO_CHANNEL).to_numpy().astype(np.int8)[events.row]
    by_event = (
        events.time,
        events.kind,
        events.page,
        browsing,
        session_channels(events.time, named, events.session_starts),
    )
    arrays = EventArrays(*by_event, events.session_starts, visitor_starts)
    return Sessions(events, arrays, dropped)


def split_sessions(
    out: Path,
    partition: Partition,
    batches: list[StoredBatch],
    pages: TaskResult[None],
    logins: TaskResult[LinksRecord],
    since: datetime | None,
    until: datetime | None,
    settings: SessionSettings,
) -> SessionsRecord:
    """Sort one partition of visitors' events into sessions."""
    files = pl.DataFrame([(b.source, b.file, b.is_log) for b in batches], ["source", "file", "is_log"], orient="row")
    known, rows = Pages.load(pages), _partition_rows(partition, stored_events(batches, until), logins)
    kept, arrays, dropped = cut_sessions(SortedEvents.of(rows, files, known, settings.gap_microseconds), known, since)
    save_arrays(out, **arrays._asdict())

    ids, lookalikes = pl.col("visitor"), read(logins / "lookalikes.parquet")["visitor"].implode()
    is_pseudonym = pl.col("is_log") & ids.str.contains(PSEUDONYM) & ~ids.is_in(lookalikes)
    visitors = kept[arrays.visitor_starts[:-1]].frame().select("visitor", "visitor_hash", is_pseudonym=is_pseudonym)
    bought = np.flatnonzero(arrays.kind == PURCHASE)
    browsed_before = bought - np.searchsorted(np.flatnonzero(~arrays.is_browsing), bought)
    purchases = kept[bought].frame().select("visitor", "source", pl.col("time").cast(TIME), "page")
    tables = {
        "visitors": visitors,
        "purchases": purchases.with_columns(browsed_before=browsed_before),
        "dropped_with_sessions": pl.concat(
            events.frame().select("file", "line", reason=pl.repeat(reason, len(events)))
            for reason, events in dropped.items()
        ),
    }
    for batch in {batch.source: batch for batch in batches}.values():
        if batch.members:
            unbundled = in_members(tables["dropped_with_sessions"].lazy(), batch.file, batch.members)
            tables["dropped_with_sessions"] = unbundled.collect()
    for name, table in tables.items():
        write(out / f"{name}.parquet", table)
    counts = {reason: len(events) for reason, events in dropped.items()}
    return SessionsRecord(visitors=len(visitors), sessions=len(arrays.sessions[0]), events=len(kept), dropped=counts)


def scan_sessions(partition: TaskResult[SessionsRecord], only: pl.Series | None = None) -> pl.LazyFrame:
    """Return `session_number`, `visitor`, `session`, `start`, `end` and `events`, of all visitors or `only` some."""
    events, visitors = EventArrays.load(partition), scan(partition / "visitors.parquet").select("visitor").collect()
    numbers = np.arange(partition.record.sessions)
    if only is not None:
        places = visitors["visitor"].is_in(only.drop_nulls().unique().implode()).arg_true().to_numpy()
        numbers = expand_ranges(*events.session_starts.searchsorted(events.visitor_starts[[places, places + 1]]))
    first, stop = (bounds[numbers] for bounds in events.sessions)
    start, end = (pl.lit(pl.Series(events.time[at]).cast(TIME)) for at in (first, stop - 1))
    session = pl.concat_str("visitor", start.dt.epoch("s"), separator="@")
    rows = visitors[events.visitors_of(first)].insert_column(0, pl.Series("session_number", numbers, pl.UInt32))
    return rows.lazy().with_columns(session=session, start=start, end=end, events=pl.Series(stop - first))


def _partition_rows(partition: Partition, events: pl.LazyFrame, logins: TaskResult[LinksRecord]) -> pl.DataFrame:
    """Return a partition's events, with those of devices that have logins under the visitors they were given to."""
    width = 2**64 // partition.of
    low, high = (pl.lit(bound, pl.UInt64) for bound in (partition.number * width, (partition.number + 1) * width - 1))
    hashes = pl.col("visitor_hash")
    if len(devices := read(logins / "linked.parquet")):
        events = events.filter(pl.col("device").is_not_null() | ~hashes.is_in(devices["visitor_hash"].implode()))
    parts = (events, scan(logins / "events.parquet"))
    columns = (*CONTENT, "visitor", "batch", "line", "channel")
    return pl.concat(part.filter(hashes.is_between(low, high)).select(columns) for part in parts).collect().rechunk()


def _repeats(events: SortedEvents) -> np.ndarray:
    """Return the extra copies of events that several files report. One counts as often as the file that has it most."""
    same = np.flatnonzero(np.logical_and.reduce([np.diff(getattr(events, name)) == 0 for name in CONTENT]))
    if not len(same):
        return same
    places = np.union1d(same, same + 1)
    rows = events[places].frame().with_columns(place=places).sort("source", "line", descending=[True, False])
    rows = rows.with_columns(occurrence=pl.col("place").cum_count().over(*CONTENT, "source"))
    return rows.filter(~pl.struct(*CONTENT, "occurrence").is_first_distinct())["place"].to_numpy()


def _past_the_limit(events: SortedEvents) -> np.ndarray:
    """Return the events that a session holds past the limit, except its purchases."""
    starts = events.session_starts
    long = np.flatnonzero(np.diff(starts) > limits.EVENTS_IN_A_SESSION)
    places = expand_ranges(starts[long] + limits.EVENTS_IN_A_SESSION, starts[long + 1])
    return places[events.kind[places] != PURCHASE]


def _is_browsing(events: SortedEvents, pages: Pages) -> np.ndarray:
    """Mark all but purchases and their confirmation pages, which trackers report as a view just before or after."""
    visitor, time, page = events.visitor_hash, events.time, events.page
    browsing = events.kind != PURCHASE
    purchases = np.flatnonzero(~browsing)
    near = np.clip(purchases[:, None] + np.r_[-8:9], 0, max(len(events) - 1, 0))
    soon = np.abs(time[near] - time[purchases, None]) <= _CONFIRMATION_SECONDS * 10**6
    close = soon & (visitor[near] == visitor[purchases, None])
    bought, viewed = np.broadcast_to(purchases[:, None], near.shape)[close], near[close]
    url = pages.url_number[page[bought]]
    browsing[viewed[(url >= 0) & (url == pages.url_number[page[viewed]])]] = False
    return browsing


def session_channels(time: np.ndarray, named: np.ndarray, session_starts: np.ndarray) -> np.ndarray:
    """Give each event the channel that its session's landing names. A tracker may report that as several events.

    Channels are positions in `CHANNELS`, and an event that names none has one past the last.
    """
    firsts, lengths = session_starts[:-1], session_starts[1:] - session_starts[:-1]
    is_landing = time <= time[firsts].repeat(lengths) + _SECONDS_TO_LAND * 10**6
    best = np.minimum.reduceat(np.where(is_landing, named, NO_CHANNEL), firsts)
    return np.where(best == NO_CHANNEL, _UNASSIGNED, best).astype(np.int8).repeat(lengths)
