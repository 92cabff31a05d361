"""The gate: a candidate is replayed beside the active bundle before it may take its place."""

from ntlstream.training.gate.checks import Decision, judge, lost_tags
from ntlstream.training.gate.data import JudgedRows, TestData

__all__ = ["Decision", "JudgedRows", "TestData", "judge", "lost_tags"]
