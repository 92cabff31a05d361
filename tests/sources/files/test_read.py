"""Files as historians, loggers and spreadsheets write them, each against its clean twin."""

import gzip
from datetime import datetime, time

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from structlog.testing import capture_logs

from ntlstream.errors import UserError
from ntlstream.sources import recording
from ntlstream.sources.files.read import ReadLimits, read_intervals, read_recording
from ntlstream.times import SECOND
from tests.exports import assert_same, rows_of, settings, workbook, write

CLEAN = """\
time,LT101,P101
2026-03-22T06:00:00Z,3.42,1
2026-03-22T06:00:01Z,,0
2026-03-22T06:00:02Z,-1234.5,1
"""
START = 1_774_159_200 * SECOND
TWINS = {
    "swat": """\
,P1,,
 Timestamp, LT101,P101,Normal/Attack
 22/03/2026 6:00:00 AM,3.42,1,Normal
 22/03/2026 6:00:01 AM,,0,A ttack
 22/03/2026 6:00:02 AM,-1234.5,1,Attack
""",
    "swat with decimal commas": """\
 Timestamp;LT101;P101;Normal/Attack
22/3/2026 6:00:00 AM;3,42;1;Normal
22/3/2026 6:00:01 AM;;0;Normal
22/3/2026 6:00:02 AM;-1.234,5;1;Normal
""",
    "skab": "datetime;LT101;P101;anomaly;changepoint\r\n2026-03-22 06:00:00;3.42;1.0;0.0;0.0\n"
    "2026-03-22 06:00:01;;0.0;1.0;1.0\r\n2026-03-22 06:00:02;-1234.5;1.0;1.0;0.0",
    "pi": """\
Timestamp,LT101,P101,Spare
22-Mar-26 06:00:00,3.42,Running,Bad Input
22-Mar-26 06:00:01,I/O Timeout,Stopped,Shutdown
22-Mar-26 06:00:02,-1234.5,Running,No Data
""",
    "aveva": """\
DateTime,TagName,Value,vValue,Quality
2026-03-22 06:00:00.0000000,LT101,3.42,3.42,0
2026-03-22 06:00:01.0000000,LT101,NULL,NULL,1
2026-03-22 06:00:01.5000000,LT101,99,99,16
2026-03-22 06:00:02.0000000,LT101,-1234.5,-1234.5,0
2026-03-22 06:00:00.0000000,P101,1,1,0
2026-03-22 06:00:01.0000000,P101,NULL,Stopped,0
2026-03-22 06:00:02.0000000,P101,1,1,0
""",
    "wincc": """\
"VarName";"TimeString";"VarValue";"Validity";"Time_ms"
"LT101";"22.03.2026 06:00:00";3,42;1;46103250000,0
"P101";"22.03.2026 06:00:00";1;1;46103250000,0
"LT101";"22.03.2026 06:00:01";0;0;46103250011,6
"P101";"22.03.2026 06:00:01";0;1;46103250011,6
"$RT_OFF$";"22.03.2026 06:00:01";0;2;46103250011,6
"LT101";"22.03.2026 06:00:02";-1234,5;1;46103250023,1
"P101";"22.03.2026 06:00:02";1;1;46103250023,1
"$RT_COUNT$";8;;;;
""",
    "logger": "Date\tTime\tP101\tEmpty\tLT101\t\n22 Mar 2026\t06:00:02\ttrue\t\t\u22121 234.5\t\n"
    "22 Mar 2026\t06:00:01\tFalse\t\t#N/A\t\n22 Mar 2026\t06:00\tTRUE\t\t3.42\t\n"
    "\t\t\t\t\t\n\t\t\n",
    "report": """\
sep=,
Intake works
Exported,2026-04-01 09:00

,time,LT101,P101,Comment
,,m,on/off,
0,2026-03-22 07:00:00+01:00,3.42,On,"first, of three"

1,2026-03-22 07:00:01+01:00,NaN,Off,
2,2026-03-22 06:00:02 UTC,"-1,234.5",On,last
""",
    "epoch": "ts|LT101|P101\n1774159200000|3.42|1\n1774159201000|inf|0\n1774159202000|-1.2345e3|1",
    "quality of a row": """\
Timestamp,LT101,P101,Quality
2026-03-22 06:00:00,3.42,1,Good
2026-03-22 06:00:01,,0,Good
2026-03-22 06:00:01.5,99,0,Uncertain
2026-03-22 06:00:02,-1234.5,1,Good
""",
    "quality of each tag": """\
Timestamp,LT101,LT101 Quality,P101,P101.quality
2026-03-22 06:00:00,3.42,Good,1,Good
2026-03-22 06:00:01,99,Bad,0,Good
2026-03-22 06:00:02,-1234.5,Good,1,Good
""",
    "joined": CLEAN + CLEAN,
}


