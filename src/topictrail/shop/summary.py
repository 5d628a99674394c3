"""Which of a shop run's files go into its release, and what its summary says."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from topictrail.settings import ShopSettings
from topictrail.shop.intake import reading_recipe
from topictrail.workspace.release import Draft, changes, theme_tables
from topictrail.workspace.steps import Step
from topictrail.workspace.store import Source, Store, facts, ledger

_LARGE_LOG = 500


class Results(NamedTuple):
    visits: list[Step]
    pages: Step
    orders: Step
    padded: Step
    intents: Step
    theme_plan: Step
    themes: Step
    labels: list[Step]
    backtest: Step
    predictor: Step
    scores: list[Step]
    journeys: Step


def draft_release(results: Results, store: Store, settings: ShopSettings) -> Draft:
    def tables(steps: list[Step], *names: str) -> dict[str, Any]:
        return {name: [step / f"{name}.parquet" for step in steps] for name in names}

    sources = [source for source in store.sources if source.role == "events"]
    partitions, orders = [step.facts for step in results.visits], results.orders.facts
    intents, themes = results.intents.facts, results.themes.facts
    summary = {
        "as_of": store.end,
        "rows": ledger(sources, (partition["dropped"] for partition in partitions)),
        "files": len(sources),
        "visitors": sum(partition["visitors"] for partition in partitions),
        "sessions": sum(partition["sessions"] for partition in partitions),
        "orders": orders["orders"],
        "sequences": results.padded.facts["sequences"],
        "intents": len(intents["ids"]),
        "themes": len(themes["ids"]),
        "changes": {"intents": changes(results.intents), "themes": changes(results.themes)},
        "choices": {"intents": intents.get("choice"), "themes": themes.get("choice")},
        "prediction": results.predictor.facts
        | {"horizon_days": settings.horizon_days, "backtest": results.backtest.facts},
        "notes": list(_notes(sources, orders, bool(intents["ids"]), settings)),
    }
    if settings.orders:
        summary["order_rows"] = ledger(source for source in store.sources if source.role == "orders")
        summary["unmatched_orders"] = orders["unmatched"]
    return Draft(
        tables=tables(results.visits, "sessions")
        | {"dropped_with_sessions": [step / "dropped.parquet" for step in results.visits]}
        | tables([results.orders], "orders", "unmatched_orders")
        | tables([results.padded], "sequences")
        | tables([results.intents], "intent_terms", "session_intents")
        | {"intent_history": [results.intents / "history.parquet"]}
        | theme_tables(results.themes)
        | tables(results.labels, "document_themes")
        | tables([results.backtest], "backtest", "calibration")
        | tables(results.scores, "scores")
        | {path.stem: [path] for path in results.journeys.path.glob("*.parquet")}
        | {"catalogue": [results.pages / "catalogue.parquet"]},
        models=[results.intents, results.theme_plan, results.themes, results.backtest, results.predictor],
        summary=summary,
        state={
            "store": store.model_dump(mode="json"),
            "next_ids": {"intent": intents["next_id"], "theme": themes["next_id"]},
        },
    )


def identity_notes(sources: list[Source]) -> Iterator[str]:
    counted, kept = facts(sources), ledger(sources)["kept"]
    if counted["by address"]:
        yield (
            f"{counted['by address'] / kept:.0%} of events have no user id or cookie, "
            "so their visitor is a keyed hash of "
            "address and browser. That is weak: people behind one router merge, "
            "and a phone that moves splits. Log a cookie."
        )
    if counted["by address"] >= _LARGE_LOG and counted["busiest address"] >= 0.9 * counted["by address"]:
        yield (
            "Warning: one address makes nearly all the traffic. It is probably a proxy: log the X-Forwarded-For header."
        )


def _notes(sources: list[Source], orders: dict[str, int], has_intents: bool, settings: ShopSettings) -> Iterator[str]:
    yield from identity_notes(sources)
    if not orders["orders"]:
        remedy = (
            "Set --purchase-url to the confirmation page"
            if any(source.is_log for source in sources)
            else "Name the purchase event under [event_names]"
        )
        yield f"There are no intents, because they are learned from buyers and no order was found. {remedy}."
    elif not has_intents:
        yield "There are no intents yet: buyers have seen too few pages before their orders."
    if orders["orders"] and not orders["with_category"] and settings.orders:
        yield "The orders files gave no category, so none is predicted. Name its column with --columns.category HEADER."
    elif orders["orders"] and not orders["with_category"]:
        yield (
            "No order has a category, so none is predicted. Give --orders, --catalogue, "
            "or a group named category in --purchase-url."
        )
    if orders["unmatched"]:
        yield (
            f"{orders['unmatched']:,} of the {orders['filed']:,} orders in the orders files match no visit. "
            "See the table unmatched_orders."
        )
    if stale := [source for source in sources if source.recipe != reading_recipe(settings)]:
        yield (
            f"{len(stale):,} files are gone or overwritten, "
            "so they stay as earlier settings or an earlier version read them."
        )
