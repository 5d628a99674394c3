"""Commands that look at input, or use a release, and publish none."""

import sys
from datetime import datetime
from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from topictrail.api.selection import Selection
from topictrail.cli.options import DEFAULT_WORKSPACE, ConfigOption, ShopFlags, WorkspaceOption, named_changes
from topictrail.readers.paths import find_files
from topictrail.readers.remote import on_disk
from topictrail.report.wording import counted, say
from topictrail.settings import DocumentSettings, ShopSettings
from topictrail.upkeep.repair import open_workspace


def inspect(
    input: str,
    /,
    *more: str,
    json: bool = False,
    to: Path | None = None,
    dropped: Path | None = None,
    workspace: Annotated[Path | None, Parameter(name=["--workspace", "-w"])] = None,
    config: ConfigOption = None,
    settings: ShopFlags = None,
) -> None:
    """Say what the input holds, from a sample, and propose a config.

    Args:
        input: Files, folders or globs.
        json: Read everything, and print only the ledger.
        to: Read everything, and write the kept events to this Parquet or CSV file.
        dropped: Read everything, and write each dropped row's file, line and reason to this file.
        workspace: Use this workspace's settings and pseudonyms.
    """
    from topictrail.api.description import describe, describe_documents
    from topictrail.api.exports import check_target, export
    from topictrail.api.inspection import Inspection, few_of, inspected, sampled
    from topictrail.shop.notes import skipped_notes

    files, like = find_files([input, *more]), open_workspace(workspace) if workspace else None
    kept = like.settings(ShopSettings) if like else ShopSettings()
    chosen = kept.updated(named_changes(ShopSettings, config, settings))
    exports = {path: table for path, table in ((to, Inspection.events), (dropped, Inspection.dropped)) if path}
    for path in exports:
        check_target(path, files)
    if not json and not exports:
        with on_disk(few_of(files)) as few:
            if documents := describe_documents(few[0], [input, *more], chosen):
                say(documents)
                return
            with sampled(few, chosen) as (sample, is_whole):
                say(describe(sample, few[0], len(files), is_whole and len(few) == len(files), chosen))
        return
    with inspected(files, chosen, like) as inspection:
        for path, table in exports.items():
            export(table(inspection), path)
        for note in skipped_notes(inspection.store.sources) if json else ():
            say(note, sys.stderr)
        with on_disk([] if json else files[:1]) as first:
            say(
                inspection.ledger().model_dump_json()
                if json
                else describe(inspection, first[0], len(files), True, chosen)
            )


def score(
    input: str,
    /,
    *more: str,
    to: Path,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    config: ConfigOption = None,
    as_of: datetime | None = None,
) -> None:
    """Score each visitor in the input with the latest release.

    Args:
        input: Files, folders or globs of events.
        to: The Parquet or CSV file to write.
        as_of: Score everyone as of this time (UTC), ignoring later events. By default, as of their last event.
    """
    from topictrail.api.exports import check_target, export
    from topictrail.api.scores import score_files

    check_target(to, find_files([input, *more]))
    scores = score_files([input, *more], open_workspace(workspace), as_of, named_changes(ShopSettings, config))
    export(scores, to)
    say(f"Visitors scored: {len(scores):,}. Written to {to}")


def recommend(
    input: str,
    /,
    *more: str,
    to: Path,
    top: int = 10,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    config: ConfigOption = None,
) -> None:
    """Recommend items for each visitor in the input, as of their last event, with the latest release.

    Args:
        input: Files, folders or globs of events.
        to: The Parquet or CSV file to write.
        top: Items for each visitor.
    """
    from topictrail.api.exports import check_target, export
    from topictrail.api.recommendations import recommend_for_files

    check_target(to, find_files([input, *more]))
    items = recommend_for_files([input, *more], open_workspace(workspace), top, named_changes(ShopSettings, config))
    export(items, to)
    say(f"Recommended items for {counted(items['visitor'].n_unique(), 'visitors')}: {to}")


def label(
    input: str, /, *more: str, to: Path, workspace: WorkspaceOption = DEFAULT_WORKSPACE, config: ConfigOption = None
) -> None:
    """Give new texts the latest release's themes. One that fits no theme has none.

    Args:
        input: Tables of id and text, text files, or folders and globs of them.
        to: The Parquet or CSV file to write.
    """
    from topictrail.api.exports import check_target, export
    from topictrail.api.labels import label_files

    check_target(to, find_files([input, *more]))
    labels = label_files([input, *more], open_workspace(workspace).published(), named_changes(DocumentSettings, config))
    export(labels, to)
    say(f"Labelled {counted(len(labels), 'documents')}, {labels['theme'].null_count():,} of them with no theme: {to}")


def similar(id: str, /, *, top: int = 10, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the stored documents that are most like one of them.

    Args:
        id: The document's.
        top: How many to list.
    """
    from topictrail.api.releases import open_release

    rows = open_release(workspace).similar(id, top).rows()
    lines = [f"{similarity:.2f}  {document}  {text}" for document, similarity, _, text in rows]
    say("\n".join(lines) or "No other document is like it.")


def audience(
    *,
    to: Path,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    selection: Annotated[Selection | None, Parameter(name="*")] = None,
) -> None:
    """Export a ranked list of visitors to contact.

    Args:
        to: The CSV or Parquet file to write.
    """
    from topictrail.api.audience import export_audience

    export_audience(open_workspace(workspace), selection or Selection(), to)


def measure(
    name: str, /, *, workspace: WorkspaceOption = DEFAULT_WORKSPACE, days: float | None = None, json: bool = False
) -> None:
    """Compare those that a campaign contacted with its holdout, by their orders since it began.

    Args:
        name: As given to `audience --campaign`.
        days: How long after it began orders count. By default, the horizon of its scores.
        json: Print the figures as JSON.
    """
    from topictrail.api.measurement import as_dictionary, measure_campaign
    from topictrail.report.campaigns import details, verdict

    measured = measure_campaign(open_workspace(workspace), name, days)
    say(dumps(as_dictionary(measured)) if json else "\n".join([*details(measured), verdict(measured)]))


def serve(
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    token: Annotated[str | None, Parameter(env_var="TOPICTRAIL_TOKEN")] = None,
) -> None:
    """Score and recommend over HTTP, from the latest release and the events posted since.

    Args:
        host: Any address but loopback needs a token.
        port: 0 takes any free one.
        workers: Processes to answer in. One for each spare core answers the most.
        token: Requests must then send `Authorization: Bearer TOKEN`.
    """
    from topictrail.service import server

    folder = open_workspace(workspace)
    server.serve(folder, host, port, token, workers, lambda url: say(f"Serving at {url} (try {url}/docs)"))
