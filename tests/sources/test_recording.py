import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ntlstream.config.schema import Config
from ntlstream.records import Rows
from ntlstream.sources.recording import Recording
from ntlstream.times import SECOND

SPANS = st.lists(st.tuples(st.integers(0, 900), st.integers(0, 40)), min_size=1, max_size=3)


@given(st.integers(0, 1000), SPANS, st.booleans())
def test_the_rows_around_spans_are_those_of_the_whole_recording(seed, spans, by_exception):
    rng = np.random.default_rng(seed)
    time = np.cumsum(rng.choice([0.4, 1, 3, 90], 300, p=[0.3, 0.6, 0.08, 0.02]) * SECOND)
    values = np.where(rng.random((300, 3)) < [1, 0.3, 0.02], rng.random((300, 3)), np.nan)
    recording = Recording(time.astype(np.int64), ("a", "b", "c"), values, chunk_cells=100)
    config = Config(plant="p", period="1s", report_by_exception=by_exception)
    spans = [(first * SECOND, (first + length) * SECOND) for first, length in spans]

    def inside(rows):
        rows = rows[np.any([(a <= rows.time) & (rows.time <= b) for a, b in spans], axis=0)]
        return rows.time, rows.values, rows.is_held

    around = Rows.concat(list(recording.rows_around(config, spans)))
    np.testing.assert_equal(inside(around), inside(recording.rows(config)))
