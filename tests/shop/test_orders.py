"""Orders and their lines, from each platform's export and each kind of event."""

import json

import polars as pl
import pytest

from benchmarks.preparation import prepare
from support import line, write
from topictrail import InputError

THANKS = [("10:02:03", "1001"), ("11:02:03", "1002"), ("12:02:03", "1003")]


@pytest.fixture
def read(tmp_path):
    """Three visitors reach a thank-you page, and an orders file says what they bought."""

    def read(*rows, url="/checkout/order-received/{}/", catalogue=(), **options):
        visits = [line(clock, url.format(id), f"198.51.100.{id[-1]}") for clock, id in THANKS]
        options |= {"catalogue": write(tmp_path / "catalogue.csv", *catalogue)} if catalogue else {}
        orders = write(tmp_path / "orders.csv", *rows)
        return balanced(prepare(write(tmp_path / "access.log", *visits), orders=orders, **options))

    return read


@pytest.fixture
def read_events(tmp_path):
    def read(*rows, **options):
        header = "user_id,timestamp,event,order_id,item,category,quantity,revenue,status"
        timed = (row.replace(",", ",2026-03-03 ", 1) for row in rows)
        return balanced(prepare(write(tmp_path / "events.csv", header, *timed), **options))

    return read


def balanced(shop):
    """Check that lines add up to their orders, and the ledger to what was reported."""
    ledger, lines = shop.order_record.ledger, shop.order_lines.group_by("order").agg(pl.sum("revenue"))
    both = shop.orders.join(lines, on="order").drop_nulls("revenue")
    assert both["revenue"].to_list() == pytest.approx(both["revenue_right"].to_list())
    parts = [ledger.kept, *ledger.dropped.values()]
    assert sum(part.orders for part in parts) == ledger.reported.orders
    assert sum(part.revenue for part in [*parts, ledger.partly_refunded]) == pytest.approx(ledger.reported.revenue)
    return shop


def sales(shop):
    return shop.orders.drop_nulls("revenue").select("order", "category", pl.col("revenue").round(2)).rows()


def dropped(shop):
    return {reason: (sales.orders, sales.revenue) for reason, sales in shop.order_record.ledger.dropped.items()}


def test_shopify_with_a_discount_a_refund_a_test_and_a_thank_you_page_that_names_no_order(read):
    shop = read(
        "Name,Financial Status,Currency,Subtotal,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,"
        "Lineitem sku,Cancelled at,Payment Method,Refunded Amount,Device ID,Id",
        "#1001,partially_refunded,EUR,220,225,2026-03-03 11:02:00 +0100,1,Ridge tent - Green,200.00,,,,200.00,7,55",
        "#1001,,,,,2026-03-03 11:02:00 +0100,1,Foam mat,20.00,MAT-1,,,,,",
        "#1002,pending,EUR,81.00,86.00,2026-03-03 12:02:00 +0100,2,Gas stove,45.00,STOVE-2,,Bank Deposit,0.00,,56",
        "#1003,paid,EUR,9.00,9.00,2026-03-03 13:02:00 +0100,1,Foam mat,9.00,MAT-1,,Bogus Gateway,0.00,,57",
        "#1004,voided,EUR,7,7,2026-03-03 14:02:00 +0100,1,Foam mat,7.00,MAT-1,2026-03-04 09:00:00 +0100,,0.00,,58",
        url="/checkouts/cn/Z2NwLXVz{}/thank-you",
        catalogue=[
            "Handle,Title,Type,Variant SKU",
            "mat,Foam mat,mats,MAT-1",
            "stove,Gas stove,stoves,STOVE-1",
            "stove,,,STOVE-2",
            "ridge,Ridge tent,tents,",
        ],
    )
    assert sales(shop) == [("#1001", "mats", 20), ("#1002", "stoves", 81)]
    assert (dropped(shop), shop.order_record.currency) == ({"cancelled": (1, 7), "test": (1, 9)}, "EUR")


