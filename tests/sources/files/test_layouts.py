"""One set of readings, written in many layouts. Each is read rightly, or asks and is answered."""

import csv
import io
import re

import pytest

from ntlstream.errors import UserError
from ntlstream.sources.files.read import ReadLimits
from tests.exports import workbook
from tests.sources.files.layouts import LAYOUTS
from tests.sources.files.samples import (
    ROOMS,
    SOON,
    TIMES,
    A,
    B,
    C,
    at,
    put,
    readings,
    rows,
)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_read_rightly(tmp_path, name):
    files, right = LAYOUTS[name]
    assert readings(put(tmp_path, files)) == right
    assert readings(tmp_path, ReadLimits(block_cells=17, chunk_cells=5, memory_cells=0)) == right


@pytest.mark.parametrize("name", [n for n, (files, _) in LAYOUTS.items() if isinstance(files, str)])
def test_so_it_is_in_a_workbook(tmp_path, name):
    text, right = LAYOUTS[name]
    separator = next(each for each in "\t;," if each in text)
    workbook(tmp_path / "data.xlsx", data=list(csv.reader(io.StringIO(text), delimiter=separator)))
    assert (
        readings(
            tmp_path,
            files={"decimal": "," if "LabVIEW" in text or re.search(r";\d+,", text) else None},
        )
        == right
    )


def test_a_sheet_per_tag(tmp_path):
    def sheet(values):
        return [
            ["Time", "Value"],
            *([t.replace(tzinfo=None), v] for t, v in zip(TIMES, values, strict=True)),
        ]

    workbook(tmp_path / "a.xlsx", fridge=sheet(A), room=sheet(B), about=[["Key", "Is"], ["n", 2]])
    assert readings(tmp_path) == ROOMS


@pytest.mark.parametrize("device", ["T", ""])
def test_a_device_that_begins_far_down_the_file_is_kept_apart(tmp_path, device):
    lines = [f"{1774159200 + n},{device}{unit},{unit}.{n}" for unit in (1, 2) for n in range(3000)]
    found = readings(put(tmp_path, "\n".join(["time,Unit,a", *lines])), ReadLimits(block_cells=900))
    assert {tag: (len(own), min(own.values())) for tag, own in found.items()} == {
        f"{device}1.a": (3000, 1),
        f"{device}2.a": (3000, 2),
    }


def test_a_tag_that_is_listed_by_its_file_is_found_alone(tmp_path):
    put(tmp_path, {"fridge_2026-06.csv": "time,value\n" + rows("{t},{a}")})
    assert readings(tmp_path, tags=["fridge", "room"]) == {"fridge": at(A)}


ASKING = {
    "device or state": (
        "time,Laite,a\n" + rows("{t},T1,{a}\n{u},T2,{c}"),
        'files.device_column to "Laite"',
        {"files": {"device_column": "Laite"}},
        {"T1.a": at(A), "T2.a": at(C, SOON)},
    ),
    "state or device": (
        "time,Laite,a\n" + rows("{t},T1,{a}\n{u},T2,{c}"),
        'files.same_names to "join"',
        {"files": {"same_names": "join"}},
        {"a": at(A) | at(C, SOON)},
    ),
    "numbered in an unknown word": (
        "time,Laite,a\n" + rows("{t},1,{a}\n{t},2,{b}"),
        'files.device_column to "Laite"',
        {"files": {"device_column": "Laite"}},
        {"1.a": at(A), "2.a": at(B)},
    ),
    "numbered in an unknown word, and not in step": (
        "time,Laite,a\n" + rows("{t},17,{a}\n{u},4,{b}"),
        'files.device_column to "Laite"',
        {"files": {"device_column": "Laite"}},
        {"17.a": at(A), "4.a": at(B, SOON)},
    ),
    "loggers that are not in step": (
        {"T1.csv": "time,a\n" + rows("{t},{a}"), "T2.csv": "time,a\n" + rows("{u},{c}")},
        'files.same_names to .* "split"',
        {"files": {"same_names": "split"}},
        {"T1.a": at(A), "T2.a": at(C, SOON)},
    ),
    "a logger that was replaced": (
        {f"{n}.csv": f"Serial: {n}\ntime,a\n" + rows("{t},{a}", n, n + 6) for n in (0, 6)},
        'files.same_names to "join"',
        {"files": {"same_names": "join"}},
        {"a": at(A)},
    ),
    "an abbreviation of several zones": (
        "time,a\n" + rows("{t} IST,{a}", hours=5.5),
        "files.timezone .*Asia/Kolkata",
        {"files": {"timezone": "Asia/Kolkata"}},
        {"a": at(A)},
    ),
    "a zone as Windows names it": (
        "Time zone: (UTC+01:00) Amsterdam\ntime,a\n" + rows("{t},{a}", hours=2),
        "files.timezone",
        {"files": {"timezone": "Europe/Amsterdam"}},
        {"a": at(A)},
    ),
    "an unusual stamp with a zone": (
        "time,a\n" + rows("{t:%a %b %d %H:%M:%S} EDT 2026,{a}", hours=-4),
        "files.time_format",
        {"files": {"time_format": "%a %b %d %H:%M:%S %Z %Y"}},
        {"a": at(A)},
    ),
    "counted in no unit": (
        "Start: 2026-05-14 06:00\nElapsed,a\n" + rows("{s},{a}"),
        'files.time_format to "%s"',
        {"files": {"time_format": "%s"}},
        {"a": at(A)},
    ),
    "two dates and times": (
        "Day1,Clock1,Day2,Clock2,a\n" + rows("{u:%Y-%m-%d,%H:%M:%S},{t:%Y-%m-%d,%H:%M:%S},{a}"),
        'files.time_column .*"Day2"',
        {"files": {"time_column": "Day2"}},
        {"a": at(A)},
    ),
    "an offset in minutes": (
        "time,UTC offset,a\n" + rows("{t},120,{a}", hours=2),
        "files.timezone, and add the column to files.ignore_columns",
        {"files": {"timezone": "Europe/Berlin", "ignore_columns": "UTC offset"}},
        {"a": at(A)},
    ),
    "a word of quality": (
        "time,tag,value,status\n" + rows("{t},a,0,E", 0, 1) + rows("{t},a,{a},", 1),
        "states, give the word null",
        {"states": {"E": None}},
        {"a": at(A, start=1)},
    ),
    "codes of quality": (
        "time,a,Qualität\n" + rows("{t},0,0", 0, 1) + rows("{t},{a},192", 1),
        "files.quality .*opc-da",
        {"files": {"quality": "opc-da"}},
        {"a": at(A, start=1)},
    ),
    "units that change": (
        "time,a,b\n" + rows("{t},{a},950 W", 0, 1) + rows("{t},{a},{b} kW", 1),
        "files.ignore_columns",
        {"files": {"ignore_columns": "b"}},
        {"a": at(A)},
    ),
}


