"""The parsers that are the project's own, on mutations of good input. They may refuse it, but not crash or hang.

Set TOPICTRAIL_FUZZ_SECONDS to run each for longer.
"""

import math
import os
import random
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

from support import line
from topictrail import InputError
from topictrail.readers.amounts import parse_amounts, settle_decimal_comma, written_currencies
from topictrail.readers.files import Block
from topictrail.readers.logs.recognition import recognise
from topictrail.readers.logs.requests import log_rows
from topictrail.readers.times import parse_times, settle_day_first
from topictrail.settings import ReadSettings

PATH = Path("fuzzed")
ODD = [*"\0\t\n \"'\\%$&#~{}[]()<>^*+?|.,:;/-−=@0123456789eETZ٣３²ß年€\u200f\U0001f600", "9" * 25, "inf", "-0", "1e999"]
TIMES = ["2026-03-25T14:05:00.123+01:00", "25/Mar/2026:14:05:00 +0000", "Mar 25, 2026 2:05 PM", "03/04/26 1:02"]
TIMES += ["2026年3月25日 14:05", "20260325140500", "1774447500000", "46106.58", "2026-03-29 02:30:00"]
AMOUNTS = ["1234.5", "1.234,50 €", "($4.50)", "CHF 1'234.-", "1.2345E+03", "-EUR 4,5", "1,234", "n/a"]
LAYOUTS = [
    '$remote_addr - $remote_user [$time_local] "$request" $status $bytes "$http_referer" "$http_user_agent"',
    "log_format own '$msec|${cookie_uid}|$scheme://$host$uri$is_args$args' '$upstream_addr';",
    r'LogFormat "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\"" combined',
    "%h %l %u [%{%d/%b/%Y:%T}t%{msec_frac}t %{%z}t] %m %U%q %{uid}C %{begin:%I %p}t",
]


def mutated(seeds, dice):
    text = dice.choice(seeds)
    for _ in range(dice.choice([0, 1, 1, 2, 3, 8])):
        start = dice.randint(0, len(text))
        stop, other = start + dice.choice([0, 1, 1, 4, 30]), dice.choice(seeds)
        piece = other[dice.randrange(len(other)) :][: dice.randint(1, 20)]
        text = text[:start] + dice.choice(["", dice.choice(ODD), piece, piece * dice.choice([2, 60])]) + text[stop:]
    return text


def times(dice):
    values = pl.Series("time", [mutated(TIMES, dice) for _ in range(dice.choice([1, 300]))])
    parsed = parse_times(values, dice.choice(["UTC", "Europe/Berlin", "Pacific/Apia"]), dice.random() < 0.5)
    assert len(parsed) == len(values)
    assert parsed.dt.year().is_between(1970, 2200).all()
    settle_day_first(PATH, [values], "auto")


def amounts(dice):
    values = pl.Series("revenue", [mutated(AMOUNTS, dice) for _ in range(dice.choice([1, 1, 3]))])
    assert len(written_currencies(values)) == len(values)
    parsed = parse_amounts(PATH, values, settle_decimal_comma(PATH, [values], dice.choice(["auto", "comma"]), True))
    assert all(map(math.isfinite, parsed.drop_nulls()))


def format_strings(dice):
    text = "\n".join(
        mutated([line("10:00", "/a?b=c"), "1772532000.0|u|https://h/a?b10.0.0.1:80"], dice) for _ in range(9)
    )
    if format := recognise(text, mutated(LAYOUTS, dice)):
        assert len(log_rows(Block(text, 1), format, ReadSettings())) <= text.count("\n") + 1


@pytest.mark.parametrize("parse", [times, amounts, format_strings])
def test_a_parser_reads_or_refuses_anything(parse):
    end, seed = time.monotonic() + float(os.environ.get("TOPICTRAIL_FUZZ_SECONDS", 0)), 0
    while (seed := seed + 1) <= 150 or time.monotonic() < end:
        started = time.process_time()
        try:
            with suppress(InputError):
                parse(random.Random(seed))
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
        assert time.process_time() - started < 20, f"seed {seed}"
    print(f"{parse.__name__}: {seed - 1:,} rounds")
