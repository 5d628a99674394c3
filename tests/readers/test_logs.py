"""Access logs as servers really write them."""

import bz2
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from benchmarks.preparation import prepare
from support import BROWSER, at, line, write
from topictrail import InputError
from topictrail.readers import files


@pytest.fixture
def read(tmp_path):
    return lambda *lines, end="\n", **options: prepare(write(tmp_path / "access.log", *lines, end=end), **options)


def test_odd_lines_are_kept_or_traced_to_their_line_and_reason(read):
    shop = read(
        line("10:00", "/a", address="host.example.com"),
        line("10:01", "/x", status=400).replace("GET /x HTTP/1.1", "-"),
        line("10:02", "/b", agent=BROWSER + r" \"quoted\"") + "\r",
        line("10:03", "/cut/short")[:60],
        end="",
    )
    assert shop.events["url"].to_list() == ["/a", "/b"]
    assert shop.dropped.select("line", "reason").rows() == [(2, "error"), (4, "unparsed")]


COMBINED = line("10:00", "/c/tents?brand=acme")
W3C_AGENT = BROWSER.replace(" ", "+")
ELB = (
    '2026-03-03T10:00:00.000000Z lb 198.51.100.1:2817 10.0.0.1:80 0.1 0.1 0.1 200 200 0 57 "GET '
    f'https://shop.example:443/c/tents?brand=acme HTTP/1.1" "{BROWSER}" - -'
)
CADDY = {
    "ts": 1772532000.0,
    "status": 200,
    "request": {"client_ip": "198.51.100.1", "method": "GET", "uri": "/c/tents?brand=acme"},
}
TRAEFIK = {
    "StartUTC": "2026-03-03T10:00:00.000000000Z",
    "ClientHost": "198.51.100.1",
    "RequestPath": "/c/tents?brand=acme",
    "DownstreamStatus": 200,
}
NGINX = {
    "time_local": "03/Mar/2026:11:00:00 +0100",
    "remote_addr": "198.51.100.1",
    "request": "GET /c/tents?brand=acme HTTP/2.0",
    "status": "200",
}
FORMATS = {
    "common": (COMBINED.split(' "-"')[0], None),
    "vhost": (f"shop.example:443 {COMBINED}", None),
    "addresses first": (f"203.0.113.9, {COMBINED}", None),
    "ingress": (COMBINED + " 450 0.003 [default-shop-80] [] 10.0.0.7:8080 512 0.003 200 9f2c", None),
    "traefik": (COMBINED + ' 7 "shop@docker" "http://10.0.0.7:80" 3ms', None),
    "elb": (ELB, None),
    "alb": (f'h2 {ELB} arn "Root=1"', None),
    "iis": (
        (
            "#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) sc-status\n2026-03-03 "
            f"10:00:00 GET /c/tents brand=acme 198.51.100.1 {W3C_AGENT} 200"
        ),
        None,
    ),
    "cloudfront": (
        (
            "#Fields: date time x-edge-location c-ip cs-uri-stem sc-status "
            "cs-uri-query\n2026-03-03\t10:00:00\tFRA2\t198.51.100.1\t/c/tents\t200\tbrand=acme"
        ),
        None,
    ),
    "caddy": (json.dumps(CADDY), None),
    "traefik json": (json.dumps(TRAEFIK), None),
    "nginx json": (json.dumps(NGINX), None),
    "log_format": (
        "2026-03-03T10:00:00+00:00|200|v1|/c/tents|brand=acme",
        "log_format own '$time_iso8601|$status|' '$cookie_uid|$uri|$args';",
    ),
    "LogFormat": (
        '203.0.113.9, 10.0.0.1 [03/Mar/2026:10:00:00 +0000] GET /c/tents?brand=acme 200 "v1"',
        r'LogFormat "%{X-Forwarded-For}i %t %m %U%q %>s \"%{uid}C\"" own',
    ),
    "pieces of a URL": (
        "2001:db8::1:5000 1772532000.000 https://shop.example/c/tents?brand=acme 200 502 : 200, 200",
        'log_format own "$remote_addr:$remote_port $msec $scheme://$host$uri$is_args$args " "$status $upstream_addr";',
    ),
    "pieces of a time": (
        "Tue 03/03/26 10:00:00 AM 198.51.100.1 12 - /c/tents ?brand=acme",
        "%{begin:%a %D %I:%M:%S %p}t %{c}a %{ms}T %{trailer}^ti %U %q",
    ),
}


