"""Sends the simulated plant to the topic in plant.yaml: three normal days at once, then live."""

import time
from dataclasses import replace
from pathlib import Path

from ntlstream.config.load import load_config
from ntlstream.sources.kafka.publish import publish
from ntlstream.sources.simulator import simulate
from ntlstream.times import DAY, MINUTE, SECOND

NORMAL_DAYS, LIVE_DAYS = 3, 30
FIRST_ATTACK_IN = 5 * MINUTE
GAP = 200  # rows between the two simulations, which keep their jump from the model

config = load_config(Path("plant.yaml"))
assert config.source
period = config.period
attacked = simulate(LIVE_DAYS * DAY // SECOND, seed=2, period=period, attacks=True, start=0)
normal = simulate(NORMAL_DAYS * DAY // SECOND, seed=1, period=period, attacks=False, start=0)

time.sleep(-time.time() % (period / SECOND))  # so that each row is sent at its own tick
now = round(time.time() * SECOND / period) * period
start = now + FIRST_ATTACK_IN - attacked.attacks[0].start
ticks, values = attacked.recording.time + start, attacked.recording.values
history, recent, live = (
    replace(
        normal.recording, time=normal.recording.time + start - NORMAL_DAYS * DAY - GAP * period
    ),
    replace(attacked.recording, time=ticks[ticks < now], values=values[ticks < now]),
    replace(attacked.recording, time=ticks[ticks >= now], values=values[ticks >= now]),
)
for recording, speed in ((history, None), (recent, None), (live, 1)):
    publish(recording, config.source, speed, lambda _: None)
