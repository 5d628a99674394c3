"""Open a table in any container (CSV, JSON, Parquet, a workbook) as batches of named columns."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import fastexcel
import polars as pl

from topictrail import limits
from topictrail.errors import InputError
from topictrail.readers import json_lines
from topictrail.readers.files import Block, blocks, chunks, decoded, whole
from topictrail.readers.tables.columns import Layout, implied_header
from topictrail.readers.tables.delimited import split_lines, split_rows
from topictrail.readers.times import parse_times, settle_day_first
from topictrail.settings import TableSettings

_ROWS_AT_ONCE = 500_000
_HEADER_WITHIN = 30
_NO_VALUE = ["", "(not set)", "null", "NULL", "nan", "NaN", "None", "N/A", "#N/A", "\\N"]
AMOUNTS = (
    "revenue", "price", "quantity", "discount", "subtotal", "order_discount", "order_total", "refunded_amount",
    "converted_amount", "tax", "shipping",
)  # fmt: skip
_JOINED = ("order_status", "variant", "available", "listed")
"""These take all of their columns, with a bar between the values."""

Rows = Sequence[Sequence[str | None]]


class Header(NamedTuple):
    names: Sequence[str | None]
    roles: dict[str, list[int]]
    reading: int = 0
    """Which of the candidate separators or sheets it was found with."""
    rows_before_data: int = 0


@dataclass(frozen=True)
class Table:
    path: Path
    container: str
    header: Header
    read: Callable[[list[int]], Iterator[pl.DataFrame]]
    """Batches of `line`, `dropped`, and the columns at some positions, named by those positions."""
    decimal_commas_likely: bool = False

    @property
    def roles(self) -> dict[str, list[int]]:
        return self.header.roles

    def heading(self, role: str) -> str:
        """Return the name of a role's first column, or nothing."""
        return (self.header.names[self.roles[role][0]] or "") if role in self.roles else ""

    def batches(self, *roles: str) -> Iterator[pl.DataFrame]:
        """One column a role. Text is trimmed, and markers such as NULL are null."""
        wanted = {role: places for role, places in self.roles.items() if not roles or role in roles}
        for batch in self.read(sorted({place for places in wanted.values() for place in places})):
            columns = {role: _first_value(role, batch, places) for role, places in wanted.items()}
            batch = batch.select("line", "dropped", **columns)
            yield _with_date(batch) if "date" in batch else batch

    def time_reader(self, settings: TableSettings) -> Callable[[pl.DataFrame], pl.DataFrame]:
        """Return a function that parses a batch's `time`. If `timezone` may apply, it keeps the `written_time`."""
        timed = {"time", "date"} & set(self.roles)
        columns = (batch["time"] for batch in self.batches("time", "date")) if timed else ()
        day_first = settle_day_first(self.path, columns, settings.date_order)
        # Snowplow's times, whose names end in tstamp, are always UTC.
        in_utc = bool(re.search(r"(?i)(?:tstamp|utc|gmt)\)?$", self.heading("time") or self.heading("date")))

        def with_times(batch: pl.DataFrame) -> pl.DataFrame:
            written = batch["time"] if timed else pl.repeat(None, len(batch), dtype=pl.String, eager=True)
            batch = batch.with_columns(time=parse_times(written, "UTC" if in_utc else settings.timezone, day_first))
            return batch if in_utc else batch.with_columns(written_time=written)

        return with_times


def sniff(path: Path, encoding: str) -> tuple[str, str]:
    """What contains the data ("parquet", "workbook", "json array", "json lines" or "text"), and its first text."""
    head = next(chunks(path, size=256 * 1024), b"")
    if head.startswith(b"PAR1"):
        return "parquet", ""
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook", ""
    text = "".join(decoded(path, [head], encoding, "replace"))
    start = "".join(text[:1000].split())
    if start.startswith("[{") or start == "[]":
        return "json array", text
    objects = [line.lstrip().startswith("{") for line in text.splitlines()[:20] if line.strip()]
    return "json lines" if start.startswith("{") or 2 * sum(objects) > len(objects) else "text", text


