import pytest

from benchmarks.preparation import prepare
from support import at, line, write


@pytest.fixture
def read(tmp_path):
    return lambda *lines, **options: prepare(write(tmp_path / "access.log", *lines), **options)


def test_a_pause_of_exactly_thirty_minutes_does_not_split(read):
    sessions = read(line("10:00", "/a"), line("10:30", "/b"), line("11:00:01", "/c")).sessions
    assert sessions.select("start", "end", "events").rows() == [
        (at("10:00"), at("10:30"), 2),
        (at("11:00:01"), at("11:00:01"), 1),
    ]


def test_overlapping_files_count_an_event_as_often_as_one_file_has_it(tmp_path):
    twice = [line("10:00", "/tents")] * 2
    shop = prepare(write(tmp_path / "a.log", *twice), write(tmp_path / "b.log.gz", line("09:59", "/mats"), *twice))
    assert shop.ledger == {"read": 5, "kept": 3, "dropped": {"repeated": 2}}


def test_sessions_span_servers_and_midnight(tmp_path):
    one = write(tmp_path / "one.log", line("23:35", "/a"), line("00:15", "/c", day="04/Mar/2026"))
    assert prepare(one, write(tmp_path / "two.log", line("23:55", "/b"))).sessions["events"].to_list() == [3]


def test_zones_order_events_across_the_clock_change(read):
    events = read(
        line("02:05", "/b", day="25/Oct/2026", zone="+0100"), line("02:55", "/a", day="25/Oct/2026", zone="+0200")
    ).events
    assert events["url"].to_list() == ["/a", "/b"]
    assert events["time"].diff()[1].total_seconds() == 600


def test_crawlers_go_by_name_or_by_behaviour_and_phones_stay(read):
    phone = (
        "Mozilla/5.0 (Linux; Android 9; CUBOT Z) AppleWebKit/537.36 (KHTML, "
        "like Gecko) Chrome/120.0 Mobile Safari/537.36"
    )
    shop = read(
        line("10:00", "/a", agent="ExampleCrawler/1.0"),
        *(line(f"10:00:{number // 10:02}", f"/p/{number}", "198.51.100.2") for number in range(600)),
        *(line(f"11:{minute:02}", "/", "198.51.100.3") for minute in range(60)),
        *(line(f"10:0{number}", f"/p/{number}", agent=phone) for number in range(3)),
    )
    assert shop.ledger == {"read": 664, "kept": 3, "dropped": {"crawler behaviour": 660, "crawler": 1}}
