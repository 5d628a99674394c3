"""Event tables as people, spreadsheets and trackers save them."""

import json

import polars as pl
import pytest

from benchmarks.preparation import prepare
from support import at, write
from topictrail import InputError
from topictrail.readers.times import parse_times

HEADER = "user_id,timestamp,event,item,category,order_id,revenue"
CLEAN = [
    HEADER,
    "007,2026-03-25 14:05:00,view,Zelt Größe 2,tents,,",
    "007,2026-03-25 14:06:00,purchase,Zelt Größe 2,tents,T1,1234.5",
]


@pytest.fixture
def read(tmp_path):
    return lambda *lines, **options: prepare(write(tmp_path / "events.csv", *lines), **options)


def same(first, second):
    return first.ledger == second.ledger and first.events.equals(second.events) and first.orders.equals(second.orders)


def test_a_repeated_order_is_one_and_orders_without_ids_stay_apart(read):
    lines = [
        f"a,{time},purchase,{item},T1,{paid}"
        for time in ("2026-03-03 10:00", "2026-03-03 18:00", "2026-05-03 10:00")
        for item, paid in (("tent,tents", 100), ("mat,mats", 20))
    ]
    orders = read(
        HEADER, *lines, "b,2026-03-04 10:00,purchase,ski,skis,,5", "c,2026-03-05 10:00,purchase,ski,skis,(not set),5"
    ).orders
    assert orders.select("visitor", "time", "category", "revenue").rows() == [
        ("a", at("10:00"), "tents", 120),
        ("b", at("10:00", 4), "skis", 5),
        ("c", at("10:00", 5), "skis", 5),
    ]


def test_a_later_export_corrects_a_line_and_equal_lines_without_items_add_up(tmp_path):
    def order(*lines):
        return [HEADER, *(f"a,2026-03-03 10:00,purchase,{item},T1,{paid}" for item, paid in lines)]

    write(tmp_path / "1.csv", *order(("tent,tents", 100), (",socks", 10), (",socks", 10)))
    write(tmp_path / "2.csv", *order(("tent,tents", 90), (",socks", 10), (",socks", 10)))
    assert prepare(tmp_path).orders.select("revenue", "items").rows() == [(110, 3)]


def test_ids_stay_as_written_and_anonymous_rows_are_dropped(read):
    shop = read("user_id,timestamp,event", *(f"{user},2026-03-03 10:00,view" for user in ("", "", "007", "7")))
    assert (sorted(shop.sessions["visitor"]), shop.ledger["dropped"]) == (["007", "7"], {"anonymous": 2})


def test_rees46_rows_of_one_second_are_one_order(read):
    rows = [
        f"2026-03-03 10:00:0{second} UTC,{event},{item},9007199254740993,,,9.5,u1,s1"
        for second, event, item in ((0, "view", 1), (5, "purchase", 1), (5, "purchase", 2))
    ]
    shop = read("event_time,event_type,product_id,category_id,category_code,brand,price,user_id,user_session", *rows)
    assert shop.orders.select("category", "items", "revenue").rows() == [("9007199254740993", 2, 19)]
    assert shop.events["activities"].to_list() == [["item=1", "category=9007199254740993"], [], []]


def test_retailrocket_taobao_and_snowplow_need_no_config_and_other_names_take_one(read):
    snowplow = {3: "2026-03-03 10:00:00.000", 5: "transaction_item", 15: "u1", 67: "T1", 68: "7"}
    for shop in (
        read("timestamp,visitorid,event,itemid,transactionid", "1772532000000,u1,transaction,7,T1"),
        read("u1,7,8,buy,1772532000"),
        read("\t".join(snowplow.get(place, "") for place in range(131))),
        read(
            "Kunde,Wann,Was",
            "u1,03.03.2026 11:00,Kauf",
            columns={"user_id": "Kunde", "time": "Wann", "event": "Was"},
            event_names={"kauf": "purchase"},
            timezone="Europe/Berlin",
        ),
        read("1772532000,buy,u1", columns={"user": 3, "time": 1, "event": 2}),
    ):
        assert shop.orders.select("visitor", "time").rows() == [("u1", at("10:00"))]


def test_the_purchases_own_page_and_items_are_never_evidence(read):
    rows = [
        "10:00:00,view,/tents,",
        "10:05:00,view,/thanks,",
        "10:05:01,purchase,/thanks,stoves",
        "10:06:00,view,/skis,",
        "10:09:00,purchase,/thanks,ropes",
    ]
    shop = read("user_id,timestamp,event,url,category", *(f"a,2026-03-03 {row}" for row in rows))
    assert [shop.terms.gather(shop.steps[9][[row]].indices).to_list() for row in (0, 1)] == [["tents"], ["skis"]]
    assert (len(shop.sessions), shop.sequences["session"].count()) == (1, 2)