def test_woocommerces_own_export_with_its_refund_rows(read):
    shop = read(
        'Date,"Order #","N. Revenue (formatted)",Status,Customer,Product(s),"Items sold","Net Sales"',
        '2026-03-03 10:02:00,1001,£240.00,completed,Pat Doe,"2× Tent, large, 1× Foam mat",3,240',
        '2026-03-05 09:00:00,1001,-£30.00,completed,Pat Doe,"2× Tent, large, 1× Foam mat",0,-30',
        "2026-03-03 11:02:00,1002,£45.00,on-hold,Sam Roe,1× Gas stove,1,45",
        "2026-03-03 12:02:00,1003,£45.00,wc-failed,Sam Roe,1× Gas stove,1,45",
        catalogue=[
            "ID,Type,SKU,Name,Categories,Parent",
            '1,variable,T,Tent,"Sale, Camping > Tents",',
            '2,variation,,"Tent, large",,id:1',
            "3,simple,,Gas stove,Stoves,",
        ],
    )
    assert (sales(shop), shop.order_record.currency) == ([("1001", "Tents", 210), ("1002", "Stoves", 45)], "GBP")
    assert shop.order_lines.select("item", "quantity").rows() == [("Tent, large", 2), ("Foam mat", 1), ("Gas stove", 1)]


@pytest.mark.parametrize(("quantity", "tents"), [("Quantity", 1), ("Quantity (- Refund)", 0)])
def test_woocommerces_plugin_takes_a_refund_off_once(read, quantity, tents):
    shop = read(
        f"Order Number,Order Status,Order Subtotal Amount,Order Refund Amount,Order Total Amount,Item #,SKU,"
        f"Item Name,{quantity},Item Cost,Category,Payment Method Title",
        f"1001,Completed,220,200,225,1,T,Tent,{tents},200,tents,Card",
        "1001,Completed,220,200,225,2,M,Mat,1,20,mats,Card",
        "1002,Pending payment,45,0,50,1,S,Stove,1,45,stoves,Direct bank transfer",
        "1003,Pending payment,45,0,50,1,S,Stove,1,45,stoves,PayPal",
    )
    assert (sales(shop), dropped(shop)) == ([("1001", "mats", 20), ("1002", "stoves", 45)], {"unpaid": (1, 45)})


MAGENTO = [
    'ID,Store,"Purchase Date","Grand Total (Base)","Grand Total (Purchased)",Status,Subtotal,"Total Refunded"',
    '000001001,Main,"Mar 3, 2026 11:02:00 AM","$1,205.00","$1,205.00",Complete,"$1,200.00",$0.00',
    '000001002,EU,"Mar 3, 2026 12:02:00 PM",$110.00,€100.00,Pending,€90.00,$0.00',
    '000001003,Main,"Mar 3, 2026 1:02:00 PM",$55.00,$55.00,Closed,$50.00,$55.00',
]


def test_magento_joins_by_the_clock_and_converts_to_its_base_currency(read):
    shop = read(*MAGENTO, url="/checkout/onepage/success/", timezone="Europe/Berlin")
    assert (sales(shop), dropped(shop)) == ([("000001001", None, 1200), ("000001002", None, 99)], {"refunded": (1, 50)})
    assert read(*MAGENTO, url="/checkout/onepage/success/", timezone="Asia/Kolkata").order_record.unmatched == 2


def test_shopware_joins_by_the_id_in_its_url(read):
    id = "0190aabbccddeeff001122334455{}"
    shop = read(
        "id;order_number;amount_total;order_state_id;line_items;order_date_time",
        f"{id.format(1001)};10007;90.5;aa;1x f00d|2x beef;2026-03-03T10:02:00.000+00:00",
        f"{id.format(1002)};10008;10;bb;1x f00d;2026-03-03T11:02:00.000+00:00",
        url=f"/checkout/finish?orderId={id}",
        catalogue=["id;product_number;name;category", "beef;SW1;Tent;tents", "f00d;SW2;Mat;mats"],
        order_statuses={"bb": "cancelled"},
    )
    assert (sales(shop), dropped(shop)) == ([("10007", "tents", 90.5)], {"cancelled": (1, 10)})


