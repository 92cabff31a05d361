"""Routes, escalation, reminders, silences and digests, on a clock that the test moves."""

from dataclasses import replace

import pytest

from ntlstream.errors import UserError
from ntlstream.notify.channels.chat import Teams
from ntlstream.notify.routes import rules_for
from ntlstream.records import Alert
from ntlstream.store import journal, silences
from ntlstream.store.silences import Scope
from ntlstream.times import HOUR
from tests.clocks import HastyClock
from tests.notify.delivery import deliver, dispatching, plant, queue, until, waiting
from tests.stored import START, firing, resolved

ONE = firing("one", tag="FT[2]01")
NO_DATA = Alert.of_health("intake", "no_data", START, "No data.")
HOOK = {"type": "webhook", "url": "http://127.0.0.1:1/"}
TOPIC = {"type": "kafka", "topic": "t"}


@pytest.fixture
def clock():
    return HastyClock()


@pytest.mark.parametrize(
    ("routes", "alert", "told"),
    [
        ([], ONE, "abc"),
        ([{"kind": "health", "to": "a"}], NO_DATA, "abc"),
        ([{"kind": "health", "to": "a"}], ONE, "bc"),
        ([{"tag": "FT[2]*", "to": "a"}, {"tag": "LT*", "to": "b, c"}], ONE, "a"),
        ([{"severity": "critical", "to": "a"}, {"to": ["b", "c"]}], ONE, "bc"),
        (
            [{"severity": "critical", "to": "a"}, {"to": "b, c"}],
            replace(ONE, severity="critical"),
            "abc",
        ),
        ([{"plant": "out*", "to": "a"}, {"plant": "in*", "kind": "anomaly", "to": "b"}], ONE, "bc"),
        ([{"kind": "anomaly", "to": "a, b, c"}], NO_DATA, "abc"),
        ([{"kind": "anomaly", "to": "a, b, c"}, {"kind": "no_data", "to": []}], NO_DATA, ""),
    ],
)
def test_who_is_told(tmp_path, routes, alert, told):
    config = plant(tmp_path, dict.fromkeys("abc", HOOK), routes=routes)
    assert "".join(name for name in "abc" if rules_for(config, alert, name)) == told


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"routes": [{"to": "opps"}]}, 'routes.0.to: "opps" is not under channels'),
        ({"routes": [{"to": "ops", "tags": "x"}]}, "did you mean tag"),
        ({"routes": [{"to": "ops", "s3cr3t": None}]}, "one of its keys is not a setting"),
        ({"routes": [{"to": "ops", "kind": "anomalies"}]}, "choose from health, anomaly"),
        ({"channels": {"x": {"type": "slack"}}}, "a slack channel needs url"),
        ({"channels": {"x": {"type": "slack", "url": "s3cr3t"}}}, "channels.x.url: write a whole"),
        ({"channels": {"x": HOOK | {"routing_key": "s3cr3t"}}}, "takes no routing_key"),
        ({"channels": {"x": HOOK | {"secrets": "s3cr3t"}}}, "did you mean secret"),
        ({"channels": {"x": {"type": "s3cr3t"}}}, "channels.x.type: should be 'webhook', 'slack'"),
        ({"channels": {"x": TOPIC | {"tls": {"ca_fil": "s3cr3t"}}}}, "did you mean ca_file"),
        ({"channels": {"x": TOPIC}}, "needs bootstrap_servers"),
        ({"http": {"listen": "8642"}}, "such as 127.0.0.1:8642"),
        ({"http": {"token": "s3cr3t"}}, "at least 16"),
        ({"http": {"url": "https://me:s3cr3t@plant"}}, "no path or login"),
    ],
)
def test_a_mistake_in_the_settings_is_named_without_its_value(tmp_path, settings, message):
    with pytest.raises(UserError, match=message) as caught:
        plant(tmp_path, **{"channels": {"ops": HOOK}} | settings)
    assert "s3cr3t" not in str(caught.value)


@pytest.fixture
def escalating(tmp_path, receiver, new_receiver):
    boss = new_receiver()
    routes = [{"to": "ops", "remind_every": "10m"}, {"to": "boss", "after": "15m"}]
    return plant(tmp_path, {"ops": receiver, "boss": boss}, routes=routes), boss


