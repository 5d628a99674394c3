"""Bring the copy that the setting `publish` names up to date."""

from glob import has_magic
from pathlib import Path

from topictrail.copies.copy import Copy
from topictrail.copies.database import copy_tables
from topictrail.copies.files import Folder, Prefix, copy_files
from topictrail.errors import InputError
from topictrail.locations import is_database, is_url
from topictrail.readers.remote import glob_pattern
from topictrail.remote.postgres import parameters
from topictrail.workspace.folder import Workspace


def check_destination(destination: str, workspace: Workspace, inputs: list[str]) -> None:
    """Refuse a place whose copies would be taken for the workspace's own files, or for input."""
    if is_database(destination):
        if parameters(destination).keys() - {"schema"}:
            raise InputError(f"{destination}: the copy's tables have their own names. Give at most ?schema=NAME.")
        return
    place = _resolved(destination)
    if place.is_relative_to(workspace.path.resolve()) or (place / "workspace.json").exists():
        raise InputError(f"{destination}: this is in a workspace. Choose another folder in `publish`.")
    copy = str(place / "releases/000001-00000000/themes.parquet")
    for given in inputs:
        if place.is_relative_to(read := _resolved(given)) or (
            has_magic(given) and glob_pattern(str(read)).fullmatch(copy)
        ):
            raise InputError(
                f"{destination}: the copies would be read as input from {given}. Choose another `publish`."
            )


def copy_release(workspace: Workspace, destination: str) -> str:
    """Copy a locked workspace's latest tables, unless they are there. Returns a sentence that says which."""
    release, copy = workspace.published(), Copy.of(workspace)
    if is_database(destination):
        is_new = copy_tables(release, copy, destination)
    else:
        is_new = copy_files(release, copy, (Prefix if is_url(destination) else Folder)(destination), destination)
    return f"Release {release.number} {'was copied to' if is_new else 'is already in'} {destination}"


def _resolved(location: str) -> Path:
    return Path(location) if is_url(location) else Path(location).expanduser().resolve()
