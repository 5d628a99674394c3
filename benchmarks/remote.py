"""The same logs from a disk and from an S3 server on loopback, and copying the results out."""

import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from benchmarks.pipeline import OPTIONS, SHOPS
from benchmarks.timing import DOCS, TOPICTRAIL, measured, ratio, table, timed
from topictrail import open_release, simulator
from topictrail.copies.destinations import copy_release
from topictrail.remote.buckets import Bucket
from topictrail.workspace.folder import Workspace


def run(data):
    sys.path.append(str(DOCS.parent / "tests"))
    from servers import PASSWORD, postgres_server, s3_server

    with tempfile.TemporaryDirectory() as temporary, s3_server() as (_, environment), postgres_server() as port:
        os.environ.update(environment, PGPASSWORD=PASSWORD)
        folder, bucket, rows = Path(temporary), Bucket("s3://shop"), []
        logs, orders = simulator.write_logs(simulator.simulate(SHOPS["A tenth"]), folder)
        (folder / "small").mkdir()
        for number, lines in enumerate(pl.concat(map(pl.read_lines, logs)).iter_slices(1000)):
            (folder / f"small/{number:05}.log").write_text("\n".join(lines.to_series()) + "\n")
        for name in ("logs", "small"):
            files = sorted((folder / name).iterdir())
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(bucket.write, [f"{name}/{file.name}" for file in files], files))
            seconds = {}
            for source in (folder / name, f"s3://shop/{name}") * 2:
                shutil.rmtree(workspace := folder / "workspace", ignore_errors=True)
                taken, _ = measured(*TOPICTRAIL, "run", source, "-w", workspace, "--orders", orders, *OPTIONS)
                seconds[source] = min(taken, seconds.get(source, taken))
            disk, remote = seconds.values()
            rows.append(
                (
                    f"{len(files):,}",
                    sum(file.stat().st_size for file in files) / 1e6,
                    disk,
                    remote,
                    ratio(remote / disk),
                )
            )
        yield "bucket", table("Objects|MB|From the disk (s)|From the bucket (s)|Against the disk", rows)

        release = open_release(workspace)
        count = sum(release.scan(name).select(pl.len()).collect().item() for name in release.tables)
        places = {
            "A folder": f"{folder}/copy",
            "A bucket": "s3://shop/copy",
            "PostgreSQL": f"postgresql://shop@127.0.0.1:{port}/postgres",
        }
        rows = [
            (name, f"{count:,}", timed(lambda place=place: copy_release(Workspace.at(workspace), place))[0])
            for name, place in places.items()
        ]
        yield "copies", table("Copied to|Rows|Seconds", rows)
