"""Real servers on loopback: SeaweedFS for S3, PostgreSQL, and a relay that cuts connections."""

import json
import os
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import pytest
from prefect.client.base import PrefectHttpxSyncClient

from support import wait_for

PASSWORD = "zqzqz-password"


def program(name):
    """Find a server where .ci/run puts it, or on the PATH."""
    folders = [Path(sys.prefix, "servers/bin"), *sorted(Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or pytest.skip(
        f"{name} is not installed. .ci/run installs it"
    )


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def background(*arguments, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    with subprocess.Popen(list(map(str, arguments)), **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in [process, *psutil.Process(process.pid).children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        child.send_signal(signal.SIGKILL)


def succeeds(attempt, *errors):
    with suppress(*errors):
        attempt()
        return True
    return False


@cache
def api(server):
    """A client that raises for a refusal, and asks again after a 503, which Prefect sends while SQLite is busy."""
    return PrefectHttpxSyncClient(base_url=server, timeout=30)


@contextmanager
def s3_server():
    """Yield the port of a server with the bucket `shop`, and the environment that reaches it."""
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    weed, ports = program("weed"), free_ports(8)
    names = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    identity = {"name": "shop", "credentials": [{"accessKey": "shop", "secretKey": PASSWORD}], "actions": ["Admin"]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        Path(folder, "data").mkdir()
        options = "-s3 -s3.config=s3.json -dir=data -ip=127.0.0.1 -s3.port.iceberg=0 -master.telemetry=false"
        options += " -master.volumeSizeLimitMB=1024 -volume.max=100 -master.peers=none"
        flags = [f"{name}={port}" for name, port in zip(names, ports, strict=True)]
        with background(weed, "server", *options.split(), *flags, cwd=folder):
            endpoint = f"http://127.0.0.1:{ports[0]}"
            keys = {"access_key_id": "shop", "secret_access_key": PASSWORD, "endpoint": endpoint}
            store = S3Store("shop", **keys, client_options={"allow_http": True}, retry_config={"max_retries": 0})
            wait_for(lambda: succeeds(lambda: store.put("ready", b"!" * 1000), BaseError, FileNotFoundError), 60)
            environment = {
                "AWS_ACCESS_KEY_ID": "shop",
                "AWS_SECRET_ACCESS_KEY": PASSWORD,
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_CONFIG_FILE": os.devnull,
            }
            yield ports[0], environment


@contextmanager
def postgres_server():
    """Yield the port of a server whose user `shop` has the `PASSWORD`."""
    import psycopg

    initdb, (port,) = Path(program("initdb")), free_ports(1)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        creation = "-D data -U shop --pwfile password --auth scram-sha-256 --encoding UTF8 --locale C --no-sync"
        subprocess.run([initdb, *creation.split()], check=True, capture_output=True, **options)
        with background(initdb.with_name("postgres"), *f"-D data -h 127.0.0.1 -p {port} -F -k".split(), "", **options):
            url = f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/postgres"
            wait_for(lambda: succeeds(lambda: psycopg.connect(url).close(), psycopg.OperationalError), 60)
            yield port


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to a port, and counts their bytes. It cuts each that has carried over `cut_after`."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.port, self.cut_after, self.carried, self.cuts = target, self.server_address[1], None, 0, 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.target)) as server:
            threading.Thread(target=self._carry, args=[client, server], daemon=True).start()
            self._carry(server, client)

    def _carry(self, source, target):
        count = 0
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while piece := source.recv(16384):
                count, self.carried = count + len(piece), self.carried + len(piece)
                if self.cut_after and count > self.cut_after:
                    self.cuts += 1
                    break
                target.sendall(piece)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
