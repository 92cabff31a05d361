"""The scheduler with made-up plants, which note what is done to them."""

import asyncio
import threading

import pytest

from ntlstream.daemon.plant import scheduler as scheduling
from ntlstream.daemon.plant.scheduler import Scheduler
from ntlstream.system.clock import SYSTEM_CLOCK
from tests.notify.delivery import until


class Plant:
    def __init__(self, scheduler, name, done, rest=600, **hooks):
        """A hook is called in the part of the turn that it is named after."""
        self.name, self.done, self.rest, self.hooks = name, done, rest, hooks
        self.phases = [lambda: self._do("poll"), lambda: self._do("step")]
        self.turns, self.ticket = 0, scheduler.ticket()
        self.served = asyncio.ensure_future(scheduler.serve(self, self.ticket))

    def _do(self, part):
        self.hooks.get(part, lambda: None)()
        self.done.append((self.name, part, threading.current_thread().name))

    def commit(self):
        self._do("commit")
        rest, self.turns = self.rest, self.turns + 1
        return rest

    async def turn(self):
        await until(lambda: self.turns, "its first turn")
        before = self.turns
        self.ticket.wake()
        await until(lambda: self.turns > before, "its turn")


@pytest.fixture
async def add():
    scheduler, plants = Scheduler(SYSTEM_CLOCK), []

    def add(name, **more):
        plants.append(Plant(scheduler, name, add.done, **more))
        return plants[-1]

    add.done = []
    yield add
    for plant in plants:
        plant.rest = None
        plant.ticket.wake()
    await asyncio.wait([plant.served for plant in plants])


async def test_a_plant_rests_until_it_is_woken_or_its_timer_runs_out(add):
    quiet, timed = add("quiet"), add("timed", rest=0.01)
    await until(lambda: timed.turns > 5, "its timer")
    assert quiet.turns == 1
    await quiet.turn()


async def test_wakings_during_a_turn_give_one_more_turn(add):
    plant = add("a", step=lambda: plant.turns or [plant.ticket.wake() for _ in range(5)])
    timed = add("timed", rest=0.01)
    await until(lambda: plant.turns > 1 and timed.turns > 5, "its second turn")
    assert plant.turns == 2


async def test_plants_that_are_due_together_go_phase_by_phase(add, monkeypatch):
    monkeypatch.setattr(scheduling, "LOOKS", 10**6)
    began, gate = threading.Event(), threading.Event()
    add("first", poll=lambda: began.set() or gate.wait(60))
    await until(began.is_set, "its poll")
    plants = [add(name) for name in "abc"]
    await asyncio.sleep(0)
    gate.set()
    await until(lambda: all(plant.turns for plant in plants), "their turns")
    parts = [part for name, part, _ in add.done if name != "first"]
    assert parts == ["poll"] * 3 + ["step"] * 3 + ["commit"] * 3


async def test_endless_backlogs_starve_no_other_plant(add):
    busy = [add(number, rest=0) for number in range(2 * scheduling.GROUP)]
    await add("live").turn()
    await until(lambda: min(plant.turns for plant in busy) > 2, "turns of them all")


@pytest.mark.parametrize("part", ["poll", "step", "commit"])
async def test_plants_that_hang_hold_up_no_other_and_miss_nothing(add, part):
    gate = threading.Event()
    hung = [add(number, **{part: lambda: gate.wait(120)}) for number in range(40)]
    await add("sound").turn()
    assert not any(plant.turns for plant in hung)
    gate.set()
    await until(lambda: all(plant.turns for plant in hung), "their turns")
    for plant in hung:
        assert [each[1] for each in add.done if each[0] == plant.name] == ["poll", "step", "commit"]


async def test_a_plant_that_was_slow_is_kept_from_the_others_thread(add, monkeypatch):
    monkeypatch.setattr(scheduling, "SLOW_SECONDS", -1)
    await add("slow").turn()
    polled_in = [thread for _, part, thread in add.done if part == "poll"]
    assert polled_in == ["scheduler", "plant"]


@pytest.mark.parametrize("part", ["poll", "commit"])
async def test_an_error_ends_its_own_plant_alone_and_nothing_after_it_is_done(add, part):
    failing, sound = add("failing", **{part: lambda: {}["a bug"]}), add("sound")
    with pytest.raises(KeyError, match="a bug"):
        await failing.served
    assert ("failing", "commit") not in [each[:2] for each in add.done]
    await sound.turn()


async def test_plants_go_on_if_a_hang_came_while_the_system_allowed_no_thread(add, monkeypatch):
    began, gate, refused = threading.Event(), threading.Event(), []
    start = threading.Thread.start

    def start_any_other(thread):
        if thread.name == "scheduler" and began.is_set() and len(refused) < 2:
            refused.append(thread)
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_any_other)
    hung = add("hung", poll=lambda: began.set() or gate.wait(120))
    await until(lambda: refused, "a refusal")
    await add("sound").turn()
    gate.set()
    await hung.turn()
