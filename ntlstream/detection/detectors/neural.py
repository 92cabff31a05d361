"""The networks of the suite. Each judges one tag at a time, with weights that all tags share.

So a network learns from every tag's history at once, needs no more weights for a wider plant, and
says which tag is wrong. A *sample* is one tag at one row: its features then and at two earlier
rows, and those of the tags that it moves with most.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ntlstream.detection.features.means import LENGTHS
from ntlstream.detection.features.residuals import BASES, chunks
from ntlstream.detection.profile import EARLIER, Features
from ntlstream.detection.stored import Arrays, under
from ntlstream.models.graph import GraphNtl, Objective
from ntlstream.models.lnt import Lnt
from ntlstream.models.losses import Losses
from ntlstream.models.ntl import RowNtl, SequenceNtl, anchored
from ntlstream.models.sizes import Sizes
from ntlstream.records import Flags, Floats, Ints, Singles
from ntlstream.system.compiled import Flags2, Ints1, Ints2, Singles3, Singles4, compiled, shared

STEPS = np.array([EARLIER, EARLIER // 2, 0])  # rows back
NEIGHBOURS = 3  # few, as each adds to the cost of every sample
CHANNELS = (len(BASES) + 1) * len(LENGTHS)  # its features, and the whole plant's at each length
VIEWS = 3  # learned transformations; the cost of a loss grows with their square
STIRS = 2.5  # a tag with no feature beyond this is at rest, and is not put to a network
_AT_ONCE = 4096  # samples; more would leave the processor's cache

_LNT = Sizes(
    kernels=(1, 1),
    channels=32,
    embedding=16,
    context=8,
    memory=len(STEPS) - 1,
    horizons=1,
    views=VIEWS,
    mask_layers=(8,),
)


class _Lnt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = Lnt(CHANNELS, _LNT)

    def forward(self, samples: Tensor) -> Losses:
        *each, cpc = self.model(samples[:, : len(STEPS)])
        normal, anomalous, embedding = (part[:, 0] for part in each)
        return Losses(normal, anomalous, embedding, None if cpc is None else cpc[:, 0])


class _RowNtl(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = RowNtl(CHANNELS + 1, VIEWS, encoder=(32, 16))

    def forward(self, samples: Tensor) -> Losses:
        losses: Losses = self.model(anchored(samples[:, len(STEPS) - 1]))
        return losses


class _WindowNtl(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = SequenceNtl(CHANNELS + 1, len(STEPS), VIEWS, encoder=(16, 16), embedding=16)

    def forward(self, samples: Tensor) -> Losses:
        losses: Losses = self.model(anchored(samples[:, : len(STEPS)]))
        return losses


class _GraphNtl(nn.Module):
    """On a star: the tag in the middle, and its neighbours."""

    edges: Tensor

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        nodes = 1 + NEIGHBOURS
        self.model = GraphNtl(CHANNELS, objective, VIEWS, layers=1, typical_nodes=nodes)
        edges = torch.zeros(nodes, nodes)
        edges[0, 1:] = edges[1:, 0] = 1 / NEIGHBOURS
        self.register_buffer("edges", edges, persistent=False)

    def forward(self, samples: Tensor) -> Losses:
        losses: Losses = self.model(samples[:, len(STEPS) - 1 :], self.edges)
        return losses


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "lnt": _Lnt,
    "ntl-windows": _WindowNtl,
    "ntl-rows": _RowNtl,
    "ocgtl": lambda: _GraphNtl("ocgtl"),
    "mocc": lambda: _GraphNtl("mocc"),
    "gtl": lambda: _GraphNtl("gtl"),
}


@dataclass(frozen=True)
class Neural:
    network: nn.Module
    neighbours: Ints  # (tags, NEIGHBOURS)

    context = EARLIER

    @classmethod
    def load(cls, name: str, arrays: Arrays) -> Self:
        with torch.random.fork_rng(devices=[]):
            network = NETWORKS[name]()
        network.load_state_dict({k: torch.tensor(v) for k, v in under("weights", arrays).items()})
        return cls(network.eval(), arrays["neighbours"])

    def arrays(self) -> Arrays:
        weights = self.network.state_dict().items()
        return {"neighbours": self.neighbours} | {f"weights.{k}": v.numpy() for k, v in weights}

    def evidence(self, features: Features) -> Singles:
        evidence = np.zeros((features.count, len(self.neighbours)), np.float32)
        rows, tags = stirring(features)
        if len(rows):
            neighbours = self.neighbours[:, : NEIGHBOURS * isinstance(self.network, _GraphNtl)]
            odds = log_odds(self.network, samples(features, neighbours, rows, tags))
            evidence[rows, tags] = np.logaddexp(odds, 0)
        return evidence

    def embeddings(self, windows: Iterable[Features]) -> Singles:
        """Of equally long windows: the mean over the rows of that of each row's loudest tag."""
        inputs = []
        for features in windows:
            tags = features.loudest[-features.count :].max(1).argmax(1)
            inputs.append(samples(features, self.neighbours, np.arange(features.count), tags))
        with torch.inference_mode():
            each = self.network(torch.from_numpy(np.concatenate(inputs))).embedding
            return np.asarray(each.unflatten(0, (len(inputs), -1)).mean(1))


