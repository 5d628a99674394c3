"""Score every visitor in a partition."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.models.compiling import in_parallel, one_blas_thread, spans
from topictrail.models.recall import PURCHASE, Moments
from topictrail.prediction.predictor import REASONS, Outlook, Predictor, Scores, in_bands
from topictrail.readers.spellings import TIME
from topictrail.shop.pages import page_matrix
from topictrail.shop.visits import Visits, microseconds, mixed
from topictrail.workspace.batches import load_arrays, read, save_arrays

_VISITORS_AT_ONCE = 2048


def score_partition(
    partition: Path,
    pages: Path,
    predictor: Predictor,
    as_of: datetime | None,
    earlier: Path | None = None,
    memory: Path | None = None,
) -> pl.DataFrame:
    """As of `as_of`, or of a visitor's last event if that is later.

    Outlooks are left in the folder `memory`, and taken from an `earlier` one of this predictor where they still hold.
    """
    visits, visitors = Visits.load(partition), read(partition / "visitors.parquet")
    matrix = page_matrix(pages, predictor.terms)
    first, stop = visits.visitor_starts[:-1], visits.visitor_starts[1:]
    moments = Moments(first, stop, np.maximum(visits.time[stop - 1], microseconds(as_of) if as_of else 0))
    who, marks = visitors["who"].to_numpy(), _marks(visits, moments, matrix)

    places, remembered = np.full(len(who), -1), []
    if earlier:
        old_who, old_marks, *fields = load_arrays(earlier, ["who", "marks", *Outlook._fields])
        if len(old_who):
            places = np.minimum(np.searchsorted(old_who, who), len(old_who) - 1)
            places[(old_who[places] != who) | (old_marks[places] != marks)] = -1
            remembered = [Outlook(*fields)]
    changed = np.flatnonzero(places < 0)
    places[changed] = sum(len(part.intent) for part in remembered) + np.arange(len(changed))

    def outlook_of(rows: slice) -> Outlook:
        some = visits.of(changed[rows])
        bounds = some.visitor_starts
        return predictor.outlook(some.history(matrix), Moments(bounds[:-1], bounds[1:], moments.as_of[changed[rows]]))

    with one_blas_thread():
        fresh = in_parallel(outlook_of, spans(len(changed), _VISITORS_AT_ONCE) or [slice(0)])
        outlook = Outlook(*(np.concatenate(field).take(places, 0) for field in zip(*remembered, *fresh, strict=True)))
        parts = in_parallel(
            lambda rows: predictor.score(
                visits.time,
                visits.kind,
                Moments(*(field[rows] for field in moments)),
                Outlook(*(field[rows] for field in outlook)),
            ),
            spans(len(who), 4 * _VISITORS_AT_ONCE) or [slice(0)],
        )
    if memory:
        save_arrays(memory, who=who, marks=marks, **outlook._asdict())
    scores = Scores(*map(np.concatenate, zip(*parts, strict=True)))
    return visitors.select("visitor", **_columns(scores, moments, predictor.categories))


def _marks(visits: Visits, moments: Moments, pages: csr_array) -> np.ndarray:
    """A hash of all that each visitor's outlook depends on: their events, and the hours since the last and an order."""
    purchases = np.r_[0, np.flatnonzero(visits.kind == PURCHASE)]
    last_purchase = np.maximum(purchases[np.searchsorted(purchases, moments.stop) - 1], moments.first)
    bought = visits.kind[last_purchase] == PURCHASE
    idle, since = (in_bands((moments.as_of - visits.time[at]) / 3600e6) for at in (moments.stop - 1, last_purchase))
    # By content, since pages are numbered afresh each night.
    contents = np.diff(np.cumulative_sum(mixed(pages.indices + 1), include_initial=True)[pages.indptr]).view(np.int64)
    events = np.add.reduceat(mixed(4 * visits.time + visits.kind + contents[visits.page]), moments.first)
    return events + mixed(idle) + 2 * mixed(since * bought)


def _columns(scores: Scores, moments: Moments, categories: pl.Series) -> dict[str, pl.Series]:
    def named(names: pl.Series, places: np.ndarray) -> pl.Series:
        return names.gather(pl.Series(places).replace(-1, None))

    columns = {
        "as_of": pl.Series(moments.as_of).cast(TIME),
        "purchase_probability": pl.Series(scores.purchase_probability),
    }
    for rank, suffix in enumerate(("", "_2", "_3")):
        columns[f"category{suffix}"] = named(categories, scores.categories[:, rank])
        columns[f"category_probability{suffix}"] = pl.Series(scores.category_probabilities[:, rank], nan_to_null=True)
    columns["intent"] = pl.Series(scores.intent, dtype=pl.Int32).replace(-1, None)
    for rank, suffix in enumerate(("", "_2")):
        columns[f"reason{suffix}"] = named(pl.Series(list(REASONS)), scores.reasons[:, rank])
    return columns
