"""The marketing channel that an event names, in GA4's default groups: support.google.com/analytics/answer/9756891."""

import re
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_plus

import polars as pl

from topictrail.events.schema import CHANNELS
from topictrail.readers.distinct import map_distinct, on_distinct

CAMPAIGN_FIELDS = ("channel", "source", "medium", "campaign", "click_id")
"""What an export may say of where a visit came from. `click_id` is the name of one, such as gclid."""
SOURCE_FIELDS = (*CAMPAIGN_FIELDS, "referrer", "first_source", "first_medium")
"""The last two are GA4's first touch, which is given only for the visit that it describes."""

_ENDING = r"(?:\.[a-z]{2,7}(?:\.[a-z]{2})?)?"
_SITES = {
    "Email": r"e?-?mail|newsletter|gmail|(?:web)?mail\..+|outlook(?:\..+)?|com\.google\.android\.gm",
    "Shopping": rf"(?:google|bing)[ _]shopping|shopping\..+|igshopping|shop\.app|(?:amazon|ebay|etsy|idealo){_ENDING}",
    "Search": r"(?:(?:[a-z]{1,2}\.)?search\.|cn\.)?"
    rf"(?:google|bing|yahoo|duckduckgo|baidu|yandex|ecosia|naver|qwant|brave|startpage|seznam|sogou|aol){_ENDING}"
    r"|com\.google\.android\.googlequicksearchbox|adwords|google[ _-]?ads",
    "Social": r"(?:[a-z]{1,3}\.)?(?:facebook|instagram|pinterest|linkedin|twitter|tiktok|reddit|snapchat|threads"
    rf"|whatsapp|tumblr|quora|weibo|vk|bsky){_ENDING}|fb|ig|meta|t\.co|x\.com|lnkd\.in|pin\.it",
    "Video": rf"(?:youtube|vimeo|twitch|dailymotion){_ENDING}|youtu\.be",
}
"""The commonest of GA4's source categories. Webmail is e-mail here, where GA4 has it as a referral."""
_CLICK_IDS = {
    "gclid": "Paid Search", "gbraid": "Paid Search", "wbraid": "Paid Search", "gad_source": "Paid Search",
    "msclkid": "Paid Search", "yclid": "Paid Search", "dclid": "Display", "ttclid": "Paid Social",
    "twclid": "Paid Social", "li_fat_id": "Paid Social", "rdt_cid": "Paid Social", "sccid": "Paid Social",
    "fbclid": "Organic Social", "igshid": "Organic Social", "mc_cid": "Email", "_kx": "Email",
    "awc": "Affiliates", "cjevent": "Affiliates", "irclickid": "Affiliates",
}  # fmt: skip
"""Meta adds its id to every link, paid or not."""
_PAID = r".*cp.*|ppc|retargeting|paid.*"
_MEDIUMS = {
    "Display": r"display|banner|expandable|interstitial|cpm",
    "Email": r"e[-_ ]?mail|newsletter",
    "Affiliates": r"affiliates?",
    "SMS": r"sms",
    "Mobile Push Notifications": r".*push|.*mobile.*|.*notification.*",
    "Audio": r"audio",
    "Organic Social": r"social(?:[-_ ](?:network|media))?|sm",
    "Organic Video": r".*video.*",
}
_GROUPS = {re.sub(r"\W", "", name.lower()): name for name in CHANNELS.categories}
_PARAMETERS = {name: rf"(?i)[?&](?:utm|mtm|pk)_{name}=([^&#]+)" for name in ("source", "medium", "campaign")}
_PARAMETERS["click_id"] = rf"(?i)[?&]({'|'.join(_CLICK_IDS)})="
_HOST = r"^(?:[a-zA-Z][\w+.-]*:)?//(?:www\.|m\.)?([^/?#:]+)"
_ONE_VISIT = timedelta(minutes=30)


class Origin(NamedTuple):
    """What one event says of where its visit came from, in lower case. What it does not say is empty."""

    channel: str
    source: str
    medium: str
    campaign: str
    click_id: str
    site: str


