"""Real traffic at scale: the GA4 shop's page views as nginx logs, repeated under new addresses."""

import tempfile
from pathlib import Path

import polars as pl

from benchmarks.commands import shop_commands
from benchmarks.whole_runs import first_run

COPIES, ITEMS = 40, 80_000
PURCHASE_URL = r"^/ordercompleted\.html\?order=(?P<order>[\w-]+)"
OPTIONS = ["--purchase-url", PURCHASE_URL, "--cart-url", "^/basket", "--checkout-url", "^/(yourinfo|payment)"]
_AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/87.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 14_2 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148 Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:84.0) Gecko/20100101 Firefox/84.0",
]


def run(data):
    with tempfile.TemporaryDirectory() as temporary:
        write_traffic(data, folder := Path(temporary))
        yield "traffic", first_run(folder, *OPTIONS)[1]
        yield "large-commands", shop_commands(folder / "workspace", folder / "logs", folder)


def write_traffic(data, folder, copies=COPIES):
    """Write a log a day into `folder`/logs, and the orders. Returns the logs and the orders file."""
    (folder / "logs").mkdir()
    events = pl.concat(_day(path) for path in sorted((data / "shop/ga4-store").glob("*.parquet")))
    events = events.with_row_index("event").with_columns(visitor=pl.col("visitor").rank("dense"))
    logs, orders = [], []
    for (day,), rows in events.group_by(pl.col("time").dt.date(), maintain_order=True):
        rows = rows.join(pl.DataFrame({"copy": range(copies)}), how="cross").sort("time", maintain_order=True)
        number, order = pl.col("copy") * 140_000 + pl.col("visitor"), pl.format("{}-{}", "copy", "event")
        # A visitor who comes back to a product sees the same one of its ids.
        item = pl.struct("copy", "visitor", "url").hash(0) % ITEMS
        url = (
            pl.when("is_order").then("/ordercompleted.html?order=" + order)
            .when("is_product").then(pl.format("{}?item={}", "url", item))
            .otherwise("url")
        )  # fmt: skip
        address = pl.format("{}.{}.{}.7", 11 + number // 65536, number // 256 % 256, number % 256)
        time, agent = (
            pl.col("time").dt.strftime("%d/%b/%Y:%H:%M:%S +0000"),
            pl.lit(pl.Series(_AGENTS)).gather(number % 3),
        )
        lines = rows.select(pl.format('{} - - [{}] "GET {} HTTP/1.1" 200 5120 "-" "{}"', address, time, url, agent))
        logs.append(folder / f"logs/access-{day}.log")
        lines.write_csv(logs[-1], include_header=False, quote_style="never")
        orders.append(rows.filter("is_order").select("category", "revenue", order_id=order))
    pl.concat(orders).write_csv(folder / "orders.csv")
    return logs, folder / "orders.csv"


def _day(path):
    def parameter(key):
        own = pl.col("event_params").list.filter(pl.element().struct["key"] == key)
        return own.list.first().struct["value"].struct["string_value"]

    url = parameter("page_location").str.replace(r"^\w+://[^/]+", "").str.replace_all(" ", "+").str.replace_all('"', "")
    item = pl.col("items").list.first()
    rows = pl.scan_parquet(path).filter(pl.col("event_name").is_in(["page_view", "purchase"]))
    return (
        rows.select(
            visitor="user_pseudo_id",
            time=pl.from_epoch("event_timestamp", "us"),
            url=url.replace("", "/"),
            is_order=pl.col("event_name") == "purchase",
            is_product=url.str.contains(r"(?i)^/google\+redesign/") & ~url.str.contains(r"\?"),
            category=item.struct["item_category"],
            revenue=item.struct["item_revenue"],
        )
        .drop_nulls("url")
        .sort("time", "visitor")
        .collect()
    )
