"""One set of readings, written in many layouts. Each is read rightly, or asks and is answered."""

import csv
import io
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from ntlstream.errors import UserError
from ntlstream.sources.files.read import READ_LIMITS, ReadLimits, read_export, read_intervals
from ntlstream.times import DAY, HOUR, MILLISECOND, from_datetime
from tests.exports import settings, workbook, write

N = 12
TIMES = [datetime(2026, 5, 14, 6, tzinfo=UTC) + timedelta(minutes=10 * n) for n in range(N)]
A, B, C = (np.random.default_rng(m).normal(m, 1, N).round(2).tolist() for m in (10, 40, 11))
SOON = timedelta(seconds=7)


def rows(line, start=0, stop=N, hours=0):
    """`line` for each reading: {t} is its time, {u} is 7 s later, and {n} is its number."""
    fields = (
        {"t": Stamp(t := TIMES[n] + timedelta(hours=hours)), "u": Stamp(t + SOON), "n": n}
        | {"a": A[n], "b": B[n], "c": C[n], "s": 600 * n, "m": 10 * n, "e": int(t.timestamp())}
        | {"d": 46146 + (6 + n / 6) / 24, "next": Stamp(t + timedelta(minutes=10))}
        for n in range(start, stop)
    )
    return "".join(line.format(**each) + "\n" for each in fields)


class Stamp:
    def __init__(self, moment):
        self._moment = moment

    def __format__(self, spelling):
        return self._moment.strftime(spelling or "%Y-%m-%d %H:%M:%S")


def at(values, shift=timedelta(), start=0, stop=N, without=()):
    chosen = (n for n in range(start, stop) if n not in without)
    return {from_datetime(TIMES[n] + shift): values[n] for n in chosen}


def commas(text):
    return re.sub(r"(?<=[;\t])(-?\d+)\.(\d+)(?![.\d])", r"\1,\2", text)


def readings(folder, limits=READ_LIMITS, **changes):
    export = read_export([folder], settings(**changes), exploring=True, limits=limits)
    found = export.recording
    return {
        tag: {int(t): float(v) for t, v in zip(found.time, own, strict=True) if np.isfinite(v)}
        for tag, own in zip(found.tags, found.values.T, strict=True)
    }


def put(folder, files):
    for name, text in ({"data.csv": files} if isinstance(files, str) else files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder, text, name)
    return folder


AB = {"a": at(A), "b": at(B)}
TWO = {"T1.a": at(A), "T2.a": at(B)}
ROOMS = {"fridge": at(A), "room": at(B)}
WIDE = "time,a,b\n" + rows("{t},{a},{b}")
EARLY = timedelta(days=-10)

