import asyncio
from dataclasses import replace

import numpy as np

from ntlstream.daemon.plant import archiver
from ntlstream.daemon.plant.archiver import Archiver
from ntlstream.store import archive, history
from ntlstream.system.threads import in_thread
from ntlstream.times import DAY, HOUR
from tests.notify.delivery import until
from tests.plants import small_plant
from tests.stored import START, commit, made_up_step


async def test_old_history_is_deleted_though_new_history_cannot_be_sealed(intake):
    config = intake.model_copy(update={"retention": 7 * DAY})
    commit(config, made_up_step(START + HOUR * np.arange(24 * 61)))
    assert archive.seal_next(config)
    (config.state_dir / "archive" / "2026-04-01_2026-04-30.parquet").mkdir()  # in the way
    sealing = asyncio.create_task(Archiver(config, asyncio.Lock(), in_thread).run())
    await until(lambda: history.read_rows(config).time[0] == START + 30 * DAY, "the expiry")
    sealing.cancel()


def test_a_failure_to_seal_reaches_a_channel_and_ends_when_it_is_mended(fleet, monkeypatch):
    monkeypatch.setattr(archiver, "RETRY_SECONDS", 1)
    fleet.with_console()
    fleet.add("a")
    config = fleet.config("a")
    fleet.waiting["a"].append(replace(small_plant(9, 0), time=START + 6 * HOUR * np.arange(9)))
    config.state_dir.mkdir(parents=True)
    (config.state_dir / "archive").touch()  # in the way
    fleet.serve()
    assert "cannot be archived" in fleet.told("a", "firing")["summary"]
    (config.state_dir / "archive").unlink()
    assert fleet.told("a", "resolved")["kind"] == "archive_failing"
