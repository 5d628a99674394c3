"""The conditions that a visitor must meet to be in an audience, each with words for those who do not."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import NamedTuple

import polars as pl

from topictrail.api.selection import Selection
from topictrail.campaigns.campaign import Campaign
from topictrail.campaigns.follow_up import members_refusing_ads
from topictrail.errors import InputError
from topictrail.events.identity import spellings
from topictrail.readers.paths import find_files
from topictrail.readers.remote import on_disk
from topictrail.readers.tables.visitor_lists import read_visitors
from topictrail.report.wording import counted
from topictrail.settings import TableSettings
from topictrail.workspace.release import Release
from topictrail.workspace.summary import LAPSED_DAYS, RANK_SUFFIXES

Say = Callable[[str], None]
_STAGES = pl.Enum(["browse", "cart", "checkout"])


class Filter(NamedTuple):
    keeps: pl.Expr
    """On the columns of `scores`."""
    others: str
    """Completes "Left out 12 who"."""


def applied(rows: pl.DataFrame, filters: list[Filter], say: Say) -> pl.DataFrame:
    """Keep the rows that pass every filter. Each of the others is counted under the first that it fails."""
    if not filters:
        return rows
    failures = (pl.when(~each.keeps.fill_null(False)).then(number) for number, each in enumerate(filters))
    failed = rows.select(pl.coalesce(failures)).to_series()
    counts = dict(failed.value_counts().rows())
    for number, each in enumerate(filters):
        say(f"Left out {counts.get(number, 0):,} who {each.others}.")
    return rows.filter(failed.is_null())


def of_categories(column: str, categories: list[str]) -> list[pl.Expr]:
    """Return a column for each of a visitor's likeliest categories, which is null unless that is one of some."""
    wanted = [category.strip().lower() for category in categories]
    matches = {rank: pl.col(f"category{rank}").str.to_lowercase().is_in(wanted) for rank in RANK_SUFFIXES}
    return [pl.when(match).then(f"{column}{rank}") for rank, match in matches.items()]


def interests(release: Release, selection: Selection) -> Iterator[Filter]:
    """Yield the filters that choose whom a campaign is for."""
    if selection.category:
        _check_categories(release, selection.category)
        matches = pl.coalesce(of_categories("category_probability", selection.category)).is_not_null()
        yield Filter(matches, f"are not likely to buy {' or '.join(selection.category)}")
    if selection.intent:
        ids = [_intent_id(release, given) for given in selection.intent]
        yield Filter(pl.col("intent").is_in(ids), "have another intent, or none")
    if selection.stage:
        stages = _stages(release).filter(pl.col("stage").is_in(selection.stage))
        yield Filter(
            _among(stages["visitor"]), f"did not stop at {' or '.join(selection.stage)} in the last {LAPSED_DAYS} days"
        )
    if least := selection.min_probability:
        yield Filter(pl.col("purchase_probability") >= least, f"have a purchase probability under {least:g}")
    if days := selection.exclude_buyers_days:
        recent = release.table("orders").filter(pl.col("time") > release.shop.as_of - timedelta(days))
        yield Filter(~_among(recent["visitor"]), f"ordered in the last {days:g} days")


def with_other_ids(ids: pl.Series, release: Release) -> pl.Series:
    """Add the users of those ids that are cookies, and all those users' cookies."""
    if "devices" not in release.tables:
        return ids
    devices = release.table("devices")
    ids = pl.concat([ids, devices.filter(pl.col("device").is_in(ids.implode()))["visitor"]])
    return pl.concat([ids, devices.filter(_among(ids))["device"]])


def suppression(release: Release, selection: Selection, settings: TableSettings, say: Say) -> Iterator[Filter]:
    """Yield a filter for those on the suppression list, under any of their ids, if there is a list."""
    if selection.suppress:
        with on_disk(find_files([str(selection.suppress)])) as files:
            listed = spellings(id for path in files for id in read_visitors(path, settings) if id)
        ids = with_other_ids(pl.Series(listed, dtype=pl.String), release)
        matched = release.scan("scores").filter(_among(ids)).select(pl.len()).collect().item()
        if listed and not matched and not selection.force:
            raise InputError(
                f"{selection.suppress}: none of its ids is a visitor's, so it would leave nobody out. They must be as "
                "in the tables, not e-mail addresses or numbers that a spreadsheet has rounded. To go on, add --force."
            )
        say(f"The suppression list matched {counted(matched, 'visitors')}.")
        yield Filter(~_among(ids), "are on the suppression list")


def ad_refusals(release: Release, campaign: Campaign | None) -> Iterator[Filter]:
    if campaign and campaign.exists:
        refusing = members_refusing_ads(campaign, release)
    else:
        refusing = release.table("ad_refusals")["visitor"] if "ad_refusals" in release.tables else pl.Series()
    if len(refusing):
        yield Filter(~_among(refusing), "have denied ad storage")


def _among(visitors: pl.Series) -> pl.Expr:
    return pl.col("visitor").is_in(visitors.implode())


def _check_categories(release: Release, categories: list[str]) -> None:
    likely = release.scan("scores").select(pl.concat([pl.col(f"category{rank}").unique() for rank in RANK_SUFFIXES]))
    predicted = set(likely.collect().to_series().str.to_lowercase())
    for category in (each for each in categories if each.strip().lower() not in predicted):
        known = release.table("orders")["category"].drop_nulls().value_counts(sort=True)["category"].head(12)
        if known.is_empty():
            raise InputError("No order has a category, so none is predicted. The report's notes say how to add them.")
        raise InputError(
            f"No visitor is likely to buy the category {category!r}. The commonest are: {', '.join(known)}."
        )


def _intent_id(release: Release, given: str) -> int:
    intents = release.table("intents").select("intent", "name").rows()
    by_id = [id for id, _ in intents if str(id) == given.strip()]
    if found := by_id or [id for id, name in intents if name.casefold() == given.strip().casefold()]:
        return found[0]
    listed = "; ".join(f"{id} ({name})" for id, name in intents) or "none"
    raise InputError(f"There is no intent {given}. The intents are: {listed}.")


def _stages(release: Release) -> pl.DataFrame:
    """Return the furthest `stage` of each visitor's recent sessions since their last order, if they have any."""
    if "stage" not in (sessions := release.scan("sessions")).collect_schema():
        raise InputError("An earlier topictrail made this release, which has no stages. Run `topictrail run` once.")
    recent = sessions.filter(pl.col("end") > release.shop.as_of - timedelta(LAPSED_DAYS))
    last_orders = recent.filter(stage="order").group_by("visitor").agg(ordered=pl.max("start"))
    since = recent.join(last_orders, "visitor", "left").filter((pl.col("start") > pl.col("ordered")).fill_null(True))
    furthest = since.group_by("visitor").agg(pl.col("stage").cast(_STAGES).to_physical().max()).collect()
    return furthest.with_columns(_STAGES.categories.gather(furthest["stage"]).alias("stage"))
