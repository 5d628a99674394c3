"""Recommend items with a workspace's latest release, without changing it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from topictrail import limits
from topictrail.api.new_events import sessions_in
from topictrail.errors import InputError
from topictrail.events.identity import stable_hash
from topictrail.events.schema import PURCHASES
from topictrail.live.histories import Histories, HistoriesRecord, purchases_of
from topictrail.prediction.predictor import Predictor
from topictrail.readers.frames import as_input
from topictrail.readers.times import microseconds
from topictrail.recommendation.batch import recommend_for
from topictrail.recommendation.recommender import Recommender, RecommenderRecord
from topictrail.settings import Changes
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Scratch, ShopSessions
from topictrail.upkeep.repair import open_workspace
from topictrail.workspace.files import read, scan, scan_as
from topictrail.workspace.folder import Workspace
from topictrail.workspace.release import Release


def recommend(events: Any, workspace: str | Path, top: int = 10) -> pl.DataFrame:
    """Return `visitor`, `rank`, `item`, `score` and `name` for a frame of events (Polars or pandas).

    The frame has the columns of an event table. Each visitor gets `top` items, as of their last event.
    """
    with as_input(events, "The frame of events") as path:
        return recommend_for_files([path], open_workspace(workspace), top, {})


def recommend_for_files(inputs: Iterable[str | Path], workspace: Workspace, top: int, changes: Changes) -> pl.DataFrame:
    """Recommend for the visitors in some files, read under the release's settings with the `changes` made."""
    release = workspace.published("shop")
    histories, predictor, recommender = _models(release, top)
    with sessions_in(inputs, workspace, release, changes) as (scratch, shop):
        products = recommender.products.with_new(pages := Pages.load(shop.pages))
        recommender = replace(recommender, products=products)
        bought = histories.bought.joined(purchases_of(_lines_bought(scratch, shop, pages), products))
        by_page, parts = (pages.matrix(predictor.encoder.terms), products.of_pages(pages)), []
        for part in shop.partitions:
            visitors, events = read(part / "visitors.parquet").with_row_index("place"), EventArrays.load(part)
            parts.append(recommend_for(visitors, events, by_page, bought, predictor.encoder, recommender, top))
        return pl.concat(parts)


def recommend_for_known(release: Release, visitors: pl.Series, top: int) -> pl.DataFrame:
    """Recommend for some of a release's own visitors, as of the release."""
    histories, predictor, recommender = _models(release, top)
    wanted = pl.DataFrame({"visitor": visitors, "visitor_hash": stable_hash(visitors)})
    by_page, parts = (histories.matrix(len(predictor.encoder.terms)), histories.product), []
    for events, hashes in zip(histories.parts(), histories.hashes, strict=True):
        first, stop = (hashes.searchsorted(wanted["visitor_hash"].to_numpy(), side) for side in ("left", "right"))
        own = wanted.with_columns(place=first).filter(np.asarray(stop > first)).sort("place")
        as_of = microseconds(release.shop.as_of)
        parts.append(recommend_for(own, events, by_page, histories.bought, predictor.encoder, recommender, top, as_of))
    return pl.concat(parts)


def _lines_bought(scratch: Scratch, shop: ShopSessions, pages: Pages) -> pl.DataFrame:
    events = scan(part / "purchases.parquet" for part in shop.partitions)
    purchases = pages.table.select("purchase", page=pl.int_range(pl.len(), dtype=pl.Int32))
    lines = scan_as(PURCHASES, (batch.path / "purchases.parquet" for batch in scratch.store.located(scratch.folder)))
    lines = lines.select("purchase", "item", name="item_name").unique()
    return events.join(purchases, "page").join(lines, "purchase").collect()


def _models(release: Release, top: int) -> tuple[Histories, Predictor, Recommender]:
    if not 1 <= top <= limits.ITEMS_FOR_A_VISITOR:
        raise InputError(f"Ask for 1 to {limits.ITEMS_FOR_A_VISITOR} items for each visitor.")
    stored, fitted = release.model("histories", HistoriesRecord), release.model("recommender", RecommenderRecord)
    if not stored or not fitted:
        raise InputError(
            "An earlier topictrail made this release, which recommends nothing. Run `topictrail run` once."
        )
    if not len((recommender := Recommender.load(fitted.path)).statistics.best_sellers):
        raise InputError(
            "There is nothing to recommend: no item or product page that is available has had enough visitors. "
            "Give a `catalogue`, or more data, and run again."
        )
    return Histories.load(stored), Predictor.load(stored.path), recommender
