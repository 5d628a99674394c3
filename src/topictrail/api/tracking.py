"""Run the flows from Python."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from topictrail.api.releases import OpenRelease, open_release
from topictrail.readers.frames import as_frame, as_input, is_frame
from topictrail.settings import DocumentSettings, ShopSettings, WorkspaceSettings
from topictrail.upkeep.repair import open_workspace
from topictrail.workspace.files import read, rewrite

Inputs = Any
"""A path, glob or frame, or a list of them."""


def track_intents(
    inputs: Inputs, workspace: str | Path, *, refit: bool = False, force: bool = False, **settings: Any
) -> OpenRelease:
    """Do what `topictrail run` does, and return the latest release. The workspace keeps any `settings`.

    `orders` and `catalogue` may be frames too. Called in a Prefect flow, it runs as a subflow.
    """
    return _track(ShopSettings, inputs, workspace, settings, refit=refit, force=force)


def track_themes(
    inputs: Inputs,
    workspace: str | Path,
    *,
    refit: bool = False,
    force: bool = False,
    merge: Sequence[int] = (),
    split: int | None = None,
    **settings: Any,
) -> OpenRelease:
    """Do what `topictrail themes` does, and return the latest release. The workspace keeps any `settings`.

    `merge` and `split` do what `topictrail theme` does.
    """
    return _track(
        DocumentSettings, inputs, workspace, settings, refit=refit, force=force, merge=list(merge), split=split
    )


def _track(
    kind: type[WorkspaceSettings], inputs: Inputs, workspace: str | Path, changes: dict[str, Any], **options: Any
) -> OpenRelease:
    from topictrail.flows.launching import launch  # Only now, since importing Prefect sets up logging.

    with ExitStack() as stack:
        given = [inputs] if isinstance(inputs, str | Path) or is_frame(inputs) else inputs
        paths = [stack.enter_context(as_input(each, "The frame")) if is_frame(each) else each for each in given]
        if is_frame(changes.get("orders")):
            changes["orders"] = stack.enter_context(as_input(changes["orders"], "The frame of orders"))
        if is_frame(changes.get("catalogue")):
            changes["catalogue"] = _kept_catalogue(changes["catalogue"], workspace)
        outcome = launch(kind, paths, workspace, changes, **options)
    for change in outcome.setting_changes:
        print(change)
    return open_release(workspace, int(outcome.release.name))


def _kept_catalogue(frame: Any, workspace: str | Path) -> Path:
    """Keep a catalogue in the workspace, since every later run reads it again."""
    folder, catalogue = open_workspace(workspace), as_frame(frame)
    with folder.locked():
        if not ((path := folder.path / "given-catalogue.parquet").exists() and read(path).equals(catalogue)):
            rewrite(path, catalogue)
    return path