def open_table(path: Path, layout: Layout, settings: TableSettings) -> Table:
    container, head = sniff(path, settings.encoding)
    if container == "parquet":
        names = list(scan_parquet(path).collect_schema())
        return Table(path, "Parquet", _header(path, [[names]], layout, settings), partial(_parquet_batches, path))
    if container == "workbook":
        return _open_workbook(path, layout, settings)
    if container.startswith("json"):
        names = sorted({key for lines in json_batches(path, settings.encoding) for key in json_lines.keys(lines)})

        def read_json(places: list[int]) -> Iterator[pl.DataFrame]:
            pointers = {str(place): json_lines.pointer(names[place]) for place in places}
            return (json_lines.fields(lines, pointers) for lines in json_batches(path, settings.encoding))

        return Table(path, "JSON", _header(path, [[names]], layout, settings), read_json)
    return _open_delimited(path, head, layout, settings)


def frame_table(frame: pl.DataFrame, name: str, layout: Layout) -> Table:
    """Open a frame whose columns have their usual names. `name` stands for it in messages."""

    def read(places: list[int]) -> Iterator[pl.DataFrame]:
        columns = frame.select(pl.nth(place).alias(str(place)) for place in places)
        yield columns.with_row_index("line", 1).with_columns(dropped=pl.lit(None, pl.String))

    return Table(Path(name), "frame", Header(frame.columns, layout.find(frame.columns, {})), read)


def scan_parquet(path: Path) -> pl.LazyFrame:
    frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    try:
        frame.collect_schema()
    except pl.exceptions.PolarsError, OSError:
        raise InputError(
            f"{path}: this Parquet file is cut short or damaged. Copy it again, or leave it out."
        ) from None
    return frame


