"""A silence, an acknowledgement or maintenance covers only what it was given for."""

import json
from dataclasses import replace

import pytest

from ntlstream.config.load import load_config
from ntlstream.daemon.health import lifecycle
from ntlstream.daemon.health.findings import Finding
from ntlstream.monitor import Monitor
from ntlstream.records import Alert
from ntlstream.store import journal
from ntlstream.store.database import reading
from ntlstream.system.clock import now
from ntlstream.times import HOUR, MINUTE, format_instant
from tests.clocks import HastyClock
from tests.commands import commands
from tests.notify.delivery import deliver, queue
from tests.plants import readings, works
from tests.stored import START, commit, firing, made_up_step, resolved

AREAS = {"A": "intake", "A2": "intake", "B": "filters", "C": None}


def about(*tags, name="one", limits=(), echoes=(), revision=1, at=START):
    """An anomaly with these causes."""
    evidence = [firing(tag=tag, at=at).evidence[0] for tag in (*tags, *echoes)]
    return replace(
        firing(name, at=at),
        evidence=tuple(replace(e, reason="limit") if e.tag in limits else e for e in evidence),
        causes=tuple((tag, AREAS[tag]) for tag in tags),
        revision=revision,
    )


class Plant:
    """Its channel `ops` is a webhook, unless the settings say otherwise."""

    def __init__(self, path, receiver, **settings):
        usual = {
            "plant": "works",
            "period": "1m",
            "tags": {tag: {"area": area} for tag, area in AREAS.items()},
            "channels": {"ops": {"type": "webhook", "url": receiver.url}},
        }
        path.write_text(json.dumps(usual | settings))
        self.config, self.run, self.clock = load_config(path), commands(path), HastyClock()
        self._receiver = receiver

    def silence(self, *arguments, status=0):
        return self.run("silence", "--for", "1h", "--reason", "work", *arguments, status=status)

    async def sent(self, *notices, minutes=0):
        """What `ops` gets once these are stored and that much time has passed."""
        before = len(self._receiver.accepted)
        if notices:
            queue(self.config, *notices)
        self.clock.advance(60 * minutes)
        await deliver(self.config, clock=self.clock)
        return self._receiver.accepted[before:]

    async def keys(self, *notices, minutes=0):
        return [body["delivery_key"] for body in await self.sent(*notices, minutes=minutes)]


@pytest.fixture
def make(config_path, receiver):
    return lambda **settings: Plant(config_path, receiver, **settings)


@pytest.mark.parametrize(("passes_at", "joins"), [(110, True), (200, False)])
async def test_a_tag_that_passes_its_limit_pages_though_another_is_silenced(
    make, works_bundle, passes_at, joins
):
    plant = make(tags={"b1": {"limits": [0, 13]}}, alerts={"budget": "1/month"})
    rows, monitor = works(passes_at + 12, 1), Monitor(plant.config, works_bundle)
    rows.values[100:, 0] += 2
    rows.values[passes_at:, 3] = 14
    commit(plant.config, monitor.step([readings(rows[:108])]), channels=["ops"])
    (first,) = await plant.sent()
    plant.silence("--tag", "a1")
    assert "silenced" in plant.run("status")

    commit(plant.config, monitor.step([readings(rows[108:])]), channels=["ops"])
    page = (await plant.sent())[0]
    assert (page["id"] == first["id"], page["severity"]) == (joins, "critical")
    assert page["evidence"][0]["tag"] == "b1"
    assert ("new: b1 past its limit" in page["title"]) == joins


@pytest.mark.parametrize(
    ("scope", "grown", "new"),
    [
        (["--tag", "A"], about("A", "C", echoes=["B"]), None),
        (["--tag", "A"], about("A", "C", limits=["A"]), None),
        (["--tag", "A"], about("A", "C", limits=["C"]), ["C"]),
        (["--tag", "A"], about("A", "C", "A2"), ["A2"]),
        (["--tag", "A*"], about("A2", "A", "C"), None),
        (["--area", "intake"], about("A", "C", "A2"), None),
        (["--area", "intake"], about("A", "C", "B"), ["B"]),
        (["one"], about("C", "A", echoes=["B"]), None),
        (["one"], about("A", "C", limits=["A"]), ["A"]),
        (["one"], about("A", "C", "B"), ["B"]),
        (["--kind", "anomaly"], about("A", "C", "B", limits=["B"]), None),
    ],
)
async def test_what_a_silence_covers_of_an_alert_that_grows(make, scope, grown, new):
    plant = make()
    await plant.sent(about("A", "C"))
    plant.silence(*scope)
    sent = await plant.sent(replace(grown, revision=2))
    assert [body["new"] for body in sent] == ([new] if new else [])
    assert ("silenced" in plant.run("status")) == (new is None)


