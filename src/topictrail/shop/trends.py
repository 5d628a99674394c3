"""Intents, themes and terms whose share of sessions has risen or fallen between two dated periods."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import hstack

from topictrail.models.incidence import Incidence
from topictrail.models.threads import in_parallel
from topictrail.shop.event_arrays import EventArrays, run_starts
from topictrail.shop.intents import IntentsRecord
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.topics.significance import Counts
from topictrail.topics.themes import ThemesRecord
from topictrail.topics.trends import TRENDS, Periods, clearest, compare, one_hot, subjects
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.clock import missing_days, present_days
from topictrail.workspace.files import read, scan
from topictrail.workspace.summary import Calendar

_RECENT_DAYS, _EARLIER_DAYS = (7, 14, 28), 28
"""Whole weeks, so that a weekend is no trend."""
_BRIEF_EVENTS = 2
_BUSY_STAGE = 10
_TRENDS = pl.Schema(TRENDS | {"brief": pl.Float64(), "sessions": pl.UInt32()})


def find_trends(
    out: Path,
    shop: Shop,
    sessions: Sequence[TaskResult[None]],
    session_themes: Sequence[TaskResult[None]],
    intents: TaskResult[IntentsRecord],
    themes: TaskResult[ThemesRecord],
) -> Calendar:
    """Compare the last one, two and four weeks with the four before each. Only days that have data count."""
    calendar, days = _calendar(scan(part / "sessions.parquet" for part in sessions), shop)
    lengths = [length for length in _RECENT_DAYS if 2 * length <= len(days)]
    periods = [(days[:-length][-_EARLIER_DAYS:], days[-length:]) for length in lengths]
    vocabularies = (read(model / "terms.parquet")["term"] for model in (intents, themes) if model.record.ids)
    terms = pl.concat([pl.Series("term", [], pl.String), *vocabularies]).unique().sort()
    pages, ids = Pages.load(shop.pages).matrix(terms), (intents.record.ids, themes.record.ids)

    def count(number: int) -> np.ndarray:
        """Return one partition's sums: (periods, before and after, the fields of `Counts` and brief hits, subjects)."""
        events = EventArrays.load(shop.partitions[number])
        rows = scan(sessions[number] / "sessions.parquet").select("intent", day=_day()).collect()
        theme = scan(session_themes[number] / "document_themes.parquet").select("theme").collect()["theme"]
        recent = np.flatnonzero(rows["day"] >= periods[-1][0][0])
        starts, stops = (bounds[recent] for bounds in events.sessions)
        topics = (one_hot(labels.gather(recent), own) for labels, own in zip((rows["intent"], theme), ids, strict=True))
        counts = hstack([*topics, events.activity_counts(starts, stops, pages)], format="csr", dtype=np.float32)
        has = Incidence.of(counts.indptr, counts.indices, counts.shape[1])
        visitor, day, is_brief = (
            events.visitors_of(starts),
            rows["day"].to_numpy()[recent],
            stops - starts <= _BRIEF_EVENTS,
        )
        return np.array([[_sums(has, visitor, is_brief, np.isin(day, own)) for own in pair] for pair in periods])

    tested = pl.concat(
        [
            subjects("intent", intents.record.ids, intents.record.names),
            subjects("theme", themes.record.ids, themes.record.names),
            subjects("term", [None] * len(terms), terms.to_list()),
        ]
    )
    table = pl.DataFrame(schema=_TRENDS)
    if periods and len(tested):
        table = _significant(tested, periods, np.sum(in_parallel(count, range(len(sessions))), axis=0))
    table.write_parquet(out / "trends.parquet")
    return calendar


def _significant(tested: pl.DataFrame, periods: Periods, sums: np.ndarray) -> pl.DataFrame:
    earlier, later = (np.hstack(list(sums[:, side])) for side in range(2))
    before, after = Counts(*earlier[:-1]), Counts(*later[:-1])
    brief = pl.Series(later[-1] / np.maximum(after.trials, 1) - earlier[-1] / np.maximum(before.trials, 1))
    tests = compare(tested, periods, before, after).with_columns(brief=brief / (pl.col("after") - pl.col("before")))
    return clearest(tests).rename({"hits": "sessions"}).select(_TRENDS.names()).cast(_TRENDS)


def _sums(has: Incidence, visitor: np.ndarray, is_brief: np.ndarray, in_period: np.ndarray) -> np.ndarray:
    visits = np.diff(run_starts(np.diff(visitor[in_period]) != 0, int(in_period.sum())))
    found = has.sums(np.flatnonzero(in_period), visits)
    times = found.data.astype(np.float64)
    terms = times, times**2, times * visits.repeat(np.diff(found.indptr))
    hits, squared, products = (np.bincount(found.indices, term, has.width) for term in terms)
    counts = Counts(visits.sum(), hits, visits @ visits, squared, products)
    return np.array(np.broadcast_arrays(*counts, has.totals(in_period & is_brief)), np.float64)


def _day() -> pl.Expr:
    return pl.col("start").dt.epoch("d")


def _calendar(sessions: pl.LazyFrame, shop: Shop) -> tuple[Calendar, np.ndarray]:
    """Return what is known of the days that the sessions cover, and those that have data, as numbers."""
    stages = {stage: (pl.col("stage") == stage).sum() for stage in ("cart", "checkout", "order")}
    counted = sessions.filter(pl.col("start") <= shop.as_of).group_by(day=_day()).agg(pl.len(), **stages)
    by_day = counted.sort("day").collect()
    by_day = by_day.filter(present_days(by_day["len"].to_numpy()))
    days = by_day["day"].to_numpy()
    is_whole = 2 * pl.col("len") > pl.median("len")  # The first and last days may be only a few hours.
    unrecorded = {
        stage: count
        for stage in stages
        if by_day.select(pl.col(stage).quantile(0.75) >= _BUSY_STAGE).item()
        and (count := int(by_day.select(((pl.col(stage) == 0) & is_whole).sum()).item()))
    }
    dates = (
        pl.Series([*days[:1], *missing_days(days, by_day["len"].to_numpy())], dtype=pl.Int32).cast(pl.Date).to_list()
    )
    return Calendar(
        first_day=dates[0] if dates else shop.as_of.date(),
        days=len(days),
        missing_days=dates[1:],
        days_without=unrecorded,
    ), days
