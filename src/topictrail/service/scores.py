"""A release's answers about visitors."""

import asyncio
import math
import re
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

import polars as pl
from fastapi import HTTPException

from topictrail import limits
from topictrail.errors import InputError
from topictrail.events.identity import STAND_INS, as_exported, hash_of_id, spellings
from topictrail.live import posted
from topictrail.live.scorer import Result, Scorer
from topictrail.live.store import LiveStore, Poster
from topictrail.prediction.examples import DAY
from topictrail.prediction.reasons import reason_text
from topictrail.readers.times import microseconds, parse_few_times
from topictrail.service.schema import Event, LiveEvent, LiveScore, NewEvents, Score, Visit, VisitorScore
from topictrail.settings import ShopSettings
from topictrail.shop.erasure import DEVICE
from topictrail.workspace.folder import ForgottenIds
from topictrail.workspace.release import Release
from topictrail.workspace.summary import RANK_SUFFIXES

_EPOCH = datetime.fromtimestamp(0, UTC)
_fields = attrgetter(*posted.FIELDS)


class ScoreAnswers:
    def __init__(self, release: Release, settings: ShopSettings, store: LiveStore, forgotten: ForgottenIds) -> None:
        self._release, self._settings, self._store, self._forgotten = release, settings, store, forgotten
        self._scorer, self._covered = Scorer(release, settings), microseconds(release.shop.as_of)
        self._clock_ahead = max(self._covered - microseconds(release.shop.published or release.shop.as_of), 0)
        """How far the logs' clock is ahead of this one, as it is if they are read in the wrong time zone."""
        self._intent_names = dict(release.table("intents").select("intent", "name").rows())

    async def warm_up(self, before: ScoreAnswers | None = None) -> None:
        """Load the kernels, and the pages that were posted `before`, so that no request has to."""
        await self.of_visit(Visit(events=[Event(timestamp=self._release.shop.as_of.isoformat())]), 1)
        if before:
            await self._scorer.posted.learn_from(before._scorer.posted)

    async def of_visit(self, visit: Visit, items: int) -> Score:
        """Score events that stand alone."""
        users, devices = ({getattr(each, name) for each in visit.events} - {None} for name in ("user_id", "device_id"))
        if len(users or devices) > 1:
            name = "user_id" if users else "device_id"
            raise InputError(f"These events have more than one {name}. Post one visitor's.")
        times = self._times([event.timestamp for event in visit.events])
        events, _ = await self._scorer.posted.events(list(map(_fields, visit.events)), times)
        (as_of,) = self._times([visit.as_of]) if visit.as_of else [0]
        if as_of is None:
            raise InputError("as_of is not a time.")
        if not (events := [event for event in events if not as_of or event.time <= as_of]):
            raise InputError("No event is left: each is later than as_of, matches ignore_url, or has an unknown name.")
        return Score(**self._described(await self._scorer.score(None, events, as_of, items)))

    async def after(self, visitor: str, new: NewEvents, items: int) -> LiveScore:
        """Keep a visitor's newest events, and score their whole history."""
        if not self._scorer.histories:
            raise HTTPException(409, "An earlier topictrail made this release. Run `topictrail run` once.")
        user = _user_of(visitor := visitor.strip(), new.events)
        (visitor, poster, is_known), (events, skipped) = self._identify(visitor), await self._uncovered(new.events)
        poster = poster._replace(user=self._forgotten.marks([user])[0] if user else None)
        if not self._store.add(poster, events):
            is_known, skipped = False, Counter(forgotten=len(new.events))
        answer = await self._whole_history(poster, is_known, items) or {
            "items": [item._asdict() for item in self._scorer.best_sellers(items)],
            "release": self._release.number,
        }
        return LiveScore(visitor=visitor, skipped=+skipped, **answer)

    async def of_visitor(self, visitor: str, items: int) -> VisitorScore | None:
        if not self._scorer.histories:
            return await asyncio.to_thread(self._from_the_table, visitor)
        visitor, poster, is_known = self._identify(visitor.strip())
        answer = await self._whole_history(poster, is_known, items)
        return VisitorScore(visitor=visitor, **answer) if answer else None

    def _identify(self, given: str) -> tuple[str, Poster, bool]:
        """Return an id as the tables spell it, whose events it stands for, and whether the release has any."""
        histories = self._scorer.histories
        assert histories
        known = next((each for each in spellings([given]) if histories.knows(hash_of_id(each))), None)
        own = hash_of_id(visitor := known or as_exported(given))
        marks = self._forgotten.marks([visitor] if known else [visitor, DEVICE + visitor])
        user = None if known else histories.last_user(own)
        if user and histories.knows(user):
            return visitor, Poster([user, own], marks), True
        return visitor, Poster([own], marks), bool(known)

    async def _uncovered(self, given: list[LiveEvent]) -> tuple[list[posted.Event], Counter[str]]:
        """Return the events that are later than the release, and the number of the others by reason."""
        now = max(time.time_ns() // 1000 + self._clock_ahead, self._covered + 1)
        stamps = iter(self._times([event.timestamp for event in given if event.timestamp]))
        times = [next(stamps) if event.timestamp else now + place for place, event in enumerate(given)]
        events, skipped = await self._scorer.posted.events(list(map(_fields, given)), times)
        if any(event.time > now + DAY for event in events):
            raise InputError("An event is dated over a day ahead. Check its timestamp, or leave that out.")
        uncovered = [event for event in events if event.time > self._covered]
        return uncovered, skipped + Counter({"no later than the release": len(events) - len(uncovered)})

    def _times(self, texts: list[str]) -> list[int | None]:
        return parse_few_times(texts, self._settings.timezone, self._settings.date_order != "month-first")

    async def _whole_history(self, poster: Poster, is_known: bool, items: int) -> dict[str, Any] | None:
        if not (events := self._store.of(poster, self._covered)) and not is_known:
            return None
        return self._described(await self._scorer.score(poster.hashes[0], events, self._covered, items))

    def _described(self, result: Result) -> dict[str, Any]:
        scores, names = result.scores, result.categories
        ranked = zip(scores.categories[0].tolist(), scores.category_probabilities[0].tolist(), strict=True)
        reasons = zip(*(column[0].tolist() for column in scores.reasons), strict=True)
        revenue, intent = scores.expected_revenue.item(), scores.intent.item()
        row = {
            "as_of": _EPOCH + timedelta(microseconds=scores.as_of.item()),
            "purchase_probability": scores.purchase_probability.item(),
            "expected_revenue": None if math.isnan(revenue) else revenue,
            "intent": None if intent < 0 else intent,
            "items": [item._asdict() for item in result.items],
        }
        categories = [(names[place], chance) for place, chance in ranked if place >= 0]
        return self._completed(row, categories, [reason_text(text, n, name, names) for text, n, name in reasons])

    def _from_the_table(self, visitor: str) -> VisitorScore | None:
        rows = self._release.scan("scores").filter(pl.col("visitor").is_in(spellings([visitor]))).head(1).collect()
        for row in rows.to_dicts():
            ranked = [(row[f"category{rank}"], row[f"category_probability{rank}"]) for rank in RANK_SUFFIXES]
            reasons = [row["reason"], row["reason_2"]]
            return VisitorScore(**self._completed(row, [each for each in ranked if each[0]], reasons))
        return None

    def _completed(
        self, row: dict[str, Any], categories: list[tuple[str, float]], reasons: list[str | None]
    ) -> dict[str, Any]:
        category, probability = categories[0] if categories else (None, None)
        return row | {
            "category": category,
            "category_probability": probability,
            "categories": [{"category": name, "probability": chance} for name, chance in categories],
            "intent_name": self._intent_names.get(row["intent"]),
            "reasons": list(filter(None, reasons)),
            "release": self._release.number,
        }


def _user_of(visitor: str, events: list[LiveEvent]) -> str | None:
    """Check that some events are a visitor's, and return the user who is logged in, if they name one."""
    if len(visitor) > limits.FIELD_BYTES:
        raise InputError(f"An id may have up to {limits.FIELD_BYTES:,} characters.")
    if re.match(STAND_INS, visitor):
        raise InputError("That is what a program writes where it has no id, and many visitors would share it.")
    for event in events:
        ids = {as_exported(id.strip()) for id in (event.user_id, event.device_id) if id and not re.match(STAND_INS, id)}
        if ids and as_exported(visitor) not in ids:
            raise InputError("The id in the path is neither an event's user_id nor its device_id. Post one visitor's.")
    users = {id.strip() for event in events if (id := event.user_id) and not re.match(STAND_INS, id)}
    if len(users) > 1:
        raise InputError("These events have more than one user_id. Post one visitor's.")
    return users.pop() if users else None
