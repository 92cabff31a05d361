"""Writes summaries before anybody asks, for one plant at a time and at a gentle pace."""

import asyncio
import time
from functools import cache, partial
from typing import TYPE_CHECKING

import structlog

from ntlstream.config.schema import Config
from ntlstream.console.history.summaries import SECTION_TICKS, Summaries
from ntlstream.console.plant import load_for_scoring, scoring_version
from ntlstream.console.roster import Roster
from ntlstream.errors import UserError
from ntlstream.records import FOREVER
from ntlstream.store.database import reading
from ntlstream.system.threads import in_thread

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

_PAUSE_SECONDS = 20
_WORK_SECONDS, _REST = 1.0, 9  # it rests nine times as long as it worked: a tenth of a core at most
_NEWEST = 400  # sections; 38 days at 1 Hz. Older ones that are missing wait for a view of them


async def keep_summaries(roster: Roster) -> None:
    # By plant: the section of its newest row, and its model, when it last caught up.
    done: dict[str, tuple[int, str | None]] = {}
    while True:
        await asyncio.sleep(_PAUSE_SECONDS)
        for name, plant in list(roster.running.items()):
            vitals, config = plant.health.vitals(), plant.config
            section = (vitals.newest_row or 0) // (SECTION_TICKS * config.period)
            state = section, vitals.model_version
            while done.get(name) != state and roster.running.get(name) is plant:
                began = time.monotonic()
                if await in_thread(partial(_tried, config)):
                    done[name] = state
                await asyncio.sleep(_REST * min(time.monotonic() - began, 5 * _WORK_SECONDS))


def catch_up(config: Config, seconds: float) -> bool:
    """Whether it has. The models are not kept, which would double a fleet's memory for them."""
    load = cache(partial(load_for_scoring, config))

    @cache
    def models(version: str) -> "Bundle | None":
        return load(found) if (found := scoring_version(config, version)) else None

    with reading(config) as db:
        whole = Summaries(db, config, -FOREVER, FOREVER)
        whole.delete_outdated()
        missing = whole.missing(whole.sections[-_NEWEST:])
        return len(list(whole.make(missing, models, seconds))) == len(missing)


def _tried(config: Config) -> bool:
    """After a failure it waits for the next section. A view that meets it shows the cause."""
    log = structlog.get_logger().bind(plant=config.plant)
    try:
        return catch_up(config, _WORK_SECONDS)
    except (UserError, OSError) as error:
        log.warning("history not summarised for the console", cause=str(error))
    except Exception:  # which must not end the work for the other plants
        log.exception("history not summarised for the console")
    return True
