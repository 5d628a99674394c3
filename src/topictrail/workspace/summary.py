"""A release's summary.json. docs/tables.md describes it for users."""

import math
from collections.abc import Iterable
from datetime import date, datetime
from typing import ClassVar, Literal

from topictrail.settings import SettingChange
from topictrail.workspace.records import FORMAT, Record, omitted
from topictrail.workspace.store import Ledger

Topic = Literal["intent", "theme"]
Outcome = Literal["purchase", "category", "items"]
A_VISIT_EARLIER = "top-1 accuracy, a visit earlier"
RECALL, RECALL_EARLY = "recall at 10", "recall at 10, after 3 views"
CART_RULE = "carted or began checkout most recently"
LAPSED_DAYS = 30
RANK_SUFFIXES = ("", "_2", "_3")
"""Of the columns of `scores` that hold a visitor's likeliest categories."""


class Choice(Record):
    """The number of topics that `auto` chose, and the evidence at each number that it tried."""

    chosen: int
    perplexity: dict[int, float] | None = omitted()
    agreement: dict[int, float] | None = omitted()
    fit: dict[int, float] | None = omitted()
    overlap: dict[int, float] | None = omitted()


class TopicChange(Record):
    """How intents or themes differ from those of the release before."""

    born: list[int] = []
    retired: list[int] = []
    refit: bool = False
    agreement: float | None = None
    """The mean cosine of the earlier topics with their successors. None if the model stands."""
    added: int | None = None
    """The sessions or documents that the themes took in."""


class NewSubject(Record):
    """A theme that was born of new documents."""

    theme: int
    documents: int
    arrivals: int
    """All the documents that this release's run added."""
    arrived: int
    """Those of them that have this theme."""


class Since(Record):
    """What has changed since the release before."""

    release: int
    rows: int
    visitors: int | None = omitted()
    sessions: int | None = omitted()
    orders: int | None = omitted()
    documents: int | None = omitted()
    settings: list[SettingChange] = []
    intents: TopicChange | None = omitted()
    themes: TopicChange = TopicChange()


class Gain(Record):
    """How far topictrail's own model is ahead of the best simple method, with a 95% interval."""

    rival: str
    value: float
    low: float
    high: float


class Buyers(Record):
    expected: float
    actual: float


class OutcomeTest(Record):
    """The best method for one outcome, and the size of its test, or why there was none."""

    winner: str
    untested: str | None = omitted()
    orders: int | None = omitted()
    moments: int | None = omitted()
    purchases: int | None = omitted()
    base_rate: float | None = omitted()
    earlier_orders: int | None = omitted()
    """The orders that were also predicted from an earlier visit."""
    gains: dict[str, Gain] = {}
    """By measure."""
    buyers: dict[Literal["recent", "lapsed"], Buyers] = {}
    """Among visitors as nightly runs would have found them, by whether they had been away for over `LAPSED_DAYS`."""


class Backtest(Record):
    as_of: datetime
    orders: int
    purchase: OutcomeTest
    category: OutcomeTest
    items: OutcomeTest | None = omitted()
    cut_off: datetime | None = omitted()
    sampled_visitors: int | None = omitted()


class TrainingSample(Record):
    visitors: int
    moments: int


class Prediction(Record):
    served: dict[Outcome, str]
    sample: TrainingSample
    trained_as_of: datetime
    horizon_days: float
    backtest: Backtest


class Sales(Record):
    orders: int = 0
    revenue: float = 0

    @classmethod
    def of(cls, amounts: Iterable[float | None]) -> Sales:
        known = [amount or 0 for amount in amounts]
        return cls(orders=len(known), revenue=round(math.fsum(known), 2))


class OrderLedger(Record):
    """What became of every order: those `reported` are those `kept` and `dropped`, and so is their revenue.

    The revenue that was taken off the `partly_refunded` makes up the rest.
    """

    reported: Sales
    kept: Sales
    dropped: dict[str, Sales]
    partly_refunded: Sales
    credits_for_no_order: Sales
    """These are in none of the other figures."""

    def reduced_to(self, kept: Sales, reason: str) -> OrderLedger:
        """Return the ledger after some kept orders have been dropped for a reason."""
        before = self.dropped.get(reason, Sales())
        orders = before.orders + self.kept.orders - kept.orders
        gone = Sales(orders=orders, revenue=round(before.revenue + self.kept.revenue - kept.revenue, 2))
        return self.replace(kept=kept, dropped=self.dropped | {reason: gone}) if orders else self


class Calendar(Record):
    """The days that a shop's sessions cover, up to `as_of`."""

    first_day: date
    days: int
    """Those that have data."""
    missing_days: list[date]
    days_without: dict[str, int]
    """For a stage that is common on other days, the days on which no session ended there."""


class Summary(Record):
    """What both kinds of release say. `release`, `published`, `since` and `seconds` are filled in on publishing."""

    counted: ClassVar[tuple[str, ...]]
    """The fields that say how much data there is."""
    topics: ClassVar[tuple[Topic, ...]]

    format: int = FORMAT
    release: int = 0
    published: datetime | None = None
    last_input: datetime | None = omitted()
    """When a run last found new rows."""
    rows: Ledger
    themes: int
    choices: dict[str, Choice | None]
    refits: dict[str, str] = {}
    """Why each of the `intents`, `themes` and `predictor` was fitted again for this release, if it was."""
    since: Since | None = omitted()
    repeats: int | None = omitted()
    """The release whose results this one publishes again, after a name was given or someone was erased."""
    notes: list[str] = []
    seconds: dict[str, float] = {}

    @property
    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self.counted}


class ShopSummary(Summary):
    counted = ("visitors", "sessions", "orders")
    topics = ("intent", "theme")

    kind: Literal["shop"] = "shop"
    as_of: datetime
    files: int
    visitors: int
    sessions: int
    orders: int
    sequences: int
    intents: int
    prediction: Prediction
    currency: str | None = None
    calendar: Calendar | None = omitted()
    order_ledger: OrderLedger | None = omitted()
    order_rows: Ledger | None = omitted()
    unmatched_orders: int | None = omitted()


class DocumentsSummary(Summary):
    counted = ("documents",)
    topics = ("theme",)

    kind: Literal["documents"] = "documents"
    documents: int
    languages: list[str]
    new_subjects: list[NewSubject] = []
    loose_themes: dict[int, float] = {}
    """The share of a theme's documents that have any of its three leading terms, where that is under half."""
    correction: str | None = omitted()
    """The merge or split that this release was published for."""
