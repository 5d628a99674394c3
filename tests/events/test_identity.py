"""Who a request or an event is from."""

import json

import pytest

from benchmarks.preparation import prepare
from support import BROWSER, line, write

A, B = "203.0.113.1", "2001:db8::7"


@pytest.fixture
def visitors(tmp_path):
    """Each event's visitor, numbered in order of appearance."""

    def visitors(*lines, **options):
        found = prepare(write(tmp_path / "input", *lines), **options).events["visitor"].to_list()
        return [list(dict.fromkeys(found)).index(visitor) for visitor in found]

    return visitors


def request(clock, cookie=None, address=A, url="/a", user="-"):
    return line(clock, url, address, extra=f' "{cookie or "-"}"').replace(" - - ", f" - {user} ")


@pytest.mark.parametrize(
    ("peer", "extra"),
    [
        ("{}", "10.0.0.7:8080 0.003"),
        ("{}", '"192.168.1.20" "http://203.0.113.99:80"'),
        ("{}", "198.51.100.250:443"),
        ("10.0.0.2", 'rt=0.003 "-" xff="100.64.0.9, {}, 198.51.100.3"'),
        ("198.51.100.3", '"unknown,{}"'),
        ("198.51.100.3", '"{}:50071"'),
        ("::ffff:10.0.0.2", "{}"),
    ],
)
def test_the_client_is_found_wherever_a_combined_log_has_it(visitors, peer, extra):
    lines = [line(f"10:0{n}", "/a", peer.format(who), extra=" " + extra.format(who)) for n, who in enumerate([A, B])]
    assert visitors(*lines, line("10:03", "/a", A), line("10:04", "/a", B)) == [0, 1, 0, 1]


def test_a_servers_own_public_address_is_no_client(visitors):
    lines = [line(f"10:0{n}", "/a", f"203.0.113.{n}", extra=" 198.51.100.250") for n in range(10)]
    assert visitors(*lines) == list(range(10))


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("Cf-Connecting-Ip", [A, B, A]),
        ("Forwarded", [f"for={A};proto=https", f'for="[{B}]:4711"', f"for=10.0.0.1, for={A}"]),
        ("X-Forwarded-For", [f"{A}:50001", f"[{B}]:443", f"::ffff:{A}"]),
        ("Cloudfront-Viewer-Address", [f"{B}:50001", f"{A}:1", f"{B}:50002"]),
    ],
)
def test_headers_name_the_client(visitors, header, values):
    def caddy(n, value):
        asked = {"remote_ip": f"198.51.100.{n}", "uri": "/a", "headers": {"User-Agent": [BROWSER], header: [value]}}
        return json.dumps({"ts": 1772532000 + n, "status": 200, "request": asked})

    assert visitors(*map(caddy, range(3), values, strict=True)) == [0, 1, 0]


def test_a_first_request_joins_the_cookie_that_follows_unless_that_is_ambiguous(visitors):
    first, old = request("10:00"), request("08:00", "vid=old")
    assert visitors(first, request("10:02", "vid=a"), request("10:05"), request("10:06", "vid=b")) == [0, 0, 1, 1]
    assert visitors(first, request("10:00:01", "vid=a", url="/logo.png"), request("15:00", "vid=a", B)) == [0, 0]
    assert visitors(old, first, request("10:01", "vid=old"), request("10:02", "vid=a")) == [0, 1, 0, 1]
    assert visitors(first, request("10:01", "vid=a"), request("10:02", "vid=a", user="ann")) == [0, 0, 0]
    assert visitors(first, request("10:01", "vid=a"), request("10:02", "vid=b")) == [0, 1, 2]
    assert visitors(first, request("10:01", "vid=a", B)) == visitors(first, request("10:20", "vid=a")) == [0, 1]


def test_600_people_whose_requests_are_spread_over_two_servers_are_600_visitors(tmp_path):
    for server in (0, 1):
        lines = [
            request(
                f"{n // 60:02}:{n % 60:02}:{10 * step:02}", step and f"_ga=GA1.1.{n}.17", f"203.0.{n // 200}.{n % 200}"
            )
            for n in range(600)
            for step in range(3)
            if (n + step) % 2 == server
        ]
        write(tmp_path / f"{server}.log", *lines)
    assert set(prepare(tmp_path).sessions["visitor"]) == {f"{n}.17" for n in range(600)}


def test_the_same_cookie_is_taken_in_any_order_and_a_stand_in_never(visitors):
    cookies = ["_ga=GA1.1.5.17; _shopify_y=s1", "_shopify_y=s1; _ga=GA1.1.5.17", "vid=undefined; _shopify_y=s1"]
    assert visitors(*(request(f"10:0{n}", cookie, f"203.0.113.{n}") for n, cookie in enumerate(cookies))) == [0, 0, 0]


def test_a_browser_that_gets_a_second_cookie_is_one_visitor(visitors):
    cookies = [None, "uid=u1", "uid=u1; _ga=GA1.1.5.17", "uid=u1; _ga=GA1.1.5.17; vid=v1", "vid=v2"]
    assert visitors(*(request(f"10:{3 * n * n:02}", cookie) for n, cookie in enumerate(cookies))) == [0, 0, 0, 0, 1]


def test_a_cookie_that_many_share_is_no_identity(visitors):
    lines = [request(f"10:{n:02}", f"shop={'ab'[n % 2]}", f"203.0.113.{n}") for n in range(50)]
    assert visitors(*lines, cookie="shop") == list(range(50))


def test_one_persons_devices_stay_one_visitor(visitors):
    assert visitors(*(request(f"1{n}:00", f"vid={n}", user="ann") for n in range(4))) == [0] * 4


def test_stand_ins_for_a_user_id_are_known_by_name_or_by_use(visitors):
    def table(*pairs):
        rows = (f"{user},{device},2026-03-03 10:{n:02},view" for n, (user, device) in enumerate(pairs))
        return visitors("user_id,device_id,timestamp,event", *rows)

    assert table(*(("Gast", f"d{n}") for n in range(30))) == list(range(30))
    assert table(("Guest", "a"), ("guest", "b"), ("-1", "c"), ("-1", "d")) == [0, 1, 2, 3]
    assert table(("0", ""), ("1", ""), ("0", ""), ("2", "")) == [0, 1, 0, 2]
    assert table(*[("0", "")] * 9, ("17", "")) == [0]
