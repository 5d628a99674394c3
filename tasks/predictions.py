"""The backtest, the predictor, the scores and the tables that describe journeys."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from topictrail.settings import IntentSettings, PredictionSettings, SessionSettings
from topictrail.tasks.caching import Cached
from topictrail.tasks.shop import paths
from topictrail.workspace.steps import Step, digest

if TYPE_CHECKING:
    from topictrail.prediction.training import Shop


class Prepared(NamedTuple):
    """What the preparation left for the predictors."""

    visits: list[Step]
    pages: Step
    orders: Step
    padded: Step
    counts: Step
    steps: int
    sessions: SessionSettings
    now: datetime

    def folders(self) -> "Shop":
        from topictrail.prediction.training import Shop

        return Shop(paths(self.visits), self.pages.path, self.orders.path, self.sessions.gap_microseconds)


def backtest_occasion(previous: Step | None, shop: Prepared, settings: PredictionSettings) -> list[Any]:
    """The last backtest's occasion until another is due: by the calendar, or because the orders have changed much."""
    orders = shop.orders.facts["orders"]
    if previous:
        then, orders_then = previous.facts["occasion"]
        recent = abs(shop.now - datetime.fromisoformat(then)) < timedelta(settings.backtest_every_days)
        if recent and abs(orders - orders_then) <= orders_then / 3:
            return [then, orders_then]
    return [shop.now.isoformat(), orders]


def training_occasion(previous: Step | None, shop: Prepared, settings: PredictionSettings) -> dict[str, Any]:
    """The last training's occasion until the shop sells another category, or its size or past has changed by a tenth.

    A shop that fits the training sample whole learns from every visit, so any change is an occasion.
    """
    sessions, orders = sum(part.facts["sessions"] for part in shop.visits), shop.orders.facts
    if sessions <= settings.training_sample // 2:
        return {"everything": digest([shop.visits, shop.orders])}
    now: dict[str, Any] = {"sessions": sessions} | {name: orders[name] for name in ("orders", "categories", "days")}
    then = previous.facts.get("occasion", {}) if previous else {}
    if then.get("categories") != now["categories"]:
        return now
    resized = any(abs(now[size] - then[size]) > then[size] / 10 for size in ("sessions", "orders"))
    # A day that has merely gained late orders is not corrected.
    pairs = [(sold, now["days"].get(day, sold)) for day, sold in then["days"].items()]
    corrected = [old for old, new in pairs if old != new and old[0] == new[0]]
    return now if resized or len(corrected) > len(then["days"]) / 10 else then


@Cached
def backtest(
    out: Path,
    occasion: list[Any],
    settings: PredictionSettings,
    intents: IntentSettings,
    preparation: dict[str, Any],
    *,
    shop: Prepared,
    previous: Step | None,
    refit: bool,
) -> dict[str, Any]:
    """Predict the recent past from what came before it, and compare with simple rules."""
    from topictrail.prediction.backtest import Sequences, run_backtest

    sequences = Sequences(shop.counts.path, shop.padded.path, shop.steps)
    return run_backtest(out, shop.folders(), sequences, settings, intents, shop.now) | {"occasion": occasion}


@Cached
def train_predictor(
    out: Path,
    occasion: dict[str, Any],
    tested: Step,
    settings: PredictionSettings,
    basis: dict[str, Any],
    *,
    shop: Prepared,
    intents: Step,
    themes: Step,
    previous: Step | None,
    refit: bool,
) -> dict[str, Any]:
    """Train the backtest's winners on everything known. They stand until the occasion, backtest or basis changes."""
    from topictrail.prediction import training

    facts = training.train_predictor(out, shop.folders(), intents.path, themes.path, tested.path, settings, shop.now)
    return facts | {"occasion": occasion, "trained_as_of": shop.now}


@Cached
def score_visitors(
    out: Path, visits: Step, pages: Step, predictor: Step, now: datetime, *, shortcut: Step | None
) -> dict[str, Any]:
    """Score every visitor in one partition. While the predictor stands, those who stayed away cost little."""
    from topictrail.prediction.batch import score_partition
    from topictrail.prediction.predictor import Predictor

    earlier = shortcut.path if shortcut and shortcut.facts.get("predictor") == predictor.key else None
    scores = score_partition(visits.path, pages.path, Predictor.load(predictor.path), now, earlier, memory=out)
    scores.write_parquet(out / "scores.parquet", compression="lz4")
    return {"predictor": predictor.key}


@Cached
def describe_journeys(
    out: Path, shop: Prepared, intents: Step, labels: list[Step], scores: list[Step], url_encoding: str
) -> None:
    """What each intent buys, how intents follow one another, and what is searched for in vain."""
    from topictrail.shop import journeys, searches

    journeys.describe_journeys(out, shop.orders.path, shop.padded.path, intents.path, paths(labels), paths(scores))
    searches.tally_searches(paths(shop.visits), shop.pages.path, url_encoding).write_parquet(out / "searches.parquet")
