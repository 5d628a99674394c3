"""First use, the commands on small workspaces, `themes` from raw text, and each log format."""

import os
import shutil
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.commands import document_commands, shop_commands
from benchmarks.timing import PLAIN, TOPICTRAIL, measured, ratio, table, timed
from topictrail import open_release, simulator
from topictrail.events.normaliser import normalise
from topictrail.flows.server import prefect_server
from topictrail.readers.sources import open_events
from topictrail.settings import ReadSettings

AGENT = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0 Safari/537.36"
)
LAYOUTS = {
    "combined": '{address} - - [{clf}] "GET {url} HTTP/1.1" 200 512 "https://shop.example/" "AGENT"',
    "common": '{address} - - [{clf}] "GET {url} HTTP/1.1" 200 512',
    "vhost": 'shop.example:443 {address} - - [{clf}] "GET {url} HTTP/1.1" 200 512 "https://shop.example/" "AGENT"',
    "ALB": (
        'h2 {iso} app/lb/1 {address}:2817 10.0.0.1:80 0.001 0.102 0.000 200 200 225 512 "GET '
        'https://shop.example:443{url} HTTP/2.0" "AGENT" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2'
    ),
    "IIS": "{w3c} 10.0.0.1 GET {url} - 443 - {address} PLUSSED https://shop.example/ 200 0 0 15",
    "nginx JSON": '<"time_iso8601":"{iso}","remote_addr":"{address}","request_uri":"{url}","status":200,"http_referer":"https://shop.example/","http_user_agent":"AGENT">',
    "Caddy JSON": '<"level":"info","ts":{unix},"request":<"client_ip":"{address}",'
    '"method":"GET","uri":"{url}","headers":<"User-Agent":["AGENT"]>>,"status":200>',
}
FIELDS = (
    "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username "
    "c-ip cs(User-Agent) cs(Referer) sc-status a b c\n"
)


def run(data):
    with tempfile.TemporaryDirectory() as temporary:
        folder, workspace = Path(temporary), Path(temporary, "demo")
        new = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        new |= {
            "PREFECT_HOME": str(folder / "prefect"),
            "NUMBA_CACHE_DIR": str(folder / "kernels"),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        first, second = (
            measured(*TOPICTRAIL, "demo", "-w", path, env=new)[0] for path in (folder / "first", workspace)
        )
        yield (
            "first-use",
            (
                f"A new install's first `demo` takes {first:.0f} s, and one in a new folder after that {second:.0f} s. "
                "The difference is compiling and Prefect's first start."
            ),
        )

        yield "small-commands", shop_commands(workspace, workspace / "simulated/logs", folder)

        collections = _collections(data, folder)
        texts = _raw_text(collections, "temporary (the default)", new)
        with prefect_server() as address:
            texts += _raw_text(collections, "running", new | {"PREFECT_API_URL": address})
        header = "Prefect server|Documents|scikit-learn (s)|topictrail (s)|Of that, start-up|Faster by"
        yield "raw-text", table(header, texts)
        for name, (path, *_) in zip(("small", "large"), collections, strict=True):
            yield f"{name}-documents", document_commands(path.with_suffix(""), path, folder)
        yield "formats", _formats(folder)


def _collections(data, folder):
    """Reuters, and ten copies of it, each with the seconds that scikit-learn takes."""
    reuters, collections = pl.read_parquet(data / "documents/reuters.parquet"), []
    for copies in (1, 10):
        path = folder / f"reuters-{copies}.parquet"
        pl.concat(reuters.with_columns(pl.col("id") + f"-{copy}") for copy in range(copies)).write_parquet(path)
        collections.append((path, copies * len(reuters), min(measured(*PLAIN, "themes", path)[0] for _ in range(2))))
    return collections


def _raw_text(collections, server, environment):
    def seconds(path):
        shutil.rmtree(workspace := path.with_suffix(""), ignore_errors=True)
        whole, _ = measured(*TOPICTRAIL, "themes", path, "-w", workspace, "--themes", 20, env=environment)
        return whole, whole - sum(open_release(workspace).summary["seconds"].values())

    timings = ((documents, theirs, *min(map(seconds, [path] * 2))) for path, documents, theirs in collections)
    return [(server, f"{count:,}", theirs, ours, start, ratio(theirs / ours)) for count, theirs, ours, start in timings]


def _formats(folder):
    events = simulator.event_table(simulator.simulate(simulator.SimulatedShop(visitors=40_000, days=2)))
    number, time = pl.col("user_id").str.slice(1).cast(pl.Int32), pl.col("timestamp").dt
    fields = events.select(
        "url",
        address=pl.format("198.18.{}.{}", number // 256, number % 256),
        clf=time.strftime("%d/%b/%Y:%H:%M:%S +0000"),
        iso=time.strftime("%Y-%m-%dT%H:%M:%S.000000Z"),
        w3c=time.strftime("%Y-%m-%d %H:%M:%S"),
        unix=time.epoch("s"),
    ).to_dicts()
    rows, settings, path = [], ReadSettings(), folder / "format.log"
    for name, layout in LAYOUTS.items():
        layout = (
            layout.replace("<", "{{")
            .replace(">", "}}")
            .replace("AGENT", AGENT)
            .replace("PLUSSED", AGENT.replace(" ", "+"))
        )
        path.write_text(FIELDS * (name == "IIS") + "".join(layout.format(**row) + "\n" for row in fields))
        seconds, kept = timed(
            lambda: sum(
                len(normalise(piece(), settings, b"key")[0].events) for piece in open_events(path, settings).pieces
            ),
            3,
        )
        assert kept == len(fields), name
        rows.append((name, 1e6 * seconds / kept, 1e9 * seconds / path.stat().st_size))
    return table("Format|Microseconds a line|Nanoseconds a byte", rows)
