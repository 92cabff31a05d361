"""The trained networks' forward passes in numpy, so that scoring needs no torch.

They are so small that torch spends its time on dispatch, and importing it costs more than a
backtest's other start-up together. A test holds each equal to the model that it was trained as.
"""

from ntlstream.detection.detectors.neural.graph import GraphNetwork
from ntlstream.detection.detectors.neural.lnt import LntNetwork
from ntlstream.detection.detectors.neural.network import Network, Weights
from ntlstream.detection.detectors.neural.ntl import RowNetwork, WindowNetwork


def load(name: str, weights: Weights) -> Network:
    if name == "lnt":
        return LntNetwork(weights)
    if name == "ntl-rows":
        return RowNetwork(weights)
    if name == "ntl-windows":
        return WindowNetwork(weights)
    return GraphNetwork(weights, name)