@pytest.fixture
def clean(tmp_path):
    return rows_of(write(tmp_path, CLEAN, "clean.csv"))


IN_PIECES = ReadLimits(block_cells=17, chunk_cells=5, memory_cells=0)


def test_a_clean_file(clean):
    assert clean.tags == ("LT101", "P101")
    assert clean.time.tolist() == [START, START + SECOND, START + 2 * SECOND]
    assert clean.values.tolist() == [[3.42, 1], [3.42, 0], [-1234.5, 1]]


@pytest.mark.parametrize("limits", [ReadLimits(), IN_PIECES], ids=["whole", "in pieces"])
@pytest.mark.parametrize("name", TWINS)
def test_an_export_gives_the_rows_of_its_clean_twin(tmp_path, clean, name, limits):
    files = {"quality": name} if name in ("aveva", "wincc") else {}
    assert_same(rows_of(write(tmp_path, TWINS[name]), limits=limits, files=files), clean)


def test_batadals_spelling_spaces_and_unknown_labels(tmp_path):
    lines = [f"{day}/01/14 {hour:02d}, {hour}.50, -999" for day in (12, 13) for hour in range(24)]
    path = write(tmp_path, "\n".join(["DATETIME, L_T1, ATT_FLAG", *lines, "14/01/14 00, 0.5, 1"]))
    twin = [f"2014-01-{12 + n // 24}T{n % 24:02d}:00Z,{n % 24}.500000000" for n in range(49)]
    clean = write(tmp_path, "\n".join(["time,L_T1", *twin]), "clean.csv")
    assert_same(rows_of(path, period="1h"), rows_of(clean, period="1h"))
    labels = read_recording(
        [path], settings(period="1h", files={"label_column": "att_flag"})
    ).labels
    assert labels.tolist() == [-1] * 48 + [1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["T °C", "Füllstand m³", "µS", "a\u2013b \u00d7 \u20ac"])
def test_usual_encodings(tmp_path, encoding, name):
    path = write(tmp_path, CLEAN.replace("LT101", name), encoding=encoding)
    assert rows_of(path).tags == (name, "P101")


def test_another_encoding_is_a_setting(tmp_path):
    path = write(tmp_path, CLEAN.replace("LT101", "Давление"), encoding="cp1251")
    assert rows_of(path, files={"encoding": "cp1251"}).tags[0] == "Давление"


def test_gzip_and_parquet_go_by_content(tmp_path, clean):
    assert_same(rows_of(write(tmp_path, gzip.compress(CLEAN.encode()))), clean)
    pq.write_table(pyarrow.csv.read_csv(tmp_path / "clean.csv"), tmp_path / "data.bin")
    assert_same(rows_of(tmp_path / "data.bin"), clean)
    long = {
        "t_stamp": pa.array(START + SECOND * np.array([0, 2, 0, 1, 2]), pa.timestamp("us")),
        "tag": pa.array(["LT101"] * 2 + ["P101"] * 3).dictionary_encode(),
        "value": [3.42, -1234.5, 1, 0, 1],
    }
    pq.write_table(pa.table(long), tmp_path / "long.parquet")
    assert_same(rows_of(tmp_path / "long.parquet"), clean)


def test_workbooks(tmp_path, clean):
    cells = [[3.42, True], [None, False], ["-1234.5", "Running"]]
    body = [[datetime(2026, 3, 22, 6, 0, n), *row] for n, row in enumerate(cells)]  # noqa: DTZ001
    header = [" Timestamp", "LT101", "P101"]
    path = workbook(
        tmp_path / "a.xlsx", notes=[["By Jo"]], data=[[None, "P1"], header, *body], blank=[]
    )
    assert_same(rows_of(path), clean)
    assert_same(rows_of(path, files={"decimal": "."}), clean)
    assert_same(rows_of(workbook(path, one=[header, *body[:2]], two=[header, body[2]])), clean)
    split = [["22.03.2026", str(time(6, 0, n)), *row] for n, row in enumerate(cells)]
    workbook(path, data=[[], [], [None, "Date", "Time", *header[1:]], *([None, *r] for r in split)])
    assert_same(rows_of(path), clean)
    workbook(path, data=[header, *body], other=[["time", "x"], body[0][:2]])
    with pytest.raises(UserError, match=r'Set files.sheets to one or more of "data", "other"'):
        rows_of(path)
    assert_same(rows_of(path, files={"sheets": "data"}), clean)
    with pytest.raises(UserError, match='sheet "data", row 4, column "LT101": "x" is not a number'):
        rows_of(workbook(path, data=[[], header, body[0], [body[1][0], "x", 1]]))


