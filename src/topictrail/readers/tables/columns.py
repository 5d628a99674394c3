"""What each kind of table calls its columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from topictrail.errors import InputError
from topictrail.readers.tables.platforms import CATALOGUE_EXPORTS, ORDER_EXPORTS, Export

CURRENCY_IN_A_HEADING = "(?i:(EUR|USD|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|CZK|INR|BRL))"


@lru_cache(maxsize=2**12)
def simplified(name: str) -> str:
    """Write `User ID`, `user_id`, `userId` or `Revenue (EUR)` without what people vary."""
    return re.sub(r"\(.*\)|[\W_]", "", name.casefold())


def _places(names: str, header: Sequence[str | None]) -> list[int]:
    """Return the position of each of the names that a header has. What is in brackets counts only to break a tie."""
    simple, whole = _spellings(tuple(header))
    spellings = ((name, whole if name in whole else simple) for name in map(simplified, names.split()))
    return [spelled.index(name) for name, spelled in spellings if name in spelled]


@lru_cache(maxsize=16)
def _spellings(header: tuple[str | None, ...]) -> tuple[list[str], list[str]]:
    simple = [simplified(re.sub(rf"[ _]{CURRENCY_IN_A_HEADING}$", "", name or "")) for name in header]
    return simple, [simplified((name or "").replace("(", "")) for name in header]


@dataclass(frozen=True)
class Layout:
    """The roles that columns can play. Each takes its value from the first of its names that has one."""

    description: str
    names: Mapping[str, str]
    needs: Sequence[str]
    """Each entry lists roles, of which a table must have one."""
    exports: Sequence[Export] = ()

    def find(self, header: Sequence[str | None], chosen: Mapping[str, str | int]) -> dict[str, list[int]]:
        """Return the positions of each role's columns, with the user's choices in place of the usual names."""
        names = {**self.names, **self.export(header).names}
        found = {role: _places(listed, header) for role, listed in names.items()}
        for key, column in chosen.items():
            if role := self.role(key):
                by_name = _places(re.sub(r"[\s(]", "", str(column)), header) or _places(simplified(str(column)), header)
                places = [column - 1] if isinstance(column, int) and 0 < column <= len(header) else by_name
                if places:
                    found = {other: [place for place in found[other] if place not in places] for other in found}
                    found[role] = places
        return {role: places for role, places in found.items() if places}

    def export(self, header: Sequence[str | None]) -> Export:
        """Return the platform's export that has this header, or one that changes nothing."""
        known = (each for each in self.exports if len(_places(each.marks, header)) == len(each.marks.split()))
        return next(known, Export("any other table", "", {}))

    def role(self, name: str) -> str | None:
        """Return the role that goes by a name, which may be any of its columns' usual names."""
        aliases = ((role, map(simplified, [role, *names.split()])) for role, names in self.names.items())
        return next((role for role, names in aliases if simplified(name) in names), None)

    def missing(self, found: Mapping[str, list[int]]) -> list[str]:
        return [need for need in self.needs if not set(need.split()) & set(found)]


def refuse_unknown_roles(chosen: Mapping[str, str | int], layouts: Sequence[Layout], advice: str = "") -> None:
    """Refuse a key of the setting `columns` that would do nothing."""
    for key in (key for key in chosen if not any(layout.role(key) for layout in layouts)):
        raise InputError(f'`columns`: nothing is read as {key!r}. Take that key out (--columns.{key} "").{advice}')