def event_channels(events: pl.DataFrame, urls: pl.Series) -> pl.Series:
    """Return the channel that each event names. `urls` are the distinct ones, unscrubbed, by `url_number`.

    One that names none is Direct, if these events show that their source records referrers or campaigns. If not, it
    is null.
    """
    tagged = urls.str.contains("|".join(f"(?:{pattern})" for pattern in _PARAMETERS.values())).arg_true()
    if tagged.is_empty() and not any(events[name].count() for name in SOURCE_FIELDS):
        return pl.repeat(None, len(events), dtype=CHANNELS, eager=True)
    tags = pl.DataFrame({name: urls.gather(tagged).str.extract(pattern) for name, pattern in _PARAMETERS.items()})
    tags = tags.with_columns(url_number=tagged)
    joined = events.select("url_number").join(tags, "url_number", "left", maintain_order="left")
    said = events.select(
        "channel",
        *(pl.coalesce(name, joined[name]) for name in _PARAMETERS),
        site=on_distinct(events["referrer"], _hosts),
    )
    own = _own_sites(events.with_columns(said["site"]), urls)
    first_touch = events.select(source="first_source", medium="first_medium")
    named, first = (_channels(origins, own) for origins in (said, first_touch))
    # Some exports keep only the referrers within the shop.
    has_referrers = (events["referrer"] == "").any() or named.filter(said["site"].is_not_null()).count()
    can_tell = has_referrers or any(events[name].count() for name in CAMPAIGN_FIELDS)
    return pl.select(pl.coalesce(named, first, pl.lit("Direct" if can_tell else None, CHANNELS))).to_series()


@lru_cache(maxsize=2**16)
def channel_of(origin: Origin) -> str:
    """Return the channel of a visit from outside the shop."""
    stated, source, medium, campaign, click_id, site = origin
    if group := _GROUPS.get(re.sub(r"[\W_]", "", stated)):
        return group
    medium, clicked = medium or stated, _CLICK_IDS.get(click_id, "")
    kind = next((kind for kind, names in _SITES.items() if re.fullmatch(names, source or site)), None)
    if "cross-network" in campaign:
        return "Cross-network"
    # Exports label a click on Google's ads as google / organic, unless its link has campaign parameters.
    if clicked and (medium in ("", "organic", "(none)", "(not set)") or not source):
        return "Paid Video" if clicked == "Paid Search" and kind == "Video" else clicked
    by_medium = next((name for name, mediums in _MEDIUMS.items() if re.fullmatch(mediums, medium)), None)
    if re.fullmatch(_PAID, medium):
        kind = "Shopping" if re.search(r"(?:^|[^a-df-z])shop", campaign) else kind
        kind = kind or next((each for each in _SITES if each.lower() in medium), None)
        return f"Paid {kind}" if kind and kind != "Email" else by_medium or "Paid Other"
    if by_medium or kind:
        return by_medium or ("Email" if kind == "Email" else f"Organic {kind}")
    if medium in ("organic", "referral", "app", "link"):
        return "Organic Search" if medium == "organic" else "Referral"
    if source in ("(direct)", "direct") or (medium in ("(none)", "none") and not source):
        return "Direct"
    return channel_of(Origin("", "", "", "", "", site)) if site and source else "Referral" if site else "Unassigned"


def _channels(origins: pl.DataFrame, own: list[str]) -> pl.Series:
    """Classify each distinct origin once. An empty one gives null."""

    def is_own(site: str) -> bool:
        return any(f".{site}".endswith(f".{each}") or each.endswith(f".{site}") for each in own)

    def classify(text: str) -> str | None:
        origin = Origin(*(unquote_plus(part).strip().lower() for part in text.split("\n", len(Origin._fields) - 1)))
        source = re.sub(r"^www\.", "", origin.source)
        if "." in source and is_own(source) and origin.medium in ("", "referral"):
            source, origin = "(direct)", origin._replace(medium="")
        origin = origin._replace(source=source, site="" if is_own(origin.site) else origin.site)
        return channel_of(origin) if any(origin) else None

    parts = (pl.col(name).fill_null("") if name in origins else pl.lit("") for name in Origin._fields)
    return map_distinct(origins.select(pl.concat_str(parts, separator="\n")).to_series(), classify, CHANNELS)


def _own_sites(events: pl.DataFrame, urls: pl.Series) -> list[str]:
    """Return the hosts of the pages, and those that refer visitors mostly once they are there, as payment sites do."""
    since = pl.col("time") - pl.col("time").min().over(pl.coalesce("user", "device"))
    early = events.select("site", since=since).filter(pl.col("since") < _ONE_VISIT).drop_nulls()
    inside = early.group_by("site").agg(share=(pl.col("since") > timedelta()).mean()).filter(pl.col("share") > 0.5)
    unknown = inside["site"].filter(~inside["site"].str.contains(f"^(?:{'|'.join(_SITES.values())})$"))
    hosts = _hosts(urls).gather(events["url_number"]).drop_nulls()
    # Not all: a translator or a cache shows a few pages under its own name.
    usual = hosts.alias("host").value_counts(normalize=True).filter(pl.col("proportion") > 0.02)["host"]
    return [*unknown, *usual]


def _hosts(urls: pl.Series) -> pl.Series:
    return urls.str.extract(_HOST).str.to_lowercase()
