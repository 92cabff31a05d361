import asyncio

import numpy as np

from ntlstream.daemon.plant.archiver import Archiver
from ntlstream.store import archive, history
from ntlstream.system.threads import in_thread
from ntlstream.times import DAY, HOUR
from tests.notify.delivery import until
from tests.stored import START, commit, made_up_step


async def test_old_history_is_deleted_though_new_history_cannot_be_sealed(intake):
    config = intake.model_copy(update={"retention": 7 * DAY})
    commit(config, made_up_step(START + HOUR * np.arange(24 * 61)))
    assert archive.seal_next(config)
    (config.state_dir / "archive" / "2026-04-01_2026-04-30.parquet").mkdir()  # in the way
    sealing = asyncio.create_task(Archiver(config, asyncio.Lock(), in_thread).run())
    await until(lambda: history.read_rows(config).time[0] == START + 30 * DAY, "the expiry")
    sealing.cancel()
