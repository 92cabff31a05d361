from dataclasses import replace

import pytest

from ntlstream.monitor import Monitor
from ntlstream.records import FOREVER
from ntlstream.store import alerts, archive, incidents, journal, signatures, similar, verdicts
from ntlstream.store.database import reading, writing
from ntlstream.times import DAY, HOUR, SECOND
from tests.plants import small_plant, whole
from tests.store.releases import Release
from tests.stored import START, commit, firing, made_up_step, resolved, standing

NOW = firing("now", at=START + 1000 * HOUR)


def past(name, hour, tag="LT101", **evidence):
    alert = resolved(firing(name, tag, START + hour * HOUR))
    return replace(alert, evidence=(replace(alert.evidence[0], **evidence),))


def matched(config, alert=NOW, most=5):
    with reading(config) as db:
        return [match["id"] for match in similar.matches(db, alert, config, most)]


def test_real_alerts_find_the_same_fault_and_not_another(intake, small_config, small_bundle):
    rows = small_plant(1500, 3)
    for first, column, size in (
        (200, 1, 4),
        (500, 2, 1.5),
        (800, 1, -4),
        (1100, 1, 6),
        (1400, 2, 2),
    ):
        rows.values[first : first + 40, column] += size
    step = Monitor(small_config, small_bundle).step(whole(rows))
    commit(intake, step)
    flow_up, pressure_up, _, *again = step.alerts
    assert [matched(intake, alert, 1) for alert in again] == [[flow_up.id], [pressure_up.id]]
    assert matched(intake, pressure_up) == []


def test_only_earlier_ended_alerts_of_its_kind_that_are_much_alike_match(intake):
    others = [
        past("another tag", 1, "FT201"),
        past("the other way", 2, reason="low", value=-9.0),
        past("later", 2000),
        firing("still open"),
        resolved(standing("trend")),
    ]
    good = [past("nearly", 3, value=14.0), past("the same", 0)]
    commit(intake, made_up_step(notices=[*others, *good, NOW]))
    assert matched(intake) == ["the same", "nearly", "the other way"]


def test_the_same_fault_matches_at_another_operating_point(intake):
    busy = past("busy", 1, value=1009.0, expected_low=1001.0, expected_high=1002.0)
    commit(intake, made_up_step(notices=[busy]))
    assert matched(intake) == ["busy"]


def test_of_equally_good_matches_the_explained_one_leads_and_then_the_newest(intake):
    stored = [past("written up", 1), past("judged", 2), past("old", 3), past("new", 4)]
    commit(intake, made_up_step(notices=[*stored, poor := past("poor", 0, value=25.0)]))
    for alert in (stored[0], poor):
        incidents.write_up(intake, alert, "ann", cause="a blocked strainer")
    verdicts.judge_alert(intake, stored[1], "fault", "ann")
    assert matched(intake) == ["written up", "judged", "new", "old", "poor"]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e308])
def test_a_wild_value_breaks_nothing(intake, value):
    commit(intake, made_up_step(notices=[past("wild", 1, value=value)]))
    assert matched(intake, past("again", 2, value=value)) == ["wild"]


def test_a_damaged_alert_is_passed_over(intake):
    commit(intake, made_up_step(notices=[past("whole", 1), past("damaged", 2)]))
    with writing(intake) as db:
        db.execute("UPDATE alerts SET alert = x'0123456789' WHERE id = 'damaged'")
    assert matched(intake, most=1) == ["whole"]


def test_the_work_stops_growing_with_the_number_of_alerts(intake):
    def instructions(count):
        stored = [past(f"{count} {n}", n / 10) for n in range(count)]
        commit(intake, made_up_step(notices=stored))
        with reading(intake) as db:
            calls = []
            db.set_progress_handler(lambda: calls.append(1), 100)
            assert similar.matches(db, NOW, intake, 1)
            return len(calls)

    assert 1.2 * instructions(2 * signatures.NEWEST) > instructions(4 * signatures.NEWEST)


def test_a_tag_that_chatters_hides_no_alert_that_somebody_acted_on(intake):
    old = [past("judged", 0), past("ignored", 1)]
    chatter = [past(f"chatter {n}", 2 + n, value=60.0) for n in range(200)]
    commit(intake, made_up_step(notices=[*old, *chatter]))
    verdicts.judge_alert(intake, old[0], "fault", "ann")
    assert matched(intake, most=2) == ["judged", "chatter 199"]


def test_a_written_up_alert_outlives_retention_and_the_index_forgets_the_others(intake):
    commit(intake, made_up_step(notices=[kept := past("kept", 1), past("gone", 2)]))
    incidents.write_up(intake, kept, "ann", work_order="WO-7")
    commit(intake, made_up_step([START + 500 * DAY + SECOND]))
    archive.expire(intake)
    with reading(intake) as db:
        assert list(dict(signatures.before(db, "anomaly", "LT101", NOW.started_at))) == ["kept"]
        assert similar.matches(db, NOW, intake, 1)[0]["work_order"] == "WO-7"


def test_a_note_that_came_with_an_acknowledgement_outlives_retention_too(intake):
    commit(intake, made_up_step(notices=[kept := past("kept", 1), gone := past("gone", 2)]))
    journal.acknowledge(intake, kept, "ann", "the strainer again")
    journal.acknowledge(intake, gone, "ann")
    commit(intake, made_up_step([START + 500 * DAY + SECOND]))
    archive.expire(intake)
    with reading(intake) as db:
        (match,) = similar.matches(db, NOW, intake, 5)
    assert match["note"]["text"] == "the strainer again"


def test_alerts_that_the_first_release_stored_are_found(tmp_path):
    config = Release("0.1.0", tmp_path).as_state_folder()
    (old,) = alerts.list_alerts(config)
    with reading(config) as db:
        for tag, sign in signatures.of(old).items():
            assert signatures.before(db, old.kind, tag, FOREVER) == [(old.id, sign)]
    with writing(config) as db:  # so that only the migration has indexed it
        alerts.save(db, resolved(old))
    evidence = [replace(e, basis="balance", moved_at=e.moved_at + DAY) for e in old.evidence]
    times = {"started_at": old.started_at + DAY, "detected_at": old.detected_at + DAY}
    assert matched(config, replace(old, id="again", evidence=evidence, **times)) == [old.id]


def test_a_first_notice_matches_how_the_earlier_alert_began(intake):
    ended = past("grew", 1, "FT201")
    commit(intake, made_up_step(notices=[firing("grew", at=ended.started_at), ended]))
    assert matched(intake) == ["grew"]
    assert matched(intake, resolved(NOW)) == []
