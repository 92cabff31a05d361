import numpy as np
import pytest

from ntlstream.detection.features.residuals import SHORT_CONTEXT
from ntlstream.records import Rows
from ntlstream.training.history.sampling import gather, reader, with_breaks

DAY = 8640  # rows
MOST = 30_000


@pytest.fixture(scope="module")
def month():
    values = np.random.default_rng(0).normal(size=(30 * DAY, 2))
    values[:, 1] = np.arange(30 * DAY) % (7 * DAY) // 60 == 500  # ten minutes a week
    return Rows(np.arange(30 * DAY), ("level", "standby"), values)


def test_a_sample_holds_the_newest_the_rare_the_wanted_and_every_time_of_day(month):
    sample = gather(reader(month), (DAY, 30 * DAY), 1, MOST, wanted=[(100, 300)])
    assert 0.6 * MOST < len(sample) <= MOST
    np.testing.assert_array_equal(sample.values, month.values[sample.time])
    assert np.isin([*range(100, 301), *range(30 * DAY - MOST // 6, 30 * DAY)], sample.time).all()
    assert sample.values[:, 1].sum() >= 3 * 60
    assert len(np.unique(sample.time % DAY * 8 // DAY)) == 8
    assert len(np.unique(sample.time // DAY // 3)) == 10


def test_time_that_is_known_is_sampled_without_being_read_through(month):
    read = []

    def counting(start, end):
        read.append(end - start + 1)
        return reader(month)(start, end)

    sample = gather(counting, (0, 30 * DAY), 1, MOST, since=24 * DAY)
    assert 0.6 * MOST < len(sample) <= MOST
    assert sum(read) <= 6 * DAY + MOST
    assert sample.values[sample.time > 24 * DAY, 1].sum() == 60
    assert len(np.unique(sample.time // DAY // 3)) == 10


@pytest.mark.parametrize("since", [None, 29 * DAY])
def test_gaps_do_not_count_against_the_limit(month, since):
    sparse = month[month.time // DAY % 15 == 0]
    assert len(gather(reader(sparse), (0, 30 * DAY), 1, MOST, since=since)) == len(sparse)


def test_no_window_spans_a_cut(month):
    parted = with_breaks(month[np.isin(month.time, [3, 4, 7, 90])], 1)
    assert parted.time.tolist() == [*range(3, 8 + SHORT_CONTEXT), 90]
    assert parted.time[parted.has_reading].tolist() == [3, 4, 7, 90]
