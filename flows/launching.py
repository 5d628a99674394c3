"""Run a flow from the terminal or from Python, with a progress bar in place of Prefect's log."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from topictrail.errors import InputError
from topictrail.flows.server import await_records, prefect_server, users_server
from topictrail.locations import is_url
from topictrail.readers.paths import absolute, find_files
from topictrail.settings import Changes, Settings, WorkspaceSettings, is_blank
from topictrail.tasks.blocks import block_password
from topictrail.tasks.caching import watcher
from topictrail.upkeep.repair import open_workspace
from topictrail.workspace.release import RunOutcome

_FLOWS = {"shop": "track_intents", "documents": "track_themes"}


def launch(
    kind: type[WorkspaceSettings], inputs: Sequence[str | Path], workspace: str | Path, changes: Changes, **options: Any
) -> RunOutcome:
    """Run the flow for a `kind` of workspace. Mistakes that can be seen at once do not wait for Prefect's server."""
    named: Settings = kind().updated(changes)
    folder = open_workspace(workspace)
    if not folder.latest(kind.kind) and not inputs:
        raise InputError("Give the files, folders or globs to read. `topictrail demo` needs none.")
    find_files(each for each in [*inputs, *getattr(named, "orders", [])] if not is_url(each))
    # Prefect keeps a run's parameters, and these are without their passwords.
    changes = {**changes, **named.model_dump(include=changes.keys() & {"orders", "catalogue", "publish"})}
    reset = [name for name, value in changes.items() if is_blank(value)]
    load, is_temporary = partial(import_module, f"topictrail.flows.{kind.kind}"), not users_server()
    with _progress_bar(), prefect_server(meanwhile=load), _quiet_console():
        flow = getattr(load(), _FLOWS[kind.kind])
        state = flow(absolute(inputs), folder.path, dict(changes), reset=reset, **options, return_state=True)
        outcome = state.result(_sync=True)
        if is_temporary:
            await_records(state.state_details.flow_run_id, outcome.tasks)
    return outcome


@contextmanager
def kept_password(block: str) -> Iterator[None]:
    """Give a command that runs no flow the password in a Prefect block."""
    with prefect_server(), block_password(block):
        yield


@contextmanager
def _progress_bar() -> Iterator[None]:
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task("Starting Prefect", total=None)

        def show(task: str | None, done: float | None) -> None:
            bar.tasks[row].total = None if done is None else 1
            bar.update(row, description=task and task.replace("-", " ").capitalize(), completed=done or 0)

        token = watcher.set(show)
        try:
            yield
        finally:
            watcher.reset(token)


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Keep Prefect's log off the terminal. It still reaches the UI."""

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect")

    loggers = [logging.getLogger(), *map(logging.getLogger, list(logging.root.manager.loggerDict))]
    consoles = {each for logger in loggers for each in logger.handlers if isinstance(each, logging.StreamHandler)}
    for handler in consoles:
        handler.addFilter(from_elsewhere)
    try:
        yield
    finally:
        for handler in consoles:
            handler.removeFilter(from_elsewhere)
