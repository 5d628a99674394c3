"""The themes' stage of both flows: update the themes with what is new, or fit them again."""

from dataclasses import replace

from topictrail.documents import themes as of_documents
from topictrail.documents.collection import Stored
from topictrail.documents.corrections import merge_themes, split_theme
from topictrail.documents.fitted import DocumentThemesRecord
from topictrail.documents.kept_columns import add_kept_columns
from topictrail.documents.themes import Fit
from topictrail.documents.trends import find_trends
from topictrail.settings import DocumentSettings, DocumentThemeSettings, ShopSettings, ThemeSettings
from topictrail.shop.preparation import Shop
from topictrail.shop.snapshots import Snapshot, drift_since
from topictrail.shop.themes import label_sessions, plan_themes, sketch_sessions, update_themes
from topictrail.tasks.run import Run
from topictrail.topics.themes import TABLES, ThemesRecord
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.policy import Drift, Reason


def session_themes(run: Run[ShopSettings], shop: Shop, snapshot: TaskResult[Snapshot]) -> TaskResult[ThemesRecord]:
    model = run.standing("themes", ThemesRecord)
    fitted, updated = run.standing("themes-data", Snapshot), run.standing("data", Snapshot)
    # Updates take in new sessions, so growth calls for no refit. What they took in can be corrected too.
    drifts = [drift_since(then, snapshot, sizes=[], corrected=["events"]) for then in (fitted, updated)]
    worst = max(drifts, key=lambda drift: drift.corrected.get("events", 0))
    reason = run.reason_to_fit("themes", replace(worst, upgraded=False))
    if model is None or reason or updated != snapshot:
        model = fit_session_themes(run, shop, model, reason)
    run.models |= {"themes": model, "themes-data": snapshot if reason or not fitted else fitted, "data": snapshot}
    run.add_tables([model], *TABLES)
    run.add_tables(run.map(label_sessions, shop.partitions, shop.pages, model), "document_themes")
    return model


def fit_session_themes(
    run: Run[ShopSettings], shop: Shop, previous: TaskResult[ThemesRecord] | None, reason: Reason | None
) -> TaskResult[ThemesRecord]:
    settings = run.settings.part(ThemeSettings)
    plan = run(plan_themes, shop, settings, previous, reason)
    with run.temporarily():
        sketches = run.map(sketch_sessions, shop.partitions, shop, plan, settings, previous)
    return run(update_themes, plan, sketches, settings, previous, run.next_id("theme"))


def document_themes(run: Run[DocumentSettings], stored: Stored) -> Fit:
    model, corpus = run.standing("themes", DocumentThemesRecord), stored.corpus.record
    drift = Drift(
        corrected={"documents": (corpus.replaced - (model.record.replaced if model else 0)) / max(corpus.documents, 1)},
        erased="a document" if model and model.record.erased < corpus.erased else None,
        upgraded=bool(model and model.record.rules != stored.counts.record.rules),
    )
    reason = run.reason_to_fit("themes", drift)
    if model is None or reason or model.record.rows < corpus.rows:
        settings = run.settings.part(DocumentThemeSettings)
        model = run(of_documents.update_themes, stored, settings, model, reason, run.next_id("theme"))
    return model


def correct_themes(run: Run[DocumentSettings], stored: Stored, model: Fit, merge: list[int], split: int | None) -> Fit:
    if model == run.standing("themes", DocumentThemesRecord):  # Its figures are those of an earlier release.
        model = replace(model, record=model.record.replace(added=0, agreement=None))
    if merge:
        model = run(merge_themes, stored, model, merge)
    if split is not None:
        model = run(
            split_theme, stored, model, split, max(run.next_id("theme"), model.record.next_id), run.settings.seed
        )
    return model


def tabulate_themes(run: Run[DocumentSettings], stored: Stored, model: Fit) -> None:
    run.models["themes"] = model
    run.add_tables([model], *TABLES, "theme_examples", "boilerplate")
    run.add_tables([run(add_kept_columns, stored.corpus, model) if run.settings.by else model], "document_themes")
    run.add_tables([run(find_trends, stored, model)], "trends", "trend_examples")
