"""Every detector, by its stored name."""

from collections.abc import Callable
from functools import partial

from ntlstream.detection.detector import Detector
from ntlstream.detection.detectors.guards import Guards
from ntlstream.detection.detectors.linear import Linear
from ntlstream.detection.detectors.neural import NETWORKS, Neural
from ntlstream.detection.stored import Arrays, from_arrays

LOADERS: dict[str, Callable[[Arrays], Detector]] = {
    "linear": partial(from_arrays, Linear),
    "guards": partial(from_arrays, Guards),
    **{name: partial(Neural.load, name) for name in NETWORKS},
}
