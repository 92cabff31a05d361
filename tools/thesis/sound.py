"""Generated sound of a geared pump and a voice, and the thesis's anomalies for them (3.1.3.1)."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from ntlstream.records import Flags, Floats

RATE = 16_000  # samples a second
_SHAFT = 49  # Hz, so that the pump's own hum lies among the tones
_ORDERS = {1: 0.5, 2: 0.4, 3: 0.2, 7: 1.0, 14: 0.5, 21: 0.2, 37: 0.5}  # 7 vanes, 37 teeth
_SLOT = 23_040  # samples, with one tone in each: a tenth of the time on average


def pump(seconds: int, rng: np.random.Generator) -> Floats:
    """Hum, whine, a knock at each turn and flow noise, as speed and load wander. Its RMS is 1."""
    count = seconds * RATE
    speed, load = _SHAFT * (1 + 0.03 * _wander(count, rng)), np.exp(0.2 * _wander(count, rng))
    turns = rng.random() + speed.cumsum() / RATE
    hum = sum(size * np.sin(2 * np.pi * n * turns + n**2) for n, size in _ORDERS.items())
    knocks = np.diff(np.floor(turns), prepend=0) * rng.normal(2, 0.4, count)
    sound = load * (hum + _ring(knocks, 2900) + lfilter([0.2], [1, -0.8], rng.normal(size=count)))
    return np.asarray(sound / sound.std())


def voice(seconds: int, rng: np.random.Generator) -> Floats:
    """Vowels and hisses of changing length, pitch and loudness, with pauses. Its RMS is 1."""
    parts, left = [], seconds * RATE
    while left > 0:
        length = int(rng.integers(1500, 5000))
        part, kind = rng.normal(size=length), rng.choice(3, p=[0.65, 0.2, 0.15])
        if kind == 0:
            first, last = rng.uniform(100, 220) * rng.uniform(0.9, 1.1, 2)  # Hz
            part = np.diff(np.linspace(first, last, length).cumsum() // RATE, prepend=0)
        for formant in rng.uniform([300, 900, 2300], [800, 2200, 3000]) if kind == 0 else [4500]:
            part = _ring(part, formant)
        loudness = (1, 0.3, 0)[kind] * rng.uniform(0.5, 1.5)
        parts.append(loudness * np.hanning(length) ** 0.5 * part / part.std())
        left -= length
    sound = rng.normal(np.concatenate(parts)[: seconds * RATE], 0.02)
    return np.asarray(sound / sound.std())


def tones(count: int, rng: np.random.Generator) -> tuple[Floats, Flags]:
    """Sines of 20 to 120 Hz and 512 to 4,096 samples with an RMS of 1, and where they sound."""
    added, sounding = np.zeros(count), np.zeros(count, bool)
    for slot in range(0, count - _SLOT + 1, _SLOT):
        length, pitch = rng.integers(512, 4097), rng.uniform(20, 120)
        during = slot + rng.integers(_SLOT - length) + np.arange(length)
        added[during] = 2**0.5 * np.sin(2 * np.pi * pitch * np.arange(length) / RATE)
        sounding[during] = True
    return added, sounding


def _ring(sound: Floats, pitch: float) -> Floats:
    """Through a resonance that dies away in a few milliseconds."""
    return np.asarray(lfilter([1], [1, -1.94 * np.cos(2 * np.pi * pitch / RATE), 0.97**2], sound))


def _wander(count: int, rng: np.random.Generator) -> Floats:
    """Changes over about a second, with a deviation of 1."""
    slow = gaussian_filter1d(rng.normal(size=count // 160 + 1), 50, mode="wrap")
    return np.asarray(np.interp(np.arange(count) / 160, np.arange(len(slow)), slow / slow.std()))
