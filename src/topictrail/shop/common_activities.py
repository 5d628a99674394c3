"""Keep out of every model and table the words that only a few people have used, since those may be personal."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from topictrail.models.sparse import document_frequencies
from topictrail.models.threads import in_parallel
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.pages import Pages
from topictrail.shop.sessions import SessionsRecord
from topictrail.shop.vocabulary import Standing
from topictrail.workspace.atomic import link
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import save_arrays


def find_common_activities(
    out: Path, partitions: list[TaskResult[SessionsRecord]], all_pages: TaskResult[None], least_visitors: int
) -> None:
    """Give the pages again, with their views, and only their merchandise and what enough visitors have used."""
    pages, every = Pages.load(all_pages), list(map(EventArrays.load, partitions))

    def users(events: EventArrays) -> np.ndarray:
        return document_frequencies(pages.activities.sums(events.page, np.diff(events.visitor_starts)))

    visitors = np.sum(in_parallel(users, every), axis=0)
    is_common = visitors >= least_visitors
    kept = np.flatnonzero(is_common | pages.is_merchandise)
    # Topics are shown in Prefect's UI, which `forget` cannot reach. So one person's item describes none.
    standing = np.where(is_common | (visitors > 1), pages.standing, Standing.FURNITURE).astype(np.int8)
    terms, is_merchandise = pages.terms.gather(kept), pages.is_merchandise[kept]
    replace(
        pages, terms=terms, standing=standing[kept], is_merchandise=is_merchandise, activities=pages.matrix(terms)
    ).save_terms(out)
    views = np.zeros(pages.activities.height, np.int32)
    for events in every:
        np.add.at(views, events.page[events.is_browsing], np.int32(1))
    save_arrays(out, views=views)
    for path in all_pages.path.iterdir():
        if path.suffix != ".json" and not (out / path.name).exists():
            link(path, out / path.name)
