"""One release, held in memory, answering requests."""

from collections import Counter
from typing import Any

import polars as pl
from scipy.sparse import csr_array

from topictrail.documents.tokens import term_rule, words
from topictrail.errors import InputError
from topictrail.events.identity import spellings
from topictrail.events.normaliser import normalise
from topictrail.prediction.predictor import Predictor, score_table
from topictrail.readers.tables.columns import EVENTS
from topictrail.readers.tables.rows import event_rows
from topictrail.readers.tables.table import frame_table
from topictrail.readers.times import parse_times
from topictrail.service.schema import Event, LikelyCategory, NearestThemes, NearTheme, Score, Visit, VisitorScore
from topictrail.settings import ShopSettings
from topictrail.shop.catalogue import Catalogue
from topictrail.shop.pages import Pages
from topictrail.shop.sessions import cut_sessions
from topictrail.shop.sorted_events import SortedEvents
from topictrail.topics.themes import Themes, ThemesRecord
from topictrail.workspace.damage import damage_error
from topictrail.workspace.release import Release
from topictrail.workspace.summary import RANK_SUFFIXES

_ONE_REQUEST = pl.DataFrame({"source": [0], "file": ["request"], "is_log": [False]})


class Answers:
    def __init__(self, release: Release) -> None:
        self.release, settings = release, release.state.settings
        self.themes = ThemeAnswers(release)
        self.scores = ScoreAnswers(release, settings) if isinstance(settings, ShopSettings) else None


class ScoreAnswers:
    def __init__(self, release: Release, settings: ShopSettings) -> None:
        self._release, self._settings = release.number, settings
        if damaged := release.damaged_model("predictor"):
            raise damage_error(damaged)
        self._predictor = Predictor.load(release.model_path("predictor"))
        self._catalogue = Catalogue(release.table("catalogue"))
        self._intent_names = dict(release.table("intents").select("intent", "name").rows())
        self._scores = release.scan("scores").sort("visitor").collect().rechunk()
        # Loads the kernels before the first request does.
        self.of_visit(Visit(events=[Event(timestamp=release.shop.as_of.isoformat())]))

    def of_visit(self, visit: Visit) -> Score:
        """Score posted events. They go through the same functions as the rows of a file."""
        settings = self._settings
        posted = pl.DataFrame([vars(event) for event in visit.events], dict.fromkeys(Event.model_fields, pl.String))
        users, devices = (posted[name].drop_nulls().n_unique() for name in ("user_id", "device_id"))
        if (users or devices) > 1:
            raise InputError(
                f"These events have more than one {'user_id' if users else 'device_id'}. Post one visitor's."
            )
        # No score depends on what an order was worth.
        posted = posted.drop("device_id", "revenue", "price", "quantity").with_columns(user_id=pl.lit("visitor"))
        (rows,) = event_rows(frame_table(posted, "events", EVENTS), settings)
        batch, _ = normalise(rows, settings, key=b"")
        for line, reason in batch.dropped.rows():
            if reason not in ("ignored URL", "other event", "refund"):
                raise InputError(f"Event {line} cannot be used ({reason}). Check its timestamp and event.")
        events, as_of = batch.events.with_columns(batch=0), None
        if visit.as_of:
            (as_of,) = parse_times(pl.Series([visit.as_of]), settings.timezone, settings.date_order != "month-first")
            if as_of is None:
                raise InputError("as_of is not a time.")
            events = events.filter(pl.col("time") <= as_of)
        if events.is_empty():
            raise InputError("No event is left: each is later than as_of, matches ignore_url, or has an unknown name.")
        pages = Pages.of([batch.pages.lazy()], self._catalogue, settings.url_encoding, settings)
        sessions = cut_sessions(SortedEvents.of(events, _ONE_REQUEST, pages, settings.gap_microseconds), pages)
        return self._answer(score_table(sessions.arrays, pages, self._predictor, as_of).row(0, named=True))

    def of_visitor(self, visitor: str) -> VisitorScore | None:
        for spelling in spellings([visitor]):
            place = min(self._scores["visitor"].search_sorted(spelling), len(self._scores) - 1)
            if place >= 0 and (row := self._scores.row(place, named=True))["visitor"] == spelling:
                return VisitorScore(visitor=spelling, **vars(self._answer(row)))
        return None

    def _answer(self, row: dict[str, Any]) -> Score:
        """Turn a row of the `scores` table into an answer."""
        ranked = [(row[f"category{rank}"], row[f"category_probability{rank}"]) for rank in RANK_SUFFIXES]
        return Score(
            **row,
            categories=[LikelyCategory(category=name, probability=chance) for name, chance in ranked if name],
            intent_name=self._intent_names.get(row["intent"]),
            reasons=[reason for reason in (row["reason"], row["reason_2"]) if reason],
            release=self._release,
        )


class ThemeAnswers:
    def __init__(self, release: Release) -> None:
        self._release, self._themes = release.number, Themes.load(release.model("themes", ThemesRecord))
        self._names = dict(release.table("themes").select("theme", "name").rows())
        self._columns = {term: at for at, term in enumerate(self._themes.terms.to_list())} if self._themes else {}
        summary, settings = release.summary, release.state.settings
        self._term = str if summary.kind == "shop" else term_rule(summary.languages, getattr(settings, "stem", False))

    def of_text(self, text: str) -> NearestThemes:
        counts = Counter(self._columns[term] for term in map(self._term, words(text)) if term in self._columns)
        found = []
        if self._themes and counts:
            document = csr_array((list(counts.values()), list(counts), [0, len(counts)]), (1, len(self._columns)))
            weights = zip(self._themes.similarity(document)[0].tolist(), self._themes.ids.tolist(), strict=True)
            nearest = [(weight, theme) for weight, theme in sorted(weights, reverse=True)[:3] if weight > 0]
            found = [NearTheme(theme=theme, name=self._names[theme], weight=weight) for weight, theme in nearest]
        return NearestThemes(theme=found[0].theme if found else None, themes=found, release=self._release)
