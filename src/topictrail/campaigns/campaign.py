"""A campaign's record in a workspace. It is outside the releases, so that neither pruning nor a rollback touches it."""

import re
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from topictrail.errors import InputError
from topictrail.readers.times import TIME
from topictrail.workspace.atomic import UNFINISHED, new_folder
from topictrail.workspace.damage import damage_error, damaged_file
from topictrail.workspace.files import read, scan
from topictrail.workspace.folder import Workspace
from topictrail.workspace.records import Record

_LONGEST_NAME = 100
_KEPT: dict[str, dict[str, Any]] = {
    "orders": {"visitor": pl.String, "time": TIME, "revenue": pl.Float64},
    "users": {"visitor": pl.String, "user": pl.String},  # who has logged in on a member's cookie
    "ad_refusals": {"visitor": pl.String},
}


class CampaignRecord(Record):
    name: str
    start: datetime
    """The `as_of` of the release that its people were chosen from."""
    days: float
    """How long it is measured for, by default."""
    consent: str | None
    """The column of the contacts that had to say yes."""
    settled: datetime | None = None
    """Orders before this have left the history, so the campaign's own copy of them stands."""
    days_with_data: list[date] = []
    """The days since it began that some release has had data for."""


@dataclass(frozen=True)
class Campaign:
    path: Path

    @classmethod
    def named(cls, workspace: Workspace, name: str) -> Campaign:
        """Return the campaign of a name, in any letter case. It may not exist yet."""
        if not 0 < len(key := name.strip().casefold()) <= _LONGEST_NAME or not key.isprintable():
            raise InputError(f"A campaign's name must have 1 to {_LONGEST_NAME} printable characters.")
        return cls(workspace.campaigns / f"{re.sub('[^a-z0-9]+', '-', key)}-{xxh3_64_hexdigest(key.encode())}")

    @classmethod
    def all(cls, workspace: Workspace) -> list[Campaign]:
        folders = sorted(path for path in workspace.campaigns.glob("*/") if not path.name.startswith(UNFINISHED))
        return list(map(cls, folders))

    @classmethod
    def whole(cls, workspace: Workspace) -> list[Campaign]:
        """A damaged one must not stop a night's run. `measure` says what is wrong with it."""
        return [each for each in cls.all(workspace) if not each.damaged_file]

    @property
    def exists(self) -> bool:
        return self.path.is_dir()

    @property
    def damaged_file(self) -> Path | None:
        return damaged_file(self.path, ["campaign.json", *(f"{name}.parquet" for name in ["members", *_KEPT])])

    @cached_property
    def record(self) -> CampaignRecord:
        if damaged := self.damaged_file:
            raise damage_error(damaged, "Restore it from a backup, or delete its folder to give up the campaign.")
        return CampaignRecord.load(self.path / "campaign.json")

    def members(self) -> pl.LazyFrame:
        """Return its audience as it was chosen, with who is in the `holdout`."""
        return scan(self.path / "members.parquet")

    def create(self, record: CampaignRecord, members: pl.DataFrame) -> None:
        with new_folder(self.path) as folder:
            record.save(folder / "campaign.json")
            members.write_parquet(folder / "members.parquet", compression="lz4")
            for name, schema in _KEPT.items():
                pl.DataFrame(schema=schema).write_parquet(folder / f"{name}.parquet")

    def kept(self, table: str) -> pl.DataFrame:
        """Return what it has copied from releases, since `history_days` may take it out of later ones."""
        return read(self.path / f"{table}.parquet")


def draw_holdout(record: CampaignRecord, people: int, share: float) -> np.ndarray:
    """Mark that share of some people at random. Each campaign has a draw of its own."""
    random = np.random.default_rng(xxh3_64_intdigest(f"{record.name} {record.start}".encode()))
    return random.permutation(people) < round(share * people)
