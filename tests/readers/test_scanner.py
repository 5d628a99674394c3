"""The kernels that read text, each against the standard library."""

import hashlib
import re

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_64_intdigest

from topictrail.events.blake2 import keyed_digests
from topictrail.events.identity import stable_hash
from topictrail.readers.lines import Lines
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
def test_pseudonyms_and_hashes_are_those_that_workspaces_already_hold(values, key):
    expected = [hashlib.blake2s(text.encode(), key=key, digest_size=8).hexdigest() for text in values]
    assert keyed_digests(pl.Series(values), key).to_list() == expected
    assert stable_hash(pl.Series(values)).to_list() == [xxh3_64_intdigest(text.encode()) for text in values]
