"""Commands that run the flows."""

from pathlib import Path
from typing import Annotated, Any

from topictrail.cli.options import DEFAULT_WORKSPACE, ConfigOption, Flattened, WorkspaceOption
from topictrail.errors import InputError
from topictrail.readers.paths import absolute, find_files
from topictrail.settings import DocumentSettings, RunSettings, Settings, ShopSettings
from topictrail.workspace.folder import Kind, Workspace


def demo(
    *,
    workspace: WorkspaceOption = Path("topictrail-demo"),
    config: ConfigOption = None,
    settings: Annotated[ShopSettings | None, Flattened] = None,
) -> None:
    """Simulate a shop's access logs, and run everything on them."""
    from topictrail import simulator

    folder = Workspace.at(workspace)
    data = folder.path / "simulated"
    if folder.latest() and not data.exists():
        raise InputError(f"{workspace}: this workspace holds real data. Choose another with --workspace.")
    if not (data / "orders.csv").exists():
        simulator.write_logs(simulator.simulate(simulator.SimulatedShop()), data, days_in_a_file=15)
    print(f"A simulated shop's logs are in {data}")
    simulated = {
        "purchase_url": simulator.PURCHASE_URL,
        "cart_url": simulator.CART_URL,
        "orders": [str(data / "orders.csv")],
    }
    given = ShopSettings.model_validate(simulated | (settings.model_dump(exclude_unset=True) if settings else {}))
    run(str(data / "logs"), workspace=workspace, config=config, settings=given)


def run(
    *inputs: str,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    config: ConfigOption = None,
    refit: bool = False,
    force: bool = False,
    settings: Annotated[ShopSettings | None, Flattened] = None,
) -> None:
    """Turn a shop's logs into intents, themes and scores. Run again, it adds what is new.

    Args:
        inputs: Files, folders or globs. Without any, it works on what it has read.
        refit: Fit the models afresh, and report how far they had drifted.
        force: Publish even if orders have vanished or far fewer rows than usual could be read.
    """
    folder = Workspace.at(workspace)
    find_files(filter(None, settings.orders if settings else []))
    _launch("shop", inputs, folder, folder.settings(ShopSettings, config, settings), refit=refit, force=force)


def themes(
    *inputs: str,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    config: ConfigOption = None,
    refit: bool = False,
    settings: Annotated[DocumentSettings | None, Flattened] = None,
) -> None:
    """Find the themes of documents. Run again, it updates them.

    Args:
        inputs: Tables of id and text, text files, or folders and globs of them. May be left out for a refit.
        refit: Fit afresh from the stored counts, and report how far the updates had drifted.
    """
    folder = Workspace.at(workspace)
    _launch("documents", inputs, folder, folder.settings(DocumentSettings, config, settings), refit=refit)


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
        inputs: The shop's files, folders or quoted globs. By default, those of the workspace's last run.
        cron: When the shop's flow runs.
        documents: Input for the themes flow. Without any, that flow runs only from the UI.
        documents_workspace: By default, the shop's workspace with "-documents" added.
        documents_config: A TOML file of settings for the themes flow.
        documents_cron: When the themes flow runs.
        timezone: The zone of both schedules.
        port: Of the server, on 127.0.0.1. Not used if PREFECT_API_URL names your own.
    """
    from topictrail.flows.scheduling import Job, serve_deployments

    def job(given: list[str], folder: Workspace, kind: type[Settings], file: Path | None, when: str) -> Job:
        latest = folder.latest()
        return Job(
            absolute(given) or (latest.state["inputs"] if latest else []),
            folder.path,
            folder.settings(kind, file),
            when,
        )

    shop, texts, shop_inputs = Workspace.at(workspace), documents_workspace, list(inputs)
    if (latest := shop.latest()) and latest.state["kind"] == "documents":
        texts, documents, documents_config, documents_cron = shop.path, documents or shop_inputs, config, cron
        shop, shop_inputs, config = Workspace.at(f"{shop.path}-shop"), [], None
    serve_deployments(
        job(shop_inputs, shop, ShopSettings, config, cron),
        job(
            documents or [],
            Workspace.at(texts or f"{shop.path}-documents"),
            DocumentSettings,
            documents_config,
            documents_cron,
        ),
        timezone,
        port,
        lambda address: print(f"Serving both flows. Prefect's UI is at {address}. Stop with Ctrl-C.", flush=True),
    )


def _launch(kind: Kind, inputs: tuple[str, ...], workspace: Workspace, settings: RunSettings, **options: Any) -> None:
    from topictrail.cli.printing import print_summary
    from topictrail.flows.launching import launch

    if not inputs and not workspace.latest():
        raise InputError("Give the files, folders or globs to read. `topictrail demo` needs none.")
    find_files(inputs)  # A mistyped path should not wait for Prefect.
    release, is_new = launch(kind, inputs=absolute(inputs), workspace=workspace.path, settings=settings, **options)
    print_summary(release, is_new)
