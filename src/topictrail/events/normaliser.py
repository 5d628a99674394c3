"""Turn any reader's rows into events. Files, frames and HTTP requests all come through here."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_plus

import polars as pl
from crawlerdetect import CrawlerDetect

from topictrail import limits
from topictrail.events import privacy, urls
from topictrail.events.identity import identify, stable_hash
from topictrail.events.schema import KINDS, LINE, PAGE_COLUMNS, PAGE_FIELDS, EventBatch
from topictrail.readers.distinct import factorise, map_distinct
from topictrail.settings import ReadSettings
from topictrail.workspace.store import Tallies

_TEXTS = ("user", "device", "item", "category", "brand", "query", "order_id")
_OPTIONAL: dict[str, Any] = dict.fromkeys([*_TEXTS, "url", "agent", "method", "content_type"], pl.String) | {
    "status": pl.Int16,
    "revenue": pl.Float64,
    "lines": pl.List(LINE),
}
_MONITORS = ("Prometheus/", "Blackbox Exporter/", "Consul Health Check", "Envoy/HC")
"""Those that CrawlerDetect's list lacks."""
_crawlers = CrawlerDetect()


def normalise(rows: pl.DataFrame, settings: ReadSettings, key: bytes) -> tuple[EventBatch, Tallies]:
    """Keep each row as an event, or drop it with a reason. `key` is the secret behind visitors' pseudonyms."""
    is_log = "status" in rows
    rows = rows.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in _OPTIONAL.items() if name not in rows)
    too_long = pl.col("url").str.len_bytes() > limits.URL_BYTES
    distinct, codes = factorise(rows.select(pl.when(~too_long).then("url")).to_series())
    by_url = _classify_urls(distinct, settings)
    rows = rows.with_columns(by_url.select("marked", "unwanted")[codes.fill_null(len(distinct))].get_columns())
    rows = rows.with_columns(url_number=codes, crawler=map_distinct(rows["agent"], _is_crawler, pl.Boolean))
    rows = rows.with_columns(reason=pl.coalesce("dropped", _drop_reason(is_log, too_long)))
    dropped = rows.filter(pl.col("reason").is_not_null())
    kept = rows.filter(pl.col("reason").is_null())

    tallies = Tallies(by_user_id=kept["user"].count(), purchase_urls=(kept["marked"] == "purchase").arg_true().len())
    if "event_name" in rows and len(dropped):
        names = dropped.filter(reason="other event")["event_name"].str.head(40).value_counts(sort=True).head(10)
        tallies = tallies.replace(unknown_events=dict(names.rows()))
    if is_log:
        kept = identify(kept, key, settings.cookie)
        addresses = kept.filter("weak")["address"].value_counts()["count"]
        tallies = tallies.replace(by_address=addresses.sum(), busiest_address=addresses.max() or 0)
    kept, purchases = _with_page_columns(kept, by_url, settings)
    batch = EventBatch(*_number_pages(kept), purchases, dropped.select("line", "reason").sort("line"))
    return batch, tallies.replace(purchases=kept["purchase"].count())


@lru_cache(maxsize=2**16)
def _is_crawler(agent: str) -> bool:
    return bool(agent.strip()) and (agent.startswith(_MONITORS) or _crawlers.is_crawler(agent[:512]))


def _classify_urls(distinct: pl.Series, settings: ReadSettings) -> pl.DataFrame:
    """Return what each URL is `marked` as by the user's patterns, and why it is `unwanted`, if it is.

    A last row of nulls serves the events that have no URL.
    """
    raw, local = pl.col("raw"), pl.col("local")

    def matches(pattern: str) -> pl.Expr:
        may_name_a_host = "//" in pattern or "\\." in pattern
        return local.str.contains(pattern) | (raw.str.contains(pattern) if may_name_a_host else False)

    marks = [pl.when(matches(pattern)).then(pl.lit(kind)) for kind, pattern in urls.url_rules(settings)]
    unwanted = (
        pl.when(matches(f"(?i){settings.ignore_url}") if settings.ignore_url else False).then(pl.lit("ignored URL"))
        .when(local.str.contains(urls.ASSET)).then(pl.lit("asset"))
        .when(local.str.contains(urls.BACKGROUND_CALL)).then(pl.lit("background call"))
    )  # fmt: skip
    distinct = distinct.extend_constant(None, 1)
    frame = pl.LazyFrame({"raw": distinct, "local": urls.local_part(distinct)})
    return frame.with_columns(marked=pl.coalesce(*marks, pl.lit(None, pl.String)), unwanted=unwanted).collect()


