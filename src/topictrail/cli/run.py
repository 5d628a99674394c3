"""Commands that run the flows."""

from pathlib import Path
from typing import Any

from topictrail.cli.options import (
    DEFAULT_WORKSPACE,
    ConfigOption,
    DocumentFlags,
    ShopFlags,
    WorkspaceOption,
    named_changes,
)
from topictrail.errors import InputError
from topictrail.report.wording import say
from topictrail.settings import Changes, DocumentSettings, ShopSettings, WorkspaceSettings
from topictrail.upkeep.repair import open_workspace


def demo(
    *, workspace: WorkspaceOption = Path("topictrail-demo"), config: ConfigOption = None, settings: ShopFlags = None
) -> None:
    """Simulate a shop's access logs, and run everything on them."""
    from topictrail import simulator

    changes, folder = named_changes(ShopSettings, config, settings), open_workspace(workspace)
    data = folder.path / "simulated"
    if folder.latest() and not data.exists():
        raise InputError(f"{workspace}: this workspace holds real data. Choose another with --workspace.")
    if not (data / "contacts.csv").exists():
        simulator.write_logs(simulation := simulator.simulate(simulator.DEMO), data, days_in_a_file=15)
        simulator.write_contacts(simulation, data / "contacts.csv")
    print(f"A simulated shop's logs are in {data}")
    simulated = {
        "purchase_url": simulator.PURCHASE_URL,
        "cart_url": simulator.CART_URL,
        "checkout_url": simulator.CHECKOUT_URL,
        "orders": [str(data / "orders.csv")],
    }
    _launch(ShopSettings, (str(data / "logs"),), workspace, {**simulated, **changes})


def run(
    *inputs: str,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    config: ConfigOption = None,
    refit: bool = False,
    force: bool = False,
    settings: ShopFlags = None,
) -> None:
    """Turn a shop's logs into intents, themes and scores. Run again, it adds what is new.

    Args:
        inputs: Files, folders, globs, or s3:// or postgresql:// URLs. Without any, it works on what it has read.
        refit: Fit the models again now, and report what moved.
        force: Publish even if orders have vanished or far fewer rows than usual could be read.
    """
    _launch(ShopSettings, inputs, workspace, named_changes(ShopSettings, config, settings), refit=refit, force=force)


def themes(
    *inputs: str,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    config: ConfigOption = None,
    refit: bool = False,
    force: bool = False,
    settings: DocumentFlags = None,
) -> None:
    """Find the themes of documents. Run again, it updates them.

    Args:
        inputs: Tables of id and text, text files, or folders and globs of them. May be left out for a refit.
        refit: Fit afresh, and report how far the updates had drifted. It also erases replaced texts.
        force: Let known ids replace many documents with unrelated texts.
    """
    changes = named_changes(DocumentSettings, config, settings)
    _launch(DocumentSettings, inputs, workspace, changes, refit=refit, force=force)


def merge(first: int, second: int, /, *more: int, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Make one theme of several. It keeps the id and name of the first."""
    open_workspace(workspace).published()
    _launch(DocumentSettings, (), workspace, {}, merge=[first, second, *more])


def split(theme: int, /, *, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Make two themes of one, or part a merged one again. They get new ids."""
    open_workspace(workspace).published()
    _launch(DocumentSettings, (), workspace, {}, split=theme)


def schedule(
    *inputs: str,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    config: ConfigOption = None,
    cron: str = "0 3 * * *",
    documents: list[str] | None = None,
    documents_workspace: Path | None = None,
    documents_config: Path | None = None,
    documents_cron: str = "0 4 * * *",
    timezone: str = "UTC",
    port: int = 4200,
) -> None:
    """Serve both flows on schedules, with a Prefect server and its UI.

    Args:
        inputs: The shop's files, folders or quoted globs. By default, those of the last schedule, or else the folders
            and globs that runs have read.
        cron: When the shop's flow runs.
        documents: Input for the themes flow. By default, the last schedule's. With none, it runs only from the UI.
        documents_workspace: By default, the shop's workspace with "-documents" added.
        documents_config: A TOML file of settings for the themes flow.
        documents_cron: When the themes flow runs.
        timezone: The zone of both schedules.
        port: Of the server and the reports, on 127.0.0.1. Of the reports alone, if PREFECT_API_URL names a server.
    """
    from topictrail.flows.deployments import Job, scheduled_inputs, serve_deployments

    def job(kind: type[WorkspaceSettings], path: Path | str, given: list[str], file: Path | None, when: str) -> Job:
        folder = open_workspace(path)
        folder.latest(kind.kind)
        return Job(folder, scheduled_inputs(folder, given, from_runs=folder == main), named_changes(kind, file), when)

    main = open_workspace(workspace)
    if (latest := main.latest()) and latest.summary.kind == "documents":
        shop = job(ShopSettings, f"{main.path}-shop", [], None, cron)
        texts = job(DocumentSettings, main.path, documents or list(inputs), config, cron)
    else:
        shop = job(ShopSettings, main.path, list(inputs), config, cron)
        path = documents_workspace or f"{main.path}-documents"
        texts = job(DocumentSettings, path, documents or [], documents_config, documents_cron)
    serve_deployments(shop, texts, timezone, port, say)


def _launch(
    kind: type[WorkspaceSettings], inputs: tuple[str, ...], workspace: Path, changes: Changes, **options: Any
) -> None:
    from topictrail.flows.launching import launch

    outcome = launch(kind, inputs, workspace, changes, **options)
    from topictrail.cli.summary import describe_run  # Not sooner, or it would delay the start of Prefect's server.

    say("\n".join(describe_run(outcome)))
