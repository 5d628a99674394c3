"""What each kind of table calls its columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


def simplified(name: str) -> str:
    """`User ID`, `user_id`, `userId` and `Revenue (EUR)` without what people vary."""
    return re.sub(r"\(.*\)|[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Layout:
    """The roles that columns can play. Each takes its value from the first of its names that has one."""

    description: str
    names: Mapping[str, str]
    needs: Sequence[str]
    """Each entry lists roles, of which a table must have one."""

    def find(self, header: Sequence[str | None], chosen: Mapping[str, str | int]) -> dict[str, list[int]]:
        """The positions of each role's columns, with the user's choices in place of the usual names."""
        simple = [simplified(name or "") for name in header]
        found = {
            role: [simple.index(name) for name in map(simplified, names.split()) if name in simple]
            for role, names in self.names.items()
        }
        for key, column in chosen.items():
            if role := self.role(key):
                by_name = [place for place, name in enumerate(simple) if name == simplified(str(column))][:1]
                places = [column - 1] if isinstance(column, int) and 0 < column <= len(header) else by_name
                if places:
                    found = {other: [place for place in found[other] if place not in places] for other in found}
                    found[role] = places
        return {role: places for role, places in found.items() if places}

    def role(self, name: str) -> str | None:
        """A role goes by any of its columns' usual names."""
        aliases = ((role, map(simplified, [role, *names.split()])) for role, names in self.names.items())
        return next((role for role, names in aliases if simplified(name) in names), None)

    def missing(self, found: Mapping[str, list[int]]) -> list[str]:
        return [need for need in self.needs if not set(need.split()) & set(found)]


_TIME = (
    "timestamp event_time derived_tstamp collector_tstamp event_timestamp datetime date_time time ts "
    "created_at occurred_at order_time purchased_at published_at time_utc timestamp_utc"
)
_ITEM = "item item_id product_id sku ti_sku product item_name product_name lineitem_sku lineitem_name"
_CATEGORY = "category item_category product_category category_name category_code category_id ti_category product_type"
_ORDER_LINES = {
    "user": "user_id user customer_id customer member_id",
    "device": "visitor_id visitor anonymous_id client_id device_id cookie_id user_pseudo_id domain_userid",
    "time": _TIME,
    "date": "date event_date order_date day",
    "item": _ITEM,
    "category": _CATEGORY,
    "order_id": "order_id transaction_id order order_number order_no tr_orderid ti_orderid invoice_no",
    "revenue": "revenue item_revenue line_total amount total",
    "price": "price unit_price ti_price lineitem_price",
    "quantity": "quantity qty ti_quantity lineitem_quantity",
}
EVENTS = Layout(
    "an event table",
    _ORDER_LINES
    | {
        "event": "event event_type event_name behavior_type behaviour_type behavior behaviour action type",
        "url": "url page_url page_location page_path page uri path",
        "brand": "brand item_brand",
        "query": "query search_term search_query search keyword",
        "agent": "user_agent useragent",
        "event_id": "event_id",
    },
    ["user device", "time date", "event url"],
)
ORDERS = Layout(
    "an orders file", _ORDER_LINES, ["order_id user device", "order_id time date", "item category revenue price"]
)
CATALOGUE = Layout(
    "a catalogue",
    {"item": f"{_ITEM} id", "url": "url_pattern pattern url path link", "category": _CATEGORY},
    ["category", "item url"],
)
VISITORS = Layout(
    "a list of visitors", {"visitor": f"visitor {_ORDER_LINES['user']} {_ORDER_LINES['device']}"}, ["visitor"]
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

_SNOWPLOW = {3: "collector_tstamp", 5: "event", 6: "event_id", 12: "user_id", 15: "domain_userid", 29: "page_url"}
_SNOWPLOW |= {59: "tr_orderid", 67: "ti_orderid", 68: "ti_sku", 70: "ti_category", 71: "ti_price", 72: "ti_quantity"}
_SNOWPLOW |= {77: "useragent", 124: "derived_tstamp"}


def implied_header(row: Sequence[str | None]) -> list[str] | None:
    """The header that a well-known export leaves out: Snowplow's enriched events, or Taobao's UserBehavior."""
    if len(row) == 131:
        return [_SNOWPLOW.get(place, "") for place in range(131)]
    if len(row) == 5 and row[3] in ("pv", "cart", "fav", "buy"):
        return ["user_id", "item", "category", "event", "timestamp"]
    return None
