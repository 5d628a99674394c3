"""Turn any reader's rows into events. Files, frames and HTTP requests all come through here."""

from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from crawlerdetect import CrawlerDetect

from topictrail import limits
from topictrail.events import privacy, urls
from topictrail.events.addresses import is_private
from topictrail.events.channels import SOURCE_FIELDS, event_channels, with_redirects
from topictrail.events.identity import stable_hash, with_cookies, with_pseudonyms, without_stand_ins
from topictrail.events.purchases import LINES, describe_purchases, no_sale_reason, refund_lines
from topictrail.events.schema import CONSENTS, KINDS, NEW_COOKIES, PAGE_COLUMNS, PURCHASES, EventBatch
from topictrail.readers.distinct import factorise, map_distinct, on_distinct
from topictrail.readers.order_lines import with_all_fields
from topictrail.settings import ReadSettings
from topictrail.workspace.store import Tallies

_TEXTS = ("user", "device", "item", "item_alias", "category", "brand", "query", "order_id")
_OPTIONAL: dict[str, Any] = dict.fromkeys(
    [*_TEXTS, *SOURCE_FIELDS, "url", "title", "agent", "order_status"], pl.String
) | {"quantity": pl.Float64, "revenue": pl.Float64, "lines": LINES}
_MONITORS = ("Prometheus/", "Blackbox Exporter/", "Consul Health Check", "Envoy/HC")
"""Those that CrawlerDetect's list lacks."""
_EVENTS_TO_JUDGE_AN_ADDRESS = 100
_TITLE_LENGTH = 150
_crawlers = CrawlerDetect()


def normalise(rows: pl.DataFrame, settings: ReadSettings, key: bytes) -> tuple[EventBatch, Tallies]:
    """Keep each row as an event, or drop it with a reason. `key` is the secret behind visitors' pseudonyms."""
    is_log = "status" in rows
    rows = with_all_fields(rows, _OPTIONAL)
    rows = without_stand_ins(with_cookies(rows, settings.cookie) if is_log else rows)
    too_long = pl.col("url").str.len_bytes() > limits.URL_BYTES
    distinct, codes = factorise(rows.select(pl.when(~too_long).then("url")).to_series())
    by_url = _classify_urls(distinct, settings, is_log)
    rows = rows.with_columns(by_url.drop("raw", "local")[codes.fill_null(len(distinct))].get_columns())
    rows = rows.with_columns(url_number=codes, crawler=map_distinct(rows["agent"], _is_crawler, pl.Boolean))
    rows = rows.with_columns(reason=pl.coalesce("dropped", _drop_reason(is_log, too_long, settings)))
    dropped = rows.filter(pl.col("reason").is_not_null())
    refunds = refund_lines(dropped.clear() if is_log else dropped.filter(pl.col("reason") == no_sale_reason()))
    kept, cookies, tallies = _identify(with_redirects(rows), key) if is_log else _kept(rows)

    if "event_name" in rows and len(dropped):
        names = dropped.filter(reason="other event")["event_name"].str.head(40).value_counts(sort=True).head(10)
        tallies = tallies.replace(unknown_events=dict(names.rows()))
    kept = kept.with_columns(channel=event_channels(kept, distinct))
    kept, purchases = _with_page_columns(kept, by_url, settings)
    reasons = dropped.select("line", "reason").sort("line")
    batch = EventBatch(*_number_pages(kept), purchases, refunds, cookies, _consents(rows), reasons)
    return batch, tallies.replace(
        by_user_id=kept["user"].count(),
        purchases=kept["purchase"].count(),
        purchase_urls=(kept["marked"] == "purchase").arg_true().len(),
    )


def _consents(rows: pl.DataFrame) -> pl.DataFrame:
    if "allows_ads" not in rows:
        return pl.DataFrame(schema=CONSENTS)
    device = pl.when(pl.col("user").is_not_null()).then("device")
    said = rows.select(visitor=pl.coalesce("user", "device"), device=device, time="time", allows_ads="allows_ads")
    said = said.drop_nulls(["visitor", "time", "allows_ads"]).sort("time", "allows_ads", descending=[True, False])
    return said.unique(["visitor", "device"], keep="first").sort("visitor", "device")


def _kept(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, Tallies]:
    return rows.filter(pl.col("reason").is_null()), pl.DataFrame(schema=NEW_COOKIES), Tallies()


