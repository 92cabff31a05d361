from pathlib import Path

import numpy as np
import pytest

from ntlstream import LNT, NTL, OCGTL
from ntlstream.library import saved
from ntlstream.models.sizes import Sizes

ROWS = np.random.default_rng(0).normal(size=(30, 2))


@pytest.fixture
def path(tmp_path):
    NTL(steps=1, views=np.int64(2)).fit(ROWS).save(tmp_path / "model")
    return tmp_path / "model"


def test_a_file_of_format_1_gives_the_scores_that_it_gave_when_written():
    model = NTL.load(Path(__file__).with_name("format_1.safetensors"))
    assert model.decision_function([[0, 0], [9, -9]]) == pytest.approx(
        [5.5383e-05, 0.010118], rel=1e-3
    )
    assert model.predict([[0, 0], [9, -9]]).tolist() == [0, 1]


def test_a_later_format_is_refused(path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(saved, "FORMAT", saved.FORMAT + 1)
        NTL.load(path).save(path)
    with pytest.raises(ValueError, match="saved by a later release"):
        NTL.load(path)


def test_a_reader_of_format_1_refuses_the_sizes_that_it_cannot_build(path, monkeypatch):
    OCGTL(steps=1).fit([(ROWS[:n], []) for n in range(1, 5)]).save(path)
    monkeypatch.setattr(saved, "FORMAT", 1)
    with pytest.raises(ValueError, match="saved by a later release"):
        OCGTL.load(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:-9],
        lambda whole: whole[:-1] + bytes([whole[-1] ^ 1]),
        lambda whole: whole.replace(b"residual", b"residuel"),
        lambda whole: b"",
    ],
    ids=["cut", "weight", "description", "empty"],
)
def test_a_damaged_file_is_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match="is damaged"):
        NTL.load(path)


def test_another_estimators_file_and_a_missing_one_are_named(path):
    with pytest.raises(ValueError, match=r"Use NTL\.load"):
        LNT.load(path)
    with pytest.raises(FileNotFoundError, match="elsewhere"):
        NTL.load(path.with_name("elsewhere"))
    with pytest.raises(FileNotFoundError, match="elsewhere"):
        NTL.load(path).save(path.with_name("elsewhere") / "model")


def test_a_folder_is_no_file(path):
    for use in (NTL.load, NTL.load(path).save):
        with pytest.raises(IsADirectoryError, match="is a folder"):
            use(path.parent)


def test_a_threshold_that_the_file_cannot_hold_leaves_the_last_file(path):
    model = NTL.load(path)
    model.threshold_ = np.inf
    with pytest.raises(ValueError, match="threshold_ is inf"):
        model.save(path)
    assert np.isfinite(NTL.load(path).threshold_)


def test_lnt_keeps_its_sizes(path):
    sizes = Sizes(kernels=(3, 2), strides=(2, 1), views=3)
    model = LNT(sizes=sizes, inject_faults=False, steps=1).fit(ROWS)
    model.save(path)
    assert LNT.load(path).sizes == sizes
    assert (LNT.load(path).decision_function(ROWS) == model.decision_scores_).all()
