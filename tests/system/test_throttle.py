from ntlstream.system.throttle import Throttle
from tests.clocks import ManualClock


def test_allows_once_an_interval_however_often_it_is_asked() -> None:
    clock = ManualClock()
    throttle, allowed = Throttle(10, clock), []
    for second in range(25):
        allowed += [second] * throttle.allow()
        clock.advance(1)
    assert allowed == [0, 10, 20]


def test_keys_are_held_and_released_separately() -> None:
    throttle = Throttle(10, ManualClock())
    throttle.hold("a")
    assert [throttle.allow(key) for key in "abb"] == [False, True, False]
    throttle.release("a")
    assert [throttle.allow(key) for key in "ab"] == [True, False]
    throttle.release_all()
    assert [throttle.allow(key) for key in "ab"] == [True, True]