@pytest.mark.parametrize("name", ASKING)
def test_the_advice_in_an_error_leads_to_the_right_readings(tmp_path, name):
    files, advice, answer, right = ASKING[name]
    with pytest.raises(UserError, match=advice):
        readings(put(tmp_path, files))
    assert readings(tmp_path, **answer) == right


@pytest.mark.parametrize("block_cells", [12, 1000])
def test_rows_that_start_again_unexplained_are_refused(tmp_path, block_cells):
    put(tmp_path, "time,a\n" + rows("{t},{a}") + rows("{t},{b}"))
    with pytest.raises(UserError, match="start again"):
        readings(tmp_path, ReadLimits(block_cells), period="10m")


def test_a_first_row_with_a_spoilt_stamp_is_not_taken_for_units(tmp_path):
    put(tmp_path, "time,Flags,Status,Value\n?,,ok,1\n" + rows("{t},,ok,{a}"))
    with pytest.raises(UserError, match="line 2"):
        readings(tmp_path)


def test_seconds_with_no_start_ask_for_a_line_that_gives_it(tmp_path):
    text = "t/s,a\n" + rows("{s},{a}")
    with pytest.raises(UserError, match="add a first line") as error:
        readings(put(tmp_path, text))
    line = re.search('"(Start: .*)"', str(error.value))[1]
    assert readings(put(tmp_path, f"{line}\n{text}")) == {"a": at(A)}


def test_a_sensor_that_reads_whole_numbers_is_no_device(tmp_path):
    lines = [f"2026-05-14 06:0{n // 6},{n % 2},{n}" for n in range(36)]
    with pytest.raises(UserError, match="drop seconds"):
        readings(put(tmp_path, "\n".join(["time,Sensor,a", *lines])))


def test_states_can_name_a_mark_or_keep_one(tmp_path):
    put(tmp_path, "time,a\n" + rows("{t},9999", 0, 1) + rows("{t},-999", 1, 2) + rows("{t},{a}", 2))
    assert readings(tmp_path) == {"a": at([9999, *A[1:]], without=[1])}
    own = {"9999": None, "-999": -999}
    assert readings(tmp_path, states=own) == {"a": at([0, -999, *A[2:]], start=1)}


def test_a_stated_zone_outranks_the_plants(tmp_path):
    put(tmp_path, "Time GMT-06:00,a\n" + rows("{t},{a}", hours=-6))
    assert readings(tmp_path, files={"timezone": "America/Chicago"}) == {"a": at(A)}
    put(tmp_path, "time,a\n" + rows("{t} CST,{a}", hours=-6))
    assert readings(tmp_path, files={"timezone": "America/Chicago"}) == {"a": at(A)}
    with pytest.raises(UserError, match="several zones"):
        readings(tmp_path, files={"timezone": "Europe/Berlin"})
