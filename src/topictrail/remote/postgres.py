"""A PostgreSQL database, and reading one of its tables or queries."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
from xxhash import xxh3_64_hexdigest

from topictrail.errors import ConnectionFault, InputError
from topictrail.locations import passwords_for

_OURS = re.compile(r"(?<=[?&])(?:(table|schema)=([^&]*)&?|(query)=(.*))", re.DOTALL)
"""Parameters that are not the connection's. A query comes last, and may hold anything."""
_TYPES: dict[str, Any] = {
    **dict.fromkeys(["int2", "int4", "int8"], pl.Int64),
    **dict.fromkeys(["float4", "float8"], pl.Float64),
}


def parameters(url: str) -> dict[str, str]:
    """Return a URL's `table`, `query` or `schema`. One with a space in it is taken as it is, percent signs too."""
    pairs = ((found[1] or found[3], found[2] or found[4] or "") for found in _OURS.finditer(url))
    return {name: value if " " in value else unquote(value) for name, value in pairs}


def database_of(url: str) -> str:
    return _OURS.sub("", url).rstrip("?&")


@contextmanager
def connected(url: str) -> Iterator[Any]:
    """Yield a connection in one transaction, which is committed if the block finishes."""
    try:
        import psycopg
    except ImportError:
        raise InputError(f"{url}: PostgreSQL needs psycopg. Install topictrail with its `postgres` extra.") from None
    options = passwords_for(url) | {"client_encoding": "utf8", "application_name": "topictrail"}
    try:
        with psycopg.connect(database_of(url), connect_timeout=20, keepalives_idle=30, **options) as connection:  # type: ignore[arg-type]
            connection.execute("SET LOCAL TIME ZONE 'UTC'; SET LOCAL DateStyle = 'ISO'")
            yield connection
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0].rpartition("FATAL:")[2].strip()
        if "password" in cause:
            raise InputError(
                f"{database_of(url)}: {cause}. Put the password in PGPASSWORD or ~/.pgpass, or in a Prefect Secret "
                "block that `password_block` names."
            ) from None
        if isinstance(error, psycopg.OperationalError) and "does not exist" not in cause:
            raise ConnectionFault(f"{database_of(url)}: {cause}. Check the connection, and run again.") from None
        raise InputError(f"{url}: PostgreSQL says: {cause}.") from None


def fingerprint(url: str) -> str:
    """Return what changes whenever the rows do. The server works it out, so that unchanged rows are not sent."""
    with _reading(url) as (connection, query):
        sums = f"SELECT count(*), sum(hashtextextended(CAST(ROW(given.*) AS text), 0)) FROM ({query}\n) AS given"
        columns = [(column.name, column.type_display) for column in _columns(connection, query)]
        return xxh3_64_hexdigest(repr([columns, connection.execute(sums, binary=True).fetchone()]).encode())


def download(url: str, path: Path) -> None:
    """Save the rows as Parquet. They pass through in batches, so memory does not grow with them."""
    text = path.with_suffix(".csv")
    with _reading(url) as (connection, query), connection.cursor() as cursor, text.open("wb") as file:
        columns = _columns(connection, query)
        with cursor.copy(f"COPY ({query}\n) TO STDOUT (FORMAT csv)") as rows:
            file.writelines(rows)
    if len(names := dict.fromkeys(column.name for column in columns)) < len(columns):
        raise InputError(f"{url}: two columns have the same name. Rename one with AS.")
    schema = dict.fromkeys(names, pl.String)
    rows = (
        pl.scan_csv(text, has_header=False, schema=schema, glob=False)
        if text.stat().st_size
        else pl.LazyFrame(schema=schema)
    )
    rows.select(_typed(pl.nth(place), column, rows) for place, column in enumerate(columns)).sink_parquet(
        path, compression="lz4"
    )
    text.unlink()


@contextmanager
def _reading(url: str) -> Iterator[tuple[Any, str]]:
    given = parameters(url)
    if not (given.get("table") or given.get("query")):
        raise InputError(f"{url}: say what to read, with ?table=NAME or ?query=SELECT ... at the end.")
    with connected(url) as connection:
        connection.execute("SET TRANSACTION READ ONLY")
        if query := given.get("query"):
            yield connection, query.strip().rstrip(";")
        else:
            name = ".".join(filter(None, [given.get("schema"), given["table"]]))
            (table,) = connection.execute("SELECT CAST(CAST(%s AS regclass) AS text)", [name]).fetchone()
            yield connection, f"SELECT * FROM {table}"


def _columns(connection: Any, query: str) -> list[Any]:
    """A binary request may hold only one statement."""
    return connection.execute(f"SELECT * FROM ({query}\n) AS given LIMIT 0", binary=True).description


def _typed(text: pl.Expr, column: Any, rows: pl.LazyFrame) -> pl.Expr:
    """Give numbers their types, so that no decimal mark is guessed. Times are ISO 8601, which the readers take."""
    kind = column.type_display.partition("(")[0]
    if kind == "bool":
        return text == "t"
    # Whole ones may be ids, and too long for a float.
    if kind == "numeric" and rows.select(text.str.contains(".", literal=True).any()).collect().item():
        return text.cast(pl.Float64)
    return text.cast(_TYPES.get(kind, pl.String))
