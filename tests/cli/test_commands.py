import os
import socket
import subprocess
import sys

import pytest

from support import command, line, write


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "x", "--intents", "0"], "intents = "),
        (["run", "x", "--purchase-url", "(a"], "not a usable regular expression"),
        (["run", "x", "--config", "none.toml"], "none.toml: No such file"),
        (["run", "x", "--config", "typo.toml"], "Did you mean 'intents'?"),
        (["run", "missing.log"], "missing.log: no such file"),
        (["themes", "--stem", ""], "An input is empty"),
        (["audience", "--to", "a.csv"], "no results here yet"),
        (["audience", "--to", "a.csv", "--holdout", "20"], "holdout = "),
    ],
)
def test_a_mistake_gets_one_line_and_creates_nothing(tmp_path, arguments, message):
    write(tmp_path / "typo.toml", "intent = 5")
    done = command(*arguments, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines()), message in done.stderr) == (1, 1, True), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["typo.toml"]


def test_inspect_suggests_a_purchase_pattern_that_fits_every_order(tmp_path):
    log = write(tmp_path / "a.log", *(line(f"10:0{n}", f"/order/100{n}/thank-you", zone="+0100") for n in range(3)))
    described = command("inspect", log).stdout
    assert 'purchase_url = "^/order/[^/]+/thank-you"' in described
    assert "+0100" in described


def test_a_reader_that_stops_early_is_no_error(own_shop):
    arguments = [sys.executable, "-m", "topictrail", "run", "-w", own_shop]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_proxy_is_passed_by_and_a_servers_password_is_asked_for(own_shop, tmp_path):
    alone = {
        name: value for name, value in os.environ.items() if "PREFECT_" not in name and "proxy" not in name.lower()
    }
    with socket.create_server(("127.0.0.1", 0)) as closed:
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
    alone |= {"PREFECT_HOME": str(tmp_path), "http_proxy": proxy, "PREFECT_SERVER_API_AUTH_STRING": "a:b"}
    (message,) = command("run", "-w", own_shop, env=alone).stderr.splitlines()
    assert "set PREFECT_API_AUTH_STRING" in message
    done = command("run", "-w", own_shop, env=alone | {"PREFECT_API_AUTH_STRING": "a:b"})
    assert (done.returncode, done.stderr) == (0, "")
