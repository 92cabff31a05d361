"""People read and type times on the plant's clocks. Machines get UTC."""

import pytest

from ntlstream.config.load import load_config
from ntlstream.notify.render import Renderer
from ntlstream.store.outbox import Notice
from ntlstream.times import DAY, HOUR
from ntlstream.wording import between
from tests.commands import commands
from tests.stored import START, commit, firing, made_up_step


@pytest.fixture
def berlin(config_path):
    config_path.write_text("plant: intake\nperiod: 1s\ntimezone: Europe/Berlin\n")
    return load_config(config_path)


def test_a_message_is_in_the_plants_zone_and_its_fields_in_utc(berlin):
    body = Renderer(None, berlin.zone).to_json(Notice.of(firing(at=START - HOUR // 2)))
    assert "since 2026-03-02 00:30:00 CET" in body["title"]
    assert body["started_at"] == "2026-03-01T23:30:00Z"


def test_a_span_over_a_change_of_the_clocks_names_both_zones(berlin):
    assert between(START, START + DAY, berlin.zone).count("CET") == 1
    said = between(START, START + 30 * DAY, berlin.zone)
    assert said == "2026-03-02 01:00:00 CET to 2026-04-01 02:00:00 CEST"


def test_commands_read_and_write_the_plants_time(berlin, config_path):
    run = commands(config_path)
    commit(berlin, made_up_step(notices=[firing()]))
    assert "2026-03-02T01:00:00+01:00" in run("alerts")
    assert "since 2026-03-02T01:00:00+01:00" in run("status")
    assert "LT101 was 9 m at 01:00:00" in run("explain", "a1")
    span = ("feedback", "--maintenance", "--from", "2026-03-01T06:00Z", "--to")
    assert "07:00:00 to 2026-03-01 09:00:00 CET" in run(*span, "2026-03-01T09:00")
    assert "is skipped" in run(*span, "2026-03-29T02:30", status=1)
    assert "2026-10-25T02:30:00+01:00" in run(*span, "2026-10-25T02:30", status=1)


def test_the_zone_of_the_files_is_the_default(config_path):
    config_path.write_text("plant: intake\nperiod: 1s\nfiles: {timezone: Asia/Kolkata}\n")
    assert load_config(config_path).zone.key == "Asia/Kolkata"
