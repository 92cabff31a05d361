"""Waveforms, regions and decoded views."""

from itertools import product

import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from ntlstream import LNT, WaveLNT
from ntlstream.models.lnt import Lnt, StridedLnt
from ntlstream.models.sizes import Sizes
from tools.thesis import sound
from tools.thesis.waves import Cpc, tally

SMALL = Sizes((5, 3), (3, 2), channels=6, embedding=5, context=4, memory=2, horizons=2, views=3)
WAVE = np.random.default_rng(0).normal(size=(125, 2))


@torch.no_grad()
def test_the_strided_encoder_is_torchs_strided_convolutions():
    model, x = StridedLnt(2, SMALL).double(), torch.tensor(WAVE[None])
    z = x.mT
    for depth, layer in enumerate(model.convolutions):
        layer.bias.normal_()
        kernel = layer.weight.unflatten(1, (SMALL.kernels[depth], -1)).mT
        z = torch.conv1d(z.relu() if depth else z, kernel, layer.bias, SMALL.strides[depth])
    torch.testing.assert_close(model.embed(x), z.mT)


def test_a_frames_score_is_the_ddcl_of_its_last_row():
    model = WaveLNT(sizes=SMALL, steps=2, random_state=0).fit(WAVE)
    every_row = Lnt(2, SMALL).eval()  # which tests/models checks against the equations
    every_row.load_state_dict(model.network_.state_dict())
    x = 3 * np.arcsinh((WAVE - model.scaling_.centre) / model.scaling_.scale / 3)
    ddcl = every_row(torch.tensor(x[None]).float()).normal[0].tolist()
    assert (SMALL.lead, SMALL.hop) == (28, 6)
    expected = [ddcl[max(last, 29) - 28] for last in range(5, 125, 6)]
    assert model.decision_scores_ == pytest.approx(expected, rel=1e-3)


def test_tones_in_a_pumps_sound_are_found_better_than_by_cpc_alone():
    rng = np.random.default_rng(0)
    history, new = sound.pump(20, rng), sound.pump(15, rng)
    added, sounding = sound.tones(len(new), rng)
    anomalous = sounding.reshape(-1, 160).mean(1) > 0.5
    lnt, cpc = (kind(steps=150, random_state=0).fit(history) for kind in (WaveLNT, Cpc))
    ours = roc_auc_score(anomalous, lnt.decision_function(new + added))
    assert ours > max(0.85, roc_auc_score(anomalous, cpc.numerator(new + added)))
    found, total, false = tally(lnt.regions(new + added), sounding)
    assert found >= total / 2 > false


@pytest.mark.parametrize("shortest", [1, 2, 3])
def test_regions_are_the_likeliest_of_all_paths(shortest):
    model, wave = WaveLNT(sizes=SMALL, steps=1, random_state=0).fit(WAVE), WAVE[: 14 * 6]
    paths = np.array(list(product([0, 1], repeat=14)))
    switches = np.abs(np.diff(paths, prepend=0, append=0)).sum(1)
    for threshold in np.unique(model.decision_function(wave)):
        model.threshold_ = threshold
        # A region costs two switches, which `shortest` flags just outweigh.
        odds = paths @ (2 * model.predict(wave) - 1) - switches * (shortest - 0.5) / 2
        inside = np.zeros(len(wave), int)
        for start, stop in model.regions(wave, shortest):
            inside[start:stop] = 1
        assert (inside[::6] == inside.reshape(14, 6).T).all()
        assert odds[(paths == inside[::6]).all(1)] == odds.max()


def test_a_view_that_masks_a_feature_decodes_without_it_and_the_model_stays():
    rows = np.random.default_rng(0).uniform([-1, 900], [1, 1100], (200, 2))
    sizes = Sizes((1,), (1,), embedding=3, views=2, mask_layers=())
    model = LNT(sizes=sizes, inject_faults=False, steps=1, random_state=0).fit(rows)
    with torch.no_grad():  # z is the two features and a constant, from which the masks are made
        model.network_.convolutions[0].weight[:] = torch.eye(3, 2)
        model.network_.convolutions[0].bias[:] = torch.tensor([0, 0, 5])
        model.network_.masks.weights[0].zero_()[0, 2] = torch.tensor([-9, 9, 9])
    scores, before = model.decision_function(rows), torch.get_rng_state()
    rebuilt, masked, halved = model.decode_views(rows)
    assert np.abs((rebuilt - rows) / rows.std(0)).mean() < 0.15
    assert halved == pytest.approx(rebuilt, abs=1e-2)
    assert masked[:, 0].std() < 0.2 * rows[:, 0].std()
    assert np.corrcoef(masked[:, 1], rows[:, 1])[0, 1] > 0.95
    assert (model.decision_function(rows) == scores).all()
    assert torch.equal(before, torch.get_rng_state())


def test_a_waveform_is_rebuilt_in_step():
    wave = np.sin(np.arange(602) / 3)
    decoded = WaveLNT(sizes=SMALL, steps=1, random_state=0).fit(wave).decode_views(wave)
    assert decoded.shape == (4, 600, 1)
    assert np.abs(decoded[0, :, 0] - wave[:600]).mean() < 0.1  # a row's shift gives 0.2


def test_a_loaded_model_gives_the_same_regions(tmp_path):
    model = WaveLNT(sizes=SMALL, contamination=0.4, steps=1, random_state=0).fit(WAVE)
    model.save(tmp_path / "model")
    assert WaveLNT.load(tmp_path / "model").regions(WAVE, 1) == model.regions(WAVE, 1) != []


def test_bad_input_is_named():
    for use in (WaveLNT().regions, LNT().decode_views):
        with pytest.raises(NotFittedError):
            use(WAVE)
    with pytest.raises(ValueError, match=r"shape \(2, 9000\).*at least 1600 rows"):
        WaveLNT().fit(np.ones((2, 9000)))
    with pytest.raises(ValueError, match="shortest is 0"):
        LNT().regions(WAVE, 0)
    for sizes in (
        "small",
        Sizes(kernels=(3,)),
        Sizes(strides=(0, 1)),
        Sizes((), ()),
        Sizes(views=1),
        Sizes(kernels=3, strides=1),
        Sizes(mask_layers=16),
        Sizes(channels=(8, 8)),
    ):
        with pytest.raises(ValueError, match=r"^sizes"):
            WaveLNT(sizes=sizes).fit(WAVE)
    with pytest.raises(ValueError, match="X has 1 features"):
        WaveLNT(sizes=SMALL, steps=1).fit(WAVE).decode_views(WAVE[:, 0])
