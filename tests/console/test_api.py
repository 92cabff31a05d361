"""The API over HTTP. `Served.call` checks each answer against the description that is served."""

import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from ntlstream.store import history
from ntlstream.times import HOUR, MINUTE, parse_duration


def test_every_route_answers_as_it_is_described(tank):
    alert, span = f"/alerts/{tank.firing.id}", "?tag=flow&tag=pump&duration=8h"
    silence = tank.call("/silences", {"duration": "1h", "reason": "work"})
    tank.call("/tags/suspend", {"tag": "pump", "duration": "1d", "reason": "work"})
    tank.call(f"{alert}/ack", {"note": "seen"})
    tank.call(f"{alert}/verdict", {"verdict": "fault"})
    tank.call(f"{alert}/notes", {"cause": "a leak"})
    tank.call("/review", {})
    window = f"/review/{tank.call('/review')['waiting'][0]['id']}"
    for path in (
        *("/api/plants", "/api/openapi.json", "", "/scores", "/alerts", alert, window),
        *(f"{alert}/explanation", f"/history{span}", f"/history.csv{span}"),
        *("/history/tags", "/tags", "/journal", "/models", "/training"),
        *(f"{alert}/similar", "/handover?start=2024-10-04", "/handover/page"),
    ):
        tank.call(path)
    tank.call(f"{window}/verdict", {"verdict": "normal"})
    tank.call(f"{window}/undo", {})
    tank.call(f"/silences/{silence['id']}/lift", {})
    tank.call("/tags/resume", {"tag": "pump"})
    tank.call("/api/token", {})
    assert tank.described.unseen == set()


def test_a_repeated_silence_is_the_same_one(tank):
    given = {"duration": "1h", "reason": "work"}
    assert tank.call("/silences", given) == tank.call("/silences", given)
    tank.call("/silences", given | {"duration": "2h"})
    tank.call("/silences", given | {"tag": "flow"})
    assert len(tank.call("")["silences"]) == len(tank.call("/journal")) == 3


@pytest.mark.parametrize(
    ("path", "body", "says"),
    [
        ("/history?start=monday", None, 'start: "monday" is not a time'),
        ("/history?end=2024-10-27T02:30", None, "comes twice in Europe/Berlin"),
        ("/history?start=2024-10-05&end=2024-10-04", None, "ends before it starts"),
        ("/history?duration=long", None, "duration: write a number and a unit"),
        ("/history?" + "tag=flow&" * 101, None, "up to 100 tags"),
        ("/history.csv?tag=FLOW", None, 'Did you mean "flow"?'),
        ("/tags/suspend", {"tag": "flo", "duration": "1h", "reason": "x"}, 'Did you mean "flow"?'),
        ("/tags/resume", {"tag": "flow"}, "is not suspended"),
        ("/silences", {"tag": "FT*", "duration": "1h", "reason": "x"}, 'No tag is named "FT*"'),
        ("/review/7/undo", {}, "no answer to take back"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_call_is_explained_and_changes_nothing(tank, path, body, says):
    assert says in tank.call(path, body, status=400)["error"]
    assert tank.call("/journal") == []


def test_a_span_longer_than_the_calendar_is_all_that_is_stored(tank):
    assert tank.call("/history?duration=999999999d")["timeline"]["complete"]


def test_a_duration_may_be_in_words_and_in_parts():
    for text in ("90m", "1.5 hours", "1 Hour 30 minutes", "1h30min", " 1h 30m "):
        assert parse_duration(text) == HOUR + 30 * MINUTE
    for text in ("", "1", "1M", "1 month", "1h 30", "30m 1h", "1h 1h", "-1h"):
        with pytest.raises(ValueError, match="a number and a unit"):
            parse_duration(text)


def test_an_acknowledgement_does_not_wait_for_long_spans_to_be_read(tank, monkeypatch):
    entered, go_on, scores = threading.Semaphore(0), threading.Event(), history.score_blocks

    def from_a_slow_disk(*span):
        entered.release()
        assert go_on.wait(60)
        return scores(*span)

    monkeypatch.setattr(history, "score_blocks", from_a_slow_disk)
    with ThreadPoolExecutor(8) as people:
        reports = [people.submit(tank.call, "/handover") for _ in range(8)]
        assert all(entered.acquire(timeout=60) for _ in range(2))
        tank.call(f"/alerts/{tank.firing.id}/ack", {})
        assert tank.call("")["firing"][-1]["plant"] == "tank"
        assert not entered.acquire(blocking=False)
        go_on.set()
        assert all(each.result()["plant"] == "tank" for each in reports)


def test_a_hundred_tags_with_long_names_fit_in_a_request(tank):
    names = [f"ns=2;s=Works/Intake/Line {n}/Raw water pump/Bearing/Temperature" for n in range(100)]
    tags = dict.fromkeys(names, tank.config.tag("flow"))
    tank.handle.config = tank.config.model_copy(update={"tags": tags})
    found = tank.call(f"/history?duration=1m&{urlencode({'tag': names}, doseq=True)}")
    assert [each["tag"] for each in found["tags"]] == names
