from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntlstream.errors import UserError
from ntlstream.sources.files.dates import SPELLINGS
from ntlstream.sources.files.read import READ_LIMITS, ReadLimits, read_recording
from ntlstream.times import from_datetime, to_datetime
from tests.exports import settings, write

BERLIN = {"timezone": "Europe/Berlin"}


def read(folder, stamps, limits=READ_LIMITS, **files):
    path = write(folder, "time;a\n" + "".join(f"{stamp};{n}\n" for n, stamp in enumerate(stamps)))
    return read_recording([path], settings(period="1h", files=files), limits)


@pytest.mark.parametrize(
    ("stamp", "time_format"),
    [
        ("13/3/2026 2:30:00 PM", None),
        ("3/13/2026 14:30", None),
        ("13.03.26 14:30:00,000", None),
        ("Mar 13, 2026 2:30 pm", None),
        ("2026/03/13 09:30 -05:00", None),
        ("20260313T143000Z", None),
        ("1773412200", None),
        ("1773412200000000000", None),
        ("46094.6041666667", "spreadsheet"),
        ("202603131430", "%Y%m%d%H%M"),
        ("26-072 14h30", "%y-%j %Hh%M"),
        ("2026-03-13T14:30:00Z", "%d/%m/%y %H"),
    ],
)
def test_spellings(tmp_path, stamp, time_format):
    [instant] = read(tmp_path, [stamp], time_format=time_format).time
    assert to_datetime(instant) == datetime(2026, 3, 13, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (["03/04/2026 06:00", "04/04/2026 06:00"], '"%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M"'),
        (["15/03/26 06"], '"%d/%m/%y %H" or "%y/%m/%d %H"'),
        (["46094.5"], '"spreadsheet"'),
        (["202603131430"], "digits run together"),
        (["13/03/2026", "03/14/2026"], "line 3"),
        (["2026-02-28 10:00", "2026-02-30 10:00"], "line 3"),
    ],
)
def test_ambiguity_is_refused_with_the_setting(tmp_path, stamps, message):
    with pytest.raises(UserError, match=message) as error:
        read(tmp_path, stamps)
    assert "files.time_format" in str(error.value)


def test_a_late_row_or_a_sister_file_settles_day_and_month(tmp_path):
    limits = ReadLimits(block_cells=4)
    days = read(tmp_path, [f"{day}/03/2026" for day in range(1, 14)], limits).time
    write(tmp_path, "time;a\n01/02/2026;1\n", "a.csv")
    first, *rest = read_recording([tmp_path], settings(period="1d"), limits).time
    assert [to_datetime(day).day for day in days] == list(range(1, 14))
    assert (to_datetime(first).month, rest) == (2, days.tolist())


@given(
    st.datetimes(datetime(2001, 1, 1), datetime(2060, 1, 1)),  # noqa: DTZ001
    st.sampled_from(SPELLINGS),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p", "T%H:%M:%S.%f"]),
    st.sampled_from([1, 3600, 40_000, 86_400]),
)
def test_dates_are_read_rightly_or_refused(tmp_path_factory, start, spelling, clock, step):
    moments = [
        start.replace(microsecond=0, tzinfo=UTC) + timedelta(seconds=n * step) for n in range(9)
    ]
    stamps, folder = [m.strftime(spelling + clock) for m in moments], tmp_path_factory.getbasetemp()
    try:
        time = read(folder, stamps).time
    except UserError as error:
        assert "ambiguous" in str(error)  # noqa: PT017
        time = read(folder, stamps, time_format=spelling + clock).time
    assert time.tolist() == list(map(from_datetime, moments))


@pytest.mark.parametrize("layout", ["wide", "newest first", "long by time", "long by tag"])
@pytest.mark.parametrize("minutes", [10, 60])
@pytest.mark.parametrize("night", ["2026-03-28T22:00Z", "2026-10-24T22:00Z"])
def test_clock_changes_leave_no_gap_and_no_jump(tmp_path, night, minutes, layout):
    moments = [datetime.fromisoformat(night) + timedelta(minutes=minutes * n) for n in range(36)]
    local = [f"{moment.astimezone(ZoneInfo('Europe/Berlin')):%d.%m.%Y %H:%M}" for moment in moments]
    wide = [f"{stamp},{n},{n}" for n, stamp in enumerate(local)]
    long = [f"{stamp},{tag},{n}" for n, stamp in enumerate(local) for tag in "ab"]
    lines = {
        "wide": ["time,a,b", *wide],
        "newest first": ["time,a,b", *wide[::-1]],
        "long by time": ["time,tag,value", *long],
        "long by tag": ["time,tag,value", *long[::2], *long[1::2]],
    }[layout]
    path, config = write(tmp_path, "\n".join(lines)), settings(period="10m", files=BERLIN)
    found = read_recording([path], config, ReadLimits(block_cells=9))
    assert found.time.tolist() == list(map(from_datetime, moments))
    np.testing.assert_array_equal(found.values.T, [range(36)] * 2)


def test_an_hour_that_does_not_exist_or_cannot_be_placed_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"line 2.*clocks skip"):
        read(tmp_path, ["2026-03-29 02:30"], **BERLIN)
    with pytest.raises(UserError, match="not in order"):
        read(tmp_path, [f"2026-10-25 02:{m}" for m in (30, 10, 40, 20, 50)], **BERLIN)
