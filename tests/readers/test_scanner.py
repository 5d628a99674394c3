"""The kernels that read text, each against the standard library."""

import hashlib
import re

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from xxhash import xxh3_64_intdigest

from topictrail.events.activities import search_phrases
from topictrail.events.blake2 import keyed_digests
from topictrail.events.identity import stable_hash
from topictrail.readers.lines import Lines
from topictrail.readers.logs.formats import W3C
from topictrail.readers.logs.recognition import own_format, recognise
from topictrail.readers.logs.scanner import ANY, ESCAPED, SHORTEST, Field, all_but, scan
from topictrail.readers.ranges import Ranges

PATTERNS = {
    Field(b"ab", 1): "([ab]+)",
    Field(b"ab", 1, 2): "([ab]{1,2})",
    Field(all_but(" "), before=" "): " ([^ ]*)",
    Field(all_but("?"), ending=SHORTEST): "([^?]*?)",
    Field(all_but('"\\'), ending=ESCAPED, before='"'): r'"((?:[^"\\]|\\.)*+)',
    Field(b"", before='"'): '"()',
    Field(ANY, before="?"): r"\?(.*)",
}
texts = st.lists(st.none() | st.text('ab é"\n', max_size=20), min_size=1, max_size=30)


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from(list(PATTERNS)), min_size=1, max_size=4),
    st.lists(st.text('ab é"\\?', max_size=7).map("a".__add__), min_size=1, max_size=30),
)
def test_a_layout_cuts_lines_as_its_regular_expression_does(fields, lines):
    layout = tuple(field._replace(variable=str(place)) for place, field in enumerate(fields))
    matches = (re.fullmatch("".join(map(PATTERNS.get, fields)), line) for line in lines)
    expected = [match.groups() if match else (None,) * len(fields) for match in matches]
    assert scan(Lines.of("\n".join(lines)), (layout,)).drop("line").rows() == expected


@given(texts)
def test_texts_come_back_from_ranges(values):
    column = pl.Series(values, dtype=pl.String)
    assert Ranges.of(column).texts().equals(column)


@given(st.lists(st.text(min_size=1, max_size=300), min_size=1), st.binary(min_size=1, max_size=32))
@example(["x" * (number * 37 % 200 + 1) for number in range(200)], b"k" * 32)
def test_pseudonyms_and_hashes_are_those_that_workspaces_already_hold(values, key):
    expected = [hashlib.blake2s(text.encode(), key=key, digest_size=8).hexdigest() for text in values]
    assert keyed_digests(pl.Series(values), key, 8).to_list() == expected
    assert stable_hash(pl.Series(values)).to_list() == [xxh3_64_intdigest(text.encode()) for text in values]


@pytest.mark.parametrize("size", ["1234", "-"])
def test_among_common_lines_a_combined_one_keeps_its_agent_and_one_cut_short_is_unread(size):
    common = f'198.51.100.1 - - [03/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 {size}'
    text = "\n".join([*[common] * 5, f'{common} "-" "Firefox"', f'{common} "-" "Fire'])
    parsed = recognise(text, None).parse(Lines.of(text))
    assert parsed.select("request_uri", "http_user_agent").rows()[4:] == [("/a", None), ("/a", "Firefox"), (None, None)]


@pytest.mark.parametrize(
    ("format", "text", "status"),
    [
        ("$uri $status $bytes", "/size 10 shoes 404 12", "404"),
        ("$uri $status $bytes", "/a - 12", "-"),
        ("$request $status $bytes", "GET /a 1 b HTTP/1.1 404 12", "404"),
        ("$request|$status|$http_user_agent", "-|400|Firefox", "400"),
    ],
)
def test_free_text_before_a_status_is_never_taken_for_it(format, text, status):
    parsed = own_format(f"$remote_addr $msec {format}").parse(Lines.of(f"198.51.100.1 1772532000 {text}"))
    assert parsed["status"].item() == status


def test_w3c_lines_with_quotes_extra_spaces_or_too_few_values():
    endings = ['"a b" /a 200', ' "a b"  /a 200\t', '"a b c d"', "a /a "]
    text = "#Fields: date time cs(User-Agent) cs-uri-stem sc-status" + "".join(
        f"\n2026-03-03 10:00 {end}" for end in endings
    )
    rows = W3C().parse(Lines.of(text)).select("http_user_agent", "uri", "status").rows()
    assert rows == [("a b", "/a", "200")] * 2 + [(None, None, None)] * 2


def test_a_search_is_a_parameter_of_the_page_itself():
    urls = pl.Series(["/go?next=/find?q=a", "/go?u=/find?s=a&Q=Red+Hat", "/a&q=x", "/#/find?q=tent"])
    assert search_phrases(urls, urls.clear(4), "utf-8").to_list() == [None, "red hat", None, "tent"]