def stirring(features: Features) -> tuple[Ints, Ints]:
    """The rows and tags that are not at rest, which is about one in ten."""
    stirs = _stirs(features.loudest[-features.count :])
    rows, tags = np.divmod(np.flatnonzero(stirs), stirs.shape[1])
    return rows, tags


@compiled
def _stirs(loudest: Singles3) -> Flags:
    stirs = np.empty((len(loudest), loudest.shape[2]), np.bool_)
    for row in range(len(stirs)):
        for tag in range(stirs.shape[1]):
            most = np.float32(0)
            for length in range(len(LENGTHS)):
                most = max(most, loudest[row, length, tag])
            stirs[row, tag] = most > STIRS**2
    return stirs


def samples(features: Features, neighbours: Ints, rows: Ints, tags: Ints) -> Singles:
    """(samples, STEPS + NEIGHBOURS, CHANNELS). Signs are left out: a fault can go either way."""
    z, softened = features.z, _softened(features.loudest)
    plant = 2 * np.log(softened, out=softened).mean(-1)
    rows, unread = rows + len(z) - features.count, np.isnan(features.signal[-len(z) :])
    own, at = _gathered(z, unread, neighbours, rows, tags)
    return np.concatenate([np.log(own, out=own), plant[at]], -1)


@shared
def _softened(squares: Singles) -> Singles:
    return squares * np.float32(1 / 4) + np.float32(1)


@compiled
def _gathered(
    z: Singles4, unread: Flags2, neighbours: Ints2, rows: Ints1, tags: Ints1
) -> tuple[Singles, Ints]:
    """The samples' own channels before their logarithm, and the row that each part is from."""
    features, parts = z.reshape(len(z), -1, z.shape[3]), len(STEPS) + neighbours.shape[1]
    own = np.empty((len(rows), parts, features.shape[1]), np.float32)
    at = np.empty((len(rows), parts), np.int64)
    for sample in range(len(rows)):
        if not (0 <= rows[sample] < len(z) and 0 <= tags[sample] < z.shape[3]):
            raise IndexError("no such row or tag")
        for part in range(parts):
            row, tag = rows[sample], tags[sample]
            if part >= len(STEPS):
                tag = neighbours[tag, part - len(STEPS)]
                if not 0 <= tag < z.shape[3]:
                    raise IndexError("no such neighbour")
            # A row with no reading would look calm, and make a standing offset look sudden.
            elif not unread[max(row - STEPS[part], 0), tag]:
                row = max(row - STEPS[part], 0)
            at[sample, part] = row
            for feature in range(features.shape[1]):
                own[sample, part, feature] = _softened(features[row, feature, tag] ** 2)
    return own, at


def log_odds(network: nn.Module, samples: Singles) -> Singles:
    """The normal less the anomalous loss of a view, which is what LOE ranks by (eq. 4.4)."""
    device, odds = next(network.parameters()).device, np.empty(len(samples), np.float32)
    with torch.inference_mode():
        for first, end in chunks(0, len(samples), _AT_ONCE):
            losses = network(torch.from_numpy(samples[first:end]).to(device))
            odds[first:end] = (losses.normal - losses.anomalous).cpu().numpy()
    return odds / np.float32(VIEWS)


def nearest(correlation: Floats) -> Ints:
    """Each tag's neighbours. In a plant of very few tags, some are named twice."""
    order = np.argsort(np.eye(len(correlation)) * 2 - np.abs(correlation), 1, kind="stable")
    return order[:, np.arange(NEIGHBOURS) % max(len(order) - 1, 1)]
