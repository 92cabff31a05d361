"""Logs of incidents as engineers keep them."""

import pytest

from ntlstream.errors import UserError
from ntlstream.sources.files.read import read_intervals
from ntlstream.times import DAY, HOUR, MILLISECOND, from_datetime
from tests.exports import settings, workbook, write
from tests.sources.files.samples import TIMES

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
