import numpy as np
import pytest

from ntlstream.backtest.metrics import runs
from ntlstream.sources.simulator import TAGS, simulate
from ntlstream.times import MINUTE, SECOND

DAY = 86_400
PERIOD = 10 * SECOND


def columns(simulation):
    return dict(zip(simulation.recording.tags, simulation.recording.values.T, strict=True))


def imbalance(tags, tank, inflow, outflow, seconds=10):
    """The level less what the flow meters account for, in mm, on a tank of 1.5 m²."""
    gap = tags[tank] - np.cumsum(tags[inflow] - tags[outflow]) * seconds / 3600 / 1.5 * 1000
    return gap - gap[0]


@pytest.fixture(scope="module")
def normal():
    return simulate(4 * DAY, seed=3, period=PERIOD, attacks=False)


@pytest.fixture(scope="module", params=[0, 1, 2])
def attacked(request):
    return simulate(DAY, seed=request.param, period=PERIOD, attacks=True)


def test_a_seed_fixes_the_plant_and_attacks_change_nothing_before_they_start(normal):
    short = simulate(DAY // 4, seed=3, period=PERIOD, attacks=True).recording
    first = short.labels.argmax()
    assert first > 0
    assert np.array_equal(short.values[:first], normal.recording.values[:first])
    assert not np.array_equal(short.values[first], normal.recording.values[first])
    other = simulate(600, seed=4, period=PERIOD, attacks=False).recording
    assert not np.array_equal(other.values, normal.recording.values[:60])


@pytest.mark.parametrize("seconds", [1, 10, 45])
def test_any_period_gives_complete_rows_from_the_same_kind_of_plant(seconds):
    recording = simulate(3 * 3600, seed=0, period=seconds * SECOND, attacks=True).recording
    assert recording.values.shape == (3 * 3600 // seconds, len(TAGS))
    assert np.isfinite(recording.values).all()
    assert set(np.diff(recording.time)) == {seconds * SECOND}
    level = recording.values[: 2 * 3600 // seconds, recording.tags.index("LIT101")]
    assert 480 < level.min() < 530 < 770 < level.max() < 820
    assert recording.labels.sum() == 30 * 60 // seconds


@pytest.mark.parametrize(
    "tank",
    [
        ("LIT101", "FIT101", "FIT201"),
        ("LIT301", "FIT201", "FIT301"),
        ("LIT401", "FIT301", "FIT401"),
        ("LIT601", "FIT502", "FIT602"),
    ],
)
def test_water_is_conserved(normal, tank):
    hourly = np.diff(imbalance(columns(normal), *tank)[::360])
    assert np.abs(hourly).max() < 8


def test_normal_running_is_stationary_and_never_repeats(normal):
    tags = columns(normal)
    assert not normal.attacks
    assert not normal.recording.labels.any()
    early, late = np.split(normal.recording.values, 2)
    assert (np.abs(early.mean(0) - late.mean(0)) <= 0.7 * early.std(0)).all()
    cycles = np.diff(runs(tags["MV101"] == 1)[:, 0]) * PERIOD / MINUTE
    assert 20 < np.median(cycles) < 60
    assert cycles.std() > 1
    assert not any(tags[name].any() for name in TAGS if "standby" in TAGS[name].description)


def test_attacks_are_labelled_and_the_plant_recovers_between_them(attacked, normal):
    recording, attacks = attacked.recording, attacked.attacks
    assert len({(attack.name, attack.tags) for attack in attacks}) == 8
    labelled = recording.time[runs(recording.labels == 1)]
    assert labelled.tolist() == [[attack.start, attack.end] for attack in attacks]
    low, high = normal.recording.values.min(0), normal.recording.values.max(0)
    margin = 0.25 * (high - low)
    for attack in attacks:
        before = recording.values[recording.time < attack.start][-30:]
        assert ((before >= low - margin) & (before <= high + margin)).all(), attack


def test_every_attack_has_a_physical_consequence(attacked):
    tags, time = columns(attacked), attacked.recording.time
    during = {}
    for attack in attacked.attacks[:8]:
        first, last = time.searchsorted([attack.start, attack.end])
        during[attack.name, *attack.tags] = {
            name: values[first - 1 : last + 2] for name, values in tags.items()
        }
    # The last value of each stretch is the first honest reading after the attack.
    assert during["spoofed level", "LIT101"]["LIT101"][-1] > 1000
    assert during["spoofed level", "LIT401"]["LIT401"][-1] < 600
    assert during["stuck valve", "MV101"]["LIT101"].max() > 950
    assert during["stuck valve", "MV301"]["DPIT301"].max() > 28
    assert during["slow drift", "AIT202"]["AIT203"].max() > 470
    for name, least in (("slow drift", 300), ("replayed sensor", 15)):
        assert np.ptp(imbalance(during[name, "LIT301"], "LIT301", "FIT201", "FIT301")) > least
    osmosis = during["replayed sensor", "FIT502"]
    assert np.abs(osmosis["FIT401"] - osmosis["FIT502"] - osmosis["FIT503"]).max() > 0.08
