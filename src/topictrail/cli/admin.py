"""Commands that look after a workspace between runs."""

from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from topictrail.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from topictrail.errors import InputError
from topictrail.locations import is_database
from topictrail.report.wording import counted, say
from topictrail.upkeep.repair import open_workspace
from topictrail.upkeep.rollback import roll_back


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

    release = name_topic(open_workspace(workspace), topic, id, name)
    say(f"Named {topic} {id} in release {release.number}.")
    _update_copy(workspace)


def rollback(
    release: int | None = None, *, workspace: WorkspaceOption = DEFAULT_WORKSPACE, discard: bool = False
) -> None:
    """Return to an earlier release. The next run carries on from its models and settings.

    Args:
        release: Its number. By default, the one that was in use before the latest.
        discard: Also delete later releases and the rows that they read, as after reading a wrong file. If you have
            rolled back already, it stays on that release.
    """
    number, changes, deleted = roll_back(open_workspace(workspace), release, discard)
    listed = [f"Deleted release{'s' * (len(deleted) > 1)} {', '.join(map(str, deleted))}."] * bool(deleted)
    say("\n".join([*changes, f"Release {number} is the latest again.", *listed]))
    _update_copy(workspace)


def forget(*visitors: str, workspace: WorkspaceOption = DEFAULT_WORKSPACE, document: list[str] | None = None) -> None:
    """Erase visitors or documents from everything that the workspace holds, and skip them in any input from now on.

    Args:
        visitors: Ids, as in the tables.
        document: The id of a document. May be repeated.
    """
    from topictrail.upkeep import erasure

    outcome = erasure.forget(open_workspace(workspace), list(visitors), document or [])
    lines = [f"Erased {counted(outcome.rows, 'stored rows')}."] * bool(outcome.rows)
    lines += [f"{', '.join(outcome.erased_before)}: already erased."] * bool(outcome.erased_before)
    lines += [f"No stored row has the id {', '.join(outcome.unknown)}: check its spelling."] * bool(outcome.unknown)
    lines.append("Rows with these ids will be skipped from now on.")
    if users := ", ".join(outcome.kept_users):
        lines.append(
            f"Someone has logged in there as {users}, whose rows stay. If it is the same person, forget that id."
        )
    say(" ".join(lines))
    _update_copy(workspace)


def _update_copy(path: Path) -> None:
    """Bring any copy of the tables in step with the release that is now the latest."""
    workspace = open_workspace(path)
    if not (settings := workspace.kept_settings()) or not settings.publish:
        return
    from topictrail.copies.destinations import copy_release

    try:
        with ExitStack() as stack:
            if settings.password_block and is_database(settings.publish):
                from topictrail.flows.launching import kept_password

                stack.enter_context(kept_password(settings.password_block))
            stack.enter_context(workspace.locked())
            say(copy_release(workspace, settings.publish))
    except (InputError, OSError) as error:
        raise InputError(f"The copy is as it was. The next run brings it up to date. {error}") from None
