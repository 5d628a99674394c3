"""The stage of both flows that gathers the results into a release."""

from dataclasses import replace
from functools import partial
from typing import Any

from topictrail.documents.collection import Stored
from topictrail.documents.fitted import DocumentThemesRecord
from topictrail.documents.themes import Fit
from topictrail.prediction.datasets import FittedShop
from topictrail.report.publishing import publish, state_of
from topictrail.settings import DocumentSettings, ShopSettings
from topictrail.shop.notes import calendar_notes, release_notes
from topictrail.tasks.run import Run
from topictrail.upkeep.erasure import erase
from topictrail.workspace.release import Draft, Release
from topictrail.workspace.store import Ledger, Store
from topictrail.workspace.summary import Calendar, DocumentsSummary, Prediction, ShopSummary


def publish_shop(
    run: Run[ShopSettings],
    inputs: list[str],
    store: Store,
    fitted: FittedShop,
    prediction: Prediction,
    calendar: Calendar,
) -> Release:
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


def publish_documents(run: Run[DocumentSettings], inputs: list[str], stored: Stored, themes: Fit) -> Release:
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
        loose_themes=themes.record.loose_themes,
        correction=themes.record.correction if themes != before else None,
    )
    release = _publish(run, inputs, Draft(summary, run.tables, run.models))
    if run.refit and corpus.replaced:
        erase(run.workspace, set(), republishing=False)
    return release


def _publish(run: Run[Any], inputs: list[str], draft: Draft) -> Release:
    """Publish, unless the latest release already has exactly these results. Either way, keep the run's settings."""
    state, release = state_of(draft, run.workspace, run.settings, inputs, run.used), run.latest
    if release is None or _needs_rebuilding(release) or release.state.content_hash != state.content_hash:
        seconds = {name: round(taken, 3) for name, taken in run.seconds.items()}
        summary = draft.summary.replace(refits=run.refits, seconds=seconds)
        release = run.execute(publish, partial(publish, run.workspace, replace(draft, summary=summary), state))
        run.workspace.prune(run.settings.keep_releases)
    run.workspace.keep(run.settings)
    return release


def _needs_rebuilding(release: Release) -> bool:
    return bool(release.damaged_file() or any(map(release.damaged_model, release.state.models)))
