"""One run of a flow: its locked workspace, its settings, the models that it inherits, and what it will publish."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from prefect.logging import get_run_logger
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from topictrail.copies.destinations import check_destination
from topictrail.errors import InputError
from topictrail.settings import MODEL_SETTINGS, Changes, WorkspaceSettings, describe_changes
from topictrail.tasks.blocks import block_password, load_block
from topictrail.tasks.caching import PrefectRunner
from topictrail.tasks.failures import reporting_failure
from topictrail.tasks.flow_runs import claim_workspace
from topictrail.upkeep.repair import open_workspace, setting_aside_damage
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.folder import Workspace
from topictrail.workspace.policy import FIRST_FIT, Drift, Reason, refit_reason
from topictrail.workspace.records import Record
from topictrail.workspace.release import ModelName
from topictrail.workspace.summary import Topic

_STORED_AS: dict[str, tuple[ModelName, ...]] = {
    "intents": ("intents", "intents-data"),
    "themes": ("themes", "themes-data", "data"),
    "predictor": ("predictor", "predictor-data", "backtest", "item-ranker"),
}


class Run[Kind: WorkspaceSettings](PrefectRunner):
    def __init__(self, workspace: Workspace, settings: Kind, refit: bool, runner: TaskRunner[Any]) -> None:
        super().__init__(workspace.cache, runner, 8 if isinstance(runner, ThreadPoolTaskRunner) else 256)
        self.workspace, self.refit = workspace, refit
        self.settings: Kind = settings
        self.setting_changes = describe_changes(workspace.settings(type(settings)), settings)
        self.find_releases()
        self.refits: dict[str, str] = {}
        self.models: dict[ModelName, TaskResult[Any]] = {}
        self.tables: dict[str, Sequence[TaskResult[Any]]] = {}

    def find_releases(self) -> None:
        self.latest = self.workspace.latest()
        """The release whose models and settings this run carries on from."""
        self.newest = self.workspace.newest()
        """The release whose input and ids it carries on from, so that a rollback loses no rows and frees no id."""
        self.is_damaged = bool(self.latest and self.latest.damaged_file())
        """Whether the latest release must be published again, and cannot be compared with."""

    def add_tables(self, results: Sequence[TaskResult[Any]], *names: str) -> None:
        """Put tables in the release. Each result holds a part of each, in a file of the table's name."""
        self.tables |= dict.fromkeys(names, results)

    def standing[ModelRecord: Record](
        self, name: ModelName, record: type[ModelRecord]
    ) -> TaskResult[ModelRecord] | None:
        return self.latest.model(name, record) if self.latest and not self.latest.damaged_model(name) else None

    def next_id(self, topic: Topic) -> int:
        return self.newest.state.next_ids.get(topic, 0) if self.newest else 0

    def reason_to_fit(self, model: ModelName, drift: Drift) -> Reason | None:
        """Ask the policy whether to fit a model, and note its answer."""
        if self.latest is None:
            return FIRST_FIT
        changes = self.settings.changes_from(self.latest.state.settings)
        changed = [each.name for each in changes if any(each.name in g.model_fields for g in MODEL_SETTINGS[model])]
        damaged = any(self.latest.damaged_model(part) for part in _STORED_AS[model])
        if reason := refit_reason(replace(drift, settings=changed, requested=self.refit, damaged=damaged)):
            self.refits[model] = reason.text
            get_run_logger().info("Refitting the %s, because %s", model, reason.text)
        return reason


@contextmanager
def running[Kind: WorkspaceSettings](
    path: Path, kind: type[Kind], changes: Changes, refit: bool, inputs: list[str]
) -> Iterator[Run[Kind]]:
    """Lock a workspace, and resolve the run's settings: the workspace's own, with the `changes` that the run names."""
    with reporting_failure(path, changes):
        workspace = open_workspace(path)
        with workspace.locked(), setting_aside_damage(workspace):
            claim_workspace(workspace)
            settings = cast(Kind, workspace.settings(kind).updated(changes))
            if settings.publish:
                check_destination(settings.publish, workspace, [*inputs, *getattr(settings, "orders", [])])
            if settings.notify and "notify" in changes:  # A wrong name would otherwise show only on a bad night.
                load_block("notify", settings.notify, "notify")
            runner = _task_runner(settings.jobs_at_once, getattr(settings, "dask_scheduler", None))
            with block_password(settings.password_block), runner:
                yield Run(workspace, settings, refit, runner)


def _task_runner(jobs_at_once: int, dask_scheduler: str | None) -> TaskRunner[Any]:
    if dask_scheduler is None:
        return ThreadPoolTaskRunner(max_workers=min(jobs_at_once, os.cpu_count() or 1))
    try:
        from distributed import Client
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise InputError("`dask_scheduler` needs Dask. Install topictrail with its `dask` extra.") from None
    try:
        Client(dask_scheduler, timeout=10, set_as_default=False).close()
    except OSError, ValueError:
        raise InputError(
            f"No Dask scheduler answers at {dask_scheduler}. Start one, or reset `dask_scheduler` to run here."
        ) from None
    return DaskTaskRunner(address=dask_scheduler)
