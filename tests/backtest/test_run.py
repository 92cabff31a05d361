import csv
import json
import re
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from sklearn.metrics import f1_score

from ntlstream.backtest.run import backtest
from ntlstream.backtest.summary import print_summary
from ntlstream.cli.backtest import backtest as command
from ntlstream.errors import UserError
from ntlstream.times import DAY, SECOND, WEEK, format_instant

FILES = {"scores.parquet", "alerts.jsonl", "metrics.json", "report.html"}


def run(trained, out, rows=slice(None), **changes):
    whole = trained.recording
    part = {"time": whole.time[rows], "values": whole.values[rows], "labels": whole.labels[rows]}
    return backtest(trained.config, trained.bundle, replace(whole, **part | changes), out)


def metrics(out):
    return json.loads((out / "metrics.json").read_text(), parse_constant=pytest.fail)


def report_data(out):
    page = (out / "report.html").read_text()
    return json.loads(page.split('type="application/json">')[1].split("</script>")[0])


def invoke(trained, folder, *options):
    recording = trained.recording
    with (folder / "late.csv").open("w", newline="") as file:
        lines = zip(recording.time, recording.values.tolist(), recording.labels, strict=True)
        csv.writer(file).writerows(
            [("time", *recording.tags, "fault")]
            + [(format_instant(time), *values, label) for time, values, label in lines]
        )
    arguments = [folder / "late.csv", "--config", trained.config_path, "--out", folder / "out"]
    arguments = map(str, [*arguments, *options])
    return CliRunner().invoke(command, list(arguments), catch_exceptions=False, color=True)


def test_the_command_writes_files_that_agree_and_changes_no_state(trained, tmp_path):
    def state():
        files = trained.config.state_dir.rglob("*")
        return {path: path.read_bytes() for path in files if path.is_file()}

    before = state()
    result, out = invoke(trained, tmp_path), tmp_path / "out"
    assert state() == before
    assert {path.name for path in out.iterdir()} == FILES

    scores = pq.read_table(out / "scores.parquet").to_pydict()
    assert list(scores) == ["time", "score", "ddcl", "alerting", "status", "model_version"]
    found = metrics(out)
    assert (found["format"], found["ticks"], found["warnings"]) == (1, 1200, [])
    assert [fault["caught"] for fault in found["faults"]] == [True, False]
    assert [fault["announced"] for fault in found["faults"]] == [True, False]
    assert found["protocol"]["ddcl_average_precision"] > 70 / 1200
    assert found["f1"] == pytest.approx(f1_score(trained.recording.labels, scores["alerting"]))
    assert found["blind_time_seconds"] == scores["score"].count(None)
    assert found["baselines"]["mahalanobis"]["events_caught"] >= 1
    assert found["baselines"]["half_space_trees"]["events"] == 2

    alerts = [json.loads(line) for line in (out / "alerts.jsonl").read_text().splitlines()]
    assert len({alert["id"] for alert in alerts}) == len(alerts) == found["alerts"]
    assert max(alerts, key=lambda alert: alert["peak_score"])["tags"][0] == "</script><b>one"
    assert "1 of 2" in result.stdout
    assert "</script><b>one was " in result.stdout
    assert "Scoring" in result.stderr


def test_a_stuck_alert_announces_nothing_and_is_warned_of(scripted, tmp_path, capsys):
    print_summary(scripted(("anomaly", 300, None)))
    found, printed = metrics(tmp_path), capsys.readouterr().out
    assert list(found)[:2] == ["format", "protocol"]
    assert [found["protocol"][key] for key in ("faults", "announced", "false_alerts")] == [2, 0, 1]
    (warning,) = found["warnings"]
    assert warning.startswith("A standing alert: id0 ")
    assert "began under it unannounced: 2" in warning
    assert warning in printed
    assert re.search(r"Faults announced +0 of 2", printed)
    assert [fault["delay"] for fault in report_data(tmp_path)["faults"]] == [None, None]


def test_an_alert_that_opens_under_another_announces_its_fault(scripted, tmp_path):
    summary = scripted(("anomaly", 300, None), ("anomaly", 503, 560), ("anomaly", 520, 530))
    assert list(map(summary.verdict, summary.alerts)) == ["false", "fault", "repeat"]
    assert (summary.metrics.alerts, summary.figures.median_delay_seconds) == (3, 3)
    assert [fault["announcer"] for fault in report_data(tmp_path)["faults"]] == ["id1", None]


