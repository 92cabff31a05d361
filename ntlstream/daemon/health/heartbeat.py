"""Posts to an outside watcher regularly, so that it notices when the daemon is dead or stuck."""

import structlog

from ntlstream.config.schema import Config
from ntlstream.daemon.health.plant_health import PlantHealth
from ntlstream.notify.post import Endpoint
from ntlstream.system.clock import Clock
from ntlstream.times import SECOND

log = structlog.get_logger()


async def send_heartbeats(config: Config, url: str, health: PlantHealth, clock: Clock) -> None:
    endpoint = Endpoint(url)
    while not health.reporting:  # or a daemon that dies at each start would look alive
        await clock.sleep(1)
    while True:
        if (status := health.status()) != "stalled":
            answer = await endpoint.post({"plant": config.plant, "status": status})
            if answer.outcome != "accepted":
                log.warning("heartbeat not delivered", cause=answer.cause)
        await clock.sleep(config.health.heartbeat_every / SECOND)
