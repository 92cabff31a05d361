"""What `train` is told about its history, and what it makes of the rest."""

import numpy as np
import pytest

from ntlstream.times import format_instant
from tests.cli.engineer import TAGS, Engineer, row_of, station, with_column

TRIPS = [(300, 305), (700, 705), (1100, 1105)]


@pytest.fixture
def engineer(tmp_path):
    return Engineer(tmp_path)


def next_trip(engineer, rows, *options):
    return engineer.backtest(station(600, 9, [(300, 300 + rows)]), *options)


def test_trips_in_the_label_column_are_faults_so_the_next_one_alerts(engineer):
    engineer.set("files: {label_column: fault}")
    rows = station(1440, 0, TRIPS)
    assert "Known faults: 3" in engineer.train(with_column(rows, "fault", 1 - rows.values[:, 0]))
    engineer.set("")
    (alert,), _ = next_trip(engineer, 5)
    assert row_of(alert["detected_at"], 9) == 300


def test_unlabelled_trips_are_listed_as_routine_and_a_long_one_alerts_to_its_end(engineer):
    rows = station(1440, 0, TRIPS)
    said = engineer.train(rows)
    assert "P101 at 0: 3 times for up to 5m" in said.partition("Taken as routine")[2]
    first = engineer.model.version
    alerts, scores = next_trip(engineer, 120)
    assert scores["alerting"][330:420].all()
    assert not scores["alerting"][480:].any()
    assert "overdue" in {item["reason"] for item in alerts[-1]["evidence"]}

    said = engineer.train(rows, "--labels", engineer.log(rows, TRIPS))
    assert "Now active" in said
    assert "routine" not in said
    assert next_trip(engineer, 5)[1]["alerting"][300:305].all()
    assert set(next_trip(engineer, 5, "--model", first[:6])[1]["model_version"]) == {first}


def test_unlabelled_trips_of_any_length_are_timed(engineer):
    assert "P101 at 0" in engineer.train(station(1440, 0, [(300, 303), (700, 706), (1100, 1115)]))
    assert next_trip(engineer, 120)[1]["alerting"][360:420].all()


def test_trips_that_only_sensors_show_are_timed_too(engineer):
    assert "FT101 at " in engineer.train(station(1440, 0, [*TRIPS, (900, 909)]).with_tags(TAGS[1:]))
    assert engineer.backtest(station(600, 9, [(300, 420)]).with_tags(TAGS[1:]))[1]["alerting"][
        340:420
    ].all()


def test_labels_and_exclusions_hold_through_later_retraining(engineer):
    engineer.train(station(1440))
    rows = station(1440, 1, TRIPS)
    rows.values[:200, 4] += 0.3
    engineer.live(rows)
    engineer.run(
        "train", "--labels", engineer.log(rows, TRIPS), "--exclude", engineer.log(rows, [(0, 200)])
    )
    said = engineer.run("train")
    assert "Now active" in said
    assert "Known faults: 3\nSpans left out: 1" in said
    memory = engineer.model.memory
    assert not np.isin(rows.time[:200], memory.time).any()


def test_from_and_to_bound_what_is_learned(engineer):
    rows = station(1440)
    engineer.train(
        rows, "--from", format_instant(rows.time[200]), "--to", format_instant(rows.time[999])
    )
    assert (engineer.model.origin.start, engineer.model.origin.end) == tuple(rows.time[[200, 999]])

    engineer.live(rows := station(1440, 1))
    for options in (["--from", format_instant(rows.time[400])], []):
        assert "Now active" in engineer.run("train", *options)
        assert engineer.model.origin.start == rows.time[400]


def test_an_export_that_lacks_tags_is_refused_unless_they_are_dropped_by_name(engineer):
    engineer.train(station(1000))
    first, fewer = engineer.model.version, station(1000, 1).with_tags(("P101", "FT101", "PT101"))
    assert "lacks them: TT101." in engineer.train(fewer, "--drop", "LT101")
    assert engineer.model.version == first
    assert "Now active" in engineer.train(fewer, "--drop", "LT101", "--drop", "TT101")

    engineer.live(station(800, 2))
    assert "Dropped: LT101, TT101" in engineer.run("train")
    assert engineer.model.tags == fewer.tags


def test_a_mistake_is_named(engineer):
    rows, elsewhere = station(500), station(500, 30)
    for options, message in [
        (["--labels", engineer.log(elsewhere, [(1, 5)])], "no fault lies within the rows"),
        (["--from", "2090-01-01"], "leave none of the rows"),
        (["--from", "2020-01-02", "--to", "2020-01-01"], "Swap them"),
        (["--drop", "FT1O1"], 'no tag is named "FT1O1"'),
    ]:
        assert message in engineer.run("train", engineer.file(rows), *options, status=1)
