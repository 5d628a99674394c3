"""Run a flow from the terminal, with a progress bar in place of Prefect's log."""

import logging
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from topictrail.flows.server import await_records, prefect_server, users_server
from topictrail.workspace.folder import Kind

_FLOWS = {"shop": ("shop", "track_intents"), "documents": ("documents", "track_themes")}
_HEAVY_MODULES = {
    "shop": ["shop.ingest", "shop.orders", "prediction.backtest", "prediction.batch", "publishing"],
    "documents": ["documents.fitting", "publishing"],
}


def launch(kind: Kind, **parameters: Any) -> tuple[Path, bool]:
    """The release, and whether this run made it."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task("Starting Prefect", total=None)
        is_temporary = not users_server()
        with prefect_server(meanwhile=_preparations(kind)):
            from topictrail.tasks.artifacts import watcher

            def show(doing: str, done: float | None) -> None:
                bar.tasks[row].total = None if done is None else 1
                bar.update(row, description=doing, completed=done or 0)

            module, name = _FLOWS[kind]
            flow = getattr(import_module(f"topictrail.flows.{module}"), name)
            _silence_console()
            watcher.set(show)
            state = flow(**parameters, return_state=True)
            outcome = state.result()
            if is_temporary:
                await_records(state.state_details.flow_run_id, outcome.tasks)
    return outcome.release, outcome.is_new


def _preparations(kind: Kind) -> Iterator[Callable[[], Any]]:
    for module in (f"flows.{_FLOWS[kind][0]}", *_HEAVY_MODULES[kind]):
        yield lambda module=module: import_module(f"topictrail.{module}")  # type: ignore[misc]
    from topictrail.models.warm_up import rehearsals

    yield from rehearsals(kind == "shop")
    if kind == "shop":
        from topictrail.report.charts import Chart

        yield Chart({"mark": "bar", "data": {"values": []}}).png


def _silence_console() -> None:
    """The log still reaches Prefect's UI."""
    for logger in (logging.getLogger(), *map(logging.getLogger, list(logging.root.manager.loggerDict))):
        for handler in logger.handlers:
            if isinstance(handler, logging.StreamHandler):
                handler.setLevel(logging.CRITICAL + 1)
