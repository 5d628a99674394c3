"""One visitor's features, from a list of events in order of time."""

import math
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

NEVER = 400 * 24


class Event(NamedTuple):
    hours: float
    kind: str
    page: int
    activities: list[int]


def sessions_of(events, gap):
    sessions = [[events[0]]]
    for before, event in pairwise(events):
        if event.hours - before.hours > gap:
            sessions.append([])
        sessions[-1].append(event)
    return sessions


def of_kind(events, kind):
    return [event for event in events if event.kind == kind]


def since_purchase(events):
    return events[max((place + 1 for place, event in enumerate(events) if event.kind == "purchase"), default=0) :]


def rfm(events, now, gap):
    sessions = sessions_of(events, gap)
    last = sessions[-1]

    def hours_since(kind):
        return min([NEVER, *(now - event.hours for event in of_kind(events, kind))])

    return {
        "hours_idle": now - events[-1].hours,
        "hours_known": now - events[0].hours,
        "sessions": len(sessions),
        "events": len(events),
        "events_in_last_session": len(last),
        "minutes_in_last_session": 60 * (last[-1].hours - last[0].hours),
        "sessions_in_last_week": sum(now - session[-1].hours < 168 for session in sessions),
        "recent_events": sum(24 / (24 + now - event.hours) for event in events),
        "hours_before_last_session": last[0].hours - sessions[-2][-1].hours if len(sessions) > 1 else NEVER,
        "carts": len(of_kind(events, "cart")),
        "carts_in_last_session": len(of_kind(last, "cart")),
        "carts_since_purchase": len(of_kind(since_purchase(events), "cart")),
        "hours_since_cart": hours_since("cart"),
        "sessions_with_purchase": sum(bool(of_kind(session, "purchase")) for session in sessions),
        "hours_since_purchase": hours_since("purchase"),
        "events_since_purchase": len(since_purchase(events)),
        "searches": len(of_kind(events, "search")),
    }


def checkouts(events, now, gap):
    since = since_purchase(events)
    places = [place for place, event in enumerate(since) if event.kind == "checkout"]
    return {
        "checkouts_since_purchase": len(places),
        "checkouts_in_last_session": len(of_kind(since_purchase(sessions_of(events, gap)[-1]), "checkout")),
        "hours_since_checkout": min([NEVER, *(now - since[place].hours for place in places)]),
        "hours_since_cart_or_checkout": min([NEVER, *(now - e.hours for e in since if e.kind in ("cart", "checkout"))]),
        "events_since_checkout": len(since) - 1 - places[-1] if places else 400,
    }


def attention_and_presence(events, gap):
    attention, presence, fade = Counter(), {}, 1
    for place, event in reversed(list(enumerate(events))):
        if event.kind != "purchase":
            fade *= 0.7 if events[place + 1 :] and events[place + 1].hours - event.hours > gap else 0.97
            discount = 0.15 if of_kind(events[place:], "purchase") else 1
            for activity in event.activities:
                attention[activity] += discount * fade * (3 if event.kind == "cart" else 1)
                presence.setdefault(activity, discount * 72 / (72 + events[-1].hours - event.hours))
    return {activity: weight / math.hypot(*attention.values()) for activity, weight in attention.items()}, presence


def interests(events, gap, category_of):
    """The features of each category that the visitor has met, latest first."""
    session = [number for number, own in enumerate(sessions_of(events, gap)) for _ in own]
    category = [
        [-1, *(category_of[each] for each in event.activities if category_of[each] >= 0)][-1] for event in events
    ]
    met = [at for at in reversed(range(len(events))) if category[at] >= 0]
    views = [at for at in met if events[at].kind != "purchase"]
    fade = {at: 0.93**back for back, at in enumerate(views)}
    carts = [at for at in views if events[at].kind == "cart"]
    categories = list(dict.fromkeys(category[at] for at in met))
    most_viewed = sorted(categories, key=lambda each: -sum(category[at] == each for at in views))

    def minutes(at):
        return 60 * (events[-1].hours - events[at].hours)

    def features(each):
        def rank(order):
            top = list(dict.fromkeys(order))[:3]
            return 3 - top.index(each) if each in top else 0

        own, own_views, own_carts = ([at for at in among if category[at] == each] for among in (met, views, carts))
        last_bought = max(set(own) - set(own_views), default=-1)
        pauses = [events[at + 1].hours - events[at].hours for at in own_views if at + 1 < len(events)]
        return {
            "last_viewed": rank(category[at] for at in views),
            "most_viewed": rank(most_viewed) * bool(own_views),
            "last_carted": rank(category[at] for at in carts),
            "attention": sum(fade[at] for at in own_views),
            "share_of_attention": sum(fade[at] for at in own_views) / (sum(fade.values()) or 1),
            "recent_views": sum(360 / (360 + minutes(at)) for at in own_views),
            "views": len(own_views),
            "cart_attention": sum(fade[at] / (10 if at < last_bought else 1) for at in own_carts),
            "minutes_since_seen": minutes(own[0]),
            "events_since_seen": len(events) - 1 - own[0],
            "sessions_seen_in": len({session[at] for at in own_views}),
            "times_bought": len(own) - len(own_views),
            "views_since_bought": sum(at > last_bought for at in own_views),
            "minutes_spent": sum(min(60 * pause, 5) for pause in pauses if pause <= gap),
            "views_of_last_page": sum(events[at].page == events[own_views[0]].page for at in own_views),
            "views_in_last_session": sum(session[at] == session[-1] for at in own_views),
            "minutes_since_carted": minutes(own_carts[0]) if own_carts else 60 * NEVER,
            "carts_of_last_page": sum(events[at].page == events[own_views[0]].page for at in own_carts),
        }

    return {each: features(each) for each in categories}
