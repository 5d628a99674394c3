"""Write a release, whole, and only then make it the latest."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from topictrail.campaigns.campaign import Campaign
from topictrail.campaigns.follow_up import follow_up
from topictrail.campaigns.measurement import measure
from topictrail.events.privacy import masked
from topictrail.readers.distinct import map_distinct
from topictrail.report.artifacts import describe_artifacts
from topictrail.report.breakdown import kept_columns, theme_breakdown
from topictrail.report.campaigns import Measurements
from topictrail.report.page import render_report
from topictrail.report.term_names import with_names
from topictrail.settings import DocumentSettings, ShopSettings
from topictrail.topics.matching import topic_moves
from topictrail.workspace.atomic import link, new_folder, remove, replacing
from topictrail.workspace.cache import code_hash, hash_of
from topictrail.workspace.damage import damage_error
from topictrail.workspace.files import rewrite
from topictrail.workspace.folder import Names, Workspace
from topictrail.workspace.release import DOCUMENT_STORE, TOPIC_MODELS, Draft, Release, State
from topictrail.workspace.summary import Since, Summary, Topic, TopicChange


def state_of(
    draft: Draft,
    workspace: Workspace,
    settings: ShopSettings | DocumentSettings,
    inputs: list[str],
    used: Iterable[Path],
) -> State:
    """Return the state of the release that a draft would become."""
    latest, newest = workspace.latest(), workspace.newest()
    earlier = latest.state.remaining_inputs if latest else []
    taken = newest.state.next_ids if newest else {}
    filled = [each.replace(retired=[], expired=0) for each in draft.store.sources if each.length]
    campaigns = [each.path.name for each in Campaign.whole(workspace)]
    return State(
        settings=settings,
        inputs=list(dict.fromkeys([*earlier, *inputs])),
        store=draft.store,
        models={name: model.key for name, model in draft.models.items()},
        next_ids={
            topic: max(draft.models[TOPIC_MODELS[topic]].record.next_id, taken.get(topic, 0))
            for topic in draft.summary.topics
        },
        content_hash=hash_of([code_hash(), draft, filled, settings, workspace.read(Names), campaigns]),
        cache=[path.name for path in used],
        tables={name: len(parts) for name, parts in draft.tables.items()}
        | dict.fromkeys(["topic_moves", "theme_shares"], 1),
        parent=latest.number if latest else None,
    )


def publish(workspace: Workspace, draft: Draft, state: State) -> Release:
    """Write the tables, summary and report, then switch `latest` to them."""
    started, latest, path = time.perf_counter(), workspace.latest(), workspace.next_release()
    latest = None if latest and latest.damaged_file() else latest
    summary = _stamped(draft.summary, path).replace(since=_since(latest, draft, state) if latest else None)
    summary = summary.replace(last_input=_last_input(summary, workspace.newest()))
    with new_folder(path) as folder:
        for name, results in draft.tables.items():
            for number, result in enumerate(results):
                part = f"/part-{number:03}.parquet" * (len(results) > 1)
                link(result / f"{name}.parquet", folder / f"{name}.parquet{part}")
        for name, model in draft.models.items():
            link(model.path, folder / "models" / name)
        state.save(folder / "state.json")
        refitted = [topic for topic in summary.topics if latest and TOPIC_MODELS[topic] in summary.refits]
        topic_moves(latest, Release(folder), refitted).write_parquet(folder / "topic_moves.parquet")
        _add_theme_shares(Release(folder))
        write_report(workspace, folder, summary)
        seconds = summary.seconds | {"publish": round(time.perf_counter() - started, 3)}
        summary.replace(seconds=seconds).save(folder / "summary.json")
    # Before the switch: after a kill between the two, the next run then has the settings that this one was given.
    workspace.keep(state.settings)
    workspace.switch_to(path)
    for campaign in Campaign.whole(workspace):
        follow_up(campaign, Release(path))
    return Release(path)


def republish(workspace: Workspace) -> Release:
    """Publish the latest results again, under the current names, as a release of their own."""
    latest, newest, path = workspace.published(), workspace.newest(), workspace.next_release()
    assert newest
    if damaged := latest.damaged_file():
        raise damage_error(damaged)
    with replacing(path) as folder:
        link(latest.path, folder)
        # After a rollback, the newest release is the one that knows everything that has been read.
        stored = {name: key for name, key in newest.state.models.items() if name in DOCUMENT_STORE}
        for name in stored:
            remove(Release(folder).model_path(name))
            link(newest.model_path(name), Release(folder).model_path(name))
        state = latest.state.replace(store=newest.state.store, next_ids=newest.state.next_ids, parent=latest.number)
        state.replace(models=state.models | stored).save(folder / "state.json")
        summary = latest.summary.replace(
            repeats=latest.summary.repeats or latest.number,
            last_input=latest.summary.last_input or latest.summary.published,
        )
        write_report(workspace, folder, _stamped(summary, path))
    workspace.switch_to(path)
    return Release(path)


def write_report(workspace: Workspace, folder: Path, summary: Summary) -> None:
    """Apply the user's names, and write what people read. Files are replaced, since they may be links."""
    release = Release(folder)
    summary.save(folder / "summary.json")
    for topic in summary.topics:
        _apply_names(release, topic, getattr(workspace.read(Names), topic))
    if "trends" in release.tables:
        _name_trends(release)
    for name in {"theme_examples", "boilerplate"} & set(release.tables):
        quoted = release.table(name)
        rewrite(folder / f"{name}.parquet", quoted.with_columns(map_distinct(quoted["text"], masked, pl.String)))
    if kept_columns(release):
        rewrite(folder / "theme_breakdown.parquet", theme_breakdown(release))
    if release.summary.kind == "shop":
        _measure_campaigns(workspace, release)
    describe_artifacts(release).save(folder / "artifacts.json")
    with replacing(folder / "report.html") as report:
        report.write_text(render_report(release), "utf-8")