async def test_an_alert_that_opens_under_a_silence_is_sent_for_its_other_causes(make):
    plant = make()
    plant.silence("--tag", "A")
    assert await plant.sent(about("A", echoes=["B"])) == []
    (page,) = await plant.sent(about("A", "B", revision=2))
    assert (page["event"], page["new"]) == ("firing", ["B"])
    assert page["title"].startswith("intake, intake: new: B; abnormal since")
    plant.silence("--tag", "C")
    assert await plant.sent(about("A", "C", name="both silenced")) == []


async def test_a_silenced_tag_that_joins_waits_and_stops_no_reminder(make):
    plant = make(routes=[{"to": "ops", "remind_every": "40m"}])
    plant.silence("--tag", "B")
    assert await plant.keys(about("A"), about("A", "B", revision=2)) == ["one-1"]
    assert await plant.keys(minutes=41) == ["one-reminder-1"]
    assert [body["new"] for body in await plant.sent(minutes=20)] == [["B"]]


async def test_a_tag_that_joins_an_acknowledged_alert_starts_it_afresh(
    make, receiver, new_receiver, monkeypatch
):
    boss = new_receiver()
    urls = {"ops": receiver.url, "boss": boss.url}
    plant = make(
        channels={name: {"type": "webhook", "url": url} for name, url in urls.items()},
        routes=[{"to": "ops", "remind_every": "10m"}, {"to": "boss", "after": "15m"}],
    )
    for module in ("alerts", "outbox", "journal"):
        monkeypatch.setattr(f"ntlstream.store.{module}.now", plant.clock.now)
    await plant.sent(about("A"))
    plant.run("ack", "one", "--author", "ann")
    assert await plant.keys(minutes=60) == []

    assert await plant.keys(about("A", "B", revision=2)) == ["one-2"]
    assert "unacknowledged" in plant.run("status")
    assert (await plant.keys(minutes=11), boss.keys) == (["one-reminder-1"], [])
    assert (await plant.keys(minutes=5), boss.keys) == ([], ["one-2"])

    assert "acknowledged by bob" in plant.run("ack", "one", "--author", "bob")
    assert "acknowledged by bob" in plant.run("ack", "one", "--author", "cy", "--note", "valve 3")
    assert await plant.keys(minutes=60) == []
    with reading(plant.config) as db:
        notes = [(each.author, each.detail) for each in journal.entries(db)]
    assert notes == [("ann", ""), ("bob", ""), ("cy", "valve 3")]

    assert await plant.keys(about("A", "B", "C", revision=3)) == ["one-3"]
    await plant.sent(about("A", "B", "C", limits=["C"], revision=4), minutes=14)
    assert boss.keys == ["one-2"]
    await plant.sent(minutes=2)  # what joins later does not put off an escalation
    assert boss.keys == ["one-2", "one-4"]


@pytest.mark.parametrize("action", ["ack", "silence", "tag", "area"])
async def test_a_new_bad_tag_is_new(make, action):
    plant = make(routes=[{"to": "ops", "remind_every": "10m"}])

    def found(*tags):
        with reading(plant.config) as db:
            return lifecycle.changes(db, plant.config, {"bad_tags": Finding("Bad.", tags)}, now())

    (first,) = await plant.sent(*found("A"))
    if action == "ack":
        plant.run("ack", first["id"])
    else:
        scopes = {"silence": [first["id"]], "tag": ["--tag", "A"], "area": ["--area", "intake"]}
        plant.silence(*scopes[action])
    assert await plant.sent(minutes=11) == []
    assert (await plant.sent(*found("A", "B")))[0]["new"] == ["B"]
    assert [body["event"] for body in await plant.sent(minutes=11)] == ["reminder"]


async def test_pagerduty_gets_a_new_incident_for_what_is_new_and_no_other_trigger(
    make, receiver, monkeypatch
):
    monkeypatch.setattr("ntlstream.notify.channels.pagerduty.SPACING_SECONDS", 0)
    plant = make(
        channels={"ops": {"type": "pagerduty", "url": receiver.url, "routing_key": "k" * 32}},
        routes=[{"to": "ops", "remind_every": "10m"}],
    )

    async def events(*notices, minutes=0):
        sent = await plant.sent(*notices, minutes=minutes)
        return [f"{each['event_action']} {each['dedup_key'][10:]}" for each in sent]

    assert await events(about("A")) == ["trigger one"]
    # Either of these would open again an incident that a responder has resolved there.
    assert await events(about("A", echoes=["B"], revision=2), minutes=11) == []
    plant.run("ack", "one")
    assert await events() == ["acknowledge one"]
    grown = about("A", "B", revision=3)
    assert await events(grown) == ["trigger one-2", "resolve one"]
    assert "new: B" in receiver.accepted[-2]["payload"]["summary"]
    plant.run("ack", "one")
    assert await events() == ["acknowledge one-2"]
    worse = replace(grown, severity="critical", revision=4)
    assert await events(worse) == ["trigger one-3", "resolve one-2"]
    assert await events() == []
    assert await events(resolved(worse)) == ["resolve one", "resolve one-2", "resolve one-3"]


