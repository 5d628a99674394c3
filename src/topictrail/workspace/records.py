"""The base of every JSON file that a workspace stores."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from topictrail.errors import InputError
from topictrail.workspace.atomic import replacing
from topictrail.workspace.damage import damage_error

FORMAT = 2


class Record(BaseModel):
    """Field names are part of the stored format. A new field with a default needs no migration; other changes do."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError, ValidationError:
            raise damage_error(path) from None

    def save(self, path: Path) -> None:
        with replacing(path) as temporary:
            temporary.write_text(self.model_dump_json(indent=1), "utf-8")

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def omitted() -> Any:
    """Declare a field that is None by default, and is then left out of the JSON."""
    return Field(default=None, exclude_if=lambda value: value is None)


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(f"{path}: written in format {version}, by a newer topictrail than this. Upgrade to open it.")