def test_changes_and_trends_are_listed_and_counted_apart(scripted, tmp_path, capsys):
    print_summary(scripted(("trend", 300, None), ("change", 501, 900)))
    found, lines = metrics(tmp_path), (tmp_path / "alerts.jsonl").read_text().splitlines()
    assert [json.loads(line)["kind"] for line in lines] == ["trend", "change"]
    assert (found["alerts"], found["changes"], found["trends"], found["warnings"]) == (0, 1, 1, [])
    assert (found["protocol"]["announced"], found["protocol"]["false_alerts"]) == (0, 0)
    scored = 1200 - found["blind_time_seconds"]
    assert found["changes_and_trends_per_week"] == pytest.approx(2 * WEEK / SECOND / scored)
    assert "change: words of change" in capsys.readouterr().out


def test_a_file_of_intervals_takes_the_place_of_the_column(trained, tmp_path):
    time = trained.recording.time
    spans = [(time[500], time[559]), (time[0] - 2 * DAY, time[0] - DAY)]
    lines = ["start,end", *(",".join(map(format_instant, span)) for span in spans)]
    (tmp_path / "faults.csv").write_text("\n".join(lines))
    result = invoke(trained, tmp_path, "--labels", tmp_path / "faults.csv")
    assert (metrics(tmp_path / "out")["events"], metrics(tmp_path / "out")["events_missed"]) == (
        1,
        0,
    )
    assert "1 of 2 labelled intervals lie outside the recording" in result.stdout


@pytest.mark.parametrize("rows", [1, 5, 150])
def test_every_file_is_written_with_no_alert_and_no_label(trained, tmp_path, rows):
    run(trained, tmp_path, slice(rows), labels=None)
    assert {path.name for path in tmp_path.iterdir()} == FILES
    assert (tmp_path / "alerts.jsonl").read_text() == ""
    found = metrics(tmp_path)
    assert (found["ticks"], found["alerts"], found["f1"]) == (rows, 0, None)


def test_chunks_change_no_figure(trained, tmp_path):
    whole = run(trained, tmp_path)
    cut = run(trained, tmp_path, chunk_cells=4 * 173)
    assert cut.comparison() == whole.comparison()
    assert [alert.id for alert in cut.alerts] == [alert.id for alert in whole.alerts]


def test_a_trend_holds_the_rows_and_the_range_that_the_model_expected(trained, tmp_path):
    strongest = max(run(trained, tmp_path).alerts, key=lambda alert: alert.peak_score)
    (alert,) = (each for each in report_data(tmp_path)["alerts"] if each["id"] == strongest.id)
    trend = alert["evidence"][0]["trend"]
    rows = trained.recording.rows(trained.config)
    at = rows.time.searchsorted(1000 * np.array(trend["time"]))
    assert at[0] < 500 < 560 < at[-1]
    lines = (rows.values[:, 0], *trained.bundle.expected(rows, strongest.evidence[0]))
    for name, line in zip(("value", "low", "high"), lines, strict=True):
        assert trend[name] == pytest.approx(line[at], abs=1e-3 * np.ptp(trend["value"]))


def test_it_says_when_it_is_judging_its_own_training_rows(trained, tmp_path):
    summary = backtest(trained.config, trained.bundle, trained.training, tmp_path)
    assert "800 of 800 rows lie in the model's training range" in summary.warnings[0]


def test_it_says_which_tags_are_missing(trained, tmp_path):
    summary = run(trained, tmp_path, values=trained.recording.values * [1, np.nan, 1, 1])
    assert "The recording lacks 1 of the model's tags: <b>two</b>." in summary.warnings
    with pytest.raises(UserError, match="none of the model's tags"):
        run(trained, tmp_path, tags=tuple("abcd"))


def test_it_says_when_much_is_unscored_and_a_gap_can_fall_inside_an_alert(trained, tmp_path):
    summary = run(trained, tmp_path, time=trained.recording.time + DAY * (np.arange(1200) > 530))
    assert "99% of the ticks have no score" in summary.warnings[0]
    assert summary.metrics.blind_time_seconds > 86_000
    assert summary.metrics.alerts == len(summary.alerts)
    assert (summary.metrics.events, summary.metrics.events_caught) == (2, 1)
