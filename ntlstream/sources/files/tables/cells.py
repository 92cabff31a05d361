"""What a cell of text looks like, before anything is known of its column."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.sources.files.vocabulary import UNIT

# Only the names of months, or a tag such as 10-FIC-101 would be a date.
_MONTH = "(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
DATE = (
    rf"\d{{1,4}}[-/.](?:\d\d?|{_MONTH})[-/.]\d{{1,4}}"
    rf"|\d\d? {_MONTH} \d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
TIME_OF_DAY = re.compile(r"\d{1,3}:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp]\.?[Mm]\.?)?")
NUMBER = re.compile(r"[-+]?[\d.,]{1,40}([eE][-+]?\d+)?")
WHOLE_NUMBER = re.compile(r"(\d+)(?:\.0+)?")

_WEEKDAY = r"[A-Za-z]{2,9}\.?,? "
_CLOCK = r"\d{1,3}:\d\d.{0,30}"
_STAMP = re.compile(
    rf"({DATE})([\sT_,]+\d.{{0,60}})?|\d{{9,19}}|\d{{8}}T\d{{4}}.{{0,20}}"
    rf"|({_WEEKDAY})?(\d[\w/.-]{{3,12}}|\d\d?\.? \w+\.? \d{{2,4}}|{_MONTH} \d\d?),? {_CLOCK}"
    rf"|{_CLOCK}"
)


def is_stamp(cell: str) -> bool:
    """Whether it is a date, a time of day or both, in any spelling."""
    return bool(_STAMP.fullmatch(cell))


def are_stamps_or_numbers(cells: pa.Array) -> bool:
    found = pc.match_substring_regex(cells, f"^(?:{_STAMP.pattern}|{NUMBER.pattern})$")
    return bool(found.true_count == len(cells))


def is_unit(cell: str) -> bool:
    return bool(re.fullmatch(r"\[.*\]|\(.*\)|-|K", cell) or UNIT.fullmatch(cell))