def parquet_slices(path: Path, frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Batches of `frame`, a query on the file at `path` that keeps every row, with `line` and `dropped`."""
    try:
        for start in range(0, scan_parquet(path).select(pl.len()).collect().item(), _ROWS_AT_ONCE):
            batch = frame.slice(start, _ROWS_AT_ONCE).collect().with_row_index("line", start + 1)
            yield batch.with_columns(dropped=pl.lit(None, pl.String))
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{path}: this Parquet file cannot be read ({str(error).splitlines()[0]}).") from None


def json_batches(path: Path, encoding: str) -> Iterator[pl.DataFrame]:
    """One JSON object a row, as `text`."""
    if sniff(path, encoding)[0] == "json array":
        try:
            records = json.loads("".join(decoded(path, [whole(path)], encoding)))
            source: Iterable[Block] = [Block("\n".join(map(json.dumps, records)), 1)]
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON, cut short, or nested too deeply ({error}).") from None
    else:
        source = blocks(decoded(path, chunks(path), encoding))
    return (json_lines.within_limits(block.lines().frame(), limits.TABLE_LINE_BYTES) for block in source if block.text)


def _parquet_batches(path: Path, places: list[int]) -> Iterator[pl.DataFrame]:
    return parquet_slices(path, scan_parquet(path).select(pl.nth(place).alias(str(place)) for place in places))


def _open_workbook(path: Path, layout: Layout, settings: TableSettings) -> Table:
    try:
        workbook = fastexcel.read_excel(whole(path))
        sheets = [
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in workbook.sheet_names
        ]
    except fastexcel.FastExcelError:
        raise InputError(f"{path}: a damaged workbook, or an archive. Save it again, or unpack it.") from None
    tops = [sheet.head(_HEADER_WITHIN).rows() for sheet in sheets]
    header = _header(path, tops, layout, settings)
    names = header.names if header.rows_before_data else ()
    headers = [(number, top.index(tuple(names)) + 1) for number, top in enumerate(tops) if names in top]

    def read(places: list[int]) -> Iterator[pl.DataFrame]:
        """Every sheet that has the same header, with lines counted on through them."""
        for number, start in headers or [(header.reading, 0)]:
            first = 1 + sum(len(sheet) for sheet in sheets[:number])
            rows = sheets[number].select(fields=pl.concat_list(pl.all())).with_row_index("line", first)
            yield _pick(rows.slice(start), places, sheets[number].width)

    return Table(path, "workbook", header, read)


def _open_delimited(path: Path, head: str, layout: Layout, settings: TableSettings) -> Table:
    top = head.replace("\0", "").splitlines()[:_HEADER_WITHIN]
    separators = [",", ";", "\t", "|"]
    candidates = [split_lines(top, mark) for mark in separators]
    header = _header(path, candidates, layout, settings)
    separator, width = separators[header.reading], len(header.names)

    def read(places: list[int]) -> Iterator[pl.DataFrame]:
        source = blocks(piece.replace("\0", "") for piece in decoded(path, chunks(path), settings.encoding))
        for rows in split_rows(path, source, separator, width):
            yield _pick(rows.filter(pl.col("line") > header.rows_before_data), places, width)

    return Table(path, "delimited text", header, read, separator != ",")


def _pick(rows: pl.DataFrame, places: list[int], width: int) -> pl.DataFrame:
    fields = pl.col("fields")
    filled = rows.filter(fields.list.join("").str.strip_chars() != "")
    # More values than the header has names means a stray separator, which has shifted the columns.
    shifted = fields.list.slice(width).list.join("").str.strip_chars() != ""
    picked = (fields.list.get(place, null_on_oob=True).alias(str(place)) for place in places)
    return filled.select("line", *picked, dropped=pl.when(shifted).then(pl.lit("unparsed")))


def _header(path: Path, candidates: Sequence[Rows], layout: Layout, settings: TableSettings) -> Header:
    """Find the header among the candidate readings of a file's top."""
    readings = []
    by_position = any(isinstance(column, int) for column in settings.columns.values())
    for number, rows in enumerate(candidates):
        for place, row in enumerate(rows):
            implied = implied_header(row) if place == 0 else None
            named = layout.find(row, {key: name for key, name in settings.columns.items() if isinstance(name, str)})
            roles = layout.find(implied or row, settings.columns)
            is_data = place == 0 and len(named) < 2 and (implied or by_position)
            merit = not layout.missing(roles), len(named), len(roles), -place
            readings.append((merit, Header(implied or row, roles, number, 0 if is_data else place + 1)))
    if not readings:
        raise InputError(f"{path}: the file is empty. Check the export that wrote it.")
    _, header = max(readings, key=lambda reading: reading[0])
    if missing := layout.missing(header.roles):
        lacking, example = " or ".join(missing[0].split()[:4]), missing[0].split()[0]
        raise InputError(
            f"{path}: cannot be read as {layout.description}, since no column holds the {lacking}. "
            f'Name it in the setting `columns`, as {example} = "its header" or {example} = its position.'
        )
    return header


def _first_value(role: str, batch: pl.DataFrame, places: list[int]) -> pl.Expr:
    types = [batch.schema[str(place)] for place in places]
    if role in ("time", "date", *AMOUNTS) and (types[0].is_numeric() or types[0].is_temporal()):
        return pl.col(str(places[0]))
    values = []
    for place, dtype in zip(places, types, strict=True):
        column = pl.col(str(place))
        if dtype == pl.Duration:
            column = column.dt.total_seconds()
        elif dtype == pl.List(pl.String):
            column = column.list.join(", ")
        elif dtype.is_nested():
            column = pl.lit(None)
        text = column.cast(pl.String).str.strip_chars()
        text = text.str.strip_suffix(".0") if dtype.is_float() else text
        values.append(text if role == "text" else pl.when(~text.is_in(_NO_VALUE)).then(text))
    if role in _JOINED:
        return pl.concat_str(values, separator="|", ignore_nulls=True).replace("", None)
    return pl.coalesce(values)


def _with_date(batch: pl.DataFrame) -> pl.DataFrame:
    """A date column is the time, or joins a column that has only the time of day."""
    if "time" not in batch:
        return batch.rename({"date": "time"})
    if batch.schema["time"] not in (pl.String, pl.Time):
        return batch.drop("date")
    # A workbook gives a time of day a date in 1899, and a date a time of midnight.
    time = pl.col("time").cast(pl.String).str.replace(r"^1899-12-3\d ", "")
    date = pl.col("date").cast(pl.String).str.replace(r" 00:00:00(\.0+)?$", "")
    joined = pl.when(time.str.contains(r"^\d\d?:\d\d")).then(date + " " + time).otherwise(time.fill_null(date))
    return batch.with_columns(time=joined).drop("date")
