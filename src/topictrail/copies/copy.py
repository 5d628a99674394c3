"""What a destination says of the copy that it holds. Each run compares this, so a failed copy is made by the next."""

from typing import Self

from topictrail.errors import InputError
from topictrail.workspace.cache import hash_of
from topictrail.workspace.folder import Forgotten, Workspace
from topictrail.workspace.records import Record


class Copy(Record):
    release: int
    version: str
    """Differs for a release that `forget` has changed, or whose number was used before a rollback."""
    erasures: str
    workspace: str

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        release, erasures = workspace.published(), hash_of(workspace.read(Forgotten))
        version = hash_of([release.summary, erasures])[:8]
        return cls(release=release.number, version=version, erasures=erasures, workspace=workspace.token("copies"))

    def check_owner(self, found: Copy | None, destination: str, remedy: str) -> None:
        if found and found.workspace not in ("", self.workspace):
            raise InputError(
                f"{destination} holds another workspace's tables. Choose another place in `publish`, or "
                f"{remedy} to let this workspace replace them."
            )
