"""What a worker sends once Kafka has given its plant to another."""

import asyncio

from ntlstream.config.fleet import GroupSettings
from ntlstream.config.load import config_from
from ntlstream.daemon.group import membership
from ntlstream.daemon.group.custody import Custody, GuardedDispatcher, Workplace
from ntlstream.notify.channels import open_channel
from ntlstream.records import Alert
from tests.stored import START, commit, firing, made_up_step


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_a_worker_cut_off_speaks_until_expelled_then_ends_what_only_it_knows(
    tmp_path, receiver
):
    channels = {"ops": {"type": "webhook", "url": receiver.url}}
    config = config_from({"plant": "intake", "period": "1s", "channels": channels}, "", tmp_path)
    group = GroupSettings.model_construct(shared_dir=tmp_path, timeout=400_000, copy_every=10**9)
    tenure = membership.Tenure(None, accepted="")
    custody = Custody(
        Workplace(group, membership.Membership(group, "", "", list)), tenure, "intake"
    )
    config.state_dir.mkdir()
    await custody.fetch(config)
    dispatcher = GuardedDispatcher(custody, config, "ops", open_channel(config, "ops", None))
    blind = Alert.of_health("intake", "no_data", START, "No data.")
    commit(config, made_up_step(notices=[blind]), channels=["ops"])
    delivering = asyncio.create_task(dispatcher.run())
    await until(lambda: receiver.accepted)

    tenure.state = "ended"
    commit(config, made_up_step(notices=[firing()]), channels=["ops"])
    dispatcher.close()
    await delivering
    await custody.hand_over()
    heard = [(each["id"], each["state"]) for each in receiver.accepted]
    assert heard == [(blind.id, "firing"), (blind.id, "resolved")]
    assert not (tmp_path / "copies").exists()