def test_a_ga4_day_counts_once_from_its_intraday_and_daily_files(tmp_path):
    def event(name):
        page = {"key": "page_location", "value": {"string_value": "https://shop.example/tents"}}
        return {
            "event_timestamp": 1772532000000001,
            "event_name": name,
            "user_pseudo_id": "1.10",
            "event_params": [page],
        }

    pl.DataFrame([event("add_to_cart"), event("page_view"), event("scroll")]).write_parquet(
        tmp_path / "events_20260303.parquet"
    )
    write(tmp_path / "events_intraday_20260303.json", json.dumps(event("page_view")), json.dumps(event("add_to_cart")))
    shop = prepare(tmp_path)
    assert shop.events.select("visitor", "event").rows() == [("1.10", "view"), ("1.10", "cart")]
    assert shop.ledger["dropped"] == {"repeated": 2, "other event": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_spreadsheets_export_gives_the_clean_files_result(read, tmp_path, encoding):
    rows = [
        "Shop events, March;;;;;;",
        "",
        "User ID;Timestamp;Event;Item;Category;Order ID;Revenue (EUR)",
        "007;25.03.2026 14:05;View;Zelt Größe 2;tents;;",
    ]
    rows += [";;;;;;", '007;25.03.2026 14:06;PURCHASE;"Zelt Größe 2"; tents ;T1;1.234,50 €']
    (tmp_path / "export.csv").write_bytes("\r\n".join(rows).encode(encoding))
    assert same(prepare(tmp_path / "export.csv"), read(*CLEAN))


@pytest.mark.parametrize("save", ["write_parquet", "write_ndjson", "write_json", "write_excel"])
def test_every_container_gives_the_same_result(read, tmp_path, save):
    clean = read(*CLEAN)
    table = pl.read_csv(tmp_path / "events.csv", schema_overrides={"user_id": pl.String}, try_parse_dates=True)
    with (tmp_path / "saved").open("wb") as file:
        getattr(table, save)(file)
    assert same(prepare(tmp_path / "saved"), clean)


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "2026-03-25T14:05:00Z",
            "2026-03-25T15:05:00+01:00",
            "2026-03-25 14:05:00 UTC",
            "2026/03/25 14:05",
            "25/03/2026 14:05:00",
        ),
        *(
            "25.3.26 14:05",
            "25 March 2026, 14:05",
            "25-Mar-26 14:05",
            "Mar 25, 2026 2:05 PM",
            "Wed, 25 Mar 2026 14:05:00 GMT",
        ),
        *(
            "25. März 2026 14:05",
            "2026年3月25日 14:05",
            "20260325140500",
            "20260325T140500Z",
            "1774447500",
            "1774447500000",
            "46106.5868055556",
        ),
    ],
)
def test_spellings_of_a_time(spelling):
    assert parse_times(pl.Series([spelling, "soon", "2026-02-30"])).to_list() == [at("14:05", 25), None, None]


def test_a_late_date_settles_day_and_month_for_the_whole_file(read):
    assert read(HEADER, "a,03/04/2026 10:00,view", "a,03/25/2026 10:00,view").events["time"].to_list() == [
        at("10:00", 4),
        at("10:00", 25),
    ]
    assert read(HEADER, "a,04/03/2026 10:00,view", date_order="day-first").events["time"].to_list() == [at("10:00", 4)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, "a,03/04/2026,view"], "day and month cannot be told apart.*date_order"),
        ([HEADER, 'a,2026-03-03,purchase,,,,"1,234"'], "1,234 could be read in two ways.*decimal"),
        ([HEADER, "a,2026-03-03,purchase,,,,about 5 or 6"], "not an amount"),
        ([HEADER, "9.00720E+15,2026-03-03,view"], "line 2: a spreadsheet has rounded"),
        ([HEADER, 'a,2026-03-03,view,"unclosed', "b,2026-03-03,view"], "line 2: a quoted field"),
        ([HEADER, "a,2026-03-03,ansicht"], "event names .ansicht.*event_names"),
        (["who,timestamp,event", "a,2026-03-03,view"], r"no column holds the user.*`columns`"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_the_remedy(read, rows, message):
    with pytest.raises(InputError, match=rf"events\.csv.*{message}"):
        read(*rows)


def test_another_encoding_and_a_truncated_parquet_file_are_named(tmp_path):
    (tmp_path / "old.csv").write_bytes("\n".join(CLEAN).encode("cp1252"))
    with pytest.raises(InputError, match=r"old\.csv: not utf-8.*`encoding`"):
        prepare(tmp_path / "old.csv")
    events = prepare(tmp_path / "old.csv", encoding="cp1252").events
    assert "zelt grösse 2" in events["activities"][0]
    events.write_parquet(cut := tmp_path / "cut.parquet")
    cut.write_bytes(cut.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"cut\.parquet: this Parquet file is cut short"):
        prepare(cut)


def test_a_catalogue_gives_pages_and_orders_their_category(read, tmp_path):
    catalogue = write(
        tmp_path / "catalogue.csv",
        "SKU,URL pattern,Category",
        "A7,,Stoves",
        ",/shelter,Tents",
        ",/*-boat,Kayaks",
        r",^/x\d+$,Skis",
    )
    rows = [
        f"a,2026-03-03 10:0{minute},view,{url},"
        for minute, url in enumerate(["/shelter/dome", "/red-boat", "/x12", "/p?sku=a7", "/other"])
    ]
    shop = read("user_id,timestamp,event,url,item", *rows, "a,2026-03-03 10:09,purchase,,A7", catalogue=str(catalogue))
    assert shop.events["activities"].list.last().to_list() == ["tents", "kayaks", "skis", "stoves", "other", None]
    assert shop.orders["category"].to_list() == ["Stoves"]
