"""Input that is not on this machine's disks: a bucket's objects, a database's rows, or a caller's frame.

A table is read in several passes, so each is streamed once into a temporary file, which goes when it has been read.
"""

import os
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from glob import has_magic
from pathlib import Path, PurePosixPath
from typing import Any

from fsspec.utils import glob_translate
from xxhash import xxh3_64_hexdigest

from topictrail.errors import ConnectionFault, InputError
from topictrail.locations import FRAME, is_database
from topictrail.readers.frames import frame_content
from topictrail.remote import postgres
from topictrail.remote.buckets import Bucket, key_of

_AT_ONCE = 16


@dataclass(frozen=True)
class RemoteFile:
    url: str
    signature: str
    """Changes whenever its content does."""
    size: float = field(default=float("inf"), compare=False)
    modified: float = field(default_factory=time.time, compare=False)
    content: bytes | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return self.url

    @property
    def name(self) -> str:
        return "rows.parquet" if is_database(self.url) or self.content else PurePosixPath(self.url).name


Location = Path | RemoteFile


def find_remote(url: str) -> list[RemoteFile]:
    """Return what a URL names: a frame, a table or query, or the objects with a key, a prefix or a glob."""
    if url.startswith(FRAME):
        return [RemoteFile(url, url, content=content)] if (content := frame_content(url)) else []
    if is_database(url):
        return [RemoteFile(url, postgres.fingerprint(url))]
    bucket, key = Bucket(url), key_of(url)
    if key and not key.endswith("/") and not has_magic(key) and (found := bucket.find(key)) and found["size"]:
        return [_object(bucket, found)]
    folder = re.split(r"[*?\[]", key)[0].rpartition("/")[0] if has_magic(key) else key
    wanted = glob_pattern(key) if has_magic(key) else re.compile(".*", re.DOTALL)
    listed = [each for each in bucket.objects(folder) if wanted.fullmatch(each["path"])]
    folders = {key.rstrip("/"), *(str(parent) for each in listed for parent in PurePosixPath(each["path"]).parents)}
    files = (each for each in listed if each["size"] or each["path"] not in folders)
    return [_object(bucket, each) for each in sorted(files, key=lambda each: each["path"].split("/"))]


def glob_pattern(glob: str) -> re.Pattern[str]:
    """As on disk, a glob that matches a folder takes all that is in it."""
    return re.compile(glob_translate(glob.rstrip("/")).removesuffix(r"\Z") + r"(?:/.*)?", re.DOTALL)


def find_again(urls: Iterable[str]) -> dict[str, RemoteFile]:
    """Return those of some earlier inputs that can still be reached. A folder that held many is listed once."""
    wanted, by_folder, found = set(urls), defaultdict(list), []
    for url in sorted(wanted):
        by_folder[url if is_database(url) else url.rpartition("/")[0] + "/"].append(url)
    for folder, own in by_folder.items():
        for place in [folder] if len(own) > _AT_ONCE and not folder.startswith(FRAME) else own:
            with suppress(InputError, ConnectionFault):  # As a file on a disk that has been taken away.
                found += find_remote(place)
    return {file.url: file for file in found if file.url in wanted}


@contextmanager
def on_disk(files: Iterable[Location], within: Path | None = None) -> Iterator[list[Path]]:
    """Yield a path for each file. Messages name the remote ones by their URLs."""
    files = list(files)
    if not (remote := [file for file in files if isinstance(file, RemoteFile)]):
        yield [Path(str(file)) for file in files]
        return
    with tempfile.TemporaryDirectory(prefix=".unfinished-" if within else "topictrail-", dir=within) as folder:
        # Neighbours stay neighbours, as a bag of words and its vocabulary must.
        homes = {file: file.url if file.name == "rows.parquet" else file.url.rpartition("/")[0] for file in remote}
        copies = {file: Path(folder, xxh3_64_hexdigest(home.encode()), file.name) for file, home in homes.items()}
        objects = {
            file.url.removesuffix(key_of(file.url)) for file in remote if not file.content and not is_database(file.url)
        }
        buckets = {url: Bucket(url) for url in objects}
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(lambda file: _download(file, copies[file], buckets), copies))
        try:
            yield [copies[file] if isinstance(file, RemoteFile) else file for file in files]
        except InputError as error:
            message = str(error)
            for file, copy in copies.items():
                message = message.replace(str(copy), file.url)
            raise InputError(message) from None


def _object(bucket: Bucket, found: dict[str, Any]) -> RemoteFile:
    modified = found["last_modified"].timestamp()
    signature = f"{found['size']}:{(found['e_tag'] or str(modified)).strip(chr(34))}"
    return RemoteFile(f"{bucket.url}/{found['path']}", signature, found["size"], int(modified))


def _download(file: RemoteFile, path: Path, buckets: dict[str, Bucket]) -> None:
    path.parent.mkdir(exist_ok=True)
    if file.content:
        path.write_bytes(file.content)
    elif is_database(file.url):
        postgres.download(file.url, path)
    else:
        with path.open("wb") as copy:
            copy.writelines(buckets[file.url.removesuffix(key := key_of(file.url))].read(key))
    os.utime(path, (file.modified, file.modified))