def _identify(requests: pl.DataFrame, key: bytes) -> tuple[pl.DataFrame, pl.DataFrame, Tallies]:
    """Return a log's kept requests, each with a `device`, the log's `new_cookies`, and how weak its identities are."""
    # A cookie often shows first on a request for an image, so dropped requests count too.
    device, time, is_kept = pl.col("device"), pl.col("time"), pl.col("reason").is_null()
    is_first = device.is_not_null() & (time == time.min().over("device")) & pl.col("crawler").ne_missing(True)
    requests = requests.with_columns(
        shows_cookie_first=is_first.fill_null(False) if requests["device"].count() else False
    )
    requests = with_pseudonyms(requests.filter(is_kept | pl.col("shows_cookie_first")), key)
    cookies = requests.filter("shows_cookie_first", "has_cookie").rename({"device": "visitor"})
    cookies = (
        cookies.drop_nulls("pseudonym").unique("visitor", keep="first", maintain_order=True).select(NEW_COOKIES.names())
    )

    kept = requests.filter(is_kept)
    weak = kept.filter(~pl.col("has_cookie"), pl.col("user").is_null())
    counted = weak.group_by("address").len()
    counted = counted.filter(10 * pl.col("len") >= len(weak), pl.lit(len(weak) >= _EVENTS_TO_JUDGE_AN_ADDRESS))
    theirs = weak.filter(pl.col("address").is_in(counted["address"].implode())) if len(counted) else weak.clear()
    busy = theirs.group_by("address").agg(pl.len(), browsers=pl.col("agent").n_unique())
    proxies = busy.filter(is_private(pl.col("address")) | (pl.col("browsers") >= 3))
    tallies = Tallies(by_address=len(weak), busiest_address=max(busy["len"], default=0), by_proxy=sum(proxies["len"]))
    return kept, cookies, tallies


@lru_cache(maxsize=2**16)
def _is_crawler(agent: str) -> bool:
    return bool(agent.strip()) and (agent.startswith(_MONITORS) or _crawlers.is_crawler(agent[:512]))


def _classify_urls(distinct: pl.Series, settings: ReadSettings, is_log: bool) -> pl.DataFrame:
    """Return what each URL is `marked` as by the user's patterns, and why it is `unwanted`, if it is.

    A last row of nulls serves the events that have no URL.
    """
    raw, local = pl.col("raw"), pl.col("local")

    def matches(pattern: str) -> pl.Expr:
        may_name_a_host = "//" in pattern or "\\." in pattern
        return local.str.contains(pattern) | (raw.str.contains(pattern) if may_name_a_host else False)

    marks = [pl.when(matches(pattern)).then(pl.lit(kind)) for kind, pattern in urls.url_rules(settings)]
    if is_log and not settings.purchase_url:
        marks.insert(0, pl.when(local.str.contains(urls.THANK_YOU_PAGE)).then(pl.lit("purchase")))
    unwanted = (
        pl.when(matches(f"(?i){settings.ignore_url}") if settings.ignore_url else False).then(pl.lit("ignored URL"))
        .when(local.str.contains(urls.ASSET)).then(pl.lit("asset"))
        .when(local.str.contains(urls.BACKGROUND_CALL)).then(pl.lit("background call"))
    )  # fmt: skip
    distinct = distinct.extend_constant(None, 1)
    frame = pl.LazyFrame({"raw": distinct, "local": urls.local_part(distinct)})
    return frame.with_columns(
        marked=pl.coalesce(*marks, pl.lit(None, pl.String)),
        unwanted=unwanted,
        is_pixel=raw.str.contains(urls.PIXEL),
        has_failed=raw.str.contains(urls.FAILED_PAYMENT),
    ).collect()


def _drop_reason(is_log: bool, url_too_long: pl.Expr, settings: ReadSettings) -> pl.Expr:
    event, unwanted = pl.col("event"), pl.col("unwanted")
    checks = [
        (pl.col("time").is_null() | event.is_null(), "unparsed"),
        (url_too_long, "URL too long"),
        (pl.any_horizontal(pl.col(_TEXTS).str.len_bytes() > limits.FIELD_BYTES), "field too long"),
        (event == "other", "other event"),
        # A shop's server may report a purchase, under its own agent.
        (pl.col("crawler") & ~event.is_in(["purchase", "refund"]), "crawler"),
        (unwanted == "ignored URL", "ignored URL"),
    ]
    ids = ("user", "device", "address", "forwarded") if is_log else ("user", "device")
    anonymous = pl.when(pl.all_horizontal(pl.col(ids).is_null())).then(pl.lit("anonymous"))
    return pl.coalesce(_first_failed(checks), _no_page_view_reason(settings) if is_log else no_sale_reason(), anonymous)