@pytest.mark.parametrize(("text", "log_format"), FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_event(read, text, log_format):
    shop = read(text, "not a log line", log_format=log_format)
    assert shop.events.select("time", "url", "activities").rows() == [
        (at("10:00"), "/c/tents?brand=acme", ["c", "tents", "acme"])
    ]
    assert shop.ledger["dropped"] == {"unparsed": 1}


WRAPPED = {
    "docker": lambda text, stream: json.dumps({"log": text + "\n", "stream": stream}),
    "journald": lambda text, _: json.dumps({"_PID": "7", "MESSAGE": text}),
    "kubernetes": lambda text, stream: f"2026-03-03T10:00:00.1Z {stream} F {text}",
    "syslog": lambda text, _: f"<190>Mar  3 10:00:00 web1 nginx[7]: {text}",
    "rsyslog": lambda text, _: f"2026-03-03T10:00:00.1+00:00 web1 nginx: {text}",
    "rfc 5424": lambda text, _: f'<190>1 2026-03-03T10:00:00Z web1 nginx 7 - [a b="]"] {text}',
    "compose": lambda text, _: f"web-1  | {text}",
}


@pytest.mark.parametrize("wrap", WRAPPED.values(), ids=WRAPPED)
@pytest.mark.parametrize("name", ["vhost", "caddy", "nginx json", "LogFormat"])
def test_a_wrapper_is_taken_off_any_format(read, wrap, name):
    text, log_format = FORMATS[name]
    shop = read(wrap(text, "stdout"), wrap("2026/03/03 10:00:01 [error] 7#7: no file", "stderr"), log_format=log_format)
    assert shop.events.select("time", "url").rows() == [(at("10:00"), "/c/tents?brand=acme")]
    assert shop.ledger["dropped"] == {"server message": 1}


@pytest.mark.parametrize("block_bytes", [70, 2**20])
def test_fields_may_change_in_the_middle_of_a_w3c_log(read, monkeypatch, block_bytes):
    monkeypatch.setattr(files, "BLOCK_BYTES", block_bytes)
    first = [f"2026-03-03 10:0{minute}:00 198.51.100.1 /a 200" for minute in range(4)]
    second = [f"404 /b 198.51.100.1 2026-03-03 10:1{minute}:00" for minute in range(3)]
    shop = read(
        "#Fields: date time c-ip cs-uri-stem sc-status",
        *first,
        "#Fields: sc-status cs-uri-stem c-ip date time",
        *second,
    )
    assert (shop.ledger["kept"], shop.dropped["line"].to_list()) == (4, [7, 8, 9])


@pytest.mark.parametrize("packing", ["gz", "bz2", "zst", "utf-8-sig", "utf-16"])
def test_compression_and_byte_order_marks_are_recognised_from_content(tmp_path, packing):
    path = tmp_path / f"log[1].{packing}"
    with xopen(path, "wb", threads=0) as file:
        file.write((line("10:00", "/café") + "\n").encode(packing if packing.startswith("utf") else "utf-8"))
    assert prepare(path.rename(tmp_path / "access[1]")).events["activities"].to_list() == [["café"]]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_a_truncated_archive_fails_by_name(tmp_path, compress):
    (tmp_path / "old.log").write_bytes(
        compress("\n".join(line("10:00", f"/{number}") for number in range(500)).encode())[:-20]
    )
    with pytest.raises(InputError, match=r"old\.log: cut short"):
        prepare(tmp_path / "old.log")


def test_a_mostly_unreadable_file_fails_by_name(read):
    with pytest.raises(InputError, match=r"access\.log: 3 of 4 rows cannot be read.*log_format"):
        read(line("10:00", "/a"), "one", "two", "three")


def test_input_past_a_limit_is_dropped_with_its_reason(read, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 2**20)
    endless = [
        line(f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}", f"/p/{second}", "198.51.100.9")
        for second in range(0, 51_000, 10)
    ]
    shop = read(
        line("20:00", "/" + "/".join(f"a{n}" for n in range(500))),
        "x" * 30_000_000,
        line("20:01", "/a?" + "b" * 9000),
        *endless,
    )
    assert shop.ledger["dropped"] == {"session too long": 100, "line too long": 1, "URL too long": 1}
    assert shop.events["activities"].list.len().max() == 64
    deep = read(
        json.dumps(NGINX), json.dumps(NGINX), json.dumps(NGINX)[:-1] + ', "x": ' + "[" * 5000 + "]" * 5000 + "}"
    )
    assert deep.ledger["dropped"] == {"JSON too deep": 1}


REQUESTS = st.builds(
    lambda minute, page, host, status: line(f"{minute // 60:02}:{minute % 60:02}", page, f"198.51.100.{host}", status),
    st.integers(0, 200),
    st.sampled_from(["/a", "/b?x=1", "/c.css", "/thanks"]),
    st.integers(1, 3),
    st.sampled_from([200, 200, 302, 500]),
)
JUNK = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\n"), max_size=40).map("x{}".format)


@given(st.lists(REQUESTS | JUNK | st.builds(lambda text, end: text[:end], REQUESTS, st.integers(1, 150)), max_size=30))
def test_every_line_is_kept_or_dropped(tmp_path_factory, lines):
    shop = prepare(write(tmp_path_factory.mktemp("any") / "a.log", line("10:00", "/a"), *lines), strict=False)
    assert shop.ledger["read"] == 1 + len(lines) == len(shop.events) + len(shop.dropped)
    assert shop.ledger["kept"] == shop.sessions["events"].sum()


@given(
    st.lists(REQUESTS, min_size=2, max_size=40, unique_by=lambda text: text.split('" ')[0]),
    st.randoms(use_true_random=False),
)
def test_order_and_splitting_of_lines_and_files_change_no_session(tmp_path_factory, lines, random):
    folder, lines = tmp_path_factory.mktemp("split"), [*lines, line("12:00", "/thanks")]
    whole = prepare(write(folder / "whole.log", *lines), purchase_url="thanks")
    random.shuffle(lines)
    split = prepare(
        *(write(folder / f"{part}.log", *lines[part::3]) for part in random.sample(range(3), 3)), purchase_url="thanks"
    )
    assert whole.sessions.drop("visitor", "session").equals(split.sessions.drop("visitor", "session"))
    assert whole.orders["time"].equals(split.orders["time"])
