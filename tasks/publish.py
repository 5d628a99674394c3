"""The last stage of both flows: gather the results into a release, and show it in Prefect's UI."""

from dataclasses import replace
from functools import partial
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.logging import get_run_logger

from topictrail.documents.collection import Stored
from topictrail.documents.fitted import DocumentThemesRecord
from topictrail.documents.themes import Fit
from topictrail.prediction.datasets import FittedShop
from topictrail.report.artifacts import Artifacts
from topictrail.report.publishing import publish, state_of
from topictrail.settings import DocumentSettings, ShopSettings
from topictrail.shop.notes import calendar_notes, release_notes
from topictrail.tasks.run import Run
from topictrail.upkeep.erasure import erase
from topictrail.workspace.release import Draft, Release, RunOutcome
from topictrail.workspace.store import Ledger, Store
from topictrail.workspace.summary import Calendar, DocumentsSummary, Prediction, ShopSummary


def publish_shop(
    run: Run[ShopSettings],
    inputs: list[str],
    store: Store,
    fitted: FittedShop,
    prediction: Prediction,
    calendar: Calendar,
) -> RunOutcome:
    shop, intents, themes = fitted.shop, fitted.intents.record, fitted.themes.record
    sources, orders = store.of_role("events"), shop.orders.record
    partitions, has_files = [partition.record for partition in shop.partitions], bool(run.settings.orders)
    summary = ShopSummary(
        as_of=shop.as_of,
        rows=Ledger.of(sources).without(*(partition.dropped for partition in partitions)),
        files=sum(len(source.members) or 1 for source in sources),
        visitors=sum(partition.visitors for partition in partitions),
        sessions=sum(partition.sessions for partition in partitions),
        orders=orders.orders,
        sequences=shop.sequences.record.sequences,
        intents=len(intents.ids),
        themes=len(themes.ids),
        choices={"intents": intents.choice, "themes": themes.choice},
        prediction=prediction,
        notes=[*release_notes(sources, shop, bool(intents.ids), run.settings), *calendar_notes(calendar)],
        calendar=calendar,
        currency=orders.currency,
        order_ledger=orders.ledger,
        order_rows=Ledger.of(store.of_role("orders")).without(orders.unused_rows) if has_files else None,
        unmatched_orders=orders.unmatched if has_files else None,
    )
    return _publish(run, inputs, Draft(summary, run.tables, run.models, store))


def publish_documents(run: Run[DocumentSettings], inputs: list[str], stored: Stored, themes: Fit) -> RunOutcome:
    corpus, before = stored.corpus.record, run.standing("themes", DocumentThemesRecord)
    has_new_rows = before is None or before.record.rows < corpus.rows
    kept, dropped = corpus.documents, corpus.dropped
    summary = DocumentsSummary(
        rows=Ledger(read=kept + sum(dropped.values()), kept=kept, dropped=dropped),
        documents=kept,
        themes=len(themes.record.ids),
        languages=stored.counts.record.languages,
        choices={"themes": themes.record.choice},
        new_subjects=themes.record.new_subjects if has_new_rows else [],
        correction=themes.record.correction if themes != before else None,
    )
    outcome = _publish(run, inputs, Draft(summary, run.tables, run.models))
    if run.refit and corpus.replaced:
        erase(run.workspace, set(), republishing=False)
    return outcome


def show_artifacts(release: Release, is_new: bool, timings: list[dict[str, Any]]) -> None:
    """Show a release's tables and chart in Prefect's UI. It is never cached, or it would make no artifacts."""
    artifacts = Artifacts.load(release.path / "artifacts.json")
    for key, table in artifacts.tables.items():
        if is_new or key != "changes":
            create_table_artifact(table.rows, key=key, description=table.title)
    for key, page in artifacts.pages.items():
        create_markdown_artifact(page.markdown, key=key, description=page.title)
    create_table_artifact(timings, key="timings", description="Seconds by task")


def _publish(run: Run[Any], inputs: list[str], draft: Draft) -> RunOutcome:
    """Publish, unless the latest release already has exactly these results. Either way, keep the run's settings."""
    state, release = state_of(draft, run.workspace, run.settings, inputs, run.used), run.latest
    if is_new := release is None or _needs_rebuilding(release) or release.state.content_hash != state.content_hash:
        seconds = {name: round(taken, 3) for name, taken in run.seconds.items()}
        summary = draft.summary.replace(refits=run.refits, seconds=seconds)
        release = run.execute(publish, partial(publish, run.workspace, replace(draft, summary=summary), state))
        run.workspace.prune(run.settings.keep_releases)
    run.workspace.keep(run.settings)
    for change in run.setting_changes:
        get_run_logger().info("%s", change)
    assert release
    timings = [
        {"task": name, "seconds": round(taken, 2), "cached": name not in run.computed}
        for name, taken in run.seconds.items()
    ]
    run.execute(show_artifacts, partial(show_artifacts, release, is_new, timings))
    return RunOutcome(release.path, is_new, run.setting_changes, run.tasks)


def _needs_rebuilding(release: Release) -> bool:
    return bool(release.damaged_file() or any(map(release.damaged_model, release.state.models)))
