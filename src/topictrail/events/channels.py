"""The marketing channel that an event names, in GA4's default groups: support.google.com/analytics/answer/9756891."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache, partial
from typing import NamedTuple
from urllib.parse import unquote_plus

import polars as pl

from topictrail.events.schema import CHANNELS
from topictrail.readers.distinct import map_distinct, on_distinct

CAMPAIGN_FIELDS = ("channel", "source", "medium", "campaign", "click_id")
"""What an export may say of where a visit came from. `click_id` is the name of one, such as gclid."""
SOURCE_FIELDS = (*CAMPAIGN_FIELDS, "referrer", "redirected_from", "first_source", "first_medium")
"""The last two are GA4's first touch, which is given only for the visit that it describes."""

_ENDING = r"(?:\.[a-z]{2,7}(?:\.[a-z]{2})?)?"
_SITES = {
    "Email": r"e?-?mail|newsletter|klaviyo|mailchimp|gmail|(?:web)?mail\..+|outlook(?:\..+)?|com\.google\.android\.gm",
    "Shopping": rf"(?:google|bing)[ _]shopping|shopping\..+|igshopping|shop\.app|(?:amazon|ebay|etsy|idealo){_ENDING}",
    "Search": r"(?:(?:[a-z]{1,2}\.)?search\.|cn\.)?"
    rf"(?:google|bing|yahoo|duckduckgo|baidu|yandex|ecosia|naver|qwant|brave|startpage|seznam|sogou|aol){_ENDING}"
    r"|com\.google\.android\.googlequicksearchbox",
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
_PAID = r".*cp.*|ppc|sem|pmax|retargeting|paid.*"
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
_A_MEDIUM = r"paid|cpc|organic|mail|social|affiliate"
"""A column called channel may as well say "mobile" or "web", which is no origin."""
_GROUPS = {re.sub(r"\W", "", name.lower()): name for name in CHANNELS.categories}
_PARAMETERS = {name: rf"(?i)[?&](?:utm|mtm|pk)_{name}=([^&#]+)" for name in ("source", "medium", "campaign")}
_PARAMETERS["click_id"] = rf"(?i)[?&]({'|'.join(_CLICK_IDS)})="
_TAGGED = rf"(?i)[?&](?:(?:utm|mtm|pk)_[a-z]+|{'|'.join(_CLICK_IDS)})="
_HOST = r"^(?:[a-zA-Z][\w+.-]*:)?//(?:www\.|m\.)?([^/?#:]+)"
_ONE_VISIT, _A_MOMENT = timedelta(minutes=30), timedelta(seconds=10)
_STRAY_SHARE = 0.02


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
    is_tagged = urls.str.contains(_TAGGED)
    if not is_tagged.any() and not any(events[name].count() for name in SOURCE_FIELDS):
        return pl.repeat(None, len(events), dtype=CHANNELS, eager=True)
    said = events.select(
        *CAMPAIGN_FIELDS,
        "first_source",
        "first_medium",
        site=on_distinct(events["referrer"], _hosts),
        url=pl.coalesce("redirected_from", urls.set(~is_tagged, None).gather(events["url_number"])),
    )
    events = events.select("time", "referrer", "url_number", visitor=pl.coalesce("user", "device"), site=said["site"])
    is_own = partial(_is_own, hosts=_page_hosts(events, urls), inside=_sites_within_visits(events))
    # Campaign parameters are the part of a URL that matters, and unlike its click id they repeat.
    said = said.with_columns(on_distinct(said["url"], _tags))
    filled = [column.name for column in said if column.count()] or ["site"]
    origins = said.unique(filled)
    origins = origins.select(
        *filled, named=pl.Series([_classify(row, is_own) for row in origins.fill_null("").rows()], dtype=CHANNELS)
    )
    named = said.join(origins, filled, "left", nulls_equal=True, maintain_order="left")["named"]

    # Some exports keep only the referrers within the shop, but for a stray one.
    is_told = said.select(pl.any_horizontal(pl.col(CAMPAIGN_FIELDS).is_not_null())).to_series() & named.is_not_null()
    is_told |= map_distinct(events["site"], lambda site: not is_own(site), pl.Boolean)
    told = events["visitor"].filter(is_told).n_unique()
    can_tell = (events["referrer"] == "").any() or told > _STRAY_SHARE * events["visitor"].n_unique()
    return named.fill_null("Direct") if can_tell else named


def with_redirects(requests: pl.DataFrame) -> pl.DataFrame:
    """Note on each request the campaign link that its browser was `redirected_from` a moment before."""
    client = ["address", "forwarded", "agent"]
    links = requests.filter(reason="redirect").filter(pl.col("url").str.contains(_TAGGED))
    if links.is_empty():
        return requests
    links, every = (
        rows.with_columns(pl.col(client).fill_null("")).sort("time") for rows in (links, requests.with_row_index())
    )
    found = (
        every.select("index", "time", *client)
        .drop_nulls()
        .join_asof(
            links.select("time", *client, "url"), on="time", by=client, tolerance=_A_MOMENT, check_sortedness=False
        )
    )
    return requests.with_columns(requests["redirected_from"].scatter(found["index"], found["url"]))


@lru_cache(maxsize=2**16)
def channel_of(origin: Origin) -> str:
    """Return the channel of a visit from outside the shop."""
    stated, source, medium, campaign, click_id, site = origin
    if group := _GROUPS.get(re.sub(r"[\W_]", "", stated)):
        return group
    medium = medium or stated
    network, clicked = re.sub(r"[ _-]?ads$|^adwords$", "", source), _CLICK_IDS.get(click_id, "")
    kind = _kind_of("google" if source == "adwords" else network) or _kind_of(site)
    by_medium = next((name for name, mediums in _MEDIUMS.items() if re.fullmatch(mediums, medium)), "")
    if "cross-network" in campaign:
        return "Cross-network"
    if re.fullmatch(_PAID, medium) or (network != source and not by_medium):
        kind = "Shopping" if re.search(r"(?:^|[^a-df-z])shop", campaign) else kind
        kind = kind or next((each for each in _SITES if each.lower() in medium), "")
        return f"Paid {kind}" if kind and kind != "Email" and medium != "cpm" else by_medium or "Paid Other"
    # Somebody paid for a click that has an advertiser's id, even where an export calls it google / organic.
    if clicked and (not by_medium or (clicked.startswith("Paid") and by_medium.startswith("Organic"))):
        return "Paid Video" if clicked == "Paid Search" and kind == "Video" else clicked
    if by_medium or kind:
        return by_medium or ("Email" if kind == "Email" else f"Organic {kind}")
    if medium in ("organic", "referral", "app", "link"):
        return "Organic Search" if medium == "organic" else "Referral"
    return "Direct" if source in ("(direct)", "direct") else "Referral" if site else "Unassigned"


def _kind_of(site: str) -> str:
    return next((kind for kind, names in _SITES.items() if re.fullmatch(names, site)), "")


def _is_own(site: str, hosts: list[str], inside: set[str]) -> bool:
    is_related = any(f".{site}".endswith(f".{host}") or host.endswith(f".{site}") for host in hosts)
    return (is_related or site in inside) and not _kind_of(site)


def _classify(said: tuple[str, ...], is_own: Callable[[str], bool]) -> str | None:
    """Return the channel of one row of what events have said, or None if it names no outside origin."""
    stated, *given, first_source, first_medium, site, tags = map(str.lower, said)
    tagged = [unquote_plus(value) for value in tags.split("&")] if tags else [""] * len(given)
    own, site = [own or tag for own, tag in zip(given, tagged, strict=True)], "" if is_own(site) else site
    stated = stated if _GROUPS.get(re.sub(r"[\W_]", "", stated)) or re.search(_A_MEDIUM, stated) else ""
    source, medium, campaign, click_id = own if any(own) or stated or site else (first_source, first_medium, "", "")
    source = source.strip().removeprefix("www.")
    if "." in source and medium in ("", "referral") and is_own(source):
        return "Direct"
    origin = Origin(stated, source, medium.strip(), campaign, click_id, site)
    return channel_of(origin) if any(origin) else None


def _tags(urls: pl.Series) -> pl.Series:
    """Return each URL's source, medium, campaign and the name of its click id, with & between them."""
    values = [urls.str.extract(pattern).fill_null("") for pattern in _PARAMETERS.values()] if len(urls) else [urls]
    return pl.select(pl.concat_str(values, separator="&")).to_series()


def _page_hosts(events: pl.DataFrame, urls: pl.Series) -> list[str]:
    """Not all of them: a translator or a cache shows a few pages under its own name."""
    hosts = _hosts(urls).gather(events["url_number"]).drop_nulls().alias("host").value_counts(normalize=True)
    return hosts.filter(pl.col("proportion") > _STRAY_SHARE)["host"].to_list()


def _sites_within_visits(events: pl.DataFrame) -> set[str]:
    """Return the sites that refer most of their visitors once those are there, as the shop and its payment sites do."""
    if not events["site"].count():
        return set()
    time = pl.col("time")
    firsts = (
        events.lazy().group_by("visitor", "site").agg(time.min()).with_columns(since=time - time.min().over("visitor"))
    )
    early = firsts.filter(pl.col("since") < _ONE_VISIT).drop_nulls("site")
    shares = early.group_by("site").agg(share=(pl.col("since") > timedelta()).mean())
    return set(shares.filter(pl.col("share") > 0.5).collect()["site"])


def _hosts(urls: pl.Series) -> pl.Series:
    return urls.set(~urls.str.contains("//", literal=True), None).str.extract(_HOST).str.to_lowercase()
