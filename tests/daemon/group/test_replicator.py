"""What a worker sends once Kafka has given its plant to another."""

import asyncio
import json
from uuid import uuid4

from ntlstream.config.fleet import GroupSettings
from ntlstream.config.load import config_from
from ntlstream.daemon.group import membership, replicator
from ntlstream.daemon.group.replicator import GroupContext, Replicator
from ntlstream.notify.channels import open_channel
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.records import Alert
from ntlstream.store import shared
from ntlstream.system.clock import SYSTEM_CLOCK
from tests.stored import START, commit, firing, made_up_step


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_a_worker_cut_off_sends_until_expelled_then_ends_what_only_it_knows(
    tmp_path, receiver
):
    channels = {"ops": {"type": "webhook", "url": receiver.url}}
    config = config_from({"plant": "intake", "period": "1s", "channels": channels}, "", tmp_path)
    group = GroupSettings.model_construct(shared_dir=tmp_path, timeout=400_000, copy_every=10**9)
    lease = membership.Lease(None, accepted="")
    copier = Replicator(
        GroupContext(group, membership.Membership(group, "", "", list)), lease, "intake"
    )
    config.state_dir.mkdir()
    await copier.fetch(config)
    dispatcher = Dispatcher(config, "ops", open_channel(config, "ops", None), SYSTEM_CLOCK, copier)
    no_data = Alert.of_health("intake", "no_data", START, "No data.")
    commit(config, made_up_step(notices=[no_data]), channels=["ops"])
    delivering = asyncio.create_task(dispatcher.run())
    await until(lambda: receiver.accepted)

    lease.state = "ended"
    commit(config, made_up_step(notices=[firing()]), channels=["ops"])
    dispatcher.close()
    await delivering
    await copier.hand_over()
    heard = [(each["id"], each["state"]) for each in receiver.accepted]
    assert heard == [(no_data.id, "firing"), (no_data.id, "resolved")]
    assert not (tmp_path / "copies").exists()


def test_copies_that_keep_failing_reach_a_channel_and_end_with_the_next_copy(
    fleet, kafka_bootstrap, monkeypatch
):
    def unmounted(*_):
        raise OSError("Stale file handle")

    monkeypatch.setattr(replicator, "RETRY_SECONDS", 0.1)
    monkeypatch.setattr(replicator, "FAILING_SECONDS", 0.3)
    (fleet.folder / "shared").mkdir()
    group = {"bootstrap_servers": [kafka_bootstrap], "shared_dir": "shared", "name": uuid4().hex}
    (fleet.folder / "fleet.yaml").write_text(json.dumps({"group": group}))
    fleet.add("a")
    with monkeypatch.context() as patch:
        patch.setattr(shared.Copies, "take", unmounted)
        fleet.serve()
        fired = fleet.told("a", "firing")
    assert (fired["kind"], "Stale file handle" in fired["summary"]) == ("copy_failing", True)
    assert fleet.told("a", "resolved")["id"] == fired["id"]
