"""A simulated six-stage water treatment plant, with labelled attacks."""

from ntlstream.sources.simulator.simulation import START, Attack, Simulation, simulate
from ntlstream.sources.simulator.tags import TAGS

__all__ = ["START", "TAGS", "Attack", "Simulation", "simulate"]
