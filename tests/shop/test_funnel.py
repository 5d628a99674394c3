"""Leaks and intervals, on tables of sessions whose truth is known."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency

from topictrail.shop.funnel import STAGES, funnel_tables
from topictrail.topics.significance import Counts, p_values


def sessions(seed, visitors=4000, finishing=lambda intent, day: 0.5):
    """Each visitor has one intent and one channel, and a readiness to buy that all their sessions share."""
    random = np.random.default_rng(seed)
    visitor = np.repeat(np.arange(visitors), random.geometric(0.4, visitors))
    intent, day = random.integers(0, 6, visitors)[visitor], random.integers(0, 60, len(visitor))
    chances = [random.beta(0.5, 1, visitors)[visitor], 0.6, finishing(intent, day)]
    reached = np.cumprod([random.random(len(visitor)) < chance for chance in chances], axis=0).sum(axis=0)
    columns = {
        "visitor": visitor.astype(str),
        "intent": intent,
        "start": [datetime(2026, 1, 5, tzinfo=UTC) + timedelta(int(each)) for each in day],
        "channel": random.choice(["Email", "Direct", "Referral"], visitors)[visitor],
        "stage": np.array(STAGES)[reached],
        "orders": (reached == 3).astype(int),
        "revenue": 10.0 * (reached == 3),
    }
    return pl.LazyFrame(columns)


def tables_of(table):
    return funnel_tables(table, date(2026, 3, 5))


def test_chance_gives_few_leaks_and_intervals_cover_the_truth():
    shops = [tables_of(sessions(seed, 1500)) for seed in range(40)]
    assert (
        sum(each["intent_drop_offs"]["is_leak"].any() or each["intent_channels"]["stands_out"].any() for each in shops)
        <= 2
    )
    sales = pl.concat(each["intent_sales"] for each in shops)
    assert 0.92 <= ((sales["conversion_low"] < 0.1) & (sales["conversion_high"] > 0.1)).mean() < 0.99


@pytest.mark.parametrize("until", [60, 30])
def test_a_leak_is_found_and_told_from_one_that_is_past(until):
    table = sessions(0, 20_000, lambda intent, day: np.where((intent == 2) & (day < until), 0.1, 0.5))
    leaks = tables_of(table)["intent_drop_offs"].filter("is_leak")
    assert leaks.select("intent", "stage", "is_past").rows() == [(2, "checkout", until < 60)]


def test_a_checkout_that_broke_last_week_is_found():
    tables = tables_of(sessions(0, 20_000, lambda intent, day: np.where((intent == 2) & (day >= 53), 0, 0.5)))
    assert not tables["intent_drop_offs"]["is_leak"].any()
    assert tables["recent_drop_offs"].filter("is_leak").select("intent", "continued").rows() == [(2, 0)]


def test_one_visitor_neither_makes_a_leak_nor_hides_one():
    usual = sessions(0, finishing=lambda intent, _: np.where(intent == 2, 0.15, 0.5)).collect()
    stubborn = usual.filter(intent=1, stage="checkout").head(1).with_columns(visitor=pl.lit("monitor"))
    steps = tables_of(pl.concat([usual, *[stubborn] * 500]).lazy())["intent_drop_offs"]
    assert (list(steps.filter("is_leak")["intent"]), steps["busiest"].max()) == ([2], 500)


def test_with_one_session_a_visitor_it_is_the_plain_g_test():
    first, second = (Counts(*np.array([[n], [k], [n], [k], [k]], float)) for n, k in ((400, 30), (900, 40)))
    expected = chi2_contingency([[30, 370], [40, 860]], correction=False, lambda_="log-likelihood").pvalue
    assert p_values(first, second) == pytest.approx([expected])
