"""Channels and checkouts, from each kind of input."""

import json

import polars as pl
import pytest

from benchmarks.preparation import prepare
from support import line, write
from topictrail.events.schema import CHANNELS

ARRIVALS = [
    ("/a", "-", "Direct"),
    ("/a", "https://shop.example/b", "Direct"),
    ("/a", "https://www.google.co.uk/", "Organic Search"),
    ("/a", "android-app://com.google.android.googlequicksearchbox/", "Organic Search"),
    ("/a", "https://mail.google.com/", "Email"),
    ("/a", "https://docs.google.com/", "Referral"),
    ("/a", "https://l.instagram.com/", "Organic Social"),
    ("/a", "https://m.youtube.com/", "Organic Video"),
    ("/a", "https://googlefans.example/", "Referral"),
    ("/a?gclid=x", "https://www.google.com/", "Paid Search"),
    ("/a?msclkid=x", "-", "Paid Search"),
    ("/a?fbclid=x", "-", "Organic Social"),
    ("/a?fbclid=x&utm_source=facebook&utm_medium=cpc", "https://l.facebook.com/", "Paid Social"),
    ("/a?utm_source=partner&utm_medium=paid_social", "-", "Paid Social"),
    ("/a?utm_source=Google&UTM_MEDIUM=CPC&utm_campaign=Shopping+2026", "-", "Paid Shopping"),
    ("/a?utm_source=partner&utm_medium=cpc", "-", "Paid Other"),
    ("/a?utm_source=news&utm_medium=e-mail", "https://www.google.com/", "Email"),
    ("/a?utm_source=net&utm_medium=banner", "-", "Display"),
    ("/a?utm_source=awin&utm_medium=affiliate", "-", "Affiliates"),
    ("/a?utm_source=google&utm_medium=shopping&gclid=x", "-", "Paid Search"),
    ("/a?utm_source=facebook_ads", "-", "Paid Social"),
    ("/a?utm_medium=paid_social&fbclid=x", "-", "Paid Social"),
    ("/a?utm_source=flyer&utm_medium=qr", "-", "Unassigned"),
]


def channels(path, **options):
    return prepare(path, **options).channels


def referred(clock, url, referrer, address):
    return line(clock, url, address).replace('512 "-"', f'512 "{referrer}"')


def test_a_log_gives_each_session_the_channel_of_its_landing(tmp_path):
    lines = []
    for number, (url, referrer, _) in enumerate(ARRIVALS):
        hour, address = f"{number:02}", f"203.0.113.{number}"
        lines += [
            referred(f"{hour}:00", url, referrer, address),
            referred(f"{hour}:01", "/b", "https://shop.example/a", address),
            referred(f"{hour}:02", "/c?utm_source=late&utm_medium=sms", "https://pay.example/", address),
        ]
    prepared = prepare(write(tmp_path / "a.log", *lines))
    assert prepared.channels == [channel for *_, channel in ARRIVALS]
    assert not prepared.events["url"].str.contains("(?i)utm_|clid").any()


def test_a_redirect_passes_its_campaign_on_and_a_sign_in_does_not_make_google_the_shops_own(tmp_path):
    lines = [
        line("10:00:00", "/go?utm_medium=email", "203.0.113.1", status=302),
        line("10:00:01", "/a", "203.0.113.1"),
        line("10:00:02", "/a", "203.0.113.2"),
        referred("10:01", "/b", "https://accounts.google.com/", "203.0.113.2"),
        referred("11:00", "/a", "https://www.google.com/", "203.0.113.3"),
        *(referred(f"12:00:{second}", "/a", "https://blog.example/", "203.0.113.4") for second in (10, 11, 30)),
    ]
    assert channels(write(tmp_path / "a.log", *lines)) == ["Email", "Direct", "Organic Search", "Referral"]


def test_input_that_cannot_tell_is_unassigned_and_a_tables_own_fields_are_read(tmp_path):
    common = line("10:00", "/a").removesuffix('"').rpartition(' "-"')[0]
    assert channels(write(tmp_path / "common.log", common)) == ["Unassigned"]
    rows = [
        "a,2026-03-01 10:00,/a,paid_search,,",
        "b,2026-03-01 11:00,/a,,bing,organic",
        "c,2026-03-01 12:00,/a,mobile,,",
    ]
    table = write(tmp_path / "t.csv", "user_id,timestamp,url,Channel,UTM Source,UTM Medium", *rows)
    assert channels(table) == ["Paid Search", "Organic Search", "Direct"]


def ga4(user, hour, first_hour=0, parameters=(), **fields):
    parameters = {"page_location": "https://shop.example/a", **dict(parameters)}
    event = {
        "event_timestamp": (1_772_323_200 + 3600 * hour) * 10**6,
        "user_first_touch_timestamp": (1_772_323_200 + 3600 * first_hour) * 10**6,
        "event_name": "page_view",
        "user_pseudo_id": user,
        "traffic_source": {"source": "google", "medium": "cpc"},
        "event_params": [{"key": key, "value": {"string_value": value}} for key, value in parameters.items()],
    }
    return json.dumps(event | fields)


@pytest.mark.parametrize("as_parquet", [False, True])
def test_ga4s_first_touch_describes_only_the_first_visit(tmp_path, as_parquet):
    def export(name, *events):
        path = write(tmp_path / f"{name}.json", *events)
        if as_parquet:
            pl.read_ndjson(path).write_parquet(path)
        return path

    first, again = ga4("a", 0), ga4("a", 1, parameters={"page_referrer": "https://shop.example/"})
    assert channels(export("bare", first, again)) == ["Paid Search", "Unassigned"]
    stray = ga4("b", 2, parameters={"page_referrer": "https://www.google.com/"})
    assert channels(export("stray", first, again, stray, *(ga4(str(n), 3, 3) for n in range(60))))[1] == "Unassigned"
    last_click = {"cross_channel_campaign": {"default_channel_group": "Cross-network", "source": "google"}}
    later = [
        ga4("a", 2, parameters={"source": "newsletter", "medium": "email"}),
        ga4("a", 3, parameters={"source": "shop.example", "medium": "referral"}),
        ga4("a", 4, collected_traffic_source={"manual_source": "google", "manual_medium": "organic", "gclid": "x"}),
        ga4("a", 5, session_traffic_source_last_click=last_click),
    ]
    expected = ["Paid Search", "Direct", "Email", "Direct", "Paid Search", "Cross-network"]
    assert channels(export("full", first, again, *later)) == expected
    assert set(expected) < set(CHANNELS.categories)


def test_a_checkout_is_marked_by_its_url_or_its_name(tmp_path):
    urls = ["/checkout/cart/add", "/checkout/address", "/checkout/done"]
    log = write(tmp_path / "a.log", *(line(f"10:0{minute}", url) for minute, url in enumerate(urls)))
    events = prepare(log, checkout_url="^/checkout", cart_url="cart/add", purchase_url="done").events
    assert list(events["event"]) == ["cart", "checkout", "purchase"]
    rows = [f"a,2026-03-01 10:0{n},{name}" for n, name in enumerate(["begin_checkout", "Checkout Started", "kasse"])]
    table = write(tmp_path / "t.csv", "user_id,timestamp,event", *rows)
    assert list(prepare(table, event_names={"kasse": "checkout"}).events["event"]) == ["checkout"] * 3
