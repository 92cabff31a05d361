"""train, models, feedback and review, on stored history."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.config.load import load_config
from ntlstream.store import archive, history, registry, verdicts
from ntlstream.store.database import reading
from ntlstream.times import DAY, SECOND, format_instant
from ntlstream.training.history.stored import review_queue
from tests.plants import START, small_plant, watch
from tests.stored import activate, record


@pytest.fixture
def config(config_path, small_bundle):
    config_path.write_text(
        "plant: tank\nperiod: 1s\nalerts: {budget: 1/day}\ntraining: {members: [lnt]}\n"
    )
    config = load_config(config_path)
    activate(config, small_bundle)
    return config


@pytest.fixture
def run(config_path):
    def run(*arguments, answers=None, status=0):
        arguments = [*arguments, "--config", str(config_path)]
        result = CliRunner().invoke(main, arguments, input=answers, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    return run


def in_new_mode(rows, first):
    rows.values[first:, 1] += 3
    return rows


def test_a_standing_alert_is_not_learned_until_it_is_marked_normal(config, small_bundle, run):
    (alert,) = record(config, small_bundle, in_new_mode(small_plant(1500, 1, START + DAY), 900))
    later = in_new_mode(small_plant(1500, 2), 0)
    assert "Now active" in run("train")
    assert watch(config, registry.active_bundle(config), later).scores.alerting[20:].all()

    assert "is normal running" in run("feedback", alert.id[:5], "--false")
    assert "Now active" in run("train")
    later.values[1200:1250, 2] += 1.5
    alerts = watch(config, registry.active_bundle(config), later).alerts
    assert [each.started_at for each in alerts] == [later.time[1200]]


def test_a_fault_that_keeps_coming_back_is_never_learned(config, small_bundle, run):
    rows = small_plant(4000, 1, START + DAY)
    for start in range(200, 3400, 300):
        rows.values[start : start + 40, 2] -= 0.8
    assert len(record(config, small_bundle, rows)) == 11
    assert "Now active" in run("train")
    assert len(watch(config, registry.active_bundle(config), rows).alerts) == 11


def test_maintenance_is_left_out(config, small_bundle, run):
    rows = small_plant(1200, 1, START - DAY)
    record(config, small_bundle, rows)
    span = [format_instant(rows.time[row]) for row in (0, 499)]
    run("feedback", "--maintenance", "--from", span[0], "--to", span[1])
    run("train")
    assert registry.active_bundle(config).origin.start == rows.time[500]


def written(rows, path):
    table, header = (
        np.column_stack([rows.time // SECOND, rows.values]),
        ",".join(["time", *rows.tags]),
    )
    np.savetxt(path, table, ["%d"] + ["%f"] * len(rows.tags), ",", header=header, comments="")
    return str(path)


def test_a_retraining_remembers_what_the_first_recording_showed(config, run, tmp_path):
    def with_standby(rows, span):
        rows = rows.with_tags((*rows.tags, "standby"))
        rows.values[:, 4] = 0
        rows.values[span, 4] = 1
        return rows

    run("train", written(with_standby(small_plant(1500, 0), slice(500, 900)), tmp_path / "a.csv"))
    first = registry.active_bundle(config)
    record(config, first, with_standby(small_plant(1500, 1, START + 99 * DAY), slice(0)))
    assert "Now active" in run("train")
    later = with_standby(small_plant(900, 2), slice(300, 700))
    before, after = (
        watch(config, each, later).scores.alerting
        for each in (first, registry.active_bundle(config))
    )
    assert not after[400:700].any()  # a state that it had forgotten would alert throughout
    assert after.sum() <= before.sum()  # the first took the two switchings for faults


def test_a_cycle_that_was_marked_normal_once_is_quiet_from_start_to_stop(config, small_bundle, run):
    def cleaned(rows):
        rows.values[1000:1060, 1:3] += [25, 3]
        return rows

    (alert,) = record(config, small_bundle, cleaned(small_plant(2000, 1, START + DAY)))
    run("feedback", alert.id, "--false")
    assert "Now active" in run("train")
    bundle = registry.active_bundle(config)
    assert not watch(config, bundle, cleaned(small_plant(1300, 2))).alerts
    assert bundle.hmm(config).level < small_bundle.hmm(config).level + 0.5


def test_false_covers_an_open_alert_only_as_far_as_it_had_got(config, small_bundle, run):
    rows = in_new_mode(small_plant(600, 1), 300)
    (alert,) = record(config, small_bundle, rows)
    run("feedback", alert.id, "--false")
    with reading(config) as db:
        assert [each.end for each in verdicts.given(db)] == [rows.time[-1]]


def test_a_refusal_is_recorded_and_can_be_overruled_and_undone(config, small_bundle, run, tmp_path):
    rows = small_plant(500, 4)
    rows.values[:] += np.random.default_rng(0).normal(size=(500, 4)) * rows.values.std(0)
    said = run("train", written(rows, tmp_path / "noisy.csv"))
    assert "Refused by the gate" in said
    listed = [json.loads(line) for line in run("models", "list", "--json").splitlines()]
    assert [each["state"] for each in listed] == ["active", "refused"]
    assert listed[1]["reason"] in said

    run("models", "promote", listed[1]["version"][:6])
    assert re.search(
        rf"Model {listed[1]['version']}.*lnt +[01]\.\d\d.*It is active", run("models", "show"), re.S
    )
    assert small_bundle.version in run("models", "rollback")
    assert "No model was active before" in run("models", "rollback", status=1)
    assert "No models have a version" in run("models", "show", "zz", status=1)


def test_a_review_finds_the_fault_keeps_each_answer_and_estimates(config, small_bundle, run):
    rows = small_plant(3000, 1)
    rows.values[1000:1300, 2] -= 0.8
    record(config, small_bundle, rows)
    queue = review_queue(config, small_bundle, 12).values()
    answers = ["f" if rows.time[1000] <= each.end <= rows.time[1310] else "n" for each in queue]
    assert "f" in answers[:4]

    first = run("review", answers="\n".join([*answers[:3], "q"]))
    assert "expected" in first
    assert "Estimated" not in first
    rest = run("review", answers="\n".join(answers[3:]))
    assert "Window 9 of 9" in rest
    assert 3 < float(re.search(r"contamination: ([\d.]+)%", rest)[1]) < 25
    with reading(config) as db:
        assert [each.verdict[0] for each in verdicts.given(db)] == answers
        assert all(each.reviewed for each in verdicts.given(db))
    assert not set(review_queue(config, small_bundle, 12).values()) & set(queue)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["feedback", "abc"], "one of --true"),
        (["feedback", "abc", "--true"], "No stored alert"),
        (["feedback", "--true", "--from", "noon", "--to", "later"], "not a time"),
        (["feedback", "--true", "--from", "2026-01-02", "--to", "2026-01-01"], "Swap them"),
        (["review"], "no history"),
        (["train"], "no history"),
    ],
)
def test_a_mistake_is_named(config, run, arguments, message):
    assert message in run(*arguments, status=1)


def test_old_bundles_expire_but_not_those_that_a_rollback_needs(config, small_bundle):
    for number in range(14):
        bundle = replace(small_bundle, origin=replace(small_bundle.origin, rows=number))
        entry = registry.Entry(bundle.version, 0, None, "schedule", number == 0, "")
        registry.submit(config, bundle, entry, small_bundle.version)
    assert len(list((config.state_dir / "models").iterdir())) == registry.KEPT_NEWEST + 2
    assert registry.roll_back(config) == small_bundle.version


def test_a_model_does_not_overrule_a_choice_made_while_it_trained(config, other_bundle):
    entry = registry.Entry(other_bundle.version, 0, None, "schedule", True, "")
    assert not registry.submit(config, other_bundle, entry, tried_against="earlier").promoted


def test_old_history_expires_unless_it_holds_a_verdict(config, small_bundle, run):
    config = config.model_copy(update={"retention": 3 * DAY // 2})  # each gap counts as a day
    for month in range(5):
        record(config, small_bundle, small_plant(50, 1, START + 31 * month * DAY))
    run("feedback", "--true", "--from", format_instant(START), "--to", format_instant(START + DAY))
    while archive.seal_next(config):
        pass
    assert len(archive.expire(config)) == 2
    archive.expire(config)
    assert len(list((config.state_dir / "archive").iterdir())) == 2
    assert set((history.read_rows(config).time - START) // (31 * DAY)) == {0, 3, 4}