LAYOUTS = {
    # Devices and tags in a column
    "device after the time": ("time,Turbine,a\n" + rows("{t},T1,{a}\n{t},T2,{b}"), TWO),
    "device in an unknown word": (
        commas("Aika;Laite;a\n" + rows("{t};T1;{a}") + rows("{t};T2;{b}")),
        TWO,
    ),
    "devices that never share a stamp": (
        "time,Laite,a\n" + rows("{t},T1,{a}\n{u},T2,{b}"),
        {"T1.a": at(A), "T2.a": at(B, SOON)},
    ),
    "like devices that never share a stamp": (
        "time,SOURCE_KEY,a\n" + rows("{t},T1,{a}") + rows("{u},T2,{c}"),
        {"T1.a": at(A), "T2.a": at(C, SOON)},
    ),
    "numbered devices": (
        "time,machineID,a\n" + rows("{t},1,{a}") + rows("{t},2,{b}"),
        {"1.a": at(A), "2.a": at(B)},
    ),
    "a device with few rows": (
        "time,Laite,a\n" + rows("{t},T1,{a}") + rows("{t},T2,{b}", 0, 2),
        {"T1.a": at(A), "T2.a": at(B, stop=2)},
    ),
    "site and device": (
        "time,site,pump,a\n" + rows("{t},N,p1,{a}\n{t},N,p2,{b}\n{t},S,p1,{c}"),
        {"N.p1.a": at(A), "N.p2.a": at(B), "S.p1.a": at(C)},
    ),
    "device and tag": (
        "time,device,tag,value\n" + rows("{t},T1,a,{a}\n{t},T2,a,{b}"),
        TWO,
    ),
    "tag and unit": (
        "time,sensor,value,unit\n" + rows("{t},s1,{a},°C\n{t},s1,{b},%"),
        {"s1.°C": at(A), "s1.%": at(B)},
    ),
    "german long": (
        commas("Zeitstempel;Messstelle;Messwert;Einheit\n" + rows("{t};a;{a};m\n{u};b;{b};bar")),
        {"a": at(A), "b": at(B, SOON)},
    ),
    "french long": ("Valeur;Repère;Horodatage\n" + rows("{a};a;{t}\n{b};b;{t}"), AB),
    "long with a row id": (
        "id,time,kks,value\n" + rows("{n},{t},a,{a}") + rows("{n}0,{t},b,{b}", 2),
        {"a": at(A), "b": at(B, start=2)},
    ),
    "long, one tag after the other": (
        "time,streamId,value\n" + rows("{t},a,{a}", 0, 6) + rows("{t},b,{b}", 6),
        {"a": at(A, stop=6), "b": at(B, start=6)},
    ),
    "entities": (
        "entity_id,state,last_changed\n"
        + rows("a,{a},{t}")
        + rows("b,{b},{u}")
        + rows("c,heat,{t}"),
        {"a": at(A), "b": at(B, SOON)},
    ),
    "legend": (
        "Nr;Name\n7;a\n9;b\n\nZeit;Kanal Nr;Wert\n" + rows("{t};7;{a}\n{t};9;{b}"),
        AB,
    ),
    "milliseconds apart": (
        "Date,Time,Millitm,a\n" + rows("{t:%m/%d/%Y,%H:%M:%S},250,{a}"),
        {"a": at(A, timedelta(milliseconds=250))},
    ),
    "a mode is no device": (
        "time,Betrieb,a,b\n" + rows("{t},Hand,{a},{b}", 0, 5) + rows("{t},Auto,{a},{b}", 5),
        AB,
    ),
    "codes and directions are no devices": (
        "time,Error code,Wind,a\n"
        + "".join(
            rows(f"{{t}},{n % 3 // 2},{'NSENNSEESNSE'[n]},{{a}}", n, n + 1) for n in range(N)
        ),
        {"Error code": at([0, 0, 1] * 4), "a": at(A)},
    ),
    "events that restate a row": (
        "time,Art,a,b\n" + rows("{t},Log,{a},{b}") + rows("{t},Event,{a},{b}", 3, 5),
        AB,
    ),
    "a place is no zone": (
        "WEST WORKS, TIME SERIES\ntime,Area,a,b\n" + rows("{t},WEST,{a},{b}"),
        AB,
    ),
    "a rare flag is no tag": (
        "time,Trend Flags,Value\n" + rows("{t},start,{a}", 0, 1) + rows("{t},log,{a}", 1),
        {"Value": at(A)},
    ),
    "one device keeps its names": ("time,device,a,b\n" + rows("{t},T1,{a},{b}"), AB),
    "a row id is no tag": ("id,time,value\n" + rows("{n},{t},{a}"), {"value": at(A)}),
    # One name in several tables
    "file per tag": (
        {
            "fridge.csv": "time,value\n" + rows("{t},{a}"),
            "room.csv": "time,value\n" + rows("{t},{b}"),
        },
        ROOMS,
    ),
    "file per tag and month": (
        {
            f"{name}_2026-0{month}.csv": "Zeit;Wert\n" + rows(line, *span)
            for name, line in (("fridge", "{t};{a}"), ("room", "{t};{b}"))
            for month, span in ((4, (0, 6)), (5, (6, N)))
        },
        ROOMS,
    ),
    "folder per tag": (
        {
            f"{name}/{part}.csv": "time,value\n" + rows(line, *span)
            for name, line in (("fridge", "{t},{a}"), ("room", "{t},{b}"))
            for part, span in (("x", (0, 6)), ("y", (6, N)))
        },
        ROOMS,
    ),
    "like loggers that are not in step": (
        {
            "fridge.csv": "time,value\n" + rows("{t},{a}"),
            "room.csv": "time,value\n" + rows("{u},{c}"),
        },
        {"fridge": at(A), "room": at(C, SOON)},
    ),
    "file per device": (
        {"T1.csv": "time,a\n" + rows("{t},{a}"), "T2.csv": "time,a\n" + rows("{t},{b}")},
        TWO,
    ),
    "long file per site": (
        {
            f"T{n}.csv": "time,tag,value\n" + rows(f"{{t}},a,{{{v}}}")
            for n, v in ((1, "a"), (2, "b"))
        },
        TWO,
    ),
    "loggers one after the other": (
        {
            "1.csv": "Logger: fridge\ntime,value\n" + rows("{t},{a}", 0, 6),
            "2.csv": "Logger: room\ntime,value\n" + rows("{t},{b}", 6),
        },
        {"fridge": at(A, stop=6), "room": at(B, start=6)},
    ),
    "months of one tag": (
        {
            "jan.csv": "time,value\n" + rows("{t},{a}", 0, 8),
            "feb.csv": "time,value\n" + rows("{t},{a}", 5),
        },
        {"value": at(A)},
    ),
    "table per tag": (
        "Sensor: fridge\ntime,value\n"
        + rows("{t},{a}")
        + "\nSensor: room\ntime,value\n"
        + rows("{t},{b}"),
        ROOMS,
    ),
    "caption per tag": (
        "time,value\nSensor: fridge\n" + rows("{t},{a}") + "Sensor: room\n" + rows("{t},{b}"),
        ROOMS,
    ),
    "plain title per tag": (
        "fridge\ntime,value\n" + rows("{t},{a}") + "room\ntime,value\n" + rows("{t},{b}"),
        ROOMS,
    ),
    "tables joined end to end": (
        "time,a\n" + rows("{t},{a}") + "time,a\n" + rows("{u},{b}"),
        {"data.line1.a": at(A), "data.line14.a": at(B, SOON)},
    ),
    # Tables and headers
    "a header on each page": (
        "".join("time,a,b\n,m,m\n" + rows("{t},{a},{b}", n, n + 3) for n in range(0, N, 3)),
        AB,
    ),
    "second table in another order": (
        "time,a,b\n" + rows("{t},{a},{b}", 0, 6) + "time,b,a\n" + rows("{t},{b},{a}", 6),
        AB,
    ),
    "second table of other tags": (
        "Zeitpunkt;a\n;m\n"
        + rows("{t};{a}")
        + "\nTeil 2\nSerie;4711\nZeitpunkt;b\n;bar\n"
        + rows("{t};{b}"),
        AB,
    ),
    "longer second table": (
        "time,a\n" + rows("{t},{a}", 0, 2) + "\ntime,a,b\n" + rows("{t},{a},{b}", 2),
        {"a": at(A), "b": at(B, start=2)},
    ),
    "second table with its time last": (
        "time,a\n" + rows("{t},{a}") + "\nb,time\n" + rows("{b},{t}"),
        AB,
    ),
    "summary below": (WIDE + "\nChannel,Min,Max\na,1,2\nb,3,4\n", AB),
    "table with no time below": (WIDE + "\nPoint,Raw,Scaled\n1,2,3\n2,3,4\n", AB),
    "summary above": ("Channel,Max,At\na,3,2026-05-14 07:00\nb,4,2026-05-14 07:00\n\n" + WIDE, AB),
    "totals": (WIDE + "Minimum,1,2\nAverage,3,4\n", AB),
    "count of rows": (WIDE + "12 rows exported\nExported,2026-06-01 09:00\n", AB),
    "remark among rows": (
        "time,a,b\n" + rows("{t},{a},{b}", 0, 6) + "*** power cut ***\n" + rows("{t},{a},{b}", 6),
        AB,
    ),
    "names over units": (",a,b\nTime,m3/h,°C\n" + rows("{t},{a},{b}"), AB),
    "units under an unknown time": ("Aika,a,b\nvvvv,[m],[m]\n" + rows("{t},{a},{b}"), AB),
    "devices over names over units": (
        ";T1;T2\n;a;a\ndd.MM.yyyy HH:mm;kW;kW\n" + rows("{t:%d.%m.%Y %H:%M};{a};{b}"),
        TWO,
    ),
    "serial numbers among the names": (
        ";SN 1;SN 1;SN 2;SN 2\n;Mk4;Mk4;Mk4;Mk4\n;1;1;2;2\n;a;b;a;b\n;Sum;Now;Sum;Now\n"
        "dd.MM.yyyy HH:mm;kWh;kW;kWh;kW\n" + rows("{t:%d.%m.%Y %H:%M};{a};{c};{b};{c}"),
        {"SN 1.a": at(A), "SN 1.b": at(C), "SN 2.a": at(B), "SN 2.b": at(C)},
    ),
    "merged cells above": (
        ",T1,,T2,\ntime,a,b,a,b\n" + rows("{t},{a},{c},{b},{c}"),
        TWO | {"T1.b": at(C), "T2.b": at(C)},
    ),
    "merged names over value and quality": (
        "time,a,,b,\n,Value,Quality,Value,Quality\n"
        + rows("{t},{a},Good,{b},Bad", 0, 1)
        + rows("{t},{a},Good,{b},Good", 1),
        {"a.Value": at(A), "b.Value": at(B, start=1)},
    ),
    "events that rows leave off": (
        "time,a,b,Stopped\n" + rows("{t},{a},{b}", 0, N - 1) + rows("{t},{a},{b},Logged", N - 1),
        AB,
    ),
    # Time
    "seconds from a start": (
        "Start time: 14.05.2026 06:00:00\nZeit [s];a;b\n" + rows("{s};{a};{b}"),
        AB,
    ),
    "minutes from a start": (
        "Created,2026-06-01 09:00\nStart Date,2026-05-14\nStart Time,08:00:00\nTime zone,UTC+2\n"
        "Elapsed (min),a,b\n" + rows("{m},{a},{b}"),
        AB,
    ),
    "labview": (
        "LabVIEW Measurement\t\nTime_Pref\tRelative\nDate\t2026/05/13\nTime\t05:00:00,5\n\n"
        + "".join(
            f"Channels\t2\t\nDate\t2026/05/14\t2026/05/14\n"
            f"Time\t{h}:00:00,00000000000\t{h}:00:00,00000000000\n"
            "Y_Unit_Label\tVolts\tVolts\nX_Dimension\tTime\tTime\nX0\t0,0E+0\t0,0E+0\n"
            "***End_of_Header***\t\t\nX_Value\ta\tb\tComment\n"
            + "".join(f"{600 * n},000000\t{A[k + n]}\t{B[k + n]}\n" for n in range(6)).replace(
                ".", ","
            )
            for h, k in (("06", 0), ("07", 6))
        ),
        AB,
    ),
    "times of day under a date": ("Date: 2026-05-14\nTime,a,b\n" + rows("{t:%H:%M},{a},{b}"), AB),
    "offset in brackets": ("Time (UTC+05:30),a,b\n" + rows("{t},{a},{b}", hours=5.5), AB),
    "offset in the units": ("Time,a,b\nGMT+1,m,m\n" + rows("{t},{a},{b}", hours=1), AB),
    "offset over the time of day": (
        "Date,Time (GMT-5),a,b\n" + rows("{t:%Y-%m-%d,%H:%M},{a},{b}", hours=-5),
        AB,
    ),
    "zone in the header": ("Timestamp [Europe/Berlin],a,b\n" + rows("{t},{a},{b}", hours=2), AB),
    "abbreviation in the header": ("Zeit (MESZ);a;b\n" + rows("{t};{a};{b}", hours=2), AB),
    "zone in the title": (
        "# Time zone: America/Denver\ntime,a,b\n" + rows("{t},{a},{b}", hours=-6),
        AB,
    ),
    "zone in a sentence": ("All times are in PDT\ntime,a,b\n" + rows("{t},{a},{b}", hours=-7), AB),
    "zone in a column": ("datetime\ttz_cd\ta\tb\n" + rows("{t}\tEDT\t{a}\t{b}", hours=-4), AB),
    "named zone in a column": (
        "time,a,b,timezone\n" + rows("{t},{a},{b},Asia/Tokyo", hours=9),
        AB,
    ),
    "hours in a column": ("time,UTC offset,a,b\n" + rows("{t},2,{a},{b}", hours=2), AB),
    "zone in the cells": ("time,a,b\n" + rows("{t:%d.%m.%Y %H:%M} CEST,{a},{b}", hours=2), AB),
    "offset and zone in the cells": ("time,a,b\n" + rows("{t} +0200 CEST,{a},{b}", hours=2), AB),
    "local and UTC": ("Local time,UTC time,a,b\n" + rows("{u},{t},{a},{b}"), AB),
    "from and to": ("To,From,a,b\n" + rows("{next},{t},{a},{b}"), AB),
    "one date, from and to": (
        "Datum;von;bis;a;b\n" + rows("{t:%d.%m.%Y;%H:%M};{next:%H:%M};{a};{b}"),
        AB,
    ),
    "start and end, dates first": (
        "Start Date,End Date,Start Time,End Time,a,b\n"
        + rows("{t:%Y-%m-%d},{t:%Y-%m-%d},{t:%H:%M},{next:%H:%M},{a},{b}"),
        AB,
    ),
    "span in a cell": ("Date,Period,a,b\n" + rows("{t:%Y-%m-%d,%H:%M}-{next:%H:%M},{a},{b}"), AB),
    "calendar": ("Year,Month,Day,Hour,Minute,a,b\n" + rows("{t:%Y,%m,%d,%H,%M},{a},{b}"), AB),
    "own stamps of one name": (
        "Time,a,Time,b\n" + rows("{t},{a},{u},{b}", 0, 5) + rows("{t},{a},,", 5),
        {"a": at(A), "b": at(B, SOON, stop=5)},
    ),
    "own stamps, the first ending": (
        "a Zeit;a;;b Zeit;b\n" + rows("{t};{a};;{u};{b}", 0, 5) + rows(";;;{u};{b}", 5),
        {"a": at(A, stop=5), "b": at(B, SOON)},
    ),
    "own stamps under tags": (
        "a,,b,\nTime,Value,Time,Value\n" + rows("{t},{a},{u},{b}", 0, 5) + rows("{t},{a}", 5),
        {"a.Value": at(A), "b.Value": at(B, SOON, stop=5)},
    ),
    "own dates and times": (
        "Date,Time,a,Date,Time,b\n" + rows("{t:%Y-%m-%d,%H:%M:%S},{a},{u:%Y-%m-%d,%H:%M:%S},{b}"),
        {"a": at(A), "b": at(B, SOON)},
    ),
    "own stamps after the values": (
        "a,a_time,b,b_time\n" + rows("{a},{t},{b},{u}"),
        {"a": at(A), "b": at(B, SOON)},
    ),
    "a second stamp that is no tag's": ("time,a,received,b\n" + rows("{t},{a},{u},{b}"), AB),
    "order of the date in the header": (
        "Date (MM/DD/YYYY),a\n" + rows("{t:%m/%d/%Y %H:%M},{a}", hours=-240),
        {"a": at(A, EARLY)},
    ),
    "order of the date from days": (
        "VarName,TimeString,VarValue,Serial\n" + rows("a,{t:%m/%d/%Y %H:%M},{a},{d}", hours=-240),
        {"a": at(A, EARLY)},
    ),
    # Marks, quality and units
    "the usual mark": (
        "time,a,b\n" + rows("{t},-9999,{b}", 0, 2) + rows("{t},{a},{b}", 2),
        {"a": at(A, start=2), "b": at(B)},
    ),
    "a declared mark": (
        "Missing value: 999.9\ntime,a\n" + rows("{t},999.9", 0, 2) + rows("{t},{a}", 2),
        {"a": at(A, start=2)},
    ),
    "a reading like a mark": (
        "time,a,b\n" + rows("{t},7999,-999", 0, 1) + rows("{t},{a},-9{n:02}", 1),
        {"a": at([7999, *A[1:]]), "b": at([-999, *range(-901, -900 - N, -1)])},
    ),
    "flags in braces": (
        "time,Status,a\n"
        + rows('{t},"{{alarm,unackedAlarm}}",{a}', 0, 2)
        + rows('{t},"{{fault,stale}}",0', 2, 3)
        + rows("{t},{{ok}},{a}", 3),
        {"a": at(A, without=[2])},
    ),
    "status of each tag": (
        "time,a,a Status,b,b Status\n"
        + rows("{t},0,Error,{b},OK", 0, 1)
        + rows("{t},{a},OK,{b},OK", 1),
        {"a": at(A, start=1), "b": at(B)},
    ),
    "status of a machine": (
        "time,a,b,Status\n" + rows("{t},{a},{b},Fault", 0, 3) + rows("{t},{a},{b},OK", 3),
        AB,
    ),
    "units with decimal commas": (commas("time;a;b\n" + rows("{t};{a} m³/h;{b}\u00a0kW")), AB),
    "units in a long table": ("time,tag,value\n" + rows("{t},a,{a}°F\n{t},b,{b} %RH"), AB),
}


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


