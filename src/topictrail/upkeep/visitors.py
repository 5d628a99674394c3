"""Find forgotten visitors in a shop's workspace, and erase them from its store and its releases."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.events.activities import as_activities, category_activity, split_pages
from topictrail.events.identity import stable_hash
from topictrail.events.schema import EVENTS, PAGES
from topictrail.models.threads import in_parallel
from topictrail.readers.distinct import positions
from topictrail.settings import ShopSettings
from topictrail.shop.catalogue import Catalogue
from topictrail.shop.erasure import Traces, forgotten_among
from topictrail.shop.funnel import funnel_tables
from topictrail.shop.pages import Pages
from topictrail.shop.themes import without_visitors
from topictrail.upkeep.erased import Erased, scrub_words
from topictrail.workspace.atomic import replacing
from topictrail.workspace.batches import Tables, read_batch, revised_batch
from topictrail.workspace.damage import is_whole
from topictrail.workspace.files import read, rewrite, scan, scan_as
from topictrail.workspace.folder import ForgottenIds, Workspace
from topictrail.workspace.release import Release
from topictrail.workspace.store import Batch
from topictrail.workspace.summary import Sales


def find_visitors(workspace: Workspace) -> Erased:
    """Find all that is stored of forgotten visitors. Batches are deleted last, so this holds after a kill too."""
    forgotten, people, batches = workspace.forgotten(), Traces(), sorted(workspace.store.iterdir())
    for traces in in_parallel(partial(_traces_in, forgotten), batches):
        people.update(traces)
    # A login in one batch names a device whose cookie first shows in another.
    for cookies in 3 * sorted(workspace.store.glob("*/new_cookies.parquet")):
        people.follow({"new_cookies": read(cookies)})
    events = scan_as(EVENTS, workspace.store.glob("*/events.parquet"))
    logins = events.select("visitor", "device").drop_nulls().unique().collect()
    for scores in _whole_tables(workspace, "scores"):  # An old release may outlast the rows that it was made from.
        people.visitors |= forgotten_among(scores["visitor"], forgotten)
    visitors = people.visitors | people.devices - set(logins["visitor"])
    theirs = pl.col("visitor").is_in(list(visitors))
    # Two people's orders may have the same id.
    others = {order for orders in _whole_tables(workspace, "orders") for order in orders.filter(~theirs)["order"]}
    for orders in _whole_tables(workspace, "orders", "dropped_orders"):
        people.add_orders(set(orders.filter(theirs)["order"].drop_nulls()) - others)
    in_use = {batch.key for source in workspace.releases()[-1].state.store.sources for batch in source.batches}
    rows = dict(in_parallel(lambda batch: (batch.name, int(people.in_rows(read_batch(batch)).sum())), batches))
    return Erased(
        people,
        visitors,
        kept_users=set(logins.filter(~theirs, pl.col("device").is_in(list(people.visitors)))["visitor"]),
        words=_rare_words(workspace, people, batches, [batch for batch in batches if rows[batch.name]]),
        fingerprints=people.marks(forgotten),
        rows=sum(rows.get(key, 0) for key in in_use) or sum(rows.values()),
    )


def erase_visitors(workspace: Workspace, erased: Erased) -> None:
    """Store the batches again without some visitors, and take them out of every release."""
    releases, cleaned = workspace.releases(), dict[str, Batch]()

    def clean(batch: Batch) -> Batch:
        if batch.key not in cleaned and (workspace.store / batch.key).is_dir():
            revised = revised_batch(workspace.store, batch, erased.people.without, workspace.forgotten())
            # The names of unknown events are tied to no visitor, and are needed only when a file is first read.
            cleaned[batch.key] = revised = revised.replace(tallies=revised.tallies.replace(unknown_events={}))
            if batch.tallies.unknown_events:
                revised.save(workspace.store / revised.key / "batch.json")
        return cleaned.get(batch.key, batch)

    for release in releases if releases[-1].state.settings.kind == "shop" else ():
        _clean_tables(release, erased)
        store = release.state.store
        sources = [
            source.replace(batches=list(map(clean, source.batches)), retired=list(map(clean, source.retired)))
            for source in store.sources
        ]
        store = store.replace(sources=sources, erased_rows=store.erased_rows + erased.rows)
        release.state.replace(store=store).save(release.path / "state.json")
        if not release.damaged_file():
            _recount(release)


def _traces_in(forgotten: ForgottenIds, batch: Path) -> Traces:
    traces, tables = Traces(), read_batch(batch)
    traces.recognise(tables, forgotten)
    traces.follow(tables)
    return traces


def _whole_tables(workspace: Workspace, *names: str) -> Iterator[pl.DataFrame]:
    """Yield the ids in whatever parts of these tables the releases still have."""
    tables = (release.path / f"{name}.parquet" for release in workspace.releases() for name in names)
    for path in (part for table in tables for part in [table, *table.glob("part-*")] if part.is_file()):
        yield scan(path).select(pl.selectors.by_name("visitor", "order", require_all=False)).collect()


def _rare_words(workspace: Workspace, people: Traces, batches: list[Path], theirs: list[Path]) -> set[str]:
    """Return the activities and categories of some people that may no longer be shown without them."""
    settings, used = workspace.settings(ShopSettings), set[str]()
    for tables in map(read_batch, theirs):
        kept = people.without(tables)
        used |= _categories(tables) - _categories(kept)
        if "events" in tables:
            pages = tables["pages"][tables["events"].filter(people.in_rows(tables))["page"].unique()]
            used |= set(split_pages(pages, settings.url_encoding)[0])
    if not used:
        return used
    catalogues = (release.path / "catalogue.parquet" for release in workspace.releases())
    used -= _categories({str(path): read(path) for path in catalogues if is_whole(path)})
    left = []
    for tables in map(read_batch, batches):
        used -= _categories(kept := people.without(tables))
        if "events" in kept and len(kept["events"]):
            pages = pl.concat([pl.DataFrame(schema=PAGES), kept["pages"]], how="diagonal")
            left.append((pages.lazy(), kept["events"].select("visitor_hash", "page").unique()))
    return used - _in_common_use(used, left, settings) if left else used


def _categories(tables: Tables) -> set[str]:
    """Return the categories in some tables, as they are written and as activities."""
    written = [
        text for table in tables.values() if "category" in table for text in table["category"].drop_nulls().unique()
    ]
    return {*written, *as_activities(written), *map(category_activity, written)}


def _in_common_use(
    words: set[str], batches: list[tuple[pl.LazyFrame, pl.DataFrame]], settings: ShopSettings
) -> set[str]:
    """Return the words that are merchandise, or that enough visitors have used, in some batches' pages and views."""
    pages = Pages.of([table for table, _ in batches], Catalogue.empty(), settings.url_encoding, settings)
    terms = pages.terms.filter(pages.terms.is_in(list(words)))
    users, matrix = pl.DataFrame(schema={"term": pl.Int64, "visitor_hash": pl.UInt64}), pages.matrix(terms)
    for number, (_, views) in enumerate(batches):
        starts, term = matrix.rows(pages.number(np.full(len(views), number), views["page"].to_numpy()))
        view = np.arange(len(views)).repeat(np.diff(starts))
        users = users.vstack(pl.DataFrame([term, views["visitor_hash"].gather(view)], users.schema)).unique()
        users = users.group_by("term").head(settings.least_visitors)
    is_common = np.bincount(users["term"], minlength=len(terms)) >= settings.least_visitors
    return set(terms.filter(is_common | pages.is_merchandise[positions(terms, pages.terms)]))


