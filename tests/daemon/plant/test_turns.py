import threading

from ntlstream.daemon.plant.turns import Turns
from ntlstream.system.clock import SYSTEM_CLOCK
from tools.fast_clock import FastClock


def waiting_for(shared):
    done = threading.Event()

    def work():
        with shared.take():
            done.set()

    threading.Thread(target=work, daemon=True).start()
    return done


def test_a_plant_waits_for_its_turn():
    with (shared := Turns(SYSTEM_CLOCK)).take():
        assert not (done := waiting_for(shared)).wait(0.1)
    assert done.wait(30)


def test_one_that_hangs_is_not_waited_for():
    with (shared := Turns(FastClock(100))).take():
        assert waiting_for(shared).wait(30)
