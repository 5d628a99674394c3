import os
import shutil
import socket
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

# The workers of `pytest -n` fill the cores already, so these libraries' threads would only spin.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.update(POLARS_MAX_THREADS="1", OPENBLAS_NUM_THREADS="1")

import polars as pl
import pytest
from hypothesis import settings

for name in [name for name in os.environ if name.startswith("PREFECT_")]:
    del os.environ[name]
os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="prefect-")
os.environ["PREFECT_LOGGING_LEVEL"] = "ERROR"

from topictrail import simulator, track_intents, track_themes  # noqa: E402
from topictrail.flows.server import prefect_server  # noqa: E402
from topictrail.tasks.caching import _prefect_task as retrying  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# By default the server writes each task's events one at a time, which takes a seventh of the tests' time.
_IN_BATCHES = {
    "TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "EVENT_PERSISTER_BATCH_SIZE": "200",
    "TRIGGERS_ENABLED": "false",
}


_LONGEST = ("test_docs", "test_migrations", "test_crashes", "test_real_data", "test_deployments", "test_erasure")


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: (*_LONGEST, item.path.stem).index(item.path.stem))


@pytest.fixture(scope="session")
def server():
    """A real Prefect server with its UI, which commands that tests start also use."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in _IN_BATCHES.items():
                patch.setenv(f"PREFECT_SERVER_SERVICES_{name}", value)
            address = stack.enter_context(prefect_server(port))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("PREFECT_API_URL", address)
        yield address
    shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)


@pytest.fixture
def no_retries(monkeypatch):
    """Fail at once, where a flow would wait and try again."""
    monkeypatch.setattr("topictrail.tasks.caching._prefect_task", lambda task: retrying(task).with_options(retries=0))


@pytest.fixture
def add(server, tmp_path):
    """Add tables of documents to the workspace `w`, as one more CSV file."""

    def add(*tables, **settings):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        pl.concat(tables).write_csv(path)
        return track_themes(path, tmp_path / "w", **settings)

    return add


@pytest.fixture(scope="session")
def data():
    if "TOPICTRAIL_DATA" not in os.environ:
        pytest.skip("TOPICTRAIL_DATA does not name the folder of real data")
    return Path(os.environ["TOPICTRAIL_DATA"]).resolve()


@pytest.fixture(scope="session")
def simulation():
    return simulator.simulate(simulator.SimulatedShop(visitors=3000, buyers=700, intents=5, days=42))


@pytest.fixture(scope="session")
def events(simulation):
    return simulator.event_table(simulation)


@pytest.fixture(scope="session")
def shop(server, events, tmp_path_factory):
    """A workspace after one run on the simulated events. Tests that change it take `own_shop`."""
    folder = tmp_path_factory.mktemp("shop")
    events.write_parquet(folder / "events.parquet")
    track_intents(folder / "events.parquet", folder / "workspace", intents=5, themes=5)
    return folder / "workspace"


@pytest.fixture(scope="session")
def planted(server, tmp_path_factory):
    """A release of a shop with the demo's leak, channel mix and rise, with its simulation and its events."""
    folder = tmp_path_factory.mktemp("planted")
    simulation = simulator.simulate(replace(simulator.DEMO, visitors=9000, buyers=1500, intents=12, seed=1))
    (events := simulator.event_table(simulation)).write_parquet(folder / "events.parquet")
    return track_intents(folder / "events.parquet", folder / "workspace", intents=12, partitions=2), simulation, events


@pytest.fixture(scope="session")
def item_events(events):
    """Product pages name their item, a buyer buys the last that they saw, and visits have referrers."""
    item = pl.col("url").str.extract(r"/(\w+-\w+-\d+)")
    bought = pl.when(event="purchase").then(item.forward_fill().over("user_id"))
    referrer = pl.lit(pl.Series(["https://www.google.com/", "https://t.co/x", None])).gather(pl.int_range(pl.len()) % 3)
    return events.with_columns(item=pl.coalesce(item, bought), referrer=referrer)


@pytest.fixture(scope="session")
def item_shop(server, item_events, tmp_path_factory):
    """A workspace with the events of January. Its catalogue marks every item whose number is even as sold out."""
    folder = tmp_path_factory.mktemp("items")
    item_events.filter(pl.col("timestamp").dt.month() == 1).write_parquet(folder / "events.parquet")
    stock = pl.when(pl.col("item").str.contains("[02468]$")).then(pl.lit("Out of stock")).otherwise(pl.lit("In stock"))
    items = item_events.select("item").drop_nulls().unique().sort("item")
    items.with_columns(name="The " + pl.col("item"), availability=stock).write_csv(folder / "catalogue.csv")
    track_intents(folder / "events.parquet", folder / "w", intents=5, themes=5, catalogue=folder / "catalogue.csv")
    return folder / "w"


@pytest.fixture
def own_item_shop(item_shop, tmp_path):
    return Path(shutil.copytree(item_shop, tmp_path / "workspace", symlinks=True))


@pytest.fixture
def own_shop(shop, tmp_path):
    return Path(shutil.copytree(shop, tmp_path / "workspace", symlinks=True))


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = os.environ.get("TOPICTRAIL_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not on PATH, and TOPICTRAIL_BROWSER does not name a browser")

    # Opened afresh by each test: Prefect would mistake Playwright's event loop for its caller's.
    @contextmanager
    def page(**options):
        with sync_playwright() as playwright:
            yield playwright.chromium.launch(executable_path=program).new_page(**options)

    return page
