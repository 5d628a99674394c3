"""Write a release, whole, and only then make it the latest."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from topictrail.errors import InputError
from topictrail.report.artifacts import describe_artifacts
from topictrail.report.page import render_report
from topictrail.workspace.atomic import link, new_folder, remove, replacing, write_json
from topictrail.workspace.folder import Workspace
from topictrail.workspace.release import DOCUMENT_STORE, FORMAT, Draft, Release

_COUNTS = ("visitors", "sessions", "orders", "documents")


def publish(workspace: Workspace, draft: Draft) -> Release:
    started, latest, path = time.perf_counter(), workspace.latest(), workspace.next_release()
    summary = {"format": FORMAT, "kind": draft.state["kind"]} | draft.summary
    if latest:
        counts = {name: summary[name] - latest.summary[name] for name in _COUNTS if name in summary}
        # A model that has not been fitted again has no news of its own.
        news = {
            topics: change
            for topics, change in summary["changes"].items()
            if change["fit"] != latest.summary["changes"][topics]["fit"]
        }
        summary["since"] = (
            {"release": latest.number, "rows": summary["rows"]["read"] - latest.summary["rows"]["read"]} | counts | news
        )
    with new_folder(path) as folder:
        for name, parts in draft.tables.items():
            for number, part in enumerate(parts):
                link(
                    part,
                    folder / (f"{name}.parquet" if len(parts) == 1 else f"{name}.parquet/part-{number:03}.parquet"),
                )
        for model in draft.models:
            link(model.path, folder / "models" / model.name)
        write_json(
            folder / "state.json",
            draft.state | {"models": {model.name: [model.key, model.recipe] for model in draft.models}},
        )
        _add_theme_shares(Release(folder))
        present(workspace, folder, summary := _stamped(summary, path))
        summary["seconds"]["publish"] = round(time.perf_counter() - started, 3)
        write_json(folder / "summary.json", summary)
    workspace.switch_to(path)
    return Release(path)


def republish(workspace: Workspace) -> Release:
    """The latest results again, under the current names, as a release of their own."""
    latest, newest, path = workspace.published(), workspace.newest(), workspace.next_release()
    assert newest
    with replacing(path) as folder:
        link(latest.path, folder)
        # After a rollback, the newest release is the one that knows everything that has been read.
        models = {name: entry for name, entry in newest.state["models"].items() if name in DOCUMENT_STORE}
        for name in models:
            remove(folder / "models" / name)
            link(newest.path / "models" / name, folder / "models" / name)
        carried = {key: newest.state[key] for key in ("store", "next_ids") if key in newest.state}
        write_json(folder / "state.json", latest.state | carried | {"models": latest.state["models"] | models})
        present(workspace, folder, _stamped(latest.summary, path))
    workspace.switch_to(path)
    return Release(path)


def present(workspace: Workspace, folder: Path, summary: dict[str, Any]) -> None:
    """Apply the user's names, and write what people read. Files are replaced, since they may be links."""
    release = Release(folder)
    write_json(folder / "summary.json", summary)
    for topic, names in workspace.names().items():
        if f"{topic}s" in release.tables:
            table = release.table(f"{topic}s")
            table = table if "suggested_name" in table else table.with_columns(suggested_name="name")
            given = pl.col(topic).cast(pl.String).replace_strict(names, default=None, return_dtype=pl.String)
            rewrite(folder / f"{topic}s.parquet", table.with_columns(name=pl.coalesce(given, "suggested_name")))
    write_json(folder / "artifacts.json", describe_artifacts(release))
    with replacing(folder / "report.html") as report:
        report.write_text(render_report(release), "utf-8")


def name_topic(workspace: Workspace, topic: str, number: int, name: str) -> Release:
    """An empty name brings back the suggested one."""
    latest = workspace.published()
    with workspace.locked():
        ids = latest.table(f"{topic}s")[topic].to_list() if f"{topic}s" in latest.tables else []
        if number not in ids:
            raise InputError(
                f"{workspace.path}: there is no {topic} {number}. Its {topic}s are: "
                f"{', '.join(map(str, ids)) or 'none'}."
            )
        names = workspace.names()
        names[topic] = {key: value for key, value in (names[topic] | {str(number): name.strip()}).items() if value}
        write_json(workspace.path / "names.json", names)
        return republish(workspace)


def rewrite(path: Path, table: pl.DataFrame) -> None:
    with replacing(path) as temporary:
        table.write_parquet(temporary)


def _stamped(summary: dict[str, Any], path: Path) -> dict[str, Any]:
    return summary | {"release": int(path.name), "published": datetime.now(UTC).isoformat(timespec="seconds")}


def _add_theme_shares(release: Release) -> None:
    by_day = release.scan("document_themes").drop_nulls("theme").group_by("theme", day=pl.col("time").dt.date())
    counts, documents = by_day.agg(documents=pl.len()).collect(), pl.col("documents")
    shares = counts.drop_nulls("day").select("day", "theme", documents, share=documents / documents.sum().over("day"))
    shares.sort("day", "theme").write_parquet(release.path / "theme_shares.parquet")
    totals = counts.group_by("theme").agg(documents.sum()).with_columns(share=documents / documents.sum())
    themes = release.table("themes").join(totals, on="theme", how="left", maintain_order="left").fill_null(0)
    rewrite(release.path / "themes.parquet", themes.select("theme", "name", "share", "documents", "kurtosis"))
