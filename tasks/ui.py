"""What a run shows in Prefect's UI: its artifacts, and the link to its report."""

from pathlib import Path
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from topictrail.report.artifacts import Artifacts
from topictrail.report.wording import markdown
from topictrail.tasks.flow_runs import name_run, workspace_key
from topictrail.workspace.folder import Schedule, Workspace
from topictrail.workspace.release import Release

_SENTENCES = ("findings", "campaigns", "changes")
"""A table would cut these off, so they are in the summary."""


def report_token(workspace: Workspace) -> str:
    """The report has no password of its own, so its address is one."""
    return workspace.token(f"report {workspace.path.resolve()}")


def report_link(workspace: Workspace, release: int | str) -> str | None:
    address = workspace.read(Schedule).address if workspace.is_scheduled else None
    return address and f"{address}/reports/{report_token(workspace)}/{release}"


def show_failure(workspace: Workspace, message: str) -> None:
    name_run(workspace, "stopped")
    create_markdown_artifact(
        markdown(message), key=f"summary-{workspace_key(workspace)}", description="Why the run stopped"
    )


def show_artifacts(
    workspace: Workspace, release: Release, is_new: bool, said: list[str], results: list[dict[str, Any]]
) -> None:
    """Show a release's tables and chart in Prefect's UI. It is never cached, or it would make no artifacts."""
    artifacts, key = Artifacts.load(release.path / "artifacts.json"), workspace_key(workspace)
    create_table_artifact(
        results, key=f"tasks-{key}", description=f"Each task's result, in {markdown(str(workspace.path))}"
    )
    for name, chart in artifacts.pages.items():
        create_markdown_artifact(chart.markdown, key=f"{name}-{key}", description=chart.title)
    for name, table in artifacts.tables.items():
        if name not in _SENTENCES:
            create_table_artifact(table.rows, key=f"{name}-{key}", description=table.title)
    link = report_link(workspace, release.number)
    page = [f"[Open the report]({link})" if link else f"The report is at {markdown(str(release.path / 'report.html'))}"]
    page += map(markdown, said)
    for name in (name for name in _SENTENCES if name in artifacts.tables and (is_new or name != "changes")):
        sentences = (f"- {markdown(text)}" for row in artifacts.tables[name].rows for text in row.values())
        page += [f"### {artifacts.tables[name].title}", "\n".join(sentences)]
    create_markdown_artifact("\n\n".join(page), key=f"summary-{key}", description="What this run did, and the report")


def size_of(folder: Path) -> str:
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:.0f} kB"
