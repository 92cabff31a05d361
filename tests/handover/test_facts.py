from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntlstream.config.load import config_from
from ntlstream.handover import facts
from ntlstream.handover.coverage import Tally
from ntlstream.handover.page import render
from ntlstream.records import Alert, Ints, Label, Status
from ntlstream.store import archive, journal, silences, suspensions, verdicts
from ntlstream.store.answers import stamp
from ntlstream.store.parquet import scores_table
from ntlstream.system.clock import now
from ntlstream.times import DAY, HOUR, MINUTE, SECOND
from tests.stored import START, commit, firing, made_up_step, resolved, standing

LATER = START + 900 * DAY


def plant(folder, **more):
    return config_from({"plant": "intake", "period": "1m", **more}, "plant.yaml", folder)


def minutes(first, end) -> Ints:
    return START + MINUTE * np.arange(first, end)


def with_status(step, codes):
    status = np.asarray(codes, np.uint8)
    score = np.where(status == Status.OK, step.scores.score, np.nan)
    return replace(step, scores=replace(step.scores, status=status, score=score))


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([None, *Status, Status.OK]), max_size=600),
    st.integers(-5, 600),
    st.integers(1, 50),
)
def test_every_tick_is_counted_once_however_it_is_read(ticks, kept_from, block):
    there = [tick for tick, status in enumerate(ticks) if status is not None]
    step = with_status(made_up_step(START + SECOND * np.array(there)), [ticks[n] for n in there])
    end, kept = START + len(ticks) * SECOND, START + kept_from * SECOND
    openings = START + SECOND * np.arange(-3, 610, 7)
    tally = Tally(START - SECOND // 2, end, SECOND, kept, openings)
    for first in range(0, len(there), block):
        tally.add(scores_table(step.scores)[first : first + block])
    found, unrecorded = tally.coverage(), ticks[: max(kept_from, 0)].count(None)
    assert found["seconds"] == {
        **{each.name.lower(): ticks.count(each) for each in Status if each != Status.OK},
        "watched": ticks.count(Status.OK),
        "unrecorded": unrecorded,
        "no_data": ticks.count(None) - unrecorded,
    }
    scored = {START + SECOND * n for n, each in enumerate(ticks) if each == Status.OK}
    assert tally.scored_openings == scored & set(openings.tolist())
    marks = "".join(" " if each in (Status.OK, Status.STOPPED) else "x" for each in ticks)
    assert len(found["longest_gaps"]) == min(len(marks[max(kept_from, 0) :].split()), 5)
    scores = step.scores.score[~np.isnan(step.scores.score)]
    assert max(filter(None, found["peaks"]), default=None) == max(scores, default=None)


def test_a_span_that_reaches_past_retention_says_so_and_budgets_only_watched_time(tmp_path):
    config = plant(tmp_path, retention="8d", alerts={"budget": "1/day"})
    old, false, open_ = (firing(f"a{day}", at=START + day * DAY) for day in (1, 15, 16))
    stored = [resolved(old), resolved(false), open_]
    stored = [replace(alert, detected_at=alert.started_at) for alert in stored]
    commit(config, made_up_step(minutes(0, 18 * 1440), notices=stored))
    commit(config, made_up_step(minutes(18 * 1440 + 360, 20 * 1440)))
    while archive.seal_next(config):
        pass
    assert len(archive.expire(config)) == 1  # the first seven days
    verdicts.judge_alert(config, false, "normal", "ann")
    found = facts.gather(config, START - DAY, START + 21 * DAY, LATER)
    days = {name: each / 86_400 for name, each in found["coverage"]["seconds"].items() if each}
    assert days == {"unrecorded": 8, "watched": 12.75, "no_data": 1.25}
    assert found["coverage"]["longest_gaps"] == [
        {"start": "2026-03-20T00:00:00Z", "end": "2026-03-20T06:00:00Z"},
        {"start": "2026-03-22T00:00:00Z", "end": "2026-03-23T00:00:00Z"},
    ]
    budget = {"budget": "1/day", "allowed": 12.75, "judged_false": 1, "unjudged": 1}
    assert found["false_alerts"] == budget
    page = render(found)
    assert "8d of this span is before the first stored row" in page
    assert "91.1%" in page


def test_a_shift_shows_what_stood_at_its_own_end(tmp_path):
    config = plant(tmp_path)
    across = replace(resolved(firing("across", at=START + HOUR)), ended_at=START + 9 * HOUR)
    stored = [resolved(firing("over")), across, standing("trend", "wear", at=START - DAY)]
    stored += [
        firing("next", at=START + 8 * HOUR),
        Alert.of_health("intake", "low_disk", START, "Full"),
    ]
    commit(config, made_up_step(minutes(0, 600), notices=stored))
    silences.create(config, silences.Scope(), HOUR, "ann", "today's work")
    suspensions.suspend(config, "a", HOUR, "ann", "calibration")
    verdicts.judge_span(config, Label(now() + DAY, now() + 2 * DAY, "unfit"), "ann")
    journal.acknowledge(config, across, "bob", "late word")

    shift = facts.gather(config, START, START + 8 * HOUR, now())
    stands = {each["id"]: each["stands"] for each in shift["alerts"]}
    assert stands == {"wear": True, stored[-1].id: True, "over": False, "across": True}
    assert shift["opened"] == {"anomaly": 2, "low_disk": 1}
    assert [each["detail"] for each in shift["actions"]] == ["late word"]
    assert shift["silences"] == shift["suspensions"] == shift["maintenance"] == []
    assert "on until 2026-03-02 09:00" in render(shift)

    present = now()
    today = facts.gather(config, present - HOUR, present + DAY, present)
    assert (today["end"], len(today["actions"])) == (stamp(present), 4)
    for words in ("Silence of all alerts", "a is out of service", "page nobody until"):
        assert words in render(today)


def test_rows_that_are_still_on_their_way_are_no_outage(tmp_path):
    config = plant(tmp_path)
    commit(config, made_up_step(minutes(0, 59)))
    for present, missing in ((START + HOUR, 0), (START + 2 * HOUR, 60)):
        assert (
            facts.gather(config, START, START + HOUR, present)["coverage"]["seconds"]["no_data"]
            == missing
        )


@pytest.mark.parametrize("span", [(0, LATER), (START + 1, START + 2)])
def test_an_empty_store_and_any_span_give_a_page(tmp_path, span):
    assert "No stored alert." in render(facts.gather(plant(tmp_path), *span, LATER))


def test_a_flood_is_counted_in_full_and_what_stands_is_always_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(facts, "MOST_LISTED", 2)
    ended = [resolved(firing(f"a{n}", at=START + n * HOUR)) for n in range(1, 6)]
    commit(config := plant(tmp_path), made_up_step(notices=[firing("open"), *ended]))
    found = facts.gather(config, START, START + DAY, LATER)
    assert [each["id"] for each in found["alerts"]] == ["open", "a4", "a5"]
    assert found["opened"] == {"anomaly": 6}
    assert "3 earlier alerts are counted" in render(found)
