"""The bodies of requests and answers."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from topictrail import limits

Text = Annotated[str | None, Field(max_length=limits.FIELD_BYTES)]
Time = Annotated[str, Field(max_length=100, examples=["2026-03-01T10:00:00Z"])]


class Event(BaseModel):
    """A row of an event table, which is read as a file's would be."""

    model_config = ConfigDict(coerce_numbers_to_str=True, extra="forbid")

    timestamp: Time
    event: Text = "view"
    url: Annotated[str | None, Field(max_length=limits.URL_BYTES)] = None
    referrer: Annotated[str | None, Field(max_length=limits.URL_BYTES)] = None
    channel: Text = None
    source: Text = None
    medium: Text = None
    campaign: Text = None
    item: Text = None
    category: Text = None
    brand: Text = None
    query: Text = None
    user_id: Text = None
    device_id: Text = None
    order_id: Text = None
    revenue: Text = None
    price: Text = None
    quantity: Text = None


class Visit(BaseModel):
    """One visitor's events, in any order. They are scored as of the last, or as of `as_of`."""

    model_config = ConfigDict(coerce_numbers_to_str=True, extra="forbid")

    events: Annotated[list[Event], Field(min_length=1, max_length=limits.EVENTS_IN_A_REQUEST)]
    as_of: Time | None = None


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str


class LikelyCategory(BaseModel):
    category: str
    probability: float


class Score(BaseModel):
    as_of: datetime
    purchase_probability: float
    expected_revenue: float | None = None
    category: str | None
    category_probability: float | None
    categories: list[LikelyCategory]
    intent: int | None
    intent_name: str | None
    reasons: list[str]
    release: int


class VisitorScore(Score):
    visitor: str


class NearTheme(BaseModel):
    theme: int
    name: str
    weight: float


class NearestThemes(BaseModel):
    theme: int | None
    themes: list[NearTheme]
    release: int


class Health(BaseModel):
    status: Literal["ok"]
    release: int
