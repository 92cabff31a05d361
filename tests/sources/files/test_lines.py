"""Taking simple lines a block at a time must never change what is read, skipped or refused."""

from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntlstream.config.inputs import FileSettings
from ntlstream.errors import UserError
from ntlstream.sources.files.tables.lines import TextLines
from ntlstream.sources.files.tables.text import text_table

USUAL = ["{stamp},1.5,2", '"{stamp}","1.5",""', "{stamp}, , on ", '{stamp},"a b",3']
UNUSUAL = [
    *('{stamp},"1,5",2', '{stamp},"a""b",2', '{stamp},"a\nb",2', '{stamp}, "1",2', '{stamp},"1'),
    *('{stamp},"1"x,2', "{stamp},1", "{stamp},1,2,3", "{stamp},1,2,", "$RT_OFF$,{stamp},1"),
    *("", ",,", "12 rows,,", "Total,1,2", "# a remark", "time,a,b", "time,c,d", "7,1,2", ",1,2"),
]


def blocks_of(path):
    try:
        blocks = list(text_table(path, False, FileSettings()).blocks(6))
    except UserError as error:
        return str(error)
    return [
        (heading.line, heading.skipped, [(c.cells.to_pylist(), c.lines.tolist()) for c in columns])
        for heading, columns in blocks
    ]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("lines") / "export.csv"


def write(path, lines, ending):
    stamped = (line.format(stamp=f"2026-03-02 06:00:{n:02}") for n, line in enumerate(lines))
    path.write_bytes(ending.join(["time,a,b", *stamped]).encode())


@given(
    st.lists(st.sampled_from(USUAL * 15 + UNUSUAL), min_size=4, max_size=12),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_lines_one_by_one_give_the_same(path, lines, ending):
    write(path, USUAL[:2] + lines, ending)
    at_once = blocks_of(path)
    with patch.object(TextLines, "peek", return_value=None):
        assert at_once == blocks_of(path)


def test_only_the_first_block_of_simple_lines_goes_one_by_one(path):
    write(path, USUAL * 5, "\n")
    with patch.object(TextLines, "__next__", autospec=True, side_effect=TextLines.__next__) as one:
        assert len(blocks_of(path)) == 10
    assert one.call_count == 4  # with the header and the end