async def test_a_digest_names_what_is_new(make, receiver):
    plant = make(channels={"ops": {"type": "teams", "url": receiver.url}})
    await plant.sent(about("A"))
    others = [about("C", name=f"id{number}") for number in range(4)]
    (digest,) = await plant.sent(about("A", "B", revision=2), *others)
    assert "UTC, intake, new: B: A was 9" in json.dumps(digest)


async def test_an_area_s_channel_is_told_once_a_tag_of_that_area_is_a_cause(make):
    plant = make(routes=[{"to": "ops", "area": "filt*"}, {"to": []}])
    assert await plant.sent(about("A", echoes=["B"])) == []
    assert [body["area"] for body in await plant.sent(about("A", "B", revision=2))] == ["intake"]
    assert "anomaly in intake" in plant.run("status")
    assert "intake" in plant.run("alerts")
    assert "Choose from filters, intake" in plant.silence("--area", "fitlers", status=1)
    assert "area is empty" in plant.silence("--area", "", status=1)


async def test_a_planned_silence_holds_only_in_its_time_and_can_be_lifted(make, monkeypatch):
    plant = make()
    monkeypatch.setattr("ntlstream.store.outbox.now", plant.clock.now)
    for hours in (1, 3):
        plant.silence("--from", format_instant(now() + hours * HOUR))
    assert plant.run("status").count("planned from") == 2
    plant.run("silence", "--lift", "2")
    assert plant.run("status").count("planned from") == 1
    for name, sent in [("before", ["before-1"]), ("in", []), ("after", ["after-1"])]:
        assert await plant.keys(about("A", name=name)) == sent
        assert await plant.keys(minutes=61) == (["in-1"] if name == "in" else [])
    assert await plant.keys(about("A", name="lifted")) == ["lifted-1"]
    assert "would have ended" in plant.silence("--from", "2020-01-01T00:00", status=1)


def declare(plant, first, last, verdict="--maintenance"):
    plant.run("feedback", verdict, "--from", format_instant(first), "--to", format_instant(last))


async def test_maintenance_declared_ahead_pages_only_for_what_outlasts_it(make, works_bundle):
    plant = make(alerts={"budget": "1/month"}, routes=[{"to": "ops", "remind_every": "1m"}])
    rows, monitor = works(330, 1), Monitor(plant.config, works_bundle)
    rows.values[110:130, 0] += 5
    rows.values[250:, 3] += 5

    def watch(first, last):
        commit(plant.config, step := monitor.step([readings(rows[first:last])]), channels=["ops"])
        return step.alerts

    declare(plant, rows.time[100], rows.time[300])
    watch(0, 90)
    assert "(planned)" in plant.run("status")
    brief, lasting = watch(90, 290)
    assert (brief.state, lasting.state) == ("resolved", "firing")
    assert await plant.sent(minutes=5) == []
    assert "(under way)" in plant.run("status")
    assert "in maintenance" in plant.run("status")
    no_data = Alert.of_health("works", "no_data", int(rows.time[200]), "No data.")
    assert len(await plant.sent(no_data, resolved(no_data))) == 2

    watch(290, 330)
    assert [(body["id"], body["event"]) for body in await plant.sent()] == [(lasting.id, "firing")]
    assert "aintenance" not in plant.run("status")


async def test_a_fault_that_outlasts_maintenance_is_sent_also_from_a_backlog(make):
    plant = make()
    declare(plant, START, START + HOUR)
    assert await plant.sent(about("A")) == []
    ending = replace(resolved(about("A")), ended_at=START + 2 * HOUR)
    assert await plant.keys(ending) == ["one-1", "one-2"]


async def test_a_later_verdict_on_the_span_calls_maintenance_off(make):
    plant = make()
    commit(plant.config, made_up_step([START + MINUTE]))
    declare(plant, START, START + HOUR)
    assert await plant.sent(about("A")) == []
    declare(plant, START, START + HOUR, "--true")
    assert await plant.keys() == ["one-1"]
    assert "aintenance" not in plant.run("status")
