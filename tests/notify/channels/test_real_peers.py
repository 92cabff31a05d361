"""A real Alertmanager, SMTP server and Kafka broker."""

import asyncio
import email
import email.policy
import json
import uuid
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from aiosmtpd.controller import Controller
from click.testing import CliRunner
from kafka import KafkaConsumer, TopicPartition
from markdown_it import MarkdownIt

from ntlstream.cli.main import main
from ntlstream.errors import UserError
from ntlstream.notify.channels import open_channel
from ntlstream.notify.post import Endpoint
from ntlstream.notify.score_publisher import ScorePublisher
from ntlstream.store import score_feed
from ntlstream.store.database import transaction, writing
from ntlstream.store.outbox import Notice
from ntlstream.system.clock import SYSTEM_CLOCK, now
from ntlstream.times import DAY, SECOND, format_instant
from tests.notify.delivery import CONSOLE, HOSTILE, deliver, dispatching, plant, queue, until
from tests.peers import fetch_json, running
from tests.receiver import SECRET
from tests.stored import START, commit, firing, made_up_step, resolved
from tools.broker import free_port
from tools.fast_clock import FastClock

ONE = firing("one", tag=HOSTILE)


@pytest.fixture
def alertmanager(tmp_path, receiver):
    """Starts it, always on the same port, with `receiver` as the one whom it notifies."""
    port = free_port()
    route = {
        "receiver": "hook",
        "group_by": ["alert_id"],
        "group_wait": "1s",
        "group_interval": "1s",
    }
    route["routes"] = [{"matchers": ["alertname=NtlstreamHeartbeat"], "receiver": "nobody"}]
    hook = {"name": "hook", "webhook_configs": [{"url": receiver.url}]}
    settings = {"route": route, "receivers": [hook, {"name": "nobody"}]}
    options = ("--cluster.listen-address=", "--storage.path=data")
    return lambda: running("prometheus-alertmanager", tmp_path, settings, *options, port=port)


def through(folder, url):
    return plant(folder, {"ops": {"type": "alertmanager", "url": url, "group_wait": "1s"}})


def shown(url):
    return {each["labels"]["alertname"]: each for each in fetch_json(f"{url}/api/v2/alerts")}


async def test_alertmanager_shows_an_alert_firing_staying_and_resolving(
    alertmanager, tmp_path, receiver
):
    with alertmanager() as url:
        config = through(tmp_path, url)
        queue(config, ONE)
        await deliver(config)
        await until(lambda: receiver.accepted, "its notification")
        first = shown(url)["NtlstreamAnomaly"]
    assert first["generatorURL"] == f"{CONSOLE}/plants/intake/alerts/one"
    assert first["annotations"]["description"].startswith("<script>")

    with alertmanager():  # it has forgotten
        async with dispatching(config, clock=FastClock(150)):
            await until(lambda: len(shown(url)) == 2, "the alert and the heartbeat")
            worse = replace(ONE, revision=2, severity="critical")
            queue(config, worse)
            await until(lambda: "critical" in str(shown(url)), "the update")
            assert len(fetch_json(f"{url}/api/v2/alerts")) == 2
            assert shown(url)["NtlstreamAnomaly"]["fingerprint"] == first["fingerprint"]
            await until(lambda: len(receiver.accepted) == 2, "its notification since the restart")
            queue(config, resolved(worse))
            await until(lambda: receiver.accepted[-1]["status"] == "resolved", "the resolution")
            assert list(shown(url)) == ["NtlstreamHeartbeat"]


async def test_alertmanager_notifies_of_a_tag_that_joins_an_alert_silenced_there(
    alertmanager, tmp_path, receiver
):
    first = replace(firing("one"), causes=(("LT101", "intake"),))
    grown = replace(first, causes=(*first.causes, ("FT201", None)), revision=2)
    with alertmanager() as url:
        config = through(tmp_path, url)
        queue(config, first)
        await deliver(config)
        await until(lambda: receiver.accepted, "its notification")
        labels = shown(url)["NtlstreamAnomaly"]["labels"]
        assert labels["area"] == "intake"
        silence = {
            "matchers": [{"name": k, "value": v, "isRegex": False} for k, v in labels.items()],
            "startsAt": format_instant(now() - DAY),
            "endsAt": format_instant(now() + DAY),
            "createdBy": "ann",
            "comment": "on it",
        }
        assert (await Endpoint(f"{url}/api/v2/silences").post(silence)).outcome == "accepted"
        queue(config, grown)
        await deliver(config)
        await until(lambda: "new: FT201" in str(receiver.accepted), "the second notification")
        assert receiver.accepted[-1]["status"] == "firing"
        assert len(fetch_json(f"{url}/api/v2/alerts")) == 2  # with the heartbeat
        queue(config, resolved(grown))
        await deliver(config)
        assert list(shown(url)) == ["NtlstreamHeartbeat"]


async def test_alertmanager_notifies_of_an_alert_that_had_already_ended(
    alertmanager, tmp_path, receiver
):
    with alertmanager() as url:
        config = through(tmp_path, url)
        queue(config, ONE, resolved(ONE))
        await deliver(config)
        await until(lambda: len(receiver.accepted) == 2, "both notifications")
    assert [body["status"] for body in receiver.accepted] == ["firing", "resolved"]


