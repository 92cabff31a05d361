"""Each loss against its equation, written as plain loops."""

import math

import pytest
import torch

from ntlstream.models.fit import PREDICTIVE, joint_loss
from ntlstream.models.graph import GraphNtl
from ntlstream.models.lnt import THESIS_SWAT, Lnt, Sizes
from ntlstream.models.ntl import RowNtl, SequenceNtl

TAU = 0.1
SMALL = Sizes((3, 2), (2, 1), channels=6, embedding=5, context=4, memory=3, horizons=2, views=3)


@pytest.fixture(autouse=True)
def _exact():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    with torch.no_grad():
        yield
    torch.set_default_dtype(torch.float32)


def cosine(a, b):
    return math.exp(a @ b / a.norm() / b.norm() / TAU)  # eq. 2.1


def nearness(a, b):
    return math.exp(-(a - b).norm() / TAU)


def contrastive(views, anchors, h=cosine):
    """Eq. 4.7 and 4.8, summed over anchors as in eq. 3.5."""
    normal = anomalous = 0
    for anchor in anchors:
        for k, view in enumerate(views):
            others = sum(h(view, other) for each, other in enumerate(views) if each != k)
            normal -= math.log(h(view, anchor) / (h(view, anchor) + others))
            anomalous -= math.log(others / (h(view, anchor) + others))
    return normal, anomalous


def mlp(parallel, k, x):
    for depth, weight in enumerate(parallel.weights):
        x = (x.relu() if depth else x) @ weight[k]
    return x


def strided(model, rows):
    """The embedding of the last row, by ordinary strided convolutions that end on it."""
    x = rows
    layers = zip(model.convolutions, SMALL.kernels, SMALL.strides, strict=True)
    for depth, (layer, kernel, stride) in enumerate(layers):
        ends = range(len(x), kernel - 1, -stride)[::-1]
        x = torch.stack([layer((x.relu() if depth else x)[e - kernel : e].flatten()) for e in ends])
    return x[-1]


def predictions(model, rows):
    """W(j) c(t - j), with the GRU run from zero over its last embeddings."""
    found = []
    for j, forecast in enumerate(model.forecasts, 1):
        ends = [len(rows) - (j + back) * SMALL.hop for back in reversed(range(SMALL.memory))]
        context = model.gru(torch.stack([strided(model, rows[:end]) for end in ends]))[1][0]
        found.append(forecast(context))
    return found


def test_ddcl_and_cpc_match_their_equations():
    model, x = Lnt(2, SMALL), torch.randn(4, SMALL.lead + 3, 2)
    losses = model(x)
    for window in range(4):
        for step in range(3):
            rows = x[:, : SMALL.lead + step + 1]
            z, forecasts = strided(model, rows[window]), predictions(model, rows[window])
            views = [mlp(model.masks, k, z).sigmoid() * z for k in range(SMALL.views)]
            normal, anomalous = contrastive(views, forecasts)
            assert losses.normal[window, step] == pytest.approx(normal, rel=1e-6)
            assert losses.anomalous[window, step] == pytest.approx(anomalous, rel=1e-6)
            cpc = 0
            for forecast in forecasts:
                each = [math.exp(strided(model, other) @ forecast) for other in rows]
                cpc -= math.log(each[window] / sum(each)) / SMALL.horizons
            assert losses.predictive[window, step] == pytest.approx(cpc)


def test_the_thesis_sizes_score_every_row():
    assert THESIS_SWAT.hop == 72
    losses = Lnt(3, THESIS_SWAT).eval()(torch.randn(1, THESIS_SWAT.lead + 5, 3))
    assert losses.normal.shape == (1, 5)
    assert len(losses.normal.unique()) == 5


@pytest.mark.parametrize(
    ("form", "view"),
    [
        ("multiplicative", lambda x, m: m.sigmoid() * x),
        ("residual", lambda x, m: m + x),
        ("forward", lambda x, m: m),
    ],
)
def test_dcl_on_rows_matches_its_equation(form, view):
    model, x = RowNtl(5, views=3, form=form), torch.randn(4, 5)
    losses = model(x)
    for row, normal, anomalous in zip(x, losses.normal, losses.anomalous, strict=True):
        views = [
            mlp(model.encoder, 0, view(row, mlp(model.transformations, k, row))) for k in range(3)
        ]
        expected = contrastive(views, [mlp(model.encoder, 0, row)])
        assert (normal, anomalous) == pytest.approx(expected, rel=1e-6)


