from ntlstream.system.backoff import Backoff
from tests.clocks import ManualClock


def test_wait_doubles_up_to_the_longest_and_starts_over_after_a_reset() -> None:
    backoff = Backoff(1, 5)
    assert [backoff.failed() for _ in range(5)] == [1, 2, 4, 5, 5]
    backoff.reset()
    assert backoff.ready
    assert backoff.failed() == 1


def test_a_peers_demand_lengthens_only_that_wait() -> None:
    backoff = Backoff(1, 5)
    assert [backoff.failed(at_least=60), backoff.failed(at_least=1)] == [60, 2]


def test_fixed_wait_is_ready_again_once_it_has_passed() -> None:
    clock = ManualClock()
    backoff = Backoff(10, clock=clock)
    ready = [backoff.ready]
    for seconds in (9, 10):
        backoff.failed()
        clock.advance(seconds)
        ready.append(backoff.ready)
    assert ready == [True, False, True]