@pytest.mark.parametrize(
    ("header", "mat", "tent", "revenue"),
    [
        ("total", "205", "205", 205),
        ("total", "205", "", 205),
        ("total", "5", "200", 205),
        ("revenue", "100", "100", 200),
        ("price,amount", "5,210", "200,210", 205),
        ("price,total", "100,100", "100,100", 200),
        ("price,quantity,order_total", "5,2,190", "200,1,190", 190),
        ("line_total,total", "5,210", "200,210", 205),
    ],
)
def test_an_orders_total_is_told_from_a_lines_amount(read, header, mat, tent, revenue):
    assert read(f"order_id,sku,{header}", f"1001,M,{mat}", f"1001,T,{tent}").orders["revenue"][0] == revenue


def test_credits_reduce_a_line_or_an_order_or_remove_it(read):
    shop = read(
        "order_id,sku,category,quantity,price,order_total",
        "1001,T,tents,1,200,",
        "1001,M,mats,3,20,",
        "1001,T,tents,-1,200,",
        "C1001,M,,-1,20,",
        "1002,S,stoves,1,50,45",
        "1002,COUPON,,1,-10,45",
        "1003,S,stoves,1,50,",
        "1003,,,1,-50,",
        "C77,S,stoves,-1,50,",
    )
    assert (sales(shop), dropped(shop)) == ([("1001", "mats", 40), ("1002", "stoves", 40)], {"refunded": (1, 50)})
    assert shop.order_lines["quantity"].to_list()[:2] == [2, 1]
    assert shop.order_record.ledger.credits_for_no_order.revenue == 50


def test_an_orders_lines_come_from_the_newest_file_and_its_credits_from_any(tmp_path):
    header, folder = "order_id,sku,category,revenue", tmp_path / "orders"
    folder.mkdir()
    write(folder / "1.csv", header, "7,T,tents,200", "7,M,mats,20", "7,S,stoves,50")
    write(folder / "2.csv", header, "#7,M,mats,20", "#7,S,stoves,50")
    for name in ("3.csv", "4.csv"):
        write(folder / name, header, "7,,,-5", f"{name[0]}000,M,mats,20")
    shop = prepare(write(tmp_path / "a.log", line("10:00", "/?order-received=7")), orders=folder)
    assert (sales(shop), shop.order_record.unused_rows) == (
        [("#7", "stoves", 65)],
        {"refund": 1, "repeated": 1, "replaced": 3},
    )


def test_events_refund_cancel_and_retry(read_events):
    shop = read_events(
        "a,10:00,purchase,T1,tent,tents,1,200,",
        "a,10:00,purchase,T1,mat,mats,1,20,",
        ",18:00,refund,T1,tent,,1,,",
        "b,10:00,purchase,T2,ski,skis,1,90,failed",
        "b,10:05,purchase,T2,ski,skis,1,90,paid",
        "c,10:00,purchase,T3,ski,skis,1,90,paid",
        "c,12:00,purchase,T3,ski,skis,1,90,cancelled",
        "d,10:00,purchase,T4,ski,skis,1,90,",
        "d,19:00,Order Refunded,T4,,,,,",
    )
    assert sales(shop) == [("T1", "mats", 20), ("T2", "skis", 90)]
    assert dropped(shop) == {"cancelled": (1, 90), "refunded": (1, 90)}
    assert shop.ledger["dropped"] == {"refund": 2, "cancelled order": 1, "failed order": 1}


def ga4(name, user, order, value, currency, dollars, *items):
    kind = "purchase_revenue" if name == "purchase" else "refund_value"
    return json.dumps(
        {
            "event_timestamp": 1772532000000000 + 10**8 * (name == "refund"),
            "event_name": name,
            "user_pseudo_id": user,
            "event_params": [{"key": "currency", "value": {"string_value": currency}}],
            "ecommerce": {"transaction_id": order, kind: value, f"{kind}_in_usd": dollars},
            "items": list(items),
        }
    )


def test_ga4_stays_in_its_one_currency_and_an_orders_file_of_totals_keeps_its_items(tmp_path):
    tent = {"item_id": "T", "item_category": "tents", "price": 50, "quantity": 2}
    events = write(
        tmp_path / "events.json",
        ga4("purchase", "1.1", "A", 100, "EUR", 110, tent),
        ga4("refund", None, "A", 50, "EUR", 55, tent | {"quantity": 1}),
        ga4("purchase", "2.2", "B", 100, "EUR", 110, tent),
    )
    shop = balanced(prepare(events, orders=write(tmp_path / "orders.csv", "order_id,order_total", "B,80")))
    assert (sales(shop), shop.order_record.currency) == ([("A", "tents", 50), ("B", "tents", 80)], "EUR")
    assert shop.order_lines["quantity"].to_list() == [1, 2]


