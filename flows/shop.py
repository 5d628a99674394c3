"""The main flow: a shop's logs become tracked intents, themes and scores."""

from functools import partial
from pathlib import Path

from prefect import flow

from topictrail.flows.running import Outcome, Run, running
from topictrail.readers.paths import absolute, find_files, signature
from topictrail.settings import (
    ActivitySettings,
    IntentSettings,
    PredictionSettings,
    ReadSettings,
    SequenceSettings,
    SessionSettings,
    ShopSettings,
    ThemeSettings,
)
from topictrail.shop import guards, intake
from topictrail.shop.summary import Results, draft_release
from topictrail.tasks import predictions, shop, topics
from topictrail.tasks.predictions import Prepared
from topictrail.workspace.folder import Workspace
from topictrail.workspace.steps import Step
from topictrail.workspace.store import Partition, Store

_FILE_GROUPS = 8


@flow(name="track-intents", persist_result=False)
def track_intents(
    inputs: list[str],
    workspace: Path,
    settings: ShopSettings | None = None,
    refit: bool = False,
    force: bool = False,
) -> Outcome:
    """Turn a shop's logs into intents, themes and scores.

    Args:
        inputs: Files, folders or globs. Only what is new in them is read.
        workspace: The folder that holds this shop's state and results.
        settings: What is left out is as the workspace remembers it.
        refit: Fit the models afresh, and report how far they had drifted.
        force: Publish even if orders have vanished or far fewer rows than usual could be read.
    """
    folder = Workspace.at(workspace)
    settings, inputs = folder.settings(ShopSettings, given=settings), absolute(inputs)
    with running(folder, "shop", settings, settings.dask_scheduler) as run:
        store = _read(run, inputs, settings)
        prepared = _prepare(run, store, settings)
        guards.check(store, prepared.orders, settings, None if force else folder.latest())
        intents = _intents(run, prepared, settings, refit)
        plan, themes, labels = _themes(run, prepared, settings, refit)
        tested = _backtest(run, prepared, settings, refit)
        predictor = _train(run, prepared, intents, themes, tested, settings, refit)
        scores = _score(run, prepared, predictor)
        journeys = run(predictions.describe_journeys(prepared, intents, labels, scores, settings.url_encoding))
        visits, pages, orders, padded, *_ = prepared
        results = Results(
            visits, pages, orders, padded, intents, plan, themes, labels, tested, predictor, scores, journeys
        )
        return run.publish(settings, inputs, partial(draft_release, results, store, settings))


def _read(run: Run, inputs: list[str], settings: ShopSettings) -> Store:
    newest = run.workspace.newest()
    known = newest.store if newest else Store()
    files = intake.find(inputs, settings, known)
    pending = intake.plan(files, known, intake.reading_recipe(settings))
    common = {"workspace": run.workspace, "known": newest.path if newest else None, "settings": settings}
    groups = [common | {"files": pending[start::_FILE_GROUPS]} for start in range(min(len(pending), _FILE_GROUPS))]
    readings = [reading for group in run.spread(shop.read_files, groups) for reading in group]
    store = intake.expired(intake.updated(known, readings), settings.history_days)
    store = store if settings.orders else intake.without_orders(store)
    guards.refuse_empty(files, store)
    return store


def _prepare(run: Run, store: Store, settings: ShopSettings) -> Prepared:
    sessions, memory = settings.part(SessionSettings), settings.memory_gb
    catalogue = signature(find_files([settings.catalogue])[0]) if settings.catalogue else None
    events = run(shop.read_events(Store(sources=store.sources), run.workspace.forgotten()))
    earlier = run.workspace.last_cached("split_urls")
    pages = run(shop.split_urls(events, settings.part(ActivitySettings), catalogue, shortcut=earlier))
    logins = run(shop.link_logins(events, sessions, memory_gb=memory))
    partitions = Partition.all(store, memory, settings.partitions)
    visits = run.each(shop.split_sessions(events, pages, logins, partition, sessions) for partition in partitions)
    orders = run(shop.find_orders(events, visits, pages, sessions, memory_gb=memory))
    sequences = run(shop.build_sequences(visits, orders, memory_gb=memory))
    padded = run(shop.pad_sequences(sequences, settings.steps, memory_gb=memory))
    counts = run(shop.count_activities(padded, visits, pages))
    assert store.end is not None
    return Prepared(visits, pages, orders, padded, counts, settings.steps, sessions, store.end)


def _intents(run: Run, prepared: Prepared, settings: ShopSettings, refit: bool) -> Step:
    return run(
        topics.fit_intents(
            prepared.counts,
            prepared.padded,
            prepared.pages,
            settings.part(SequenceSettings),
            settings.part(IntentSettings),
            prepared.now,
            previous=run.previous("fit_intents"),
            refit=refit,
            next_id=run.next_id("intent"),
            memory_gb=settings.memory_gb,
        )
    )


def _themes(run: Run, prepared: Prepared, settings: ShopSettings, refit: bool) -> tuple[Step, Step, list[Step]]:
    visits, pages = prepared.visits, prepared.pages
    plan = run(
        topics.plan_themes(
            visits,
            pages,
            settings.part(ThemeSettings),
            prepared.sessions,
            prepared.now,
            previous=run.previous("plan_themes"),
            themes=run.previous("update_themes"),
            refit=refit,
            next_id=run.next_id("theme"),
        )
    )
    sketches = run.each(topics.sketch_sessions(partition, pages, plan) for partition in visits)
    themes = run(topics.update_themes(plan, sketches, prepared.now))
    return plan, themes, run.each(topics.label_sessions(partition, pages, themes) for partition in visits)


def _backtest(run: Run, prepared: Prepared, settings: ShopSettings, refit: bool) -> Step:
    own, previous = settings.part(PredictionSettings), run.previous("backtest")
    groups = (ReadSettings, ActivitySettings, SessionSettings, SequenceSettings)
    preparation = settings.model_dump(include={"orders", *(name for group in groups for name in group.model_fields)})
    return run(
        predictions.backtest(
            predictions.backtest_occasion(previous, prepared, own),
            own,
            settings.part(IntentSettings),
            preparation,
            shop=prepared,
            previous=previous,
            refit=refit,
        )
    )


def _train(
    run: Run, prepared: Prepared, intents: Step, themes: Step, tested: Step, settings: ShopSettings, refit: bool
) -> Step:
    own, previous = settings.part(PredictionSettings), run.previous("train_predictor")
    basis = {
        "intents": intents.facts["ids"],
        "themes": themes.facts["settings"],
        "activities": prepared.pages.facts["rules"],
        "forgotten": run.workspace.forgotten(),
    }
    return run(
        predictions.train_predictor(
            predictions.training_occasion(previous, prepared, own),
            tested,
            own,
            basis,
            shop=prepared,
            intents=intents,
            themes=themes,
            previous=previous,
            refit=refit,
        )
    )


def _score(run: Run, prepared: Prepared, predictor: Step) -> list[Step]:
    earlier = partial(run.workspace.last_cached, "score_visitors")
    return run.each(
        predictions.score_visitors(visits, prepared.pages, predictor, prepared.now, shortcut=earlier(number))
        for number, visits in enumerate(prepared.visits)
    )
