"""Input from a real PostgreSQL server, and copies to it."""

import polars as pl
import psycopg
import pytest
from prefect.blocks.system import Secret

from servers import PASSWORD, Relay, api, postgres_server
from support import documents, everything_in, invoke
from topictrail import InputError, open_release, track_intents, track_themes
from topictrail.flows.documents import track_themes as themes_flow


@pytest.fixture(scope="module")
def port():
    with postgres_server() as port:
        yield port


@pytest.fixture
def database(port, server, request, monkeypatch):
    """Yield a new database's URL through a relay, a connection of the test's own, and the relay."""
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    monkeypatch.setattr("topictrail.locations._passwords", {})
    name = request.node.name[:60]
    with psycopg.connect(f"postgresql://shop@127.0.0.1:{port}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    with Relay(port) as relay, psycopg.connect(f"postgresql://shop@127.0.0.1:{port}/{name}", autocommit=True) as own:
        yield f"postgresql://shop@127.0.0.1:{relay.port}/{name}", own, relay


def load(connection, table, columns, rows):
    connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in rows.iter_rows():
            copy.write_row(row)


def test_a_shop_goes_in_and_out_and_readers_never_see_a_mix(database, shop, events, tmp_path):
    (url, connection, _), workspace = database, tmp_path / "w"
    rows = events.select("user_id", "timestamp", "event", "url", "order_id")
    load(connection, "events", "user_id text, at timestamptz, event text, url text, order_id text", rows)
    orders = events.filter(event="purchase").select("order_id", pl.col("category").alias("item"), "revenue", False)
    load(connection, "orders", "order_id text, item text, revenue numeric(12, 3), is_test boolean", orders)
    load(connection, '"Stock"', "item text, category text", orders.select("item", category="item").unique())
    source = f"{url}?query=SELECT *, at AS timestamp FROM events WHERE url NOT LIKE '%?a=1&b#' -- all of them"
    settings = {"orders": f"{url}?table=orders", "catalogue": f'{url}?table="Stock"', "intents": 5, "themes": 5}
    with pytest.raises(InputError, match=r"Release 1 is whole.* public\.\w+ is not topictrail's"):
        track_intents(source, workspace, publish=url, **settings)
    columns = ["visitor", "time", "category", "revenue"]
    assert (
        open_release(workspace)["orders"][columns]
        .sort(columns)
        .equals(open_release(shop)["orders"][columns].sort(columns))
    )

    release = track_intents(source, workspace, publish=f"{url}?schema=results")
    for name in release.tables:
        assert connection.execute(f"SELECT count(*) FROM results.{name}").fetchone() == (len(release[name]),)
    paths = connection.execute("SELECT path FROM results.intent_paths").fetchall()
    assert sorted(paths) == sorted(release["intent_paths"].select("path").rows())
    visitor, chance, time = release["scores"].select("visitor", "purchase_probability", "as_of").row(0)
    found = connection.execute("SELECT purchase_probability, as_of FROM results.scores WHERE visitor = %s", [visitor])
    assert found.fetchone() == (pytest.approx(chance), time)

    connection.execute(
        "CREATE VIEW known AS SELECT visitor FROM results.scores UNION SELECT visitor FROM results.sessions"
    )
    is_known = "SELECT count(*) FROM known WHERE visitor = %s"
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM results.scores")
        assert "was copied" in invoke("forget", visitor, "-w", workspace).stdout
        assert connection.execute(is_known, [visitor]).fetchone() == (1,)
    assert connection.execute(is_known, [visitor]).fetchone() == (0,)


def test_cut_connections_lose_nothing_and_unchanged_rows_are_not_sent(database, tmp_path, no_retries):
    (url, connection, relay), workspace = database, tmp_path / "w"
    load(connection, "tickets", "id text, body text", documents("tents", 2000).vstack(documents("stoves", 2000)))
    relay.cut_after = 50_000
    with pytest.raises(OSError, match="Check the connection"):
        track_themes(f"{url}?table=tickets", workspace, themes=2)
    relay.cut_after = None
    track_themes(f"{url}?table=tickets", workspace, themes=2, publish=url)
    before = relay.carried
    assert (track_themes(f"{url}?table=tickets", workspace).number, relay.carried - before < 20_000) == (1, True)

    def copied():
        return connection.execute(
            "SELECT count(*), (SELECT release FROM topictrail_release) FROM document_themes"
        ).fetchone()

    relay.cut_after = 50_000
    with pytest.raises(InputError, match="Release 2 is whole, but was not copied"):
        track_themes(documents("tents", 1, 2000).with_columns(id=pl.lit('a"b\n\\.,\0')), workspace)
    assert (copied(), relay.cuts) == ((4000, 1), 2)
    relay.cut_after = None
    track_themes([], workspace)
    assert copied() == (4001, 2)
    invoke("rollback", "-w", workspace)
    assert copied() == (4000, 1)
    with pytest.raises(InputError, match="read-only transaction"):
        connection.execute("CREATE SEQUENCE numbers")
        track_themes(f"{url}?query=SELECT nextval('numbers') AS id, 'text' AS text", workspace)


def test_a_password_is_never_kept_or_shown(database, server, tmp_path, monkeypatch):
    (url, connection, _), workspace = database, tmp_path / "w"
    load(connection, "tickets", "id text, body text", documents("tents", 20))
    monkeypatch.setenv("PGPASSWORD", "wrong")
    assert "authentication failed" in invoke("themes", f"{url}?table=tickets", "-w", workspace).stderr
    with pytest.raises(InputError, match="no Secret blocks named 'warehouse'"):
        track_themes(f"{url}?table=tickets", workspace, password_block="warehouse")
    Secret(value=PASSWORD).save("warehouse")
    track_themes(f"{url}?table=tickets", workspace, password_block="warehouse", publish=url)
    assert "was copied" in invoke("name", "theme", 0, "Mine", "-w", workspace).stdout

    typed = url.replace("shop@", f"shop:{PASSWORD}@")
    done = invoke(
        "themes", f"{typed}?table=tickets", "--publish", f"{typed}?schema=b", "--password-block", "", "-w", workspace
    )
    assert (done.returncode, PASSWORD in done.stdout) == (0, False)
    assert "A schedule keeps no password" in invoke("schedule", f"{typed}?table=tickets", "-w", workspace).stderr
    with pytest.raises(InputError, match="A URL holds a password"):
        themes_flow([], workspace, {"publish": typed})
    assert PASSWORD.encode() not in everything_in(workspace)
    for kind, order in (("flow_runs", "START_TIME_DESC"), ("logs", "TIMESTAMP_DESC"), ("artifacts", "CREATED_DESC")):
        shown = api(server).post(f"/{kind}/filter", json={"sort": order}).text
        assert (url in shown or "password" in shown, PASSWORD in shown) == (True, False), kind


def test_long_ids_stay_whole_and_tables_may_be_renamed(database, tmp_path):
    (url, connection, _), workspace = database, tmp_path / "w"
    rows = documents("tents", 30).with_columns(id=pl.format("1000000000000000000{}", pl.int_range(10, 40)))
    load(connection, "tickets", "id numeric, body text", rows)
    release = track_themes(f"{url}?table=tickets", workspace, publish=url)
    assert release["document_themes"]["document"].equals(rows["id"])
    connection.execute("ALTER TABLE tickets RENAME TO cases; ALTER TABLE document_themes RENAME TO january")
    track_themes(
        f"{url}?query=SELECT *, 1 AS stars FROM cases WHERE body NOT LIKE '%?password=a:b@c'", workspace, by="stars"
    )
    counts = connection.execute("SELECT (SELECT count(*) FROM january), sum(stars) FROM document_themes")
    assert counts.fetchone() == (30, 30)
