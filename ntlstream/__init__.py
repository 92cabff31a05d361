"""Anomaly alerts for an industrial plant's sensor streams, and their methods as estimators."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ntlstream.library.graphs import MOCC, OCGTL
    from ntlstream.library.images import FeatureNTL, ImageNTL, PatchNTL
    from ntlstream.library.lnt import LNT
    from ntlstream.library.ntl import NTL
    from ntlstream.library.ocpool import OCPool
    from ntlstream.library.text import TextNTL
    from ntlstream.library.waves import WaveLNT

__all__ = [
    "LNT",
    "MOCC",
    "NTL",
    "OCGTL",
    "FeatureNTL",
    "ImageNTL",
    "OCPool",
    "PatchNTL",
    "TextNTL",
    "WaveLNT",
]

_MODULES = {
    "FeatureNTL": "images",
    "ImageNTL": "images",
    "LNT": "lnt",
    "MOCC": "graphs",
    "NTL": "ntl",
    "OCGTL": "graphs",
    "OCPool": "ocpool",
    "PatchNTL": "images",
    "TextNTL": "text",
    "WaveLNT": "waves",
}


def __getattr__(name: str) -> object:
    """Estimators load on first use, since torch takes seconds and most commands need none."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"ntlstream.library.{_MODULES[name]}"), name)
