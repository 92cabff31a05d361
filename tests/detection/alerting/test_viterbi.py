import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ntlstream.detection.alerting.viterbi import SWITCH, Hmm, Viterbi


def offline(ratios):
    """The textbook algorithm with back-pointers, from a normal start."""
    transitions = np.array([[0, -SWITCH], [-SWITCH, 0]])
    best, pointers = np.array([0, -np.inf]), []
    for ratio in ratios:
        options = best[:, None] + transitions
        pointers.append(options.argmax(0))
        best = options.max(0) + np.array([0, ratio])
    path = [best.argmax()]
    for back in reversed(pointers[1:]):
        path.append(back[path[-1]])
    return np.array(path[::-1])


@given(st.integers(0, 2**32 - 1), st.integers(1, 4), st.integers(2, 10))
def test_online_viterbi_equals_offline_viterbi(seed, opens_in, closes_in):
    rng = np.random.default_rng(seed)
    scores = np.abs(rng.choice([0.5, 3, 7], 20).repeat(15) + rng.normal(size=300))
    hmm = Hmm(3.3, 1, opens_in, closes_in)
    path = offline(hmm.ratio(scores))

    decoder, decided = Viterbi(), []
    for step, ratio in enumerate(hmm.ratio(scores)):
        decoder.advance(ratio)
        if decoder.anomalous or decoder.normal:
            decided += [int(decoder.anomalous)] * (step + 1 - len(decided))
    assert len(decided) > 200
    assert decided == path[: len(decided)].tolist()

    in_regions = np.zeros(300, int)
    for first, last in hmm.regions(scores):
        in_regions[first : last + 1] = 1
    assert in_regions[: len(decided)].tolist() == decided


def test_the_ratio_never_falls_as_the_score_rises():
    assert (np.diff(Hmm(4, 1, 3, 30).ratio(np.linspace(0, 200, 5000))) >= 0).all()


def test_a_spike_opens_nothing_and_a_dip_closes_nothing():
    scores = np.zeros(100)
    scores[[10, 11]] = scores[40:50] = scores[54:60] = 100
    assert list(Hmm(4, 1, 3, 5).regions(scores)) == [(40, 59)]
