"""From the worker's reports to stored health alerts, on a clock that the test moves."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from ntlstream.daemon.health import lifecycle
from ntlstream.daemon.health.checkup import Checkup
from ntlstream.daemon.health.plant_health import PlantHealth
from ntlstream.daemon.plant.worker import Progress
from ntlstream.errors import UserError
from ntlstream.notify.bypass import Bypass
from ntlstream.notify.channels import open_channel
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.notify.trial import try_channels
from ntlstream.records import Alert, Rejection, SenderTrouble, Status
from ntlstream.store import journal, outbox
from ntlstream.store.alerts import list_alerts
from ntlstream.store.database import writing
from ntlstream.system.clock import now
from ntlstream.times import HOUR, SECOND
from tests.clocks import ManualClock
from tests.notify.delivery import deliver, plant, queue
from tests.stored import START, commit, firing, made_up_step


class Daemon:
    def __init__(self, config):
        self.config, self.clock, self.failure = config, ManualClock(), None
        self.restart()

    def restart(self):
        config, clock = self.config, self.clock
        self.health = PlantHealth(config, clock)
        senders = [Dispatcher(config, "ops", open_channel(config, "ops", None), clock)]
        bypass = Bypass(None, clock)
        self.checkup = Checkup(config, self.health, senders, bypass, lambda: self.failure, clock)

    async def run(self, seconds, rows=True, reports=True, caught_up=True, missing=(), **more):
        """Returns the kinds that are firing at the end."""
        for _ in range(0, seconds, 10):
            self.clock.advance(10)
            tick = START + int(self.clock.monotonic()) * SECOND
            step = made_up_step([tick], rejections=more.get("rejections", ()))
            step.rows.values[:, list(missing)] = np.nan
            step.scores.status[:] = more.get("status", Status.OK)
            if reports:
                if step.rejections:
                    commit(self.config, made_up_step(rejections=step.rejections))
                known = {"senders": more.get("senders", ()), "heard": rows}
                self.health.record(Progress([step] * rows, caught_up, "m1", ("a", "b"), **known))
            await self.checkup.check()
        return [alert.kind for alert in list_alerts(self.config) if alert.state == "firing"]


@pytest.fixture
def free(monkeypatch):
    disk = SimpleNamespace(free=1e10)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    return disk


@pytest.fixture
def daemon(tmp_path, receiver, free):
    return Daemon(plant(tmp_path, {"ops": receiver}))


async def test_a_healthy_replay_with_pauses_and_brief_troubles_raises_nothing(daemon):
    for trouble in ({"rows": False}, {"missing": [0]}, {"caught_up": False}, {"status": 2}):
        await daemon.run(60, **trouble)
        await daemon.run(10)
    assert list_alerts(daemon.config) == []


async def test_a_long_upgrade_is_told_as_that_and_is_no_stall_or_lack_of_data(daemon):
    for _ in range(90):
        daemon.clock.advance(10)
        daemon.health.record(Progress([], False, None, (), outdated="m0"))
        await daemon.checkup.check()
        assert daemon.health.vitals().status == "upgrading"
    (alert,) = list_alerts(daemon.config)
    assert (alert.kind, "earlier release" in alert.summary) == ("falling_behind", True)
    await daemon.run(20, rows=False, caught_up=False)
    assert daemon.health.vitals().status == "waiting_for_data"
    assert await daemon.run(10) == []
    assert len(list_alerts(daemon.config)) == 1


async def test_a_failed_upgrade_is_critical_also_if_training_had_failed_before(daemon):
    daemon.failure = "too few rows"
    assert await daemon.run(10) == ["training_failed"]
    daemon.failure = "no memory"
    daemon.health.record(Progress([], False, None, (), outdated="m0"))
    await daemon.checkup.check()
    (alert,) = list_alerts(daemon.config)
    assert (alert.severity, alert.revision) == ("critical", 2)
    assert "not watched" in alert.summary
    assert "no memory" in alert.summary


@pytest.mark.parametrize(
    ("kind", "trouble", "seconds"),
    [
        ("no_data", {"rows": False}, 70),
        ("stalled", {"reports": False}, 70),
        ("bad_tags", {"missing": [1]}, 70),
        ("stale", {"missing": [0, 1], "status": Status.STALE}, 70),
        ("falling_behind", {"caught_up": False}, 310),
        ("rejected_input", {"rejections": [Rejection("p", "late", "")]}, 310),
        ("bad_tags", {"senders": (SenderTrouble("behind", ("b",), "t/1", HOUR),)}, 70),
    ],
)
async def test_a_trouble_is_one_alert_across_a_restart_and_ends_when_it_is_over(
    daemon, receiver, kind, trouble, seconds
):
    await daemon.run(10)
    assert await daemon.run(seconds, **trouble) == [kind]
    daemon.restart()
    assert await daemon.run(seconds + 60, **trouble) == [kind]
    assert await daemon.run(seconds + 60) == []
    await deliver(daemon.config)
    assert [(a["kind"], a["state"]) for a in receiver.accepted] == [
        (kind, "firing"),
        (kind, "resolved"),
    ]


async def test_a_tag_that_comes_and_goes_does_not_chatter_and_a_second_is_news(daemon):
    for _ in range(4):
        await daemon.run(90, missing=[0])
        await daemon.run(20)
    await daemon.run(90, missing=[1])
    (alert,) = list_alerts(daemon.config)
    assert (alert.state, alert.revision, alert.tags) == ("firing", 2, ["a", "b"])


async def test_an_anomaly_stays_open_when_the_data_stops(daemon):
    queue(daemon.config, firing())
    assert await daemon.run(200, rows=False) == ["anomaly", "no_data"]


async def test_low_disk_and_failed_training(daemon, free):
    free.free, daemon.failure = 4e8, "too few rows"
    assert sorted(await daemon.run(10)) == ["low_disk", "training_failed"]
    free.free, daemon.failure = 6e8, None
    daemon.restart()
    assert len(await daemon.run(10)) == 2
    free.free = 9e8
    with writing(daemon.config) as db:
        db.execute(
            "INSERT INTO models VALUES (1, 'm2', ?, 0, 'schedule', 1, '')", (daemon.clock.now(),)
        )
    assert await daemon.run(10) == []


async def test_a_channel_that_keeps_failing_or_refuses_is_an_alert(daemon, receiver):
    with writing(daemon.config) as db:
        outbox.note_trouble(db, "ops", "HTTP 503", refused=False)
    assert await daemon.run(10) == []
    assert await daemon.run(270) == []
    assert await daemon.run(60) == ["channel_failing"]
    await deliver(daemon.config)
    assert "ops (HTTP 503)" in receiver.accepted[0]["summary"]
    assert await daemon.run(10) == []
    receiver.status = 404
    await deliver(daemon.config)
    assert await daemon.run(10) == []  # a refusal of its own ending would loop for ever
    queue(daemon.config, firing())
    await deliver(daemon.config)
    assert await daemon.run(10) == ["anomaly", "channel_failing"]
    await deliver(daemon.config)
    receiver.status = 200
    await try_channels(daemon.config, ["ops"], print)
    assert await daemon.run(10) == ["anomaly"]


async def test_downtime_is_not_held_against_a_channel(daemon):
    with writing(daemon.config) as db:
        db.execute("INSERT INTO channel_troubles VALUES ('ops', ?, 'HTTP 503', 0)", (now() - HOUR,))
    assert await daemon.run(10) == []


async def test_warming_up_after_a_brief_gap_is_no_alert(daemon):
    await daemon.run(10, status=Status.STALE)
    assert await daemon.run(100, status=Status.WARMING_UP) == []
    assert await daemon.run(10, status=Status.STALE) == ["stale"]


async def test_a_slow_plant_is_watched_across_a_restart_but_not_without_kafka(daemon):
    daemon.config = daemon.config.model_copy(update={"period": HOUR})
    daemon.restart()
    await daemon.run(10)
    for _ in range(2):
        daemon.restart()
        await daemon.run(10, rows=False)
        assert daemon.health.vitals().status == "ok"
    await daemon.run(70, rows=False, caught_up=False)
    assert daemon.health.vitals().status == "cut_off"
    assert await daemon.run(240, rows=False, caught_up=False) == ["falling_behind"]
    assert "not being watched" in list_alerts(daemon.config)[0].summary


async def test_a_loss_stands_until_it_is_acknowledged(daemon):
    loss = Alert.of_health("intake", "lost_offsets", now(), "Lost.")
    queue(daemon.config, loss)
    assert await daemon.run(10) == ["lost_offsets"]
    journal.acknowledge(daemon.config, loss, "day shift")
    assert await daemon.run(10) == []


async def test_news_of_a_full_disk_gets_out_though_it_cannot_be_stored(daemon, receiver, free):
    def full(*_):
        raise UserError("disk full")

    free.free = 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lifecycle, "store", full)
        assert await daemon.run(30) == []
    assert [body["kind"] for body in receiver.accepted] == ["low_disk"]
    free.free = 1e10
    await daemon.run(20)
    await deliver(daemon.config)
    assert len({body["id"] for body in receiver.accepted}) == 1
    assert receiver.accepted[-1]["state"] == "resolved"


@pytest.mark.parametrize(
    ("kind", "trouble"),
    [
        ("no_data", {"rows": False}),
        ("stalled", {"reports": False}),
        ("bad_tags", {"missing": [1]}),
        ("stale", {"missing": [0, 1], "status": Status.STALE}),
    ],
)
async def test_frequent_restarts_neither_hide_a_trouble_nor_make_one_up(daemon, kind, trouble):
    for _ in range(5):
        daemon.restart()
        assert await daemon.run(30) == []
    for _ in range(5):
        daemon.restart()
        found = await daemon.run(30, **trouble)
    assert found == [kind]


async def test_a_clock_that_is_set_back_does_not_hold_a_loss_open(daemon):
    queue(daemon.config, Alert.of_health("intake", "lost_offsets", now() + 24 * HOUR, "Lost."))
    assert await daemon.run(10) == []


async def test_time_between_restarts_counts_as_silence_if_nothing_came_in_it(daemon):
    async def lives(**more):
        for _ in range(3):
            daemon.clock.advance(20)
            daemon.restart()
            found = await daemon.run(10, **more)
        return found

    assert await lives() == []
    assert await lives(rows=False) == ["no_data"]


async def test_rows_that_wait_for_a_sender_are_no_lack_of_data(daemon):
    await daemon.run(10)
    awaited = (SenderTrouble("awaited", ("b",), "t/1", HOUR),)
    assert await daemon.run(120, rows=False, senders=awaited) == []
    vitals = daemon.health.vitals()
    assert (vitals.status, "sender of b (on t/1)" in vitals.trouble) == ("catching_up", True)


async def test_rows_that_wait_for_too_long_are_a_lack_of_data(daemon):
    await daemon.run(10)
    awaited = (SenderTrouble("awaited", ("b",), "t/1", HOUR),)
    assert await daemon.run(400, rows=False, senders=awaited) == ["no_data"]


async def test_a_silent_sender_is_an_alert_only_if_its_tags_are_watched(daemon):
    assert await daemon.run(70, senders=(SenderTrouble("silent", ("old",), "t/1", HOUR),)) == []
    silent = (SenderTrouble("silent", ("old", "b"), "t/1", HOUR),)
    assert await daemon.run(70, senders=silent) == ["bad_tags"]


async def test_a_few_late_readings_are_no_alert_but_one_that_is_dropped_is(daemon, receiver):
    await daemon.run(10, rejections=[Rejection("p", "late", "", 99)])
    assert await daemon.run(100) == []
    for _ in range(4):
        await daemon.run(10, rejections=[Rejection("p", "future", "")])
        await daemon.run(590)
    daemon.clock.advance(6 * 3600)
    await daemon.run(10)
    await deliver(daemon.config)
    told = [(each["state"], each["summary"].split()[5]) for each in receiver.accepted]
    assert told == [("firing", "1"), ("resolved", "1"), ("firing", "1"), ("resolved", "3")]


async def test_a_stopped_plant_is_shown_as_such_and_its_instruments_may_be_off(daemon):
    assert await daemon.run(600, status=Status.STOPPED, missing=[0]) == []
    assert (daemon.health.status(), daemon.health.vitals().score) == ("plant_stopped", None)
