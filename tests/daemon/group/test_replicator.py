"""What a worker sends once Kafka has given its plant to another."""

import asyncio

from ntlstream.config.fleet import GroupSettings
from ntlstream.config.load import config_from
from ntlstream.daemon.group import membership
from ntlstream.daemon.group.replicator import GroupContext, Replicator
from ntlstream.notify.channels import open_channel
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.records import Alert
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
    replicator = Replicator(
        GroupContext(group, membership.Membership(group, "", "", list)), lease, "intake"
    )
    config.state_dir.mkdir()
    await replicator.fetch(config)
    dispatcher = Dispatcher(
        config, "ops", open_channel(config, "ops", None), SYSTEM_CLOCK, replicator
    )
    no_data = Alert.of_health("intake", "no_data", START, "No data.")
    commit(config, made_up_step(notices=[no_data]), channels=["ops"])
    delivering = asyncio.create_task(dispatcher.run())
    await until(lambda: receiver.accepted)

    lease.state = "ended"
    commit(config, made_up_step(notices=[firing()]), channels=["ops"])
    dispatcher.close()
    await delivering
    await replicator.hand_over()
    heard = [(each["id"], each["state"]) for each in receiver.accepted]
    assert heard == [(no_data.id, "firing"), (no_data.id, "resolved")]
    assert not (tmp_path / "copies").exists()
