"""The small inputs under cases/, each with its right result. All are invented, after the shapes of real ones."""

import json

import pytest

from benchmarks.preparation import prepare
from support import ROOT, at, invoke
from topictrail import InputError, open_release
from topictrail.cli.config import read_config
from topictrail.settings import ShopSettings

CASES = ROOT / "tests/cases"
COMPLETE = {"purchase_url": "^/checkout/complete"}


@pytest.fixture(autouse=True)
def in_the_folder(monkeypatch):
    monkeypatch.chdir(CASES)


def read(name, **options):
    """Read a case, with the config of its own name if it has one."""
    path = CASES / (name if name.startswith("shops/") else f"formats/{name}")
    config = path.with_suffix(".toml")
    return prepare(path, **{**read_config(config if config.exists() else None, ShopSettings), **options})


def sales(shop):
    return shop.orders.select("category", "revenue").rows()


@pytest.mark.parametrize(
    ("name", "options", "right"),
    [
        ("shopify-visits.log", read_config(CASES / "formats/shopify.toml", ShopSettings), [("tents", 205)]),
        ("shopify-visits.log", COMPLETE | {"orders": "formats/order-total.csv"}, [("tents", 205)]),
        (
            "shopify-visits.log",
            COMPLETE | {"orders": "formats/shopify-orders.csv", "catalogue": "formats/shopify-catalogue.csv"},
            [("tents", 205)],
        ),
        ("shopify-visits.log", COMPLETE | {"orders": "formats/shopify-orders.csv"}, [(None, 205)]),
        ("ga4-variants.jsonl", {}, [("shirts", 75)]),
        ("ga4-item-id.jsonl", {"catalogue": "formats/ga4-item-id.catalogue.csv"}, [("tents", 200)]),
        ("ga4-currency.jsonl", {}, [("tents", 100), ("tents", 100)]),
        ("ga4-no-price.jsonl", {}, [("tents", 200)]),
        ("snowplow-order.tsv", {}, [("tents", 200), (None, 80)]),
        (
            "order-urls.log",
            {"purchase_url": "finish|order-received", "orders": "formats/order-urls.csv"},
            [("tents", 100), ("stoves", 50), ("boots", 70), ("packs", 90)],
        ),
        ("shops/mixed-currencies/events.json", {}, [("tents", 100), ("tents", 100), ("stoves", 100)]),
        (
            "shops/shopify-export/access.log",
            COMPLETE
            | {"orders": "shops/shopify-export/orders_export.csv", "catalogue": "shops/shopify-export/catalogue.csv"},
            [("tents", 220), ("stoves", 90), ("kayaks", 530)],
        ),
        (
            "shops/unpaid-and-returned/views.csv",
            {"orders": "shops/unpaid-and-returned/invoices.csv"},
            [("tents", 200), ("stoves", 45)],
        ),
    ],
)
def test_categories_and_revenue(name, options, right):
    assert sales(read(name, **options)) == right


def test_lines_are_counted():
    assert read("ga4-variants.jsonl").order_lines["variant"].sort().to_list() == ["L", "M", "S"]
    assert read("snowplow-order.tsv").orders["items"].to_list() == [1, 1]


def test_failed_and_cancelled_orders_are_in_the_ledger_and_the_terminal(server, tmp_path):
    folder = CASES / "shops/unpaid-and-returned"
    done = invoke("run", folder / "access.log", "-w", tmp_path, "--orders", folder / "orders.csv")
    assert "Orders: 4 reported, 2 kept, worth 245.00; dropped 1 cancelled, 1 failed" in done.stdout.splitlines()
    release = open_release(tmp_path)
    assert release["orders"]["order"].to_list() == ["501", "504"]
    assert release["dropped_orders"].select("order", "reason").rows() == [("502", "failed"), ("503", "cancelled")]
    assert release.summary["order_rows"] == {"read": 4, "kept": 2, "dropped": {"cancelled": 1, "failed": 1}}


