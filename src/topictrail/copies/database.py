"""Copies in PostgreSQL. One transaction replaces the rows of the same tables, so readers and their views carry on."""

import io
from typing import Any

import polars as pl

from topictrail.copies.copy import Copy
from topictrail.errors import InputError
from topictrail.remote.postgres import connected, database_of, parameters
from topictrail.workspace.release import Release

_MARKER = "topictrail_release"
_ROWS_AT_ONCE = 100_000
_TABLES = "SELECT relname FROM pg_class WHERE relnamespace = CAST(quote_ident(%s) AS regnamespace)"
_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = CAST(%s AS regclass) AND attnum > 0 AND NOT attisdropped
"""


def copy_tables(release: Release, copy: Copy, url: str) -> bool:
    """Make sure that a database has the `copy`. Returns whether it had to be made."""
    with connected(url) as connection:
        schema = (
            parameters(url).get("schema") or connection.execute("SELECT current_schema()").fetchone()[0] or "public"
        )
        connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"{_MARKER} {schema}"])
        if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [schema]).fetchone():
            connection.execute(f"CREATE SCHEMA {_quoted(schema)}")
        existing, marker = {name for (name,) in connection.execute(_TABLES, [schema])}, _qualified(schema, _MARKER)
        rows = connection.execute(f"SELECT to_json(own) FROM {marker} AS own").fetchall() if _MARKER in existing else []
        found, ours = (Copy(**rows[0][0]), set(rows[0][0]["tables"])) if rows else (None, set())
        copy.check_owner(found, database_of(url), f"run UPDATE {_MARKER} SET workspace = ''")
        if taken := sorted(existing.intersection(release.tables) - ours):
            raise InputError(
                f"{database_of(url)}: {schema}.{taken[0]} is not topictrail's, and would be overwritten. Publish to a "
                "schema of its own: end `publish` with ?schema=topictrail."
            )
        if found and found.version == copy.version and existing.issuperset(release.tables):
            return False
        names = sorted(ours & existing | {*release.tables})
        tables = {name: release.scan(name) for name in release.tables} | {
            _MARKER: pl.LazyFrame([dict(copy) | {"tables": names}])
        }
        # Adding a column waits for readers, and later readers wait behind it.
        connection.execute("SET LOCAL lock_timeout = '1min'")
        for name in [*names, _MARKER]:
            table = _qualified(schema, name)
            # TRUNCATE would block readers, and show an empty table to those who began before it.
            connection.execute(f"DELETE FROM {table}" if name in existing else f"CREATE TABLE {table} ()")
            if name in tables:
                _fill(connection, table, tables[name])
    return True


def _fill(connection: Any, table: str, rows: pl.LazyFrame) -> None:
    schema, had = rows.collect_schema(), dict(connection.execute(_COLUMNS, [table]).fetchall())
    for name, dtype in schema.items():
        if name not in had:
            connection.execute(f"ALTER TABLE {table} ADD {_quoted(name)} {_type(dtype)}")
        elif had[name] not in (_type(dtype), "text") and (had[name], _type(dtype)) != ("double precision", "bigint"):
            # Changing its type would rewrite the table, which earlier readers would then find empty.
            connection.execute(f"ALTER TABLE {table} DROP {_quoted(name)}, ADD {_quoted(name)} {_type(dtype)}")
    written = rows.select(_written(pl.nth(place), dtype) for place, dtype in enumerate(schema.dtypes()))
    statement = f"COPY {table} ({', '.join(map(_quoted, schema))}) FROM STDIN (FORMAT csv)"
    with connection.cursor() as cursor, cursor.copy(statement) as stream:
        for batch in written.collect_batches(chunk_size=_ROWS_AT_ONCE):
            batch.write_csv(text := io.BytesIO(), include_header=False, quote_style="non_numeric")
            stream.write(text.getbuffer())


def _type(dtype: Any) -> str:
    if dtype == pl.List:
        return f"{_type(dtype.inner)}[]"
    if dtype.is_integer():
        return "numeric" if dtype == pl.UInt64 else "bigint"
    types = {
        pl.Float32: "real",
        pl.Float64: "double precision",
        pl.Boolean: "boolean",
        pl.Date: "date",
        pl.Datetime: "timestamp with time zone",
    }
    return types.get(dtype.base_type(), "text")


def _written(column: pl.Expr, dtype: Any) -> pl.Expr:
    """Write lists as PostgreSQL's arrays, and leave out the one character that its text cannot hold."""
    if dtype == pl.List:
        item = pl.element().cast(pl.String).str.replace_many(["\\", '"', "\0"], ["\\\\", '\\"', ""])
        return pl.format("{{{}}}", column.list.eval(pl.format('"{}"', item).fill_null("NULL")).list.join(","))
    return column.str.replace_all("\0", "", literal=True) if dtype == pl.String else column


def _qualified(schema: str, table: str) -> str:
    return f"{_quoted(schema)}.{_quoted(table)}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
