"""Reads the public data sets, as their makers publish them."""

import gzip
import html
import os
import re
import tarfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np
import scipy.io
from numpy.typing import NDArray

from ntlstream.records import Flags, Floats, Ints

Array = NDArray[Any]

FASHION = Path("/usr/share/datasets/fashion-mnist")
TOPICS = ("earn", "acq", "crude", "trade", "money-fx", "interest", "ship")
_KDD_CATEGORICAL = (1, 2, 3, 6, 11, 20, 21)


def folder() -> Path:
    if not os.environ.get("NTLSTREAM_DATA"):
        raise click.ClickException("Set NTLSTREAM_DATA to the folder of public data sets.")
    return Path(os.environ["NTLSTREAM_DATA"])


@cache
def table(name: str) -> tuple[Floats, Flags]:
    """Rows, and which of them are anomalies."""
    if name == "kddrev":
        return _kdd_reversed()
    path = folder() / f"odds/{name}.npz"
    found = np.load(path) if path.exists() else scipy.io.loadmat(str(path.with_suffix(".mat")))
    return found["X"].astype(float), found["y"].ravel() == 1


def _kdd_reversed() -> tuple[Floats, Flags]:
    """All normal connections, and a quarter as many attacks. Categories are one-hot."""
    lines = gzip.decompress((folder() / "kdd/kddcup.data_10_percent.gz").read_bytes()).split()
    normal = [line for line in lines if line.endswith(b"normal.")]
    attacks = [line for line in lines if not line.endswith(b"normal.")]
    drawn = np.random.default_rng(0).choice(len(attacks), len(normal) // 4, replace=False)
    cells = np.array([line.split(b",")[:-1] for line in normal + [attacks[i] for i in drawn]])
    columns = [
        column[:, None] == np.unique(column) if index in _KDD_CATEGORICAL else column.astype(float)
        for index, column in enumerate(cells.T)
    ]
    return np.column_stack(columns), np.arange(len(cells)) >= len(normal)


def sequences(name: str, part: str) -> tuple[Floats, Array]:
    """The `train` or `test` part of a UEA set, and its classes."""
    values, classes = (folder() / f"uea/{name}/{part}_{kind}.npy" for kind in ("array", "label"))
    return np.load(values), np.load(classes)


@cache
def graphs(name: str) -> tuple[list[tuple[Floats, Ints]], Ints]:
    """A TUDataset's graphs, with one-hot node labels as their features, and their classes."""

    def read(part: str) -> Ints:
        return np.loadtxt(folder() / f"tu/{name}/{name}_{part}.txt", np.int64, delimiter=",")

    owner, edges, kinds = read("graph_indicator") - 1, read("A") - 1, read("node_labels")
    nodes = (kinds[:, None] == np.unique(kinds)).astype(float)
    starts = np.searchsorted(owner, np.arange(owner[-1] + 2))
    edges = edges[np.argsort(edges[:, 0])]
    cuts = np.searchsorted(edges[:, 0], starts)
    return [
        (nodes[starts[i] : starts[i + 1]], edges[cuts[i] : cuts[i + 1]] - starts[i])
        for i in range(len(starts) - 1)
    ], read("graph_labels")


def fashion(part: str, each: int) -> tuple[Floats, Ints]:
    """The first `each` images of every class in `train` or `t10k`, from 0 to 1, and the classes."""
    if not FASHION.exists():
        raise click.ClickException(f"{FASHION} is missing. Install Debian's dataset-fashion-mnist.")
    pixels, classes = (
        np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header)
        for name, header in (
            (f"{part}-images-idx3-ubyte.gz", 16),
            (f"{part}-labels-idx1-ubyte.gz", 8),
        )
    )
    kept = first_of_each(classes, each)
    return pixels.reshape(-1, 28, 28)[kept] / 255, classes[kept].astype(np.int64)


def reuters(part: str) -> tuple[list[str], Array]:
    """The ModApte split's `TRAIN` or `TEST` stories whose only topic is among `TOPICS`."""
    texts, topics = zip(*_stories(part), strict=True)
    return list(texts), np.array(topics)


def _stories(part: str) -> Iterator[tuple[str, str]]:
    with tarfile.open(folder() / "reuters21578.tar.gz") as archive:
        files = {each.name: file.read() for each in archive if (file := archive.extractfile(each))}
    everything = b"".join(files[name] for name in sorted(files) if name.endswith(".sgm"))
    pattern = (
        rf'<REUTERS TOPICS="YES" LEWISSPLIT="{part}".*?<TOPICS>(.*?)</TOPICS>.*?<TEXT(.*?)</TEXT>'
    )
    for topics, text in re.findall(pattern, everything.decode("latin-1"), re.DOTALL):
        if (topic := topics.removeprefix("<D>").removesuffix("</D>")) in TOPICS:
            yield html.unescape(re.sub("<[^>]*>", " ", "<" + text)), topic


def first_of_each(classes: Array, count: int) -> Ints:
    return np.concatenate([np.flatnonzero(classes == c)[:count] for c in np.unique(classes)])