SIX = from_datetime(TIMES[0])
LOGS = [
    '\ufeffNr;FROM;To;What\n1;14.05.2026 06:00;14.05.2026 07:00;"Pump; tripped\nagain"\n',
    "Incidents 2026\n\nIncident,Start time,End time,Assigned to\n"
    "Leak,2026-05-14 06:00,2026-05-14 07:00,Jo\n",
    "Reported,Started at (UTC+2),Ended at (UTC+2)\n"
    "2026-06-01 10:00,2026-05-14 08:00,2026-05-14 09:00\n",
    "Start Date,Start Time,End Date,End Time,Notes\n05/14/2026,6:00 AM,05/14/2026,7:00 AM\n",
    "Datum;Beginn;Ende;Ursache\n14.05.2026;06:00;07:00;Leck\n",
    "fault_start,fault_end\n1778738400,1778742000\n",
    "tag\tvon\tbis\nP101\t14.05.2026 06:00\t14.05.2026 07:00\nGesamt: 1\n",
]


@pytest.mark.parametrize("log", LOGS, ids=range(len(LOGS)))
def test_a_log_of_incidents(tmp_path, log):
    assert read_intervals(write(tmp_path, log), settings()).tolist() == [[SIX, SIX + HOUR]]


def test_incidents_over_midnight_of_whole_days_and_in_a_workbook(tmp_path):
    night = write(tmp_path, "Date,From,To\n2026-05-14,06:00,05:00\n")
    assert read_intervals(night, settings()).tolist() == [[SIX, SIX + 23 * HOUR]]
    log = [["From", "To"], ["2026-05-14", "2026-05-14"]]
    days = workbook(tmp_path / "a.xlsx", people=[["Name", "Shift"], ["Jo", 1]], log=log)
    midnight = SIX - 6 * HOUR
    assert read_intervals(days, settings()).tolist() == [[midnight, midnight + DAY - MILLISECOND]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2026-05-14 06:00,,Leak", "line 3.*Give the incident an end"),
        ("unknown,2026-05-14 06:00,Leak", "line 3.*is not a time"),
        ("tbd,tbd,Leak", "line 3"),
        ("2026-05-14 06:00,2026-05-14 05:00,Leak", "line 3.*before the start"),
    ],
)
def test_an_incident_is_never_dropped(tmp_path, line, message):
    path = write(tmp_path, f"From,To,What\n2026-05-13 06:00,2026-05-13 07:00,Trip\n{line}\n")
    with pytest.raises(UserError, match=message):
        read_intervals(path, settings())
