"""Return to an earlier release."""

from typing import NamedTuple

from topictrail.errors import InputError
from topictrail.settings import DeliverySettings, describe_changes
from topictrail.workspace.atomic import remove
from topictrail.workspace.damage import damage_error
from topictrail.workspace.folder import Workspace


class Rollback(NamedTuple):
    release: int
    setting_changes: list[str]
    deleted: list[int]


def roll_back(workspace: Workspace, number: int | None, discard: bool) -> Rollback:
    """Return to release `number`, or the one in use before the latest. What later ones read is kept, unless `discard`.

    After a rollback, `discard` with no `number` stays on the release in use.
    """
    workspace.published()
    with workspace.locked():
        releases, latest = {release.number: release for release in workspace.releases()}, workspace.published()
        if number is None:
            last = latest.number if discard and latest.number < max(releases) else latest.state.parent
            number = max((each for each in releases if each <= (last or latest.number - 1)), default=None)
        if number not in releases:
            kept = ", ".join(map(str, releases))
            raise InputError(
                f"{workspace.path}: no such earlier release. It has {kept}; the latest is {latest.number}."
            )
        target, settings = releases[number], releases[number].state.settings
        if damaged := target.damaged_file():
            raise damage_error(damaged, "Choose another release.")
        current = workspace.kept_settings() or settings
        # Where results go, and who is told, is no part of the results.
        settings = settings.model_copy(update=dict(current.part(DeliverySettings)))
        changes = describe_changes(current, settings)
        workspace.keep(settings)
        workspace.switch_to(target.path)
        deleted = [each for each in releases if each > number and discard]
        if deleted:
            # Ids that later releases handed out stay used.
            target.state.replace(next_ids=releases[deleted[-1]].state.next_ids).save(target.path / "state.json")
            for each in deleted:
                remove(releases[each].path)
            workspace.prune(len(releases))
        return Rollback(number, changes, deleted)
