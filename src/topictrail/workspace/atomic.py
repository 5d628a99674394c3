"""Writes that a kill, a power cut or a full disk leaves either whole or absent."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

UNFINISHED = ".unfinished-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file, link or new folder, which becomes `path` if the block finishes."""
    temporary = path.with_name(f"{UNFINISHED}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        if not temporary.is_symlink():
            for written in [*temporary.rglob("*"), temporary]:
                _flush(written)
        # Folders are named by content, so one that another worker has just finished is as good.
        if path.is_symlink() or not path.is_dir() or not temporary.is_dir():
            temporary.replace(path)
            _flush(path.parent)
    except pl.exceptions.PolarsError as error:
        # Polars reports a full disk as an error of its own.
        if code := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from None
        raise
    finally:
        remove(temporary)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    with replacing(path) as folder:
        folder.mkdir(parents=True)
        yield folder


def link(source: Path, target: Path) -> None:
    """Copy a file or folder by hard links, where the file system allows them."""
    if source.is_dir():
        shutil.copytree(source, target, copy_function=lambda old, new: link(Path(old), Path(new)))
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        # Renamed first, so that a half-deleted folder is never taken for a whole one.
        shutil.rmtree(path.rename(path.with_name(f"{UNFINISHED}{uuid.uuid4().hex}")))
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
