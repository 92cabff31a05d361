from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from ntlstream.cli.explain import explain
from ntlstream.errors import UserError
from ntlstream.records import Alert
from ntlstream.times import SECOND
from tests.stored import START, commit, firing, made_up_step, resolved


def run(config_path, prefix):
    arguments = ["--config", str(config_path), prefix]
    return CliRunner().invoke(explain, arguments, catch_exceptions=False, color=True).stdout


def store(config, alert):
    """A level of 1.5 that stands at 9 for the first 90 s of the alert."""
    time = START + SECOND * np.arange(-300, 300)
    step = made_up_step(time, tags=("other", alert.tags[0]), notices=[alert])
    step.rows.values[:, 1] = np.where((time >= START) & (time <= START + 90 * SECOND), 9, 1.5)
    commit(config, step)


def test_an_alert_is_explained_with_its_trend(config_path, intake):
    config_path.write_text(config_path.read_text() + "tags: {LT101: {description: Tank level}}")
    store(intake, resolved(firing("abc123")))
    lines = run(config_path, "ab").splitlines()
    assert "Ended     2026-03-02 00:01:30 UTC, after 1m 30s" in lines
    about, trend, marks = lines[lines.index("1. LT101 was 9 m at 00:00:00, expected 1 to 2") + 1 :][
        :3
    ]
    assert (
        about == "   Tank level; 100% of the evidence; moved first, at 2026-03-02 00:00:00; "
        "expected from its earlier readings"
    )
    assert trend.endswith("▁  1.5 to 9")
    assert marks == trend.split("  1.5")[0].translate(str.maketrans("▁█", " ^")).rstrip()


def test_an_open_alert_runs_to_the_newest_row_and_names_stay_text(config_path, intake):
    store(intake, firing(tag="[red]\x1b[2J\n"))
    text = run(config_path, "a1")
    assert "1. [red]\\x1b[2J\\n was 9 m" in text
    assert "to 2026-03-02 00:04:59" in text


def test_an_alert_without_history_or_evidence_is_still_shown(config_path, intake):
    commit(intake, made_up_step(notices=[firing("a1"), replace(firing("b1"), evidence=())]))
    assert "No trends" in run(config_path, "a1")
    assert "Peak      score 7.5" in run(config_path, "b1")


def test_an_id_must_name_one_alert(config_path, intake):
    with pytest.raises(UserError, match=r"No stored alert.*report\.html"):
        run(config_path, "a")
    commit(intake, made_up_step(notices=[firing("a1"), firing("a2")]))
    with pytest.raises(UserError, match=r"2 alerts.*a1 and a2"):
        run(config_path, "a")


def test_a_health_alert_gives_its_cause_and_no_score(config_path, intake):
    alert = Alert.of_health("intake", "no_data", START, "No data for over 1m.")
    commit(intake, made_up_step(notices=[alert]))
    assert run(config_path, alert.id).splitlines()[2:] == ["Cause     No data for over 1m."]
