import numpy as np
import pytest
import torch
from scipy.signal import correlate

from ntlstream import ImageNTL
from ntlstream.models.ntl import ImageNtl


def _convolved(layer, image, stride=1):
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1)])
    planes = [correlate(padded, kernel, "valid")[0] for kernel in layer.weight.numpy()]
    return np.array(planes)[:, ::stride, ::stride]


def _rectified(planes):
    standard = np.array([(each - each.mean()) / np.sqrt(each.var() + 1e-3) for each in planes])
    return standard.clip(0)


@pytest.mark.parametrize("form", ["multiplicative", "residual"])
@torch.no_grad()
def test_an_images_score_is_equation_2_2_over_its_convolved_views(form):
    torch.manual_seed(0)
    model, images = ImageNtl((7, 6, 2), 3, 4, (5, 6), 8, form).double(), torch.randn(2, 7, 6, 2)
    for image, score in zip(images.double(), model(images.double()).normal, strict=True):
        x = image.numpy().transpose(2, 0, 1)
        hidden = _convolved(model.bottom, x, 2)
        hidden = hidden + _convolved(model.block, _rectified(hidden))
        quarters = _convolved(model.top, _rectified(hidden)).reshape(3, 2, 2, 2, 4, 3)
        rows, columns = np.mgrid[:7, :6]
        learned = quarters[:, :, rows % 2, columns % 2, rows // 2, columns // 2]
        z = []
        for view in [x, *(x + learned if form == "residual" else x / (1 + np.exp(-learned)))]:
            first = _convolved(model.halvings[0], view, 2).clip(0)
            second = _convolved(model.halvings[1], first, 2).clip(0)
            embedding = model.head.weight.numpy() @ second.ravel()
            z.append(embedding / np.linalg.norm(embedding))
        h = np.exp(np.inner(z, z) / 0.1)
        expected = -sum(np.log(h[k, 0] / np.delete(h[k], k).sum()) for k in (1, 2, 3))
        assert score.item() == pytest.approx(expected)


def test_bytes_and_fractions_of_white_score_alike():
    images = np.random.default_rng(0).integers(256, size=(8, 9, 3), dtype=np.uint8)
    model = ImageNTL(steps=1, random_state=0)
    scores = model.fit(images).decision_scores_
    assert model.fit(images[..., None] / 127.5 - 1).decision_scores_ == pytest.approx(scores, 1e-3)


@pytest.mark.parametrize("shape", [(8, 3, 28, 28), (8, 1, 28, 28), (8, 2, 28)])
def test_colours_first_and_slivers_are_refused(shape):
    with pytest.raises(ValueError, match="with any colours last"):
        ImageNTL().fit(np.ones(shape))


def test_images_of_another_size_are_refused():
    with pytest.raises(ValueError, match=r"fitted on \(8, 8, 1\)"):
        ImageNTL(steps=1).fit(np.ones((4, 8, 8))).decision_function(np.ones((4, 8, 9)))