@pytest.mark.parametrize(
    "rows",
    [
        ["order_id,revenue,currency", "1001,100,eur", "1002,15000,JPY"],
        ["order_id,revenue", "1001,€100", "1002,15000 JPY"],
    ],
)
def test_currencies_are_never_added(read, rows):
    with pytest.raises(InputError, match=r"EUR, JPY.*--currency EUR --rates\.JPY"):
        read(*rows)
    for options in ({}, {"currency": "eur"}):
        shop = read(*rows, rates={"jpy": 0.006}, **options)
        assert ([sale[2] for sale in sales(shop)], shop.order_record.currency) == ([100, 90], "EUR")


@pytest.mark.parametrize(
    ("large", "credit"),
    [
        ("1234.5", "-4.5"),
        ("1.234,50 €", "-4,50 €"),
        ("$1,234.50", "($4.50)"),
        ("EUR 1 234,5", "-EUR 4,5"),
        ("CHF 1'234.50", "4.50-"),
        ("1.2345E+03", "−4.50"),
        ("1\u202f234,50 kr.", "(4,50 kr.)"),
        ("'1234.50", "$ -4.50"),
    ],
)
def test_amounts_however_a_spreadsheet_saves_them(read, large, credit):
    shop = read("order_id;sku;revenue", f"1001;T;{large}", f"1001;T;{credit}", "1002;T; $ -   ")
    assert shop.orders["revenue"][0] == 1230


SHOPIFY = "Name,Financial Status,Subtotal,Shipping,Taxes,Total,Refunded Amount,Lineitem quantity,Lineitem price"


@pytest.mark.parametrize(
    ("rows", "revenue"),
    [
        ([SHOPIFY, "#1001,Refunded (partially),200,0,40,240,120,2,100"], 100),
        ([SHOPIFY, "#1001,partially_refunded,240,5,40,245,120,2,120"], 120),
        ([SHOPIFY, "#1001,partially_refunded,8,10,0,18,10,1,8"], 8),
        (["order_id,sku,price,discount", "1001,a,100,20", "1001,b,5,SUMMER"], 85),
        (["order_id,sku,Unit Price,Quantity,Total Price", "1001,a,100,2,180"], 180),
        (["order_id,sku,amount", "1001,a,20", "1001,b,20"], 40),
        (["order_id,sku,Total EUR", "1001,a,1.200 €", ",b,980 €", ",Total,2.180 €"], 2180),
        (["order_id,sku,revenue", '1001,a,"$1,200"', "1001,a,$200 CR"], 1000),
        (["order_id,sku,price,refund_amount", "1001,a,20,20", "1001,b,20,20", "1001,c,50,0"], 50),
        (["order_id,sku,price,order_total", "1001,a,20,50", "1001,b,,50"], 50),
        (["order_id,sku,price,status", "1001,a,20,failed", "1001,a,20,paid", "1001,b,5,paid", "1001,b,5,refunded"], 20),
        (
            [
                "item_id,order_id,increment_id,parent_item_id,sku,qty_ordered,price,row_total,discount_amount",
                "1,7,000001001,,T-M,1,20,20,5",
                "2,7,000001001,1,T-M,1,20,20,0",
            ],
            15,
        ),
    ],
)
def test_taxes_discounts_and_odd_rows(read, rows, revenue):
    assert read(*rows).orders["revenue"][0] == pytest.approx(revenue)


def test_an_order_id_is_one_order_on_a_few_devices_and_a_stand_in_is_none(read_events):
    shop = read_events(
        *(f"d{n},1{n}:00,purchase,T1,tent,tents,,100," for n in range(3)),
        "d0,18:00,refund,T1,tent,,,10,",
        "u,12:00,purchase,undefined,mat,mats,,10,",
        "u,15:00,purchase,undefined,ski,skis,,20,",
    )
    assert shop.orders["revenue"].to_list() == [90, 10, 20]
