"""Windows of history as the networks see them: as they were, and with injected faults."""

from dataclasses import dataclass

import numpy as np

from ntlstream.detection.detectors.neural.network import SPAN
from ntlstream.detection.features import residuals as views
from ntlstream.detection.features.residuals import BALANCE, Singles
from ntlstream.detection.features.trailing import streak
from ntlstream.detection.profile import Profile
from ntlstream.records import Flags, Floats, Ints
from ntlstream.training.networks.faults import inject

_UNDER_WAY = 0.6  # the share of faults that began before their window
_ENDING = 0.25  # the share of those that end within it, so that a score falls when its fault ends
_MOVED, _UPSET = 0.5, 3  # a fault is material if it moves a tag this far, or a residual this far
_NOISE = np.array([0.05, 0.3, 0.3], np.float32)[:, None]
_DEAD_SENSOR, _PAUSE = 0.15, 0.05  # the shares of windows with these harmless troubles


@dataclass(frozen=True)
class Trial:
    """Held-out windows, each with a fault in its last rows."""

    views: Singles  # (windows * rows, views, tags), one window after another
    inputs: Singles
    last_rows: Ints  # of the windows whose fault is material there


class Examples:
    def __init__(self, profile: Profile, standard: Floats, held_out: Singles) -> None:
        self._profile, self._standard = profile, standard
        # Relations fit their own rows better than new ones. The networks must learn the latter.
        self._optimism = held_out - profile.views.between(standard, 0, len(standard))
        self._lead = views.LEAD if profile.views.wandering.any() else views.LAGS

    def ends(self, allowed: Flags, rows: int = SPAN) -> Ints:
        """The last rows of the windows that lie wholly in `allowed`."""
        return np.flatnonzero(streak(allowed) >= rows + views.LAGS)

    def batch(self, ends: Ints, others: Ints, rng: np.random.Generator) -> tuple[Singles, Singles]:
        """Inputs for the normal windows at `ends`, for a faulty twin of each, and for `others`.

        Also the labels of the twins' rows.
        """
        count, rows = len(ends), self._lead + SPAN
        clean = self._troubled(self._windows(ends, rows), rng)
        under_way = rng.random(count) < _UNDER_WAY
        onsets = np.where(under_way, 0, rng.integers(rows - SPAN // 2, rows, count))
        donors = self._windows(rng.permutation(ends), rows)
        faulty = inject(clean, donors, onsets, self._profile.views.correlation, rng)
        ending = under_way & (rng.random(count) < _ENDING)
        end = np.where(ending, rng.integers(rows - SPAN + 2, rows - 2, count), rows)[:, None]
        faulty = np.where((np.arange(rows) < end)[..., None], faulty, clean)
        windows = np.concatenate([clean, faulty, self._windows(others, rows)])
        inputs = self._see(windows, np.concatenate([ends, ends, others]), SPAN)[1]

        moved = np.nan_to_num(np.abs(faulty - clean)).max(2)
        untouched = np.maximum.accumulate(moved, 1)[:, -SPAN:] == 0
        upset = np.abs(inputs[count : 2 * count] - inputs[:count])[:, :, BALANCE:].max((2, 3))
        material = (moved[:, -SPAN:] > _MOVED) | (upset > _UPSET)
        over = (np.arange(rows) >= end + views.LAGS)[:, -SPAN:]
        labels = np.select([untouched | over, material], [0, 1], np.nan).astype(np.float32)
        # Uniform noise is several times cheaper to draw than Gaussian.
        inputs += (rng.random(inputs.shape, np.float32) - 0.5) * (_NOISE * np.float32(12**0.5))
        return inputs, labels

    def trial(self, ends: Ints, rng: np.random.Generator) -> Trial:
        rows = 3 * SPAN
        clean = self._windows(ends, self._lead + rows)
        donors = self._windows(rng.permutation(ends), self._lead + rows)
        onsets = self._lead + rows - rng.integers(2, 2 * SPAN, len(ends))
        faulty = inject(clean, donors, onsets, self._profile.views.correlation, rng)
        seen, inputs = (each.reshape(-1, *each.shape[2:]) for each in self._see(faulty, ends, rows))
        material = np.nan_to_num(np.abs(faulty - clean))[:, -1].max(1) > _MOVED
        return Trial(seen, inputs, (np.flatnonzero(material) + 1) * rows - 1)

    def _rows(self, ends: Ints, rows: int) -> Ints:
        return np.asarray(np.maximum(ends[:, None] + np.arange(1 - rows, 1), 0))

    def _windows(self, ends: Ints, rows: int) -> Floats:
        return self._standard[self._rows(ends, rows)]

    def _see(self, windows: Floats, ends: Ints, rows: int) -> tuple[Singles, Singles]:
        """The views and inputs of each window's last rows."""
        flat = windows.reshape(-1, windows.shape[2])
        seen = self._profile.views(flat, len(flat))
        optimism = self._optimism[self._rows(ends, windows.shape[1]).ravel()]
        seen += optimism * ~np.isnan(flat)[:, None]
        inputs = self._profile.inputs(flat, seen)
        shape = (*windows.shape[:2], *seen.shape[1:])
        return seen.reshape(shape)[:, -rows:], inputs.reshape(shape)[:, -rows:]

    def _troubled(self, windows: Floats, rng: np.random.Generator) -> Floats:
        """A sensor that is dead, or a feed that pauses for a few rows, is no fault of the plant."""
        count, rows, tags = windows.shape
        for window in np.flatnonzero(rng.random(count) < _PAUSE):
            start = rng.integers(rows - SPAN, rows - 1)
            windows[window, start : start + rng.integers(2, 7)] = windows[window, start]
        for window in np.flatnonzero(rng.random(count) < _DEAD_SENSOR * (tags > 1)):
            start = max(rng.integers(-rows, rows), 0)
            dead = rng.integers(tags, size=min(rng.geometric(0.5), tags // 2))
            windows[window, start:, dead] = np.nan
        return windows
