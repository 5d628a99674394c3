"""The bodies of requests and answers. Their docstrings and examples are what the OpenAPI page shows."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from topictrail import limits

Text = Annotated[str | None, Field(max_length=limits.FIELD_BYTES)]
Url = Annotated[str | None, Field(max_length=limits.URL_BYTES)]
Time = Annotated[str, Field(max_length=100)]


class _Request(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, extra="forbid", use_attribute_docstrings=True)


class _Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


def _example(body: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


class _Event(_Request):
    event: Text = "view"
    """view, search, cart, checkout or purchase, or any name for them that a file may use."""
    url: Url = None
    """The page's path, or its whole URL."""
    page_title: Text = None
    """It ties the page to its item, if nothing else does."""
    referrer: Url = None
    """This and the next four give the session's channel."""
    channel: Text = None
    source: Text = None
    medium: Text = None
    campaign: Text = None
    item: Text = None
    """The id of the item that was viewed, carted or bought. Post one event for each line of an order."""
    item_name: Text = None
    category: Text = None
    brand: Text = None
    query: Text = None
    """What was searched for."""
    user_id: Text = None
    """This and the rest are accepted, so that a table's rows can be posted as they are. No score depends on them."""
    device_id: Text = None
    order_id: Text = None
    revenue: Text = None
    price: Text = None
    quantity: Text = None


class Event(_Event):
    """A row of an event table, which is read as a file's would be."""

    timestamp: Time
    """In ISO 8601, or any other way that a file may write it. With no zone, it is in the workspace's."""


class LiveEvent(_Event):
    """What a visitor has just done. It is read as a row of an event table would be."""

    timestamp: Time | None = None
    """By default, now."""


class Visit(_Request):
    """One visitor's events, in any order."""

    model_config = _example({"events": [{"timestamp": "2026-03-01T10:00:00Z", "url": "/c/tents"}]})

    events: Annotated[list[Event], Field(min_length=1, max_length=limits.EVENTS_IN_A_REQUEST)]
    as_of: Time | None = None
    """Score as of this time, ignoring later events. By default, as of the last."""


class NewEvents(_Request):
    """Events that have not been posted before."""

    model_config = _example({"events": [{"url": "/c/tents"}]})

    events: Annotated[list[LiveEvent], Field(min_length=1, max_length=limits.LIVE_EVENTS_OF_A_VISITOR)]


class Document(_Request):
    model_config = _example({"text": "A light tent for two"}) | ConfigDict(coerce_numbers_to_str=False)

    text: str


class LikelyCategory(_Answer):
    category: str
    probability: float
    """That their next order holds it, if they order."""


class Item(_Answer):
    item: str
    """The product's id, or its page's path if the data names no items."""
    name: str | None
    score: float
    """From 0 to 1, and higher is likelier to be bought. It orders one visitor's items, and is no probability."""


class Score(_Answer):
    as_of: datetime | None = None
    """When the scores hold. It is null, as they are, for a visitor with no event that counts."""
    purchase_probability: float | None = None
    """Of an order within the workspace's `horizon_days` (by default 7) after `as_of`."""
    expected_revenue: float | None = None
    """That probability times the likely value of the order. Null if orders have no amounts."""
    category: str | None = None
    """The first of `categories`."""
    category_probability: float | None = None
    categories: list[LikelyCategory] = []
    """The three likeliest."""
    intent: int | None = None
    """What they are after, as an id in the `intents` table. Null until they have seen something that tells."""
    intent_name: str | None = None
    reasons: list[str] = []
    """Up to two facts about them that raise their purchase probability."""
    items: list[Item] = []
    """What to show them, best first, without what they bought in the last 30 days or what is unavailable."""
    release: int
    """The release whose models gave this answer."""


class VisitorScore(Score):
    visitor: str


class LiveScore(VisitorScore):
    skipped: dict[str, int]
    """How many of the posted events were not kept, by reason."""


class NearTheme(_Answer):
    theme: int
    name: str
    weight: float
    """The text's cosine with the theme."""


class NearestThemes(_Answer):
    theme: int | None
    """The nearest. Null if the text fits no theme."""
    themes: list[NearTheme]
    """Up to three that it fits, nearest first."""
    release: int


class Health(_Answer):
    status: Literal["ok"]
    release: int


class Problem(_Answer):
    detail: str | list[dict[str, Any]]
    """A sentence, or for a body of the wrong shape each field's place (`loc`) and fault (`msg`)."""
