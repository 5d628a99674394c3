"""`topictrail run` on simulated logs of the paper's size."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.timing import PLAIN, TOPICTRAIL, measured, ratio, table
from benchmarks.whole_runs import first_run
from topictrail import simulator

PAPER = simulator.SimulatedShop(
    visitors=830_000,
    buyers=56_000,
    intents=50,
    products=1640,
    days=31,
    buyer_sessions=6,
    buyer_pages=36,
    browser_pages=4,
)
SHOPS = {
    "A tenth": replace(PAPER, visitors=83_000, buyers=5600),
    "The paper's size": PAPER,
    "Many visitors": replace(
        PAPER, visitors=5_170_000, buyers=112_000, buyer_pages=12, browser_sessions=1.1, browser_pages=1.6
    ),
}
OPTIONS = ["--intents", 50, "--purchase-url", simulator.PURCHASE_URL, "--cart-url", simulator.CART_URL]


def run(data):
    with tempfile.TemporaryDirectory() as temporary:
        _, orders = simulator.write_logs(simulator.simulate(PAPER), folder := Path(temporary))
        seconds, tables = first_run(folder, *OPTIONS)
        yield "pipeline", tables

        # The intents are in use once buyers' steps have their labels.
        labelled, published = (
            next(folder.glob(f"workspace/{name}")).stat().st_mtime for name in ("cache/label_sequences-*", "releases")
        )
        ours, (theirs, memory) = seconds - (published - labelled), measured(*PLAIN, "intents", folder / "logs")
        header = "pandas and tomotopy (s)|Its memory (GB)|topictrail, up to its intents (s)|Faster by|The whole run"
        yield "plain-script", table(header, [(theirs, memory, ours, ratio(theirs / ours), ratio(theirs / seconds))])

        command = ["run", folder / "logs", "-w", folder / "small", "--orders", orders, "--memory-gb", 2]
        seconds, memory = measured(*TOPICTRAIL, *command, *OPTIONS)
        yield "memory", f"With `memory_gb = 2`, it takes {seconds:.0f} s and {memory:.2f} GB."
