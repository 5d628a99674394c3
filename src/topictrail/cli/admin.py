"""Commands that look after a workspace between runs."""

from typing import Literal

from topictrail.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from topictrail.report.wording import say
from topictrail.workspace.folder import Workspace


def name(
    topic: Literal["intent", "theme"], id: int, name: str, /, *, workspace: WorkspaceOption = DEFAULT_WORKSPACE
) -> None:
    """Name an intent or a theme. The name stays with its id through updates and refits.

    Args:
        topic: intent or theme.
        id: As in the tables and the report.
        name: "" brings back the suggested name.
    """
    from topictrail.api.naming import name_topic

    release = name_topic(Workspace.at(workspace), topic, id, name)
    say(f"Named {topic} {id} in release {release.number}.")


def rollback(
    release: int | None = None, *, workspace: WorkspaceOption = DEFAULT_WORKSPACE, discard: bool = False
) -> None:
    """Return to an earlier release. The next run carries on from its models and settings.

    Args:
        release: Its number. By default, the one before the latest.
        discard: Also delete later releases and the rows that they read, as after reading a wrong file.
    """
    target, changes = Workspace.at(workspace).roll_back(release, discard)
    say("\n".join([*changes, f"Release {target.number} is the latest again."]))


def forget(visitor: str, /, *more: str, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Erase visitors from every table, cache and release, and skip them in any input from now on.

    Args:
        visitor: An id, as in the tables.
    """
    from topictrail.api import erasure

    rows = erasure.forget(Workspace.at(workspace), [visitor, *more])
    found = f"Erased {rows:,} stored rows." if rows else "No stored row has that id: check its spelling."
    say(f"{found} Rows with it will be skipped from now on.")