def _clean_tables(release: Release, erased: Erased) -> None:
    for path in list(release.path.rglob("sketched.npy")):
        hashes = stable_hash(pl.Series(list(erased.visitors), dtype=pl.String)).to_numpy()
        with replacing(path) as temporary:
            np.save(temporary, without_visitors(np.load(path), hashes))
    for path in list(filter(Path.is_file, release.path.rglob("*.parquet"))):
        table, columns = scan(path), scan(path).collect_schema()
        marks = [pl.col("visitor").is_in(list(erased.visitors))] * ("visitor" in columns)
        devices = list(erased.people.devices | erased.people.visitors)
        marks += [pl.col("device").is_in(devices)] * ("device" in columns)
        marks += [erased.people.is_their_order("order")] * (path.stem in ("unmatched_orders", "dropped_orders"))
        if marks and len(table.filter(theirs := pl.any_horizontal(marks).fill_null(False)).head(1).collect()):
            rewrite(path, table.filter(~theirs).collect())
        elif erased.rows and path.name == "checksums.parquet":  # No longer needed: every model will be fitted again.
            rewrite(path, read(path).clear())
    scrub_words(release.path, erased.words)


def _recount(release: Release) -> None:
    tables = {"visitors": "scores", "sessions": "sessions", "orders": "orders", "sequences": "orders"}
    counts = {name: release.scan(table).select(pl.len()).collect().item() for name, table in tables.items()}
    rows, kept = release.summary.rows, release.scan("sessions").select(pl.col("events").sum()).collect().item()
    summary = release.shop.replace(rows=rows.without({"forgotten": rows.kept - kept}), **counts)
    if ledger := summary.order_ledger:
        summary = summary.replace(
            order_ledger=ledger.reduced_to(Sales.of(release.table("orders")["revenue"]), "forgotten")
        )
    summary.save(release.path / "summary.json")
    if summary.calendar:  # Releases from before sessions had intents have none.
        for name, table in funnel_tables(release.scan("sessions"), summary.as_of.date()).items():
            rewrite(release.path / f"{name}.parquet", table)
        intents = release.table("intents")
        sales = release.table("intent_sales").cast({"orders": intents.schema["orders"]})
        rewrite(release.path / "intents.parquet", intents.update(sales, on="intent", include_nulls=True))
