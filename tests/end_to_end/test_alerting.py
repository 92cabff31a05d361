"""The real daemon, with channels that fail and operators who act."""

import json
import os
import time
from contextlib import closing

from click.testing import CliRunner
from kafka import KafkaAdminClient, TopicPartition

from ntlstream.cli.main import main
from ntlstream.store.alerts import list_alerts
from tests.plants import small_plant
from tests.receiver import SECRET
from tests.stored import activate

# By default the outage lasts just as long as the two runs take.
OUTAGE_SECONDS = float(os.environ.get("NTLSTREAM_OUTAGE_SECONDS", "0"))


def change_settings(plant, old, new):
    path = plant.folder / "plant.yaml"
    path.write_text(path.read_text().replace(old, new))


def command_line(plant, *arguments, status=0):
    """In this process, which saves a start of Python each time."""
    done = CliRunner().invoke(main, [*map(str, arguments), "--config", plant.folder / "plant.yaml"])
    assert done.exit_code == status, done.output
    return done.stdout


def publish(plant, rows):
    command_line(plant, "replay", plant.write(rows), "--yes")


def anomalies(plant):
    return [alert for alert in list_alerts(plant.config) if alert.kind == "anomaly"]


def test_failing_channels_get_all_in_order_after_a_restart_and_delay_nothing(
    plant, small_bundle, new_receiver
):
    failing = {name: new_receiver() for name in ("down", "limited", "hung")}
    failing["down"].status = 503
    failing["limited"].script = [(429, {"Retry-After": "2"})] * 1000
    failing["hung"].answering.clear()
    for name, each in failing.items():
        change_settings(
            plant, "channels: {", f"channels: {{{name}: {{type: webhook, url: '{each.url}'}}, "
        )
    activate(plant.config, small_bundle)
    rows = small_plant(2400, 1)
    for start in range(300, 2400, 400):
        rows.values[start : start + 60, 1] += 4
    publish(plant, rows[:1200])
    plant.serve()
    plant.wait_for_rows(1200)
    plant.wait(lambda: all(each.requests for each in failing.values()), "an attempt on each")
    began = time.monotonic()
    time.sleep(OUTAGE_SECONDS / 2)
    plant.daemon.kill()
    plant.daemon.wait()
    publish(plant, rows[1200:])
    plant.serve()
    plant.wait_for_rows(2400)
    keys = [f"{alert.id}-{n + 1}" for alert in anomalies(plant) for n in range(alert.revision)]
    assert len(anomalies(plant)) >= 6

    def got(receiver):
        return list(dict.fromkeys(b["delivery_key"] for b in receiver.accepted if b["evidence"]))

    plant.wait(lambda: got(plant.receiver) == keys, "all at the sound channel")
    assert not any(each.accepted for each in failing.values())
    time.sleep(max(began + OUTAGE_SECONDS - time.monotonic(), 0))
    failing["down"].status, failing["limited"].script = 200, []
    failing["hung"].answering.set()
    for name, receiver in failing.items():
        plant.wait(lambda each=receiver: got(each) == keys, f"all at {name}")
    plant.stop()
    assert SECRET not in plant.log_text()


def test_shadow_then_silence_then_a_loss_and_no_data(
    plant, small_bundle, new_receiver, kafka_bootstrap
):
    watcher = new_receiver()
    change_settings(
        plant, "health: {", f"health: {{heartbeat_url: '{watcher.url}', heartbeat_every: 1s, "
    )
    activate(plant.config, small_bundle)
    rows = small_plant(600, 1)
    rows.values[200:, 1] += 4
    publish(plant, rows[:300])
    command = plant.command
    plant.command = lambda *arguments: command(
        *arguments, *["--shadow"] * (arguments == ("serve",))
    )
    plant.serve()
    plant.wait_for_rows(300)
    plant.wait(lambda: "Watching" in command_line(plant, "status"), "the status")
    (alert,) = anomalies(plant)
    command_line(plant, "ack", alert.id[:5], "--author", "day\nshift", "--note", "=1+1")
    command_line(plant, "silence", "--for", "1h", "--kind", "anomaly", "--reason", "pump swap")
    plant.wait(lambda: plant.logged("operator silenced"), "the log's record")
    plant.stop()
    assert plant.logged("operator acknowledged")[0]["by"] == "day\nshift"
    assert plant.receiver.requests == watcher.requests == []
    said = command_line(plant, "status", "--check", status=3)
    assert "Blind: the daemon is not running" in said
    assert "acknowledged by day\\nshift, silenced" in said

    plant.command = command
    publish(plant, rows[300:])
    with closing(KafkaAdminClient(bootstrap_servers=kafka_bootstrap)) as admin:
        admin.delete_records({TopicPartition(plant.topic, 0): 310})
    change_settings(plant, "no_data_after: 1h", "no_data_after: 2s")
    plant.serve()

    def firing():
        return {b["kind"]: b for b in plant.receiver.accepted if b["state"] == "firing"}

    plant.wait_for_rows(600)
    plant.wait(lambda: set(firing()) == {"lost_offsets", "no_data"}, "both health alerts")
    assert "10 messages" in firing()["lost_offsets"]["summary"]
    command_line(plant, "silence", "--lift", "1")
    plant.wait(lambda: "anomaly" in firing(), "the alert that was held back")
    assert firing()["anomaly"]["id"] == alert.id
    assert watcher.accepted[-1]["plant"] == "tank"
    seen = json.loads(command_line(plant, "status", "--json"))
    assert alert.id in [each["id"] for each in seen["firing"]]
    plant.stop()
    assert SECRET not in plant.log_text()
