"""Themes and terms whose share of documents has risen or fallen between two dated periods, with examples."""

import calendar
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csc_array, hstack

from topictrail.documents.collection import Collection, Stored, with_excerpts
from topictrail.documents.fitted import DocumentThemesRecord
from topictrail.models.incidence import Incidence
from topictrail.models.threads import in_parallel
from topictrail.readers.times import microseconds
from topictrail.topics.significance import Counts
from topictrail.topics.trends import TRENDS, Periods, clearest, compare, one_hot, subjects
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read

_RECENT_DAYS, _EARLIER = (7, 28, 91, 364), 4
"""Whole weeks, so that a weekend is no trend. Each is set against up to four times as many days that have documents."""
_LEAST_DOCUMENTS = 30
_CLEAR_FOR_A_TERM = 1.5
_CALENDAR_WORDS = [
    name.lower() for names in (calendar.month_name, calendar.month_abbr, calendar.day_name) for name in names
]
"""They rise and fall with the date alone."""
_EXAMPLES, _WITH_EXAMPLES = 2, 40
_TRENDS = pl.Schema(TRENDS | {"documents": pl.UInt32()})
_EXAMPLE = pl.Schema(
    {"kind": pl.String(), "id": pl.Int32(), "term": pl.String(), "document": pl.String(), "row": pl.UInt32()}
)


def find_trends(out: Path, stored: Stored, fit: TaskResult[DocumentThemesRecord]) -> None:
    """Compare the last week, month, quarter and year with the time before each."""
    terms = read(fit / "terms.parquet")["term"]
    collection = Collection.load(stored).with_terms(terms.filter(~terms.is_in([*_CALENDAR_WORDS, "sept"])))
    labels = collection.documents.join(
        read(fit / "document_themes.parquet"), left_on="id", right_on="document", how="left", maintain_order="left"
    )
    day = labels["time"].dt.epoch("d").fill_null(np.iinfo(np.int32).max).to_numpy()
    table, examples = pl.DataFrame(schema=_TRENDS), []
    if fit.record.as_of and (periods := _periods(day, microseconds(fit.record.as_of) // 86_400_000_000)):
        words = collection.counts
        tested = pl.concat(
            [
                subjects("theme", fit.record.ids, fit.record.names),
                subjects("term", [None] * len(collection.terms), collection.terms.to_list()),
            ]
        ).with_row_index("column")
        held = hstack([one_hot(labels["theme"], fit.record.ids), words], format="csr", dtype=np.float32)
        has, sides = Incidence.of(held.indptr, held.indices, len(tested)), []
        for side in zip(*periods, strict=True):
            within = np.array([np.isin(day, days) for days in side], np.float64)
            hits = np.concatenate(in_parallel(has.totals, within))
            counts = Counts.independent(hits, within.sum(axis=1).repeat(len(tested)))
            sides.append((counts, (within @ np.diff(words.indptr) / within.sum(axis=1)).repeat(len(tested))))
        (before, length_before), (after, length_after) = sides
        tests = compare(tested, periods, before, after).with_columns(
            longer=length_after / np.maximum(length_before, 1e-9)
        )
        # When texts grow longer or shorter, every term's share does so too.
        change = pl.col("after") / pl.col("before")
        is_own = (change > _CLEAR_FOR_A_TERM * pl.col("longer").clip(1)) | (
            change * _CLEAR_FOR_A_TERM < pl.col("longer").clip(None, 1)
        )
        found = clearest(tests.filter((pl.col("kind") == "theme") | is_own))
        table = found.rename({"hits": "documents"}).select(_TRENDS.names()).cast(_TRENDS)
        shown = found.filter(pl.int_range(pl.len()).over("kind", pl.col("after") > pl.col("before")) < _WITH_EXAMPLES)
        scales = labels.select("id", "row", theme=pl.col("weight").fill_null(0), term=words.sum(axis=1).clip(1) ** -0.5)
        examples = _examples(shown, csc_array(held[:, shown["column"].to_numpy()]), day, scales)
    table.write_parquet(out / "trends.parquet")
    quoted = with_excerpts(pl.DataFrame(examples, _EXAMPLE, orient="row"), stored.corpus.path).drop("row")
    quoted = quoted.unique(["kind", "id", "term", "text"], keep="first", maintain_order=True)
    quoted.group_by("kind", "id", "term", maintain_order=True).head(_EXAMPLES).write_parquet(
        out / "trend_examples.parquet"
    )


def _periods(day: np.ndarray, today: int) -> Periods:
    """Return the pairs of periods that have documents enough. Less than two weeks are cut in half."""
    days, counts = np.unique(day[day <= today], return_counts=True)
    span, periods = today + 1 - days[0], {}
    for length in [length for length in _RECENT_DAYS if 2 * length <= span] or [span // 2]:
        cut = int(np.searchsorted(days, today - length, side="right"))
        earlier, later = slice(max(cut - _EARLIER * length, 0), cut), slice(cut, None)
        if cut not in periods and min(counts[earlier].sum(), counts[later].sum()) >= _LEAST_DOCUMENTS:
            periods[cut] = days[earlier], days[later]
    return list(periods.values())


def _examples(trends: pl.DataFrame, held: csc_array, day: np.ndarray, documents: pl.DataFrame) -> list[tuple]:
    """Pick the documents that have the most of each theme or term, from the period in which it was commoner.

    What each document has `held` is scaled by its `theme` or its `term` column.
    """
    examples = []
    for column, trend in enumerate(trends.to_dicts()):
        first, last = ("start", "end") if trend["after"] > trend["before"] else ("before_start", "before_end")
        own = held[:, [column]]
        is_within = (trend[first] <= day[own.indices]) & (day[own.indices] <= trend[last])
        strengths = own.data * documents[trend["kind"]].to_numpy()[own.indices]
        best = own.indices[is_within][np.argsort(-strengths[is_within], kind="stable")[: 3 * _EXAMPLES]]
        subject = trend["kind"], trend["id"], trend["name"] if trend["kind"] == "term" else None
        examples += [(*subject, *document) for document in documents[best].select("id", "row").rows()]
    return examples
