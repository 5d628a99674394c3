"""Run the flows from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from topictrail.api.releases import OpenRelease, open_release
from topictrail.settings import DocumentSettings, ShopSettings, WorkspaceSettings

Inputs = str | Path | Sequence[str | Path]


def track_intents(
    inputs: Inputs, workspace: str | Path, *, refit: bool = False, force: bool = False, **settings: Any
) -> OpenRelease:
    """Do what `topictrail run` does, and return the latest release. The workspace keeps any `settings`."""
    return _track(ShopSettings, inputs, workspace, settings, refit=refit, force=force)


def track_themes(inputs: Inputs, workspace: str | Path, *, refit: bool = False, **settings: Any) -> OpenRelease:
    """Do what `topictrail themes` does, and return the latest release. The workspace keeps any `settings`."""
    return _track(DocumentSettings, inputs, workspace, settings, refit=refit)


def _track(
    kind: type[WorkspaceSettings], inputs: Inputs, workspace: str | Path, changes: dict[str, Any], **options: bool
) -> OpenRelease:
    from topictrail.flows.launching import launch  # Only now, since importing Prefect sets up logging.

    outcome = launch(kind, [inputs] if isinstance(inputs, str | Path) else inputs, workspace, changes, **options)
    for change in outcome.setting_changes:
        print(change)
    return open_release(workspace, int(outcome.release.name))