def _no_page_view_reason(settings: ReadSettings) -> pl.Expr:
    marked, unwanted = pl.col("marked").is_not_null(), pl.col("unwanted")
    status, method, content = pl.col("status"), pl.col("method"), pl.col("content_type")
    # A marked request is often a POST, a pixel or a call. But `--purchase-url checkout` is not meant for checkout.css.
    is_call = (method != "GET").fill_null(False) | pl.col("is_pixel")
    # A platform's thank-you page redirects when there is no order to show.
    may_redirect = marked & ((pl.col("marked") != "purchase") | bool(settings.purchase_url))
    checks = [
        ((status >= 400) | (status < 200), "error"),
        (pl.col("url").is_null() | method.is_in(["HEAD", "OPTIONS"]), "not a page view"),
        ((unwanted == "asset") & ~(marked & is_call), "asset"),
        (pl.col("prefetch"), "prefetch"),
        ((pl.col("marked") == "purchase") & pl.col("has_failed"), "failed order"),
        (~marked & content.str.contains("^(?:image|font|video|audio)/|css|javascript"), "asset"),
        (~marked & (unwanted.is_not_null() | content.str.starts_with("application/json")), "background call"),
        (~may_redirect & (status >= 300) & (status != 304), "redirect"),
        (~marked & (method != "GET"), "not a page view"),
    ]
    return _first_failed(checks)


def _first_failed(checks: list[tuple[pl.Expr, str]]) -> pl.Expr:
    """Return the reason of the first check that a row fails. Numbers are much cheaper to choose among than texts."""
    place = pl.coalesce(pl.when(failed).then(pl.lit(place, pl.UInt8)) for place, (failed, _) in enumerate(checks))
    return pl.lit(pl.Series([reason for _, reason in checks])).gather(place)


def _with_page_columns(
    kept: pl.DataFrame, by_url: pl.DataFrame, settings: ReadSettings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Give the rows their `kind` and `PAGE_COLUMNS`. Returns them with the lines of their purchases."""
    used = kept["url_number"].drop_nulls().unique()
    clean = by_url["local"].clear(len(by_url)).scatter(used, privacy.scrub(by_url["local"].gather(used)))
    kind = pl.when(pl.col("event") == "view").then(pl.coalesce("marked", "event")).otherwise("event").cast(KINDS)
    title = on_distinct(
        kept["title"], lambda titles: titles.str.head(_TITLE_LENGTH).str.replace_all(privacy.PERSONAL, "")
    )
    kept = kept.with_columns(
        kind=kind,
        query=pl.col("query").str.replace_all(privacy.PERSONAL, ""),
        item_alias=pl.when(pl.coalesce("item", "item_alias").is_null()).then(title).otherwise("item_alias"),
    )
    bought = (kept["kind"] == "purchase").arg_true()
    purchases = describe_purchases(kept[bought], settings)
    # What was bought stays out of the page, so that it can never be taken for something that was viewed.
    viewed = kept.select(pl.when(pl.col("kind") != "purchase").then(pl.col(PAGE_COLUMNS[1:-1])))
    kept = kept.with_columns(viewed).with_columns(
        url=clean.gather(kept["url_number"]),
        category=viewed["category"].scatter(bought, purchases["lines"].list.first().struct["category"]),
        purchase=purchases["purchase"].clear(len(kept)).scatter(bought, purchases["purchase"]),
    )
    distinct = purchases.unique("purchase", maintain_order=True)
    lines = distinct.with_columns(position=pl.int_ranges(pl.col("lines").list.len())).explode("lines", "position")
    return kept, lines.unnest("lines").select(PURCHASES.names())


def _number_pages(kept: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    used = [name for name in PAGE_COLUMNS if kept[name].count()] or ["url"]
    pages = kept.select(used).with_row_index("rows").group_by(used, maintain_order=True).agg("rows", hits=pl.len())
    page = np.empty(len(kept), np.uint32)
    page[pages["rows"].explode().drop_nulls()] = np.arange(len(pages)).repeat(pages["hits"])
    visitor = kept["user"].fill_null(kept["device"])
    events = kept.with_columns(page=page).select(
        stable_hash(visitor).alias("visitor_hash"),
        visitor.alias("visitor"),
        pl.when(pl.col("user").is_not_null()).then("device").alias("device"),
        "time",
        "kind",
        "page",
        "line",
        "channel",
    )
    unused = (pl.lit(None, kept.schema[name]).alias(name) for name in PAGE_COLUMNS if name not in used)
    return events, pages.with_columns(unused).select(*PAGE_COLUMNS, "hits")
