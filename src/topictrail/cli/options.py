"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

DEFAULT_WORKSPACE = Path("topictrail-workspace")
WorkspaceOption = Annotated[
    Path, Parameter(name=["--workspace", "-w"], help="The folder that holds the state and results.")
]
ConfigOption = Annotated[Path | None, Parameter(help="A TOML file of settings.")]
Flattened = Parameter(name="*", group="Settings (the workspace remembers them)", negative_bool="no-", negative=None)