def _measure_campaigns(workspace: Workspace, release: Release) -> None:
    begun = [each for each in Campaign.whole(workspace) if each.record.start <= release.shop.as_of]
    measured = sorted((measure(each, release) for each in begun), key=lambda each: each.start, reverse=True)
    if measured:
        Measurements(campaigns=measured).save(release.path / "campaigns.json")
    else:
        remove(release.path / "campaigns.json")


def _apply_names(release: Release, topic: Topic, names: dict[int, str]) -> None:
    def given(column: str) -> pl.Expr:
        return pl.col(column).replace_strict(names, default=None, return_dtype=pl.String)

    table, suggested = release.table(f"{topic}s"), pl.col("suggested_name")
    table = table if "suggested_name" in table else table.with_columns(suggested_name="name")
    table = with_names(release, table, "suggested_name")
    is_taken = suggested.is_in(given(topic).drop_nulls().implode()) | ~suggested.is_first_distinct()
    name = pl.coalesce(given(topic), pl.when(is_taken).then(pl.format("{} ({})", suggested, topic)), suggested)
    rewrite(release.path / f"{topic}s.parquet", table.with_columns(name=name))
    last_name = pl.coalesce(pl.when(change="retired").then(given("id")), "name")
    rewrite(release.path / f"{topic}_history.parquet", release.table(f"{topic}_history").with_columns(name=last_name))


def _name_trends(release: Release) -> None:
    trends = with_names(release, release.table("trends"), "name")
    for topic in release.summary.topics:
        names = release.table(f"{topic}s").select("name", kind=pl.lit(topic), id=topic)
        trends = trends.update(names, on=["kind", "id"])
    rewrite(release.path / "trends.parquet", trends)


def _stamped(summary: Summary, path: Path) -> Summary:
    return summary.replace(release=int(path.name), published=datetime.now(UTC).replace(microsecond=0))


def _last_input(summary: Summary, newest: Release | None) -> datetime | None:
    """A table that is exported again, or overwritten by a later period, is new if it moves the count or the end."""
    if newest is None or newest.damaged_file():
        return summary.published
    before = newest.summary
    new_rows, old_rows = (each.rows.read - each.rows.dropped.get("repeated", 0) for each in (summary, before))
    has_moved = new_rows > old_rows or getattr(summary, "as_of", None) != getattr(before, "as_of", None)
    return summary.published if has_moved else before.last_input or before.published


def _since(latest: Release, draft: Draft, state: State) -> Since:
    summary, before = draft.summary, latest.summary

    def change(topic: Topic) -> TopicChange:
        name = TOPIC_MODELS[topic]
        if state.models[name] == latest.state.models[name]:
            return TopicChange(added=0 if topic == "theme" else None)
        fit, old = draft.models[name].record, set(latest.table(name)[topic])
        born, retired = sorted(set(fit.ids) - old), sorted(old - set(fit.ids))
        refit = name in summary.refits
        return TopicChange(born=born, retired=retired, refit=refit, agreement=fit.agreement, added=fit.added)

    counts = {name: count - before.counts[name] for name, count in summary.counts.items()}
    settings = state.settings.changes_from(latest.state.settings)
    since = Since(release=before.release, rows=summary.rows.read - before.rows.read, settings=settings)
    return since.replace(**counts, **{f"{topic}s": change(topic) for topic in summary.topics})


def _add_theme_shares(release: Release) -> None:
    """Shares are of all sessions or documents, those with no theme included."""
    by_day = release.scan("document_themes").group_by("theme", day=pl.col("time").dt.date())
    counts, documents = by_day.agg(documents=pl.len()).collect(), pl.col("documents")
    shares = counts.drop_nulls("day").select("day", "theme", documents, share=documents / documents.sum().over("day"))
    shares.drop_nulls("theme").sort("day", "theme").write_parquet(release.path / "theme_shares.parquet")
    totals = counts.group_by("theme").agg(documents.sum()).with_columns(share=documents / documents.sum())
    themes = release.table("themes").join(totals, on="theme", how="left", maintain_order="left").fill_null(0)
    rewrite(release.path / "themes.parquet", themes.select("theme", "name", "share", "documents", "kurtosis"))