def test_dcl_on_sequences_matches_its_equation():
    model, x = SequenceNtl(3, length=6, views=3), torch.randn(2, 6, 3)

    def transformed(k, sequence):
        hidden = mlp(model.bottom, k, sequence)
        inner = ((hidden - hidden.mean(0)) / (hidden.var(0, correction=0) + 1e-3).sqrt()).relu()
        padded = torch.cat([0 * inner[:1], inner, 0 * inner[:1]])
        around = torch.stack([padded[step : step + 3].flatten() for step in range(6)])
        return mlp(model.top, k, hidden + mlp(model.blocks[0], k, around)).sigmoid() * sequence

    def encoded(sequence):
        z = model.stem(sequence)
        for halving in model.halvings:
            z = torch.cat([0 * z[: len(z) % 2], z.relu()])
            z = torch.stack([halving(z[step : step + 2].flatten()) for step in range(0, len(z), 2)])
        return model.head(z.relu().flatten())

    losses = model(x)
    for each, normal, anomalous in zip(x, losses.normal, losses.anomalous, strict=True):
        expected = contrastive([encoded(transformed(k, each)) for k in range(3)], [encoded(each)])
        assert (normal, anomalous) == pytest.approx(expected, rel=1e-6)


def gin(gins, k, nodes, edges):
    """Eq. 3.12 to 3.14, a node at a time."""
    state, pooled = list(nodes), []
    for layer, (update, readout) in enumerate(zip(gins.updates, gins.readouts, strict=True)):
        heard = [sum(w * other for w, other in zip(row, state, strict=True)) for row in edges]
        state = [mlp(update, k, own + other) for own, other in zip(state, heard, strict=True)]
        mean = sum(state) / len(state)
        state = [each - gins.mean_share[layer, k, 0, 0] * mean for each in state]
        spread = (sum(each**2 for each in state) / len(state) + 1e-3).sqrt()
        scale, shift = gins.scale[layer, k, 0, 0], gins.shift[layer, k, 0, 0]
        state = [(scale * each / spread + shift).relu() for each in state]
        pooled.append(sum(mlp(readout, k, each) for each in state))
    return torch.cat(pooled)


@pytest.mark.parametrize("objective", ["ocgtl", "mocc", "gtl"])
def test_the_graph_losses_match_their_equations(objective):
    model = GraphNtl(3, objective, views=3, typical_nodes=4)
    for parameter in (model.centre, model.gins.mean_share, model.gins.scale, model.gins.shift):
        parameter += 0.3 * torch.randn_like(parameter)
    graphs = torch.randn(2, 4, 3)
    edges = torch.tensor([[0, 1, 0, 0], [1, 0, 1, 1], [0, 1, 0, 0], [0, 1, 0, 0.0]])
    losses = model(graphs, edges)
    for nodes, normal, anomalous in zip(graphs, losses.normal, losses.anomalous, strict=True):
        reference, *views = (model.unit * gin(model.gins, k, nodes, edges) for k in range(4))
        if objective == "mocc":
            expected = [TAU * loss for loss in contrastive(views, [reference], nearness)]
        else:
            expected = list(contrastive(views, [reference]))
        if objective == "ocgtl":
            expected[0] += sum((view - model.centre).norm().item() for view in views)
            expected[1] += sum(1 / (view - model.centre).norm().item() for view in views)
        assert [normal, anomalous] == pytest.approx(expected, rel=1e-6)


def test_the_joint_loss_is_equation_4_1_with_cpc_on_the_normal_share():
    losses = Lnt(2, SMALL)(torch.randn(4, SMALL.lead + 1, 2))
    labels = [0, 0.5, 1, math.nan]
    terms = [
        (1 - y) * (losses.normal[i, 0] + PREDICTIVE * losses.predictive[i, 0])
        + y * losses.anomalous[i, 0]
        for i, y in enumerate(labels[:3])
    ]
    assert joint_loss(losses, torch.tensor(labels)[:, None]) == pytest.approx(sum(terms).item() / 3)