def test_a_workbook_with_a_stray_far_cell_is_refused_unread(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["time"], *[[]] * 10_000, [None] * 16_000 + [1]])
    with pytest.raises(UserError, match="stray cells"):
        rows_of(path)


@pytest.mark.parametrize("seed", range(5))
def test_a_folder_of_overlapping_shuffled_files_is_one_recording(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((60, 3)) < 0.2, np.nan, rng.integers(0, 99, (60, 3)))
    values[[0, -1]] = 1
    (tmp_path / "deeper").mkdir()
    for name, rows in {"z.csv": range(30), "deeper/b.CSV": range(20, 50)}.items():
        order = rng.permutation(3)
        lines = [
            ",".join(map(str, [START + row * SECOND, *values[row, order]]))
            for row in rng.permutation(rows)
        ]
        write(tmp_path, "\n".join(["time," + ",".join("abc"[n] for n in order), *lines]), name)
    long = [
        f"{START + row * SECOND},{tag},{values[row, n]}"
        for n, tag in enumerate("abc")
        for row in range(45, 60)
    ]
    write(tmp_path, "\n".join(["time,tag,value", *long]), "long.tsv")
    write(tmp_path, "not a table", "~$z.xlsx")
    whole = read_recording([tmp_path], settings(), IN_PIECES)
    np.testing.assert_array_equal(whole.values[:, np.argsort(whole.tags)], values)
    assert_same(
        rows_of(tmp_path, limits=IN_PIECES),
        recording.Recording(whole.time, tuple("abc"), values).rows(settings()),
    )


def test_files_that_disagree_say_so_whatever_their_order(tmp_path):
    paths = write(tmp_path, CLEAN), write(tmp_path, CLEAN.replace("3.42", "4"), "b.csv")
    with capture_logs() as logs:
        assert_same(rows_of(*paths), rows_of(*paths[::-1]))
    assert [entry["stamps"] for entry in logs] == [1, 1]


def test_names_are_mapped_and_the_rest_are_reported(tmp_path, clean):
    text = CLEAN.replace("LT101,P101", "Old level,p101 ").replace("\n", ",7\n")
    with capture_logs() as logs:
        rows = rows_of(
            write(tmp_path, text), tags=["LT101", "P101", "gone"], rename={"Old level": "LT101"}
        )
    assert_same(rows.with_tags(clean.tags), clean)
    assert [entry["names"] for entry in logs] == [["gone"], ["7"]]


def test_a_plants_own_state_words(tmp_path):
    path = write(tmp_path, f"time,a,mode\n{START},1,Auto\n{START + SECOND},2,MANUAL\n")
    with capture_logs() as logs:
        assert rows_of(path).tags == ("a",)
    assert logs[0]["names"] == ["mode"]
    with pytest.raises(UserError, match=r'"Auto" is not a number.*under states'):
        rows_of(path, tags=["a", "mode"])
    assert rows_of(path, states={"auto": 2, "Manual": 0}).values[:, 1].tolist() == [2, 0]


def test_by_exception_a_blank_is_unchanged_and_an_error_word_is_not(tmp_path):
    cells = [5] + [""] * 20 + ["I/O Timeout", "", 6]
    lines = [f"{START + n * SECOND},{n},{cell}" for n, cell in enumerate(cells)]
    rows = rows_of(write(tmp_path, "\n".join(["time,a,b", *lines])), report_by_exception=True)
    np.testing.assert_array_equal(rows.values[:, 1], [5] * 21 + [np.nan, np.nan, 6])