def _drop_reason(is_log: bool, url_too_long: pl.Expr) -> pl.Expr:
    marked, unwanted, status = pl.col("marked").is_not_null(), pl.col("unwanted"), pl.col("status")
    # A purchase is often a POST, a redirect or a pixel. But `--purchase-url checkout` is not meant for checkout.css.
    beacon = pl.col("url").str.contains(r"(?i)^[^?]*\.(?:gif|json)(?:\?|$)")
    checks = [
        (pl.col("time").is_null() | pl.col("event").is_null(), "unparsed"),
        (url_too_long, "URL too long"),
        (pl.any_horizontal(pl.col(_TEXTS).str.len_bytes() > limits.FIELD_BYTES), "field too long"),
        ((pl.col("event") == "other") & ~(marked & is_log), "other event"),
        (pl.col("crawler"), "crawler"),
        (unwanted == "ignored URL", "ignored URL"),
    ]
    if is_log:
        checks += [
            ((status >= 400) | (status < 200), "error"),
            (pl.col("url").is_null() | pl.col("method").is_in(["HEAD", "OPTIONS"]), "not a page view"),
            ((unwanted == "asset") & ~(marked & beacon), "asset"),
            (~marked & pl.col("content_type").str.contains("^(?:image|font|video|audio)/|css|javascript"), "asset"),
            (~marked & unwanted.is_not_null(), "background call"),
            (~marked & (status >= 300) & (status != 304), "redirect"),
            (~marked & (pl.col("method") != "GET"), "not a page view"),
            (pl.all_horizontal(pl.col("user", "device", "address", "forwarded").is_null()), "anonymous"),
        ]
    else:
        checks += [(pl.col("user").is_null() & pl.col("device").is_null(), "anonymous")]
    return pl.coalesce(pl.when(failed).then(pl.lit(reason)) for failed, reason in checks)


def _with_page_columns(
    kept: pl.DataFrame, by_url: pl.DataFrame, settings: ReadSettings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Give the rows their `kind` and `PAGE_COLUMNS`. Returns them with the lines of their purchases."""
    used = kept["url_number"].drop_nulls().unique()
    clean = by_url["local"].clear(len(by_url)).scatter(used, privacy.scrub(by_url["local"].gather(used)))
    kind = pl.when(pl.col("event") == "view").then(pl.coalesce("marked", "event")).otherwise("event").cast(KINDS)
    kept = kept.with_columns(kind=kind, query=pl.col("query").str.replace_all(privacy.PERSONAL, ""))
    bought = (kept["kind"] == "purchase").arg_true()
    purchases = _describe_purchases(kept[bought], settings)
    # What was bought stays out of the page, so that it can never be taken for something that was viewed.
    viewed = kept.select(pl.when(pl.col("kind") != "purchase").then(pl.col(PAGE_FIELDS[1:])))
    kept = kept.with_columns(viewed).with_columns(
        url=clean.gather(kept["url_number"]),
        category=viewed["category"].scatter(bought, purchases["lines"].list.first().struct["category"]),
        purchase=purchases["purchase"].clear(len(kept)).scatter(bought, purchases["purchase"]),
    )
    distinct = purchases.unique("purchase", maintain_order=True)
    lines = distinct.with_columns(position=pl.int_ranges(pl.col("lines").list.len())).explode("lines", "position")
    return kept, lines.unnest("lines")


def _describe_purchases(rows: pl.DataFrame, settings: ReadSettings) -> pl.DataFrame:
    """Return each purchase event's `order_id` and `lines`, with a hash of both as `purchase`."""
    named = pl.DataFrame({name: rows["item"].clear(len(rows)) for name in ("order", "category", "revenue")})
    local = urls.local_part(rows["url"])
    if settings.purchase_url and re.search(r"\(\?P?<", settings.purchase_url):
        groups = local.str.extract_groups(f"(?i){settings.purchase_url}").struct.unnest()
        named = named.with_columns(
            map_distinct(group.str.replace_all(privacy.PERSONAL, ""), unquote_plus, pl.String).replace("", None)
            for group in groups
        )
    usual_places = privacy.scrub(local).str.extract_groups(urls.ORDER_IN_URL).struct.unnest()
    usual = usual_places.select(pl.coalesce(pl.all())).to_series()
    own_line = pl.struct(
        item="item",
        category=pl.coalesce("category", named["category"]),
        revenue=pl.coalesce("revenue", named["revenue"].cast(pl.Float64, strict=False)),
    )
    lines = pl.when(pl.col("lines").list.len() > 0).then("lines").otherwise(pl.concat_list(own_line))
    # In a table, a purchase's URL may be the product's, so only a URL that marked the purchase gives its id.
    order_id = pl.coalesce("order_id", named["order"], pl.when(pl.col("marked") == "purchase").then(pl.lit(usual)))
    purchases = rows.select(order_id=order_id, lines=lines)
    return purchases.insert_column(0, stable_hash(purchases.to_struct("purchase").struct.json_encode()))


def _number_pages(kept: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    used = [name for name in PAGE_COLUMNS if kept[name].count()] or ["url"]
    pages = kept.group_by(used, maintain_order=True).agg(hits=pl.len()).with_row_index("page")
    visitor = kept["user"].fill_null(kept["device"])
    events = kept.join(pages, on=used, how="left", nulls_equal=True, maintain_order="left").select(
        stable_hash(visitor).alias("visitor_hash"),
        visitor.alias("visitor"),
        pl.when(pl.col("user").is_not_null()).then("device").alias("device"),
        "time",
        "kind",
        "page",
        "line",
    )
    unused = (pl.lit(None, kept.schema[name]).alias(name) for name in PAGE_COLUMNS if name not in used)
    return events, pages.with_columns(unused).select(*PAGE_COLUMNS, "hits")
