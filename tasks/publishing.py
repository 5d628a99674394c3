"""The task that makes a run's results the workspace's latest release."""

from collections.abc import Callable

from topictrail.tasks.caching import retried
from topictrail.workspace.folder import Workspace
from topictrail.workspace.release import Draft, Release


@retried("publish", "Write the tables, summary and report, then switch `latest` to them.")
def publish(workspace: Workspace, draft: Callable[[], Draft]) -> Release:
    from topictrail import publishing

    return publishing.publish(workspace, draft())
