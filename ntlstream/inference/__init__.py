"""The trained networks' forward passes in numpy, so that scoring needs no torch.

They are so small that torch spends its time on dispatch, and importing it costs more than a
backtest's other start-up together. A test holds each equal to the model that it was trained as.
"""

from ntlstream.inference.graph import GraphNetwork
from ntlstream.inference.lnt import LntNetwork
from ntlstream.inference.network import Network, Weights
from ntlstream.inference.ntl import RowNetwork, WindowNetwork


def load(name: str, weights: Weights) -> Network:
    if name == "lnt":
        return LntNetwork(weights)
    if name == "ntl-rows":
        return RowNetwork(weights)
    if name == "ntl-windows":
        return WindowNetwork(weights)
    return GraphNetwork(weights, name)
