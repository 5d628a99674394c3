"""Events while they are being cut into sessions: sorted, and each with a way back to its row and its file."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from topictrail.shop.event_arrays import run_starts
from topictrail.shop.pages import Pages

CONTENT = ("visitor_hash", "time", "kind", "page")


@dataclass(frozen=True)
class SortedEvents:
    visitor_hash: np.ndarray
    time: np.ndarray
    kind: np.ndarray
    page: np.ndarray
    row: np.ndarray
    """Each event's position in `rows`."""
    rows: pl.DataFrame
    """`visitor`, `batch`, `line` and `channel`, which few events are asked for, and so are not sorted."""
    files: pl.DataFrame
    """The `source`, `file` and `is_log` of each batch."""
    gap: int

    @classmethod
    def of(cls, rows: pl.DataFrame, files: pl.DataFrame, pages: Pages, gap: int) -> SortedEvents:
        page = pages.number(rows["batch"].to_numpy(), rows["page"].to_numpy())
        content = rows.select("visitor_hash", pl.col("time", "kind").to_physical(), page=page).cast({"kind": pl.Int8})
        # Logs have one-second stamps, so ties are common. They go by content, never by the order of the lines.
        arrays = {column.name: column.to_numpy(writable=True) for column in content.with_row_index("row").sort(CONTENT)}
        return cls(**arrays, rows=rows.select("visitor", "batch", "line", "channel"), files=files, gap=gap)

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, places: np.ndarray) -> SortedEvents:
        arrays = {name: getattr(self, name)[places] for name in (*CONTENT, "row")}
        return SortedEvents(**arrays, rows=self.rows, files=self.files, gap=self.gap)

    @cached_property
    def session_starts(self) -> np.ndarray:
        return run_starts((np.diff(self.visitor_hash) != 0) | (np.diff(self.time) > self.gap), len(self))

    def frame(self) -> pl.DataFrame:
        """Return the events with all that is known of them and of their files."""
        content, rows = pl.DataFrame({name: getattr(self, name) for name in CONTENT}), self.rows[self.row]
        return content.hstack(rows).hstack(self.files[rows["batch"]])
