from collections import Counter

from ntlstream.notify.bypass import RETRY_SECONDS, Bypass
from ntlstream.records import Alert
from tests.clocks import ManualClock
from tests.notify.delivery import plant
from tests.stored import START

STALLED = Alert.of_health("intake", "stalled", START, "It cannot store.")


async def test_only_a_failure_that_may_pass_is_retried_and_not_at_once(tmp_path, new_receiver):
    peers = {name: new_receiver() for name in ("sound", "refusing", "down")}
    peers["refusing"].status, peers["down"].script = 404, [(503, {})]
    config, clock, attempts = plant(tmp_path, peers), ManualClock(), Counter()
    bypass = Bypass(None, clock, attempts={"down": attempts})
    assert await bypass.send(config, STALLED, peers) == ["sound", "refusing"]
    assert await bypass.send(config, STALLED, ["down"]) == []
    clock.advance(RETRY_SECONDS)
    assert await bypass.send(config, STALLED, ["down"]) == ["down"]
    assert attempts == {"retry": 1, "accepted": 1}
    assert peers["down"].keys == peers["sound"].keys == [f"{STALLED.id}-1"]
    assert not config.state_dir.exists()


async def test_a_worker_that_has_lost_the_plant_sends_nothing(tmp_path, receiver):
    class Lost:
        async def may_send(self):
            return False

    config = plant(tmp_path, {"ops": receiver})
    assert await Bypass(None, ManualClock(), Lost()).send(config, STALLED, ["ops"]) == []
    assert receiver.requests == []