def test_a_comma_that_could_be_either_needs_its_setting(tmp_path):
    path = write(tmp_path, f"time;a\n{START};1,234\n")
    with pytest.raises(UserError, match=r'line 2, column "a": "1,234".*files.decimal'):
        rows_of(path)
    assert [rows_of(path, files={"decimal": m}).values.item() for m in ",."] == [1.234, 1234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("some words", "holds no table"),
        (CLEAN.split("\n", 1)[1], "header line"),
        ("time,a\n", "no rows under the header"),
        (CLEAN + "2026-03-22T06:00:03Z,1", "line 5: has 2 fields"),
        (CLEAN + "noon,1,2", 'line 5, column "time": "noon" is not a time'),
        (CLEAN + ",1,2", "line 5.*has no time"),
        (CLEAN + "9999-12-31T00:00:00Z,1,2", "line 5.*between 1970 and 2200"),
        (CLEAN.replace("3.42", "ca 3"), 'line 2, column "LT101": "ca 3" is not a number'),
        (CLEAN.replace(",0\n", ',"0\n'), "line 3: a quote"),
        (f"time,a,b\n{START},(1.5),1", "is not a plain number"),
        (f"time,a,b\n{START},1.2 K,1", "is not a plain number"),
        (CLEAN.replace("P101", "LT101"), '2 columns are named "LT101"'),
        (CLEAN.replace("LT101", ""), "has no name"),
        (TWINS["aveva"], "Set files.quality"),
        ("a,b\n1,2\n", "files.time_column"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        ("time,a\n" + "".join(f"2026-03-22 06:0{n // 9},{n}\n" for n in range(45)), "drop seconds"),
        ("time,a\n" + "".join(f"2026-03-22 06:0{n // 2},{n}\n" for n in range(18)), "drop seconds"),
        (
            "time,tag,value\n" + "".join(f"2026-03-22 06:00,a,{n}\n" for n in range(9)),
            "drop seconds",
        ),
        ("time,a\n" + "".join(f"1.77417E+12,{n}\n" for n in range(9)), "share each stamp"),
        (f"time,a,a_quality\n{START},1,0", "Set files.quality"),
    ],
    ids=lambda value: value[-12:] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=f"data.csv.*{message}"):
        rows_of(write(tmp_path, content))


def test_a_missing_file_and_an_empty_folder(tmp_path):
    with pytest.raises(UserError, match=r"gone.csv: No such file or directory. Name a recording"):
        rows_of(tmp_path / "gone.csv")
    with pytest.raises(UserError, match="holds no recording"):
        rows_of(tmp_path)


def test_too_many_tags(tmp_path):
    names = ",".join(f"t{number}" for number in range(5001))
    with pytest.raises(UserError, match="over 5,000"):
        rows_of(write(tmp_path, f"time,{names}\n{START}{',1' * 5001}\n"))


def test_intervals_settle_their_dates_together(tmp_path):
    path = write(tmp_path, "id,Start,End\n1,02/03/2026 07:00,22/03/2026 07:00\n")
    spans = read_intervals(path, settings(files={"timezone": "Europe/Berlin"}))
    assert spans.tolist() == [[START - 20 * 86_400 * SECOND, START]]


def test_a_tag_such_as_10_fic_101_is_no_date(tmp_path):
    wide = write(tmp_path, CLEAN.replace("LT101", "10-FIC-101"))
    long = write(tmp_path, "Date,Time,Tag,Value\n22.03.2026,06:00:00,20-PT-1001,2", "long.csv")
    assert rows_of(wide, long).tags == ("10-FIC-101", "P101", "20-PT-1001")


def test_a_measured_quality_is_a_tag(tmp_path):
    path = write(tmp_path, f"time,Steam,Steam quality,Quality\n{START},1,0.93,0")
    assert rows_of(path, files={"ignore_columns": "Quality"}).values.tolist() == [[1, 0.93]]
    assert rows_of(path, tags=["Steam", "Quality"]).values.tolist() == [[1, 0]]


def test_two_devices_sensors_of_one_name_are_never_mixed(tmp_path):
    lines = [f"{START},north,p1,temp,20", f"{START + SECOND},north,p2,temp,90"]
    path = write(tmp_path, "\n".join(["time,site,device,sensor,value", *lines]))
    with pytest.raises(UserError, match=r'line 3.*files.tag_column to "device, sensor"'):
        rows_of(path)
    rows = rows_of(path, files={"tag_column": "device, sensor"})
    assert (rows.tags, rows.values[-1].tolist()) == (("p1.temp", "p2.temp"), [20, 90])


def test_a_header_that_says_utc_outranks_the_plants_zone(tmp_path):
    path = write(tmp_path, "Time (UTC),a\n2026-03-22 06:00:00,1")
    assert rows_of(path, files={"timezone": "Europe/Berlin"}).time.tolist() == [START]