_TIME = (
    "timestamp event_time derived_tstamp collector_tstamp event_timestamp datetime date_time time ts "
    "created_at occurred_at order_time order_date_time purchased_at published_at time_utc timestamp_utc"
)
_ITEM = "item item_id product_id sku ti_sku lineitem_sku item_sku product_sku stock_code"
_ITEM_NAME = "item_name product product_name lineitem_name ti_name product_title"
_CATEGORY = "category item_category product_category category_name category_code category_id ti_category product_type"
_ORDER_LINES = {
    "user": "user_id user customer_id customer member_id",
    "device": "visitor_id visitor anonymous_id client_id device_id cookie_id user_pseudo_id domain_userid",
    "time": _TIME,
    "date": "date event_date order_date day purchase_date invoice_date date_created",
    "item": _ITEM,
    "item_name": _ITEM_NAME,
    "variant": "variant variant_id item_variant product_variation size colour color",
    "category": _CATEGORY,
    "order_id": "order_id transaction_id order order_number order_no tr_orderid ti_orderid invoice_no invoice "
    "invoice_number increment_id",
    "revenue": "revenue item_revenue line_total row_total line_amount order_line_total net_sales amount total "
    "total_price",
    "price": "price unit_price ti_price lineitem_price item_price item_cost",
    "quantity": "quantity qty ti_quantity lineitem_quantity qty_ordered",
    "discount": "line_discount item_discount discount_amount discount",
    "tax": "tax taxes tax_amount total_tax order_tax_amount order_total_tax_amount",
    "shipping": "shipping shipping_amount order_shipping_amount shipping_and_handling",
    "order_total": "order_total grand_total total_amount order_amount order_value order_total_amount amount_total "
    "tr_total",
    "refunded_amount": "refunded_amount refund_amount refund_total total_refunded amount_refunded order_refund_amount "
    "refund refunded",
    "currency": "currency currency_code order_currency order_currency_code tr_currency ti_currency "
    "presentment_currency",
    "converted_amount": "converted_amount tr_total_base ti_price_base base_grand_total",
    "base_currency": "base_currency base_currency_code",
    "order_status": "order_status financial_status payment_status order_state payment_state status",
    "cancelled_at": "cancelled_at canceled_at date_cancelled cancelled canceled",
    "is_test": "is_test test_order",
    "payment_method": "payment_method payment_method_title payment gateway",
}
EVENTS = Layout(
    "an event table",
    _ORDER_LINES
    | {
        "event": "event event_type event_name behavior_type behaviour_type behavior behaviour action type",
        "url": "url page_url page_location page_path page uri path",
        "title": "page_title",
        "brand": "brand item_brand",
        "query": "query search_term search_query search keyword",
        "agent": "user_agent useragent",
        "referrer": "referrer referer page_referrer http_referer referrer_url",
        "channel": "channel_group default_channel_group marketing_channel channel",
        "source": "utm_source mkt_source session_source traffic_source source",
        "medium": "utm_medium mkt_medium session_medium traffic_medium medium",
        "campaign": "utm_campaign mkt_campaign session_campaign campaign_name campaign",
        "event_id": "event_id",
        "platform": "platform",
    },
    ["user device", "time date", "event url"],
)
ORDERS = Layout(
    "an orders file",
    _ORDER_LINES
    | {
        "order_status": f"{_ORDER_LINES['order_status']} state type transaction_type document_type",
        "is_test": "is_test test_order test",
        "other_id": "order_number order_no increment_id",
        "credited_order": "original_order_id original_order original_invoice parent_order_id credited_order",
    },
    ["order_id user device", "order_id time date", "item item_name category revenue price order_total products"],
    ORDER_EXPORTS,
)
CATALOGUE = Layout(
    "a catalogue",
    {
        "item": f"{_ITEM} {_ITEM_NAME} id product_number variant_sku name title",
        "name": f"{_ITEM_NAME} name title",
        "url": "url_pattern pattern url path link",
        "category": _CATEGORY,
        "category_id": "category_id category_code category",
        "category_name": "category_name category_title category",
        "categories": "categories",
        "available": "available availability in_stock is_in_stock stock_status",
        "listed": "status active published",
        "online": "product_online",
        "stock": "stock stock_quantity available_stock inventory variant_inventory_qty",
        "backorders": "backorders_allowed variant_inventory_policy",
        "stock_tracker": "variant_inventory_tracker",
    },
    ["category categories available stock", "item url category_id"],
    CATALOGUE_EXPORTS,
)
VISITORS = Layout(
    "a list of visitors", {"visitor": f"visitor {_ORDER_LINES['user']} {_ORDER_LINES['device']}"}, ["visitor"]
)
CONTACTS = Layout(
    "a table of contacts",
    {
        "user": f"{_ORDER_LINES['user']} visitor {_ORDER_LINES['device']}",
        "email": "email email_address mail customer_email billing_email",
        "phone": "phone phone_number mobile mobile_phone telephone tel billing_phone default_address_phone",
        "first_name": "first_name given_name forename fn billing_first_name",
        "last_name": "last_name surname family_name ln billing_last_name",
        "country": "country_code default_address_country_code country billing_country",
        "zip": "zip zip_code postcode postal_code default_address_zip billing_postcode",
    },
    ["user"],
)
DOCUMENTS = Layout(
    "a table of documents",
    {
        "id": "id document_id doc_id document review_id ticket_id",
        "text": "text body content review review_text comment message description query",
        "time": _TIME,
        "date": "date day",
    },
    ["id", "text"],
)

_SNOWPLOW = {
    1: "platform", 3: "collector_tstamp", 5: "event", 6: "event_id", 12: "user_id", 15: "domain_userid",
    29: "page_url", 30: "page_title", 31: "page_referrer", 47: "mkt_medium", 48: "mkt_source", 51: "mkt_campaign",
    59: "tr_orderid", 61: "tr_total", 67: "ti_orderid", 68: "ti_sku",
    69: "ti_name", 70: "ti_category", 71: "ti_price", 72: "ti_quantity", 77: "useragent",
    107: "tr_currency", 108: "tr_total_base", 111: "ti_currency", 112: "ti_price_base", 113: "base_currency",
    124: "derived_tstamp",
}  # fmt: skip


def implied_header(row: Sequence[str | None]) -> list[str] | None:
    """The header that a well-known export leaves out: Snowplow's enriched events, or Taobao's UserBehavior."""
    if len(row) == 131:
        return [_SNOWPLOW.get(place, "") for place in range(131)]
    if len(row) == 5 and row[3] in ("pv", "cart", "fav", "buy"):
        return ["user_id", "item", "category", "event", "timestamp"]
    return None
