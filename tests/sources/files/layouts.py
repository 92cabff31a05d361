"""Files in many layouts, each with the readings that it holds."""

from datetime import timedelta

from tests.sources.files.samples import (
    AB,
    EARLY,
    ROOMS,
    SOON,
    TWO,
    WIDE,
    A,
    B,
    C,
    N,
    at,
    commas,
    rows,
)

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
    "numbered channels in turn": (
        "time,Kanal,Messwert\n" + rows("{t},1,{a}\n{u},2,{c}"),
        {"1": at(A), "2": at(C, SOON)},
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
    "padded count of rows": (WIDE + "12 records,,\n", AB),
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
    "nothing but a mark": ("time,a,b\n" + rows("{t},{a},-9999"), {"a": at(A)}),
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
