"""The last stage of both flows: say what the run did, copy its release, and tell someone what they should know."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from prefect.context import FlowRunContext
from prefect.logging import get_run_logger

from topictrail.copies.destinations import copy_release
from topictrail.errors import InputError
from topictrail.report.changes import news
from topictrail.report.wording import counted
from topictrail.tasks.blocks import notify
from topictrail.tasks.flow_runs import name_run
from topictrail.tasks.run import Run
from topictrail.tasks.ui import report_link, show_artifacts, size_of
from topictrail.workspace.release import Release, RunOutcome


def deliver(run: Run[Any], release: Release, inputs: list[str]) -> RunOutcome:
    workspace, settings, is_new = run.workspace, run.settings, release != run.latest
    counts = ", ".join(counted(count, name) for name, count in release.summary.counts.items())
    made = (
        f"Made release {release.number}: {counts}."
        if is_new
        else f"Nothing was new. Release {release.number} stands: {counts}."
    )
    said, link, log = [made, *run.setting_changes], report_link(workspace, release.number), get_run_logger()
    for line in [*said, f"Report: {link or release.path / 'report.html'}"]:
        log.info("%s", line)
    name_run(workspace, f"release {release.number}" if is_new else "nothing new")
    run.execute(show_artifacts, partial(show_artifacts, workspace, release, is_new, said, _results(run)))
    if settings.notify and is_new and (lines := news(release)):
        try:
            subject = f"topictrail: {workspace.path.name}, release {release.number}"
            run.execute(notify, partial(notify, settings.notify, subject, lines, link))
        except Exception as error:  # Each kind of block has its own. The task shows as failed, and the release is good.
            log.warning("%s could not be told: %s", settings.notify, error)
    copied = None
    try:
        if settings.publish:
            log.info("%s", copied := run.execute(copy_release, partial(copy_release, workspace, settings.publish)))
    except (InputError, OSError) as error:
        raise InputError(
            f"Release {release.number} is whole, but was not copied. The next run tries again. {error}"
        ) from error
    _refuse_dead_feed(run, inputs)
    return RunOutcome(release.path, is_new, run.setting_changes, run.tasks, copied)


def _results(run: Run[Any]) -> list[dict[str, Any]]:
    """List each task's time, and its results. A result's folder is named for its task and its key."""
    rows = []
    for name, seconds in run.seconds.items():
        folders = [path for path in dict.fromkeys(run.used) if path.name.rpartition("-")[0] == name.replace("-", "_")]
        own = {"task": name, "seconds": f"{seconds:.2f}", "cached": "no" if name in run.computed else "yes"}
        results = [{"size": size_of(path), "place and key": f"cache/{path.name}"} for path in folders]
        first, *others = results or [{"size": "", "place and key": ""}]
        rows += [own | first, *(own | {"seconds": ""} | other for other in others)]
    return rows


def _refuse_dead_feed(run: Run[Any], inputs: list[str]) -> None:
    context, releases = FlowRunContext.get(), (run.workspace.newest(), run.workspace.latest())
    times = [time for each in releases if each and (time := each.summary.last_input or each.summary.published)]
    is_scheduled = context and context.flow_run and context.flow_run.auto_scheduled
    if is_scheduled and times and datetime.now(UTC) - max(times) > timedelta(run.settings.stale_after_days):
        raise InputError(
            f"{', '.join(inputs) or 'The input'} has brought nothing new since {max(times):%Y-%m-%d %H:%M} UTC. Check "
            "whatever writes to it. If such a pause is usual, raise `stale_after_days`."
        )
