"""Who a logged request is from, whether it is kept, and what is stored of its URL."""

import polars as pl
import pytest

from benchmarks.preparation import prepare
from support import at, line, write
from topictrail.events.privacy import scrub


@pytest.fixture
def read(tmp_path):
    return lambda *lines, **options: prepare(write(tmp_path / "access.log", *lines), **options)


def activities(read, *addresses, **options):
    return (
        read(*(line(f"10:{minute:02}", url) for minute, url in enumerate(addresses)), **options)
        .events["activities"]
        .to_list()
    )


def test_clients_behind_a_proxy_are_the_visitors(read):
    clients = [
        "203.0.113.5",
        "203.0.113.5, 10.0.0.9",
        "192.168.1.4, 203.0.113.5",
        "2001:db8::1",
        "2001:db8::2,10.0.0.9",
    ]
    shop = read(
        *(line(f"10:0{minute}", "/a", "10.0.0.1", extra=f' "{client}"') for minute, client in enumerate(clients))
    )
    assert shop.sessions["events"].to_list() == [3, 1, 1]


def test_urls_are_split_first_and_decoded_after(read):
    found = activities(read, "/s?q=caf%C3%A9", "/s?q=caf%E9", "/s?q=salt%26pepper")
    assert (found[0], len(found), found[2]) == (["s", "café"], 3, ["s", "salt&pepper"])
    assert activities(read, "/s?q=%83e%83%93%83g", url_encoding="cp932") == [["s", "テント"]]


def test_one_page_in_many_spellings_has_the_same_activities(read):
    spellings = [
        "/c/big+tents;jsessionid=AB12?brand=acme&size=2&gclid=zz9",
        "/c/big%20tents?PHPSESSID=77&brand=acme&size=2&utm_source=mail",
        "https://shop.example/C/Big+Tents/?size=2&Brand=ACME#top",
    ]
    assert [set(found) for found in activities(read, *spellings)] == [{"c", "big tents", "acme", "size=2"}] * 3


def test_only_page_views_are_kept(read):
    requests = [
        ("/p/tent", 200),
        ("/img/tent.AVIF?v=2", 200),
        ("/image/60844/thumb/200x200", 200),
        ("/p/gone", 404),
        ("/old", 301),
        ("/p/tent", 304),
    ]
    shop = read(*(line(f"10:0{minute}", url, status=status) for minute, (url, status) in enumerate(requests)))
    assert shop.events["url"].to_list() == ["/p/tent"] * 2
    assert shop.ledger["dropped"] == {"asset": 2, "error": 1, "redirect": 1}


def test_products_that_sound_like_plumbing_are_pages_and_keep_their_parameters(read):
    pages = ["/collections/health", "/p/ajax-shirt", "/p/analytical-balance", "/c/rugs/160x230", "/c?type=silicone"]
    pages += ["/c?gadget=drone&pk=12", "/c/gift-tokens/spa-day", "/c?f=size:10:12:14"]
    assert read(*(line(f"10:0{minute}", url) for minute, url in enumerate(pages))).events["url"].to_list() == pages


@pytest.mark.parametrize(
    "secret",
    [
        "&password=ab?cdef",
        "&card_number=4111",
        "&billing_phone=555",
        "&reset_key=x1",
        "&next=/cart?x=1",
        "&2001:db8::1",
    ],
)
def test_secrets_go_and_their_neighbours_stay(secret):
    assert scrub(pl.Series([f"/c?brand=acme{secret}"])).item() == "/c?brand=acme"


def test_a_constant_or_an_address_in_the_purchase_url_is_no_order_id(read):
    pages = ["/order/step4", "/order/step4", "/order/done?order=pat%40example.com"]
    orders = read(
        *(line(f"1{n}:00", url, f"198.51.100.{n}") for n, url in enumerate(pages)), purchase_url="/order"
    ).orders
    assert (len(orders), orders["order"].str.contains("step|pat").any()) == (3, False)


def test_url_rules_mark_events_also_on_posts_and_redirects_and_name_the_order(read):
    shop = read(
        line("10:00", "/find?q=tent"),
        line("10:01", "/cart/add?sku=7", status=302, method="POST"),
        line("10:02", "/done/big%20tents?order_id=T1"),
        line("10:03", "/done/style.css"),
        line("18:00", "/done/big%20tents?order_id=T1"),
        purchase_url="^/done/(?P<category>[^?]+)",
        cart_url="^/cart/add",
        search_url="^/find",
    )
    assert shop.events["event"].to_list() == ["search", "cart", "purchase", "purchase"]
    assert shop.orders.select("order", "time", "category").rows() == [("T1", at("10:02"), "big tents")]


def test_a_cookie_outlasts_the_address_and_a_login_claims_the_cookie(read):
    def request(clock, address, cookie, user="-"):
        return line(clock, "/a", address, extra=f' "theme=dark; who={cookie}"').replace(" - - ", f" - {user} ")

    shop = read(
        request("10:00", "198.51.100.1", "c1"),
        request("10:01", "198.51.100.2", "c1", "ann"),
        request("10:02", "198.51.100.1", "c2"),
        cookie="who",
    )
    assert shop.sessions.select("visitor", "events").rows() == [("ann", 2), ("c2", 1)]
