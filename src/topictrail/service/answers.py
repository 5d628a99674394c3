"""One release, held in memory, answering single requests without Polars' or DuckDB's fixed costs."""

import re
from collections import Counter
from datetime import UTC, datetime
from functools import lru_cache
from itertools import accumulate, chain
from typing import Annotated, Any, NotRequired
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from pydantic import AfterValidator, ConfigDict, Field, with_config
from scipy.sparse import csr_array
from typing_extensions import TypedDict

from topictrail import limits
from topictrail.documents.tokens import term_rule, words
from topictrail.models.recall import PURCHASE, VIEW, History, Moments
from topictrail.prediction.predictor import REASONS, Predictor
from topictrail.readers import urls
from topictrail.readers.activities import PAGE_FIELDS, page_activities
from topictrail.readers.events import KINDS
from topictrail.settings import DocumentSettings, EventKind, ShopSettings
from topictrail.shop.catalogue import Catalogue
from topictrail.themes import Themes
from topictrail.workspace.release import Release

Text = Annotated[str | None, Field(max_length=limits.FIELD_BYTES)]


def _plausible(time: datetime) -> datetime:
    if not 1970 <= time.year <= 2200:
        raise ValueError("the year must be from 1970 to 2200")
    return time


Time = Annotated[datetime, AfterValidator(_plausible)]
_KINDS = {kind: number for number, kind in enumerate(KINDS.categories)}
_REASONS = list(REASONS)
_RANKS = ("", "_2", "_3")


@with_config(ConfigDict(coerce_numbers_to_str=True))
class Event(TypedDict):
    """A row of an event table. A time without a zone is in the workspace's `timezone`."""

    timestamp: Time
    event: NotRequired[EventKind]
    url: NotRequired[Annotated[str | None, Field(max_length=limits.URL_BYTES)]]
    item: NotRequired[Text]
    category: NotRequired[Text]
    brand: NotRequired[Text]
    query: NotRequired[Text]


