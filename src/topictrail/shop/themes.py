"""Themes of all sessions, buyers' or not. Each session enters the sketch once, when it has closed."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import load_npz, save_npz

from topictrail.models.ita.sketch import Sketch
from topictrail.models.sparse import commonest, document_frequencies
from topictrail.readers.times import microseconds
from topictrail.settings import ThemeSettings
from topictrail.shop.event_arrays import EventArrays, at_random, sample_sessions, with_purchases
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop, ShopSessions
from topictrail.shop.sessions import SessionsRecord, scan_sessions
from topictrail.shop.vocabulary import Standing, is_furniture
from topictrail.topics.theme_updates import SAMPLE, ThemePlan, extract_themes, fading, plan_fit, starting_model
from topictrail.topics.themes import Themes, ThemesRecord, write_themes
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import load_arrays, read, save_arrays, write
from topictrail.workspace.policy import Reason

_IN_MOST_SESSIONS = 0.6


def plan_themes(
    out: Path, shop: Shop, settings: ThemeSettings, previous: TaskResult[ThemesRecord] | None, reason: Reason | None
) -> ThemePlan:
    """Fix what every partition must agree on: the vocabulary, the number of themes and the model to add to."""
    pages = Pages.load(shop.pages)
    sample, ordering = (
        sample_sessions(shop.partitions, pages.activities, SAMPLE, by) for by in (at_random, with_purchases)
    )
    hits = pages.activities.totals(shop.page_views()) * ~is_furniture(sample, ordering, pages.standing)
    if sample.shape[0] >= 100:
        hits *= (document_frequencies(sample) <= _IN_MOST_SESSIONS * sample.shape[0]) | (
            pages.standing == Standing.KEPT
        )
    columns = commonest(hits * (hits > (hits.sum() > 1000)), settings.max_terms)
    terms, sample = pages.terms.gather(columns), sample[:, columns]
    terms.to_frame().write_parquet(out / "terms.parquet")
    save_npz(out / "sample.npz", sample, compressed=False)
    return plan_fit(previous, reason, sample, settings, shop.as_of)


def sketch_sessions(
    out: Path,
    partition: TaskResult[SessionsRecord],
    shop: ShopSessions,
    plan: TaskResult[ThemePlan],
    settings: ThemeSettings,
    previous: TaskResult[ThemesRecord] | None,
) -> None:
    """Sketch one partition's newly closed sessions."""
    events, now = EventArrays.load(partition), microseconds(shop.as_of)
    starts, stops = events.sessions
    visitor = read(partition / "visitors.parquet")["visitor_hash"].to_numpy()[events.visitors_of(starts)]
    first, last = (_session_keys(visitor, events.time[at]) for at in (starts, stops - 1))
    new = events.time[stops - 1] < now - shop.gap
    if previous and not plan.record.afresh:
        # A session that late events have changed still spans the start that it was sketched under.
        (sketched,) = load_arrays(previous.path, ["sketched"])
        new &= np.searchsorted(sketched, first) == np.searchsorted(sketched, last, side="right")
    elif new.sum() < len(new) / 2 or len(new) < 100:  # Too short a log for its sessions to have closed.
        new[:] = True
    rows = np.flatnonzero(new & bool(plan.record.count))
    save_arrays(out, sketched=first[rows])
    terms = read(plan / "terms.parquet")["term"]
    counts = events.activity_counts(starts[rows], stops[rows], Pages.load(shop.pages).matrix(terms))
    if counts.nnz:
        counts.sort_indices()
        order = np.argsort(at_random(events)[rows])  # Or the sketch's random start would depend on pseudonyms.
        model, _ = starting_model(previous, plan.record, terms, settings)
        sketch = model.summarise(counts[order], fading(now - events.time[starts[rows]], settings)[order])
        np.savez(out / "sketch.npz", **sketch._asdict())


def update_themes(
    out: Path,
    plan: TaskResult[ThemePlan],
    sketches: list[TaskResult[None]],
    settings: ThemeSettings,
    previous: TaskResult[ThemesRecord] | None,
    next_id: int,
) -> ThemesRecord:
    """Merge the partitions' sketches into the themes."""
    parts = [_load_sketch(path) for sketch in sketches if (path := sketch / "sketch.npz").exists()]
    if not plan.record.count or (plan.record.afresh and not parts):
        return write_themes(out, None, ThemesRecord(next_id=next_id), previous)
    terms = read(plan / "terms.parquet")["term"]
    model, earlier = starting_model(previous, plan.record, terms, settings)
    sample = load_npz(plan / "sample.npz")
    themes, record = extract_themes(model.merge(*parts), earlier, plan.record, terms, sample, next_id)
    added = [load_arrays(sketch.path, ["sketched"])[0] for sketch in sketches]
    kept = load_arrays(previous.path, ["sketched"]) if previous and not plan.record.afresh else []
    save_arrays(out, sketched=np.sort(np.concatenate([*kept, *added])))
    return write_themes(out, themes, record.replace(added=sum(map(len, added))), previous)


def label_sessions(
    out: Path, partition: TaskResult[SessionsRecord], pages: TaskResult[None], fitted: TaskResult[ThemesRecord]
) -> None:
    """Give each of one partition's sessions its nearest theme."""
    sessions = scan_sessions(partition).select("visitor", document="session", time="start").collect()
    if themes := Themes.load(fitted):
        events = EventArrays.load(partition)
        counts = events.activity_counts(*events.sessions, Pages.load(pages).matrix(themes.terms))
        labelled = sessions.hstack(themes.assign(counts))
    else:
        labelled = sessions.with_columns(theme=pl.lit(None, pl.Int32), weight=pl.lit(None, pl.Float32))
    write(out / "document_themes.parquet", labelled.select("document", "theme", "weight", "time", "visitor"))


def without_visitors(sketched: np.ndarray, visitor_hashes: np.ndarray) -> np.ndarray:
    """Return the keys of sketched sessions, less those of some visitors."""
    return sketched[~np.isin(sketched >> 32, visitor_hashes >> 32)]


def _session_keys(visitor_hashes: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Join half of each visitor's hash to a second, so that keys sort by visitor and then by time."""
    return visitor_hashes >> 32 << 32 | (times // 10**6 % 2**32).astype(np.uint64)


def _load_sketch(path: Path) -> Sketch:
    with np.load(path) as archive:
        return Sketch(**archive)._replace(documents=float(archive["documents"]))
