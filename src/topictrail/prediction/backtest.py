"""Learn from the past up to a cut-off, predict what came after, and compare with simple rules."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from topictrail.models.compiling import in_parallel, one_blas_thread
from topictrail.models.ranking import top_candidates
from topictrail.models.topic_count import choose_topic_count
from topictrail.models.topic_tracking import TopicTracker
from topictrail.prediction import contenders, measures
from topictrail.prediction.contenders import FULL, LDA, NO_INTENTS
from topictrail.prediction.examples import DAY, Examples
from topictrail.prediction.predictor import TOP, Evidence, gather_evidence
from topictrail.prediction.training import Course, Shop, Study, theme_loadings
from topictrail.settings import IntentSettings, PredictionSettings, ThemeSettings
from topictrail.shop.intents import Intents, modelled_steps
from topictrail.shop.pages import page_matrix, read_terms
from topictrail.shop.sequences import load_steps
from topictrail.shop.session_themes import sample_sessions
from topictrail.shop.visits import microseconds
from topictrail.shop.vocabulary import is_furniture
from topictrail.themes import commonest, new_model
from topictrail.workspace.batches import read

LEAST_ORDERS = 30
"""On each side of the cut-off."""
_PAST_SHARE = 0.7
_MOST_PAIRS = 600_000
_THEMES = 12
_RESULTS = {"outcome": pl.String, "method": pl.String, "measure": pl.String} | dict.fromkeys(
    ["value", "low", "high"], pl.Float64
)
_CALIBRATION = {"decile": pl.Int32} | dict.fromkeys(["predicted", "actual", "low", "high"], pl.Float64)


class Sequences(NamedTuple):
    counted: Path
    padded: Path
    steps: int


def run_backtest(
    out: Path,
    shop: Shop,
    sequences: Sequences,
    settings: PredictionSettings,
    intent_settings: IntentSettings,
    end: datetime,
) -> dict[str, Any]:
    now = microseconds(end)
    times = np.sort(read(shop.orders / "orders.parquet")["time"].to_physical().to_numpy())
    facts: dict[str, Any] = {"as_of": _written(now), "orders": len(times)}
    too_few = f"fewer than {LEAST_ORDERS} orders fall on one side of the cut-off"
    facts |= {outcome: {"winner": FULL, "untested": too_few} for outcome in ("purchase", "category")}
    results: list[tuple[Any, ...]] = []
    calibration: list[tuple[Any, ...]] = []
    if len(times) >= 2 * LEAST_ORDERS:
        cut_off = _cut_off(times, now, round(settings.horizon_days * DAY))
        intents = _past_intents(shop, sequences, intent_settings, cut_off)
        course = Course(shop, settings, cut_off, intents, _past_themes(shop, settings.seed, cut_off))
        facts |= {"cut_off": _written(cut_off), "sampled_visitors": len(course.sample.weights)}
        with one_blas_thread():
            study = course.study()
            future = course.purchases
            future = future.where((future.as_of > cut_off) & (future.known_at <= now) & future.benchmark)
            if min(study.purchase.outcome.sum(), np.count_nonzero(future.order >= 0)) >= LEAST_ORDERS:
                rows, calibration, facts["purchase"] = _test_purchases(course, study, future)
                results += rows
            else:
                facts["purchase"]["untested"] = (
                    f"a test needs {LEAST_ORDERS} visits on each side of the cut-off that bought nothing but led to an "
                    f"order within {settings.horizon_days:g} days, "
                    f"and {np.count_nonzero(future.order >= 0)} came after it"
                )
            future = course.choices.where(course.choices.as_of > cut_off)
            if future.benchmark.sum() >= LEAST_ORDERS and not study.category.too_small:
                rows, facts["category"] = _test_categories(course, study, future)
                results += rows
            else:
                facts["category"]["untested"] = "too few orders have a category, or all have the same"
    pl.DataFrame(results, _RESULTS, orient="row").write_parquet(out / "backtest.parquet")
    pl.DataFrame(calibration, _CALIBRATION, orient="row").write_parquet(out / "calibration.parquet")
    return facts


def _cut_off(order_times: np.ndarray, now: int, horizon: int) -> int:
    """After most orders, but early enough, if the history allows, for a week of outcome windows to close."""
    usual = int(order_times[int(_PAST_SHARE * len(order_times))])
    early = now - horizon - 7 * DAY
    return min(usual, early) if early > order_times[int(0.4 * len(order_times))] else usual


def _past_intents(shop: Shop, sequences: Sequences, settings: IntentSettings, cut_off: int) -> Intents | None:
    ends = read(sequences.padded / "grid.parquet").filter(step=sequences.steps)["until"].to_physical().to_numpy()
    steps, past = load_steps(sequences.counted, sequences.steps), np.flatnonzero(ends <= cut_off)
    past = past[:: 1 + sum(step[: len(past)].nnz for step in steps) // _MOST_PAIRS]
    steps, terms = modelled_steps([step[past] for step in steps], read_terms(shop.pages)["term"])
    if len(terms) < 2:
        return None
    count = choose_topic_count(steps, settings.seed)["chosen"] if settings.intents == "auto" else settings.intents
    model = TopicTracker(count, max_iter=20, tol=0, random_state=settings.seed).fit(steps)
    return Intents.of(model, terms, list(range(count)))


def _past_themes(shop: Shop, seed: int, cut_off: int) -> tuple[np.ndarray, pl.Series] | None:
    sample, terms = (
        sample_sessions(shop.partitions, page_matrix(shop.pages), cut_off),
        read_terms(shop.pages)["term"],
    )
    columns = commonest(np.bincount(sample.indices, minlength=len(terms)) * ~is_furniture(terms), 20_000)
    count = min(_THEMES, len(columns), sample.shape[0])
    return (
        theme_loadings(new_model(count, ThemeSettings(seed=seed)).fit(sample[:, columns]), terms.gather(columns))
        if count
        else None
    )


def _evidence(course: Course, study: Study, future: Examples, as_lda: bool = False) -> Evidence:
    return gather_evidence(
        course.lens, study.associations, course.history, future.moments, course.mixes(future, as_lda)
    )


def _test_purchases(
    course: Course, study: Study, future: Examples
) -> tuple[list[tuple[Any, ...]], list[tuple[Any, ...]], dict[str, Any]]:
    rows, bought = _evidence(course, study, future).purchase, future.order >= 0
    scorers = in_parallel(lambda method: course.purchase_scorer(method, study), contenders.PURCHASE)
    scores = {name: scorer(rows) for name, scorer in zip(contenders.PURCHASE, scorers, strict=True)}
    tenths = {name: measures.deciles(score, future.weight) for name, score in scores.items()}
    figures = {(name, "average precision"): measures.average_precision(score, bought) for name, score in scores.items()}
    figures |= {(name, "top-decile lift"): measures.lift(tenth == 9, bought) for name, tenth in tenths.items()}
    results, winner = _compare("purchase", figures, "average precision", future, course.settings.seed)

    calibration = []
    for tenth in np.unique(tenths[winner]):
        part = tenths[winner] == tenth
        (actual,) = measures.with_intervals(
            [measures.accuracy(bought[part])], future.weight[part], future.owner[part], 0
        )
        calibration.append((int(tenth) + 1, np.average(scores[winner][part], weights=future.weight[part]), *actual))
    rate = np.average(bought, weights=future.weight)
    return (
        results,
        calibration,
        {"winner": winner, "moments": len(bought), "purchases": int(bought.sum()), "base_rate": rate},
    )


def _test_categories(course: Course, study: Study, future: Examples) -> tuple[list[tuple[Any, ...]], dict[str, Any]]:
    evidence, by_lda = _evidence(course, study, future), course.study(as_lda=True)
    truth, eve = course.category_of_order[future.order], future.benchmark

    def guesses(name: str) -> np.ndarray:
        seen, taught = (_evidence(course, by_lda, future, True), by_lda) if name == LDA else (evidence, study)
        chances = contenders.CATEGORY[name](taught.category)(seen.category)
        return top_candidates(seen.starts, seen.candidates, chances, study.associations.popularity, TOP)[0]

    figures = {}
    for name, best in zip(contenders.CATEGORY, in_parallel(guesses, contenders.CATEGORY), strict=True):
        hits = (best == truth[:, None]) & (best >= 0)
        figures[name, "top-1 accuracy"] = measures.accuracy(hits[:, 0], eve)
        figures[name, "top-3 accuracy"] = measures.accuracy(hits.any(axis=1), eve)
        if not eve.all():
            figures[name, "top-1 accuracy, a visit earlier"] = measures.accuracy(hits[:, 0], ~eve)
    results, winner = _compare("category", figures, "top-1 accuracy", future, course.settings.seed)
    return results, {"winner": winner, "orders": int(eve.sum())}


def _compare(
    outcome: str, figures: dict[tuple[str, str], measures.Measure], decisive: str, future: Examples, seed: int
) -> tuple[list[tuple[Any, ...]], str]:
    """Rows of results, with what the intents add, and the method that is best by the `decisive` measure."""
    full, without = figures[FULL, decisive], figures[NO_INTENTS, decisive]
    figures = figures | {("gain from intents", decisive): lambda weights: full(weights) - without(weights)}
    values = measures.with_intervals(list(figures.values()), future.weight, future.owner, seed)
    rows = [(outcome, *key, *value) for key, value in zip(figures, values.tolist(), strict=True)]
    return rows, max((row for row in rows[:-1] if row[2] == decisive), key=lambda row: row[3])[1]


def _written(time: int) -> str:
    return datetime.fromtimestamp(time / 1e6, UTC).isoformat(timespec="seconds")