async def test_an_unattended_alert_is_repeated_and_escalated(escalating, receiver, clock):
    config, boss = escalating
    queue(config, ONE)
    for minutes, reminders, escalated in [(0, 0, 0), (9, 0, 0), (2, 1, 0), (5, 1, 1), (6, 2, 1)]:
        clock.advance(minutes * 60)
        await deliver(config, clock=clock)
        assert (len(receiver.keys) - 1, len(boss.keys)) == (reminders, escalated)
    queue(config, resolved(ONE))
    clock.advance(3600)
    await deliver(config, clock=clock)
    assert receiver.keys == ["one-1", "one-reminder-1", "one-reminder-2", "one-2"]
    assert boss.keys == ["one-1", "one-2"]


async def test_an_acknowledgement_stops_both(escalating, receiver, clock):
    config, boss = escalating
    queue(config, ONE)
    await deliver(config, clock=clock)
    journal.acknowledge(config, ONE, "day shift")
    assert journal.acknowledge(config, ONE, "night shift").author == "day shift"
    clock.advance(3600)
    await deliver(config, clock=clock)
    queue(config, resolved(ONE))
    await deliver(config, clock=clock)
    assert (receiver.keys, boss.keys) == (["one-1", "one-2"], [])


async def test_an_alert_that_turns_critical_reaches_the_pager(tmp_path, receiver):
    routes = [{"severity": "critical", "to": "ops"}, {"to": []}]
    config = plant(tmp_path, {"ops": receiver}, routes=routes)
    queue(config, ONE)
    await deliver(config)
    assert receiver.keys == []
    queue(config, replace(ONE, severity="critical"), channels=[])
    await deliver(config)
    assert [body["severity"] for body in receiver.accepted] == ["critical"]


async def test_a_silence_holds_back_all_but_endings_until_it_ends(tmp_path, receiver, clock):
    config = plant(tmp_path, {"ops": receiver})
    brief, lasting = firing("brief"), firing("lasting")
    queue(config, ONE)
    silences.create(config, Scope(), HOUR, "day shift", "pump swap")
    queue(config, resolved(ONE), brief, resolved(brief), lasting)
    await deliver(config, clock=clock)
    assert receiver.keys == ["one-1", "one-2"]
    clock.advance(3600)
    await deliver(config, clock=clock)
    assert receiver.keys[2:] == ["lasting-1"]


def test_a_tags_silence_covers_only_the_alerts_that_it_leads():
    both = replace(ONE, evidence=(*firing(tag="LT101").evidence, *ONE.evidence))
    assert [Scope(tag="FT*").covers(each) for each in (ONE, both, NO_DATA)] == [True, False, False]


@pytest.fixture
def chat(tmp_path, receiver, monkeypatch):
    said, say = [], Teams.send_message

    async def listen(self, message):
        self._endpoint._spacing = 0
        said.append(message)
        return await say(self, message)

    monkeypatch.setattr(Teams, "send_message", listen)
    return plant(tmp_path, {"ops": {"type": "teams", "url": receiver.url}}), said


async def test_a_backlog_becomes_digests_that_list_every_id_in_order(chat):
    config, said = chat
    alerts = [firing(f"id{number:02}") for number in range(40)]
    queue(config, *(each for a in alerts[:-1] for each in (a, resolved(a))), alerts[-1])
    await deliver(config)
    assert [message.title for message in said] == [
        "intake: 25 alerts, 0 still firing",
        "intake: 15 alerts, 1 still firing",
    ]
    assert [line.split()[0] for each in said for line in each.lines] == [a.id for a in alerts]


async def test_a_flood_is_gathered_and_a_stop_sends_what_was_gathered(chat):
    config, said = chat
    async with dispatching(config):
        for number in range(10):
            queue(config, firing(f"id{number}"))
            await until(lambda: not waiting(config), "the message")
        queue(config, firing("x"))
        queue(config, firing("y"))
    assert [len(message.lines) for message in said] == [1] * 10 + [2]


async def test_alerts_gather_while_the_daemon_catches_up(chat):
    config, said = chat
    async with dispatching(config) as sender:
        sender.catching_up = True
        for number in range(5):
            queue(config, firing(f"id{number}"))
            assert sender._batch(sender._due(), closing=False) == []
        sender.catching_up = False
        await until(lambda: said, "the digest")
    assert [len(message.lines) for message in said] == [5]
