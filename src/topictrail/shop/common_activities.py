"""Keep out of every model and table the words that only a few people have used, since those may be personal."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from topictrail.models.sparse import document_frequencies, sum_rows
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.pages import Pages
from topictrail.shop.sessions import SessionsRecord
from topictrail.shop.vocabulary import Standing
from topictrail.workspace.atomic import link
from topictrail.workspace.cache import TaskResult


def find_common_activities(
    out: Path, partitions: list[TaskResult[SessionsRecord]], all_pages: TaskResult[None], least_visitors: int
) -> None:
    """Give the pages again, with only their merchandise and the activities that enough visitors have used."""
    pages = Pages.load(all_pages)
    matrix, visitors = pages.matrix(), np.zeros(len(pages.terms), np.int64)
    for events in map(EventArrays.load, partitions):
        visitors += document_frequencies(sum_rows(matrix, events.page, np.diff(events.visitor_starts)))
    is_common = visitors >= least_visitors
    kept = np.flatnonzero(is_common | pages.is_merchandise)
    # Topics are shown in Prefect's UI, which `forget` cannot reach. So one person's item describes none.
    standing = np.where(is_common | (visitors > 1), pages.standing, Standing.FURNITURE).astype(np.int8)
    matrix = pages.matrix(terms := pages.terms.gather(kept))
    replace(
        pages,
        terms=terms,
        standing=standing[kept],
        is_merchandise=pages.is_merchandise[kept],
        activity_starts=matrix.indptr.astype(np.int32),
        activities=matrix.indices.astype(np.int32),
    ).save_activities(out)
    link(all_pages / "pages.parquet", out / "pages.parquet")