@pytest.mark.parametrize(
    ("name", "visitors"),
    {
        "upstream-addr.log": 3,
        "upstream-addr-200-visitors.log.gz": 200,
        "private-xff.log": 3,
        "alb-ipv6.log": 1,
        "traefik-chain.jsonl": 1,
        "first-cookie.log": 3,
        "iis-xff.log": 3,
        "real-ip-first.log": 3,
        "basic-auth.log": 3,
        "shops/cdn-client-address/u_ex260314.log": 3,
        "shops/container-logs/shop-json.log": 2,
        "shops/placeholder-user-ids/events.csv": 7,
    }.items(),
)
def test_visitors(name, visitors):
    shop = read(name)
    assert (shop.events["visitor"].n_unique(), shop.ledger["dropped"]) == (visitors, {})


def test_cookies_name_their_visitors():
    assert read("nginx-json-cookie.jsonl", cookie="visitor").events["visitor"].to_list() == ["v0", "v1", "v2"]
    assert set(read("ga-prefix.log").events["visitor"]) == {"111.1770000000"}


@pytest.mark.parametrize(
    ("name", "kept", "dropped"),
    [
        ("ingress-json-no-proxy-protocol.jsonl", 3, {"error": 1, "not a page view": 1}),
        ("snowplow-swallow.tsv", 6, {}),
        ("snowplow-quote.tsv", 3, {}),
        ("snowplow-server.tsv", 2, {}),
        ("magento-ajax.log", 1, {"background call": 6}),
        ("nginx-json-format.jsonl", 3, {}),
        ("nginx-retry.log", 3, {}),
        ("apache-U.log", 4, {}),
        ("alb-folder", 3, {}),
        ("ga4-folder", 1, {}),
        ("cloudfront-v2.jsonl", 3, {}),
        ("cloudflare.jsonl", 3, {}),
        ("shops/prefetch/access.log", 2, {"prefetch": 6}),
    ],
)
def test_rows_kept(name, kept, dropped):
    ledger = read(name).ledger
    assert (ledger["kept"], ledger["dropped"]) == (kept, dropped)


@pytest.mark.parametrize("name", ["apache-msec.log", "apache-iso.log", "apache-FT.log"])
def test_apaches_times_in_pieces(name):
    assert read(name).events["time"].dt.truncate("1s").to_list() == [at("09:00"), at("09:01"), at("09:02")]


def test_snowplow_is_in_utc_and_keeps_its_purchases():
    assert read("snowplow-order.tsv", timezone="Europe/Berlin").events["time"][0] == at("10:00")
    assert [len(read(name).orders) for name in ("snowplow-swallow.tsv", "snowplow-server.tsv")] == [1, 1]


def test_urls_and_activities():
    assert read("ingress-json.jsonl").events["url"][:2].to_list() == ["/search?q=tent", "/c/tents?brand=acme"]
    assert read("apache-Uq.log").events["url"].to_list() == ["/c/tents?b=acme", "/c/rain jackets"]
    assert read("cloudfront-path.log").events["activities"].list.last().to_list() == ["café", "rain jackets", "café"]
    assert read("ga4-search.jsonl").events["activities"].to_list() == [["find", "501"]] * 2
    assert read("cart-js.log", cart_url="^/cart/add").events["event"].to_list() == ["view", "cart"]


@pytest.mark.parametrize(
    ("name", "message"), [("stale-format.log", "`log_format` does not fit"), ("damaged.log.xz", "cut short or damaged")]
)
def test_refusals(name, message):
    with pytest.raises(InputError, match=f"{name}: {message}"):
        read(name)


def test_a_skipped_file_is_named():
    done = invoke("inspect", CASES / "formats/ga4-folder", "--json")
    assert (json.loads(done.stdout)["kept"], "pseudonymous_users_20260303.json" in done.stderr) == (1, True)