class Answers:
    def __init__(self, release: Release) -> None:
        self.release, self.is_shop = release, release.summary["kind"] == "shop"
        self.themes = Themes.load(release.path / "models" / "update_themes")
        self._theme_names = dict(release.table("themes").select("theme", "name").rows())
        self._theme_terms = _numbered(self.themes.terms) if self.themes else {}
        if not self.is_shop:
            self._term = term_rule(release.summary["languages"], DocumentSettings(**release.state["settings"]).stem)
            return
        self._settings = ShopSettings(**release.state["settings"])
        self._zone = ZoneInfo(self._settings.timezone)
        self._predictor = Predictor.load(release.path / "models" / "train_predictor")
        self._terms, self._categories = _numbered(self._predictor.terms), self._predictor.categories.to_list()
        self._intent_names = dict(release.table("intents").select("intent", "name").rows())
        self._catalogue = Catalogue(release.table("catalogue"))
        self._rules = [(_KINDS[kind], re.compile(pattern)) for kind, pattern in urls.url_rules(self._settings)]
        self._scores = release.scan("scores").sort("visitor").collect().rechunk()
        self._page = lru_cache(maxsize=2**16)(self._describe_page)
        self.score([{"timestamp": datetime.now(UTC)}], None)  # Loads the kernels before the first request does.

    def score(self, events: list[Event], as_of: datetime | None) -> dict[str, Any] | None:
        """None if no event is as early as `as_of`."""
        rows = sorted(
            (self._micros(event["timestamp"]), self._page(event.get("event"), *map(event.get, PAGE_FIELDS)))
            for event in events
        )
        now = rows[-1][0] if as_of is None else self._micros(as_of)
        rows = [row for row in rows if row[0] <= now]
        if not rows:
            return None
        times, pages = zip(*rows, strict=True)
        numbers = {page: number for number, page in enumerate(dict.fromkeys(page[1:] for page in pages))}
        kinds, activities = [page[0] for page in pages], [page[2] for page in pages]
        starts = np.array([0, *accumulate(map(len, activities))], np.uint32)
        flat = np.array(list(chain.from_iterable(activities)), np.uint32)
        history = History(
            np.array(times),
            np.array(kinds, np.int8),
            np.array([numbers[page[1:]] for page in pages], np.int32),
            starts,
            flat,
        )
        moment = Moments(*np.array([[0], [len(rows)], [now]]))
        scores = self._predictor.score(history.time, history.kind, moment, self._predictor.outlook(history, moment))
        probability, categories, chances, intent, reasons = (field[0].tolist() for field in scores)
        ranked = [
            (self._categories[place], chance) for place, chance in zip(categories, chances, strict=True) if place >= 0
        ]
        return self._answer(
            datetime.fromtimestamp(now / 1e6, UTC),
            probability,
            ranked,
            intent,
            [_REASONS[r] for r in reasons if r >= 0],
        )

    def known_visitor(self, visitor: str) -> dict[str, Any] | None:
        place = min(self._scores["visitor"].search_sorted(visitor), len(self._scores) - 1)
        if place < 0 or (row := self._scores.row(place, named=True))["visitor"] != visitor:
            return None
        ranked = [
            (row[f"category{rank}"], row[f"category_probability{rank}"]) for rank in _RANKS if row[f"category{rank}"]
        ]
        reasons = [reason for reason in (row["reason"], row["reason_2"]) if reason]
        return {"visitor": visitor} | self._answer(
            row["as_of"], row["purchase_probability"], ranked, row["intent"], reasons
        )

    def themes_of(self, text: str) -> dict[str, Any]:
        terms = words(text) if self.is_shop else map(self._term, words(text))
        counts = Counter(self._theme_terms[term] for term in terms if term in self._theme_terms)
        found = []
        if self.themes and counts:
            columns = sorted(counts)
            document = csr_array(
                ([counts[column] for column in columns], columns, [0, len(columns)]),
                (1, len(self._theme_terms)),
            )
            ranked = sorted(
                zip(self.themes.nearness(document)[0].tolist(), self.themes.ids.tolist(), strict=True),
                reverse=True,
            )
            found = [
                {"theme": theme, "name": self._theme_names[theme], "weight": weight}
                for weight, theme in ranked[:3]
                if weight > 0
            ]
        return {
            "theme": found[0]["theme"] if found else None,
            "themes": found,
            "release": self.release.number,
        }

    def _answer(
        self,
        as_of: datetime,
        probability: float,
        ranked: list[tuple[str, float]],
        intent: int | None,
        reasons: list[str],
    ) -> dict[str, Any]:
        return {
            "as_of": as_of,
            "purchase_probability": probability,
            "category": ranked[0][0] if ranked else None,
            "category_probability": ranked[0][1] if ranked else None,
            "categories": [{"category": category, "probability": chance} for category, chance in ranked],
            "intent": intent if intent in self._intent_names else None,
            "intent_name": self._intent_names.get(intent),
            "reasons": reasons,
            "release": self.release.number,
        }

    def _micros(self, time: datetime) -> int:
        return round((time if time.tzinfo else time.replace(tzinfo=self._zone)).timestamp() * 1e6)

    def _describe_page(
        self, event: EventKind | None, *fields: str | None
    ) -> tuple[int, tuple[str, ...], tuple[int, ...]]:
        """Its kind; its content, which orders events of one instant as the batch does; and its known activities."""
        raw, item, category, brand, query = (field and field.strip() for field in fields)
        kind, url = _KINDS[event or "view"], raw and urls.scrub(raw)
        if kind == VIEW and raw:
            local = re.sub(urls.ORIGIN, "", raw)
            kind = next((marked for marked, rule in self._rules if rule.search(local) or rule.search(raw)), VIEW)
        content: tuple[str | None, ...]
        page: tuple[str | None, ...]
        if kind == PURCHASE:
            content, page = (url, None, None, None, None), (None, None, category, None, None)
        else:
            content, page = (
                (url, item, category, brand, query),
                (url, item, category or self._catalogue.category(url, item), brand, query),
            )
        known = (self._terms.get(activity) for activity in page_activities(page, self._settings.url_encoding))
        return (
            kind,
            tuple(field or "" for field in content),
            tuple(term for term in known if term is not None),
        )


def _numbered(terms: pl.Series) -> dict[str, int]:
    return {term: number for number, term in enumerate(terms.to_list())}