@pytest.fixture
def smtp():
    mails = []

    async def take(server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mails.append((envelope.rcpt_tos, mail))
        return "250 OK"

    server = Controller(SimpleNamespace(handle_DATA=take), "127.0.0.1", free_port())
    server.start()
    yield f"mailto://127.0.0.1:{server.port}?from=monitor@example.com&to=ops@example.com", mails
    server.stop()


async def test_the_mail_arrives_with_names_as_text(tmp_path, smtp):
    url, mails = smtp
    config = plant(tmp_path, {"ops": {"type": "apprise", "url": url}})
    queue(config, replace(ONE, plant="in\r\nBcc: x@example.com"))
    await deliver(config)
    ((recipients, mail),) = mails
    assert (recipients, mail["Bcc"]) == (["ops@example.com"], None)
    assert mail["Subject"].startswith("in\\r\\nBcc: x@example.com: abnormal since")
    assert mail.get_content_type() == "text/plain"
    said, link = mail.get_content().splitlines()
    assert said.startswith("<script>alert(1)</script> <!channel> @everyone")
    assert link.endswith("/alerts/one")


async def test_other_services_get_no_mention_or_link(tmp_path, receiver):
    url = receiver.url.replace("http", "json")
    await open_channel(plant(tmp_path, {"ops": {"type": "apprise", "url": url}}), "ops", None).send(
        Notice.of(ONE)
    )
    text = receiver.accepted[0]["message"]
    assert not any(markup in text for markup in ("<!channel>", "@everyone", "](", "<script"))
    assert "<!channel> @everyone" in text.replace("\N{ZERO WIDTH SPACE}", "")


async def test_a_chat_that_reads_markdown_shows_names_whole(tmp_path, receiver):
    url = f"mmost://{urlsplit(receiver.url).netloc}/token"
    name = "*a* **b** _c_ __d__ ~~e~~ `f` 2*3*4 FIT_101_PV"
    channel = open_channel(plant(tmp_path, {"ops": {"type": "apprise", "url": url}}), "ops", None)
    await channel.send(Notice.of(firing("one", tag=name)))
    shown = MarkdownIt().enable("strikethrough").render(receiver.accepted[0]["text"])
    assert name in shown.replace("\N{HAIR SPACE}", "").replace("\u02cb", "`")
    assert "FIT_101_PV" in shown  # a usual name can be searched for


def test_an_unknown_apprise_address_is_refused_unquoted(tmp_path, capfd):
    config = plant(tmp_path, {"ops": {"type": "apprise", "url": f"nothing://{SECRET}"}})
    with pytest.raises(UserError, match=r"channels\.ops\.url") as caught:
        open_channel(config, "ops", None)
    assert SECRET not in f"{caught.value}{capfd.readouterr()}"


def read_topic(bootstrap, topic, count):
    consumer = KafkaConsumer(bootstrap_servers=bootstrap, consumer_timeout_ms=30_000)
    consumer.assign([TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)])
    consumer.seek_to_beginning()
    records = [next(consumer) for _ in range(count)]
    consumer.close()
    assert {record.key for record in records} == {b"intake"}
    return [json.loads(record.value) for record in records]


async def test_kafka_gets_the_alerts_and_every_new_score_across_a_gap(tmp_path, kafka_bootstrap):
    topic = uuid.uuid4().hex
    settings = {"topic": topic, "scores_topic": f"{topic}.s", "bootstrap_servers": kafka_bootstrap}
    config = plant(tmp_path, {"ops": {"type": "kafka", **settings}})
    commit(config, made_up_step([START]))
    with writing(config) as db, transaction(db):
        score_feed.begin(db, "ops")
    ticks = [START + SECOND, START + 2 * SECOND, START + DAY // 2, START + 3 * DAY]
    commit(config, made_up_step(ticks))
    queue(config, ONE, resolved(ONE))
    await deliver(config)
    channel = open_channel(config, "ops", None)
    publisher = ScorePublisher(config, "ops", channel, channel.scores_topic, SYSTEM_CLOCK)
    feeding = asyncio.create_task(publisher.run())
    await until(lambda: not score_feed.unsent(config, "ops"), "the scores")
    feeding.cancel()
    await channel.close()
    assert [a["delivery_key"] for a in read_topic(kafka_bootstrap, topic, 2)] == ["one-1", "one-2"]
    scores = read_topic(kafka_bootstrap, f"{topic}.s", 4)
    assert [each["score"] for each in scores] == [tick / SECOND for tick in ticks]
    assert scores[0]["time"] == "2026-03-02T00:00:01Z"


def test_notify_test_fires_and_resolves_on_each_and_names_those_that_fail(
    config_path, smtp, alertmanager, receiver, new_receiver, kafka_bootstrap
):
    hooks = {kind: new_receiver() for kind in ("webhook", "slack", "teams", "pagerduty", "broken")}
    hooks["broken"].status = 404
    channels = {kind: {"type": kind, "url": hook.url} for kind, hook in hooks.items()}
    channels["broken"]["type"], channels["pagerduty"]["routing_key"] = "webhook", SECRET
    channels["mail"] = {"type": "apprise", "url": smtp[0]}
    channels["bus"] = {
        "type": "kafka",
        "topic": uuid.uuid4().hex,
        "bootstrap_servers": kafka_bootstrap,
    }
    with alertmanager() as url:
        channels["am"] = {"type": "alertmanager", "url": url, "group_wait": "1s"}
        config_path.write_text(
            json.dumps({"plant": "intake", "period": "1s", "channels": channels})
        )
        done = CliRunner().invoke(main, ["notify-test", "--config", str(config_path)])
    assert done.exit_code == 1
    assert done.stdout.count("fired and resolved") == 7
    assert "broken: failed: HTTP 404" in done.stdout
    assert SECRET not in done.output
    assert [len(hook.accepted) for hook in hooks.values()] == [2, 2, 2, 2, 0]
    assert len(smtp[1]) == 2
    assert receiver.accepted[0]["commonLabels"]["alertname"] == "NtlstreamTest"
