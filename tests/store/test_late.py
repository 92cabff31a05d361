"""Late readings as history, against the rows that they would have made had they come in time."""

import re

import numpy as np
import pyarrow.parquet as pq
import pytest

from ntlstream.daemon.health.rejected_input import RejectedInput
from ntlstream.monitor import Monitor
from ntlstream.records import End, Rows
from ntlstream.store import archive, history, late
from ntlstream.store.alerts import list_alerts
from ntlstream.store.database import reading, writing
from ntlstream.stream import fill
from ntlstream.times import DAY, SECOND
from ntlstream.training.history.stored import stored_past
from tests.live import Live
from tests.messages import T0, settings
from tests.plants import readings, small_plant
from tests.stored import commit


def in_folder(folder, **changes):
    return settings("json", state_dir=folder, **changes)


def store(config, *inputs):
    monitor = Monitor(config, None)
    for each in (*inputs, End()):
        commit(config, monitor.step([each]))


@pytest.mark.parametrize("by_exception", [False, True])
def test_history_is_as_if_they_had_come_in_time_but_no_score_changes(
    tmp_path, monkeypatch, by_exception
):
    monkeypatch.setattr(archive, "FILE_ROWS", 1)
    rows, rng = small_plant(400, 0, 20_000 * DAY - 200 * SECOND), np.random.default_rng(0)
    rows = rows.with_tags(("level", "flow", "pressure"))
    rows.values[1:, 1:][rng.random((399, 2)) < 0.6] = np.nan
    delayed = np.zeros(rows.values.shape, bool)
    delayed[20:300, 1], delayed[100:330, 2] = rng.random(280) < 0.3, True
    in_time, after = (
        readings(Rows(rows.time, rows.tags, np.where(left_out, np.nan, rows.values)))
        for left_out in (delayed, ~delayed)
    )
    more = {"report_by_exception": by_exception, "calculated": {"sum": "level + pressure"}}
    calm, config = (in_folder(tmp_path / name, **more) for name in ("calm", "late"))
    store(calm, readings(rows))
    store(config, in_time, after)
    scores, context = history.read_scores(config), history.newest_rows(config, 400)
    assert archive.seal_next(config)

    expected = history.read_rows(calm)
    for start, stop in [(0, 400), (150, 151), (199, 260)]:
        found = history.read_rows(config, rows.time[start], rows.time[stop - 1])
        np.testing.assert_array_equal(found.values, expected[start:stop].values)
        np.testing.assert_array_equal(found.is_held, expected[start:stop].is_held)
    np.testing.assert_array_equal(stored_past(config).sample(config).values, expected.values)
    history.export(config, tmp_path / "out.parquet")
    exported = pq.read_table(tmp_path / "out.parquet")
    np.testing.assert_array_equal(exported["pressure"].to_numpy(), expected.values[:, 2])
    assert exported.select(scores.column_names).to_pylist() == scores.to_pylist()
    assert not np.array_equal(context.values, expected.values, equal_nan=True)  # as scored


def test_deep_in_a_gap_they_get_rows_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(fill, "GAP_ROWS", 10)
    rows, config = small_plant(300, 0), in_folder(tmp_path)
    store(config, readings(rows[:20]), readings(rows[200:]), readings(rows[20:200]))
    np.testing.assert_array_equal(history.read_rows(config).values, rows.values)
    assert len(history.read_rows(config, rows.time[100], rows.time[109])) == 10
    assert len(history.read_scores(config)) == 135
    assert history.export(config, tmp_path / "out.parquet") == 300
    assert pq.read_table(tmp_path / "out.parquet")["status"].to_pylist().count("late") == 165


def test_a_damaged_record_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(late, "SMALL", 0)
    rows, config = small_plant(200, 0), in_folder(tmp_path)
    store(config, *map(readings, (rows[100:], rows[:50], rows[50:100])))
    with writing(config) as db:
        db.execute("UPDATE late SET readings = x'0000000000' WHERE id = 1")
    np.testing.assert_array_equal(history.read_rows(config).values, rows.values[50:])


class Gateway:
    """It sends every ten seconds, and now and then has an outage or a wrong clock."""

    def __init__(self, name, partition, rng):
        self.tags, self.partition, self.rng = (f"{name}1", f"{name}2"), partition, rng
        self.trouble, self.left, self.kept, self.sent = None, 6, [], {}

    def send(self, live, outage):
        if (left := self.left - 1) <= 0 or outage:
            troubles = [None, None, "lost", "kept", "kept", -3600, -200, 3000, 10**5, -(10**9)]
            self.trouble = "kept" if outage else troubles[self.rng.integers(len(troubles))]
            left = self.rng.choice([1, 3, 20]) + 10 * outage
        self.left = left
        if self.trouble != "lost":
            self.kept.append(live.now + (self.trouble if isinstance(self.trouble, int) else 0))
        while self.kept and self.trouble not in ("lost", "kept"):
            stamp = self.kept.pop(self.rng.choice([0, 0, 0, -1]))
            if stamp not in self.sent:  # a row holds one reading of a tag
                self.sent[stamp] = float(self.rng.random())
                live.row(self.partition, stamp, self.tags, self.sent[stamp])


@pytest.mark.parametrize("seed", range(12))
def test_each_reading_is_stored_or_counted_in_an_alert(tmp_path, seed):
    rng = np.random.default_rng(seed)
    config = in_folder(tmp_path, period="10s", report_by_exception=seed % 2 == 1)
    live, steps = Live(config), []
    monitor = Monitor(config, None)
    gateways = [Gateway(name, rng.choice(["p", "q"]), rng) for name in "abc"[: 1 + seed % 3]]
    alert = RejectedInput(config, (), live.clock)
    for turn in range(240):
        outage = rng.random() < 0.02
        for gateway in gateways:
            if turn >= 200:
                gateway.trouble, gateway.left = None, 9
            gateway.send(live, outage and turn < 200)
        live.poll(10)
        steps.append(monitor.step(live.inputs))
        live.inputs.clear()
        if rng.random() < 0.05:
            snapshot, monitor = monitor.snapshot(), Monitor(config, None)
            monitor.restore(snapshot, Rows.empty())
            live.restart()
            alert = RejectedInput(config, (), live.clock)
        if turn % 20 == 19:
            steps[-1].rejections.extend(each for each in live.rejections if each.sample)
            commit(config, *steps, *([monitor.step([End()])] if turn == 239 else []))
            steps, live.rejections = [], []
            with reading(config) as db:
                alert.review(db)
    for _ in range(3):
        live.clock.advance(7 * 3600)
        with reading(config) as db:
            alert.review(db)

    stored, missing = history.read_rows(config), 0
    for gateway in gateways:
        for values in stored.with_tags(gateway.tags).values.T:
            at = dict(zip((stored.time // SECOND - T0).tolist(), values.tolist(), strict=True))
            missing += sum(at.get(stamp) != value for stamp, value in gateway.sent.items())
    told = " ".join(each.summary for each in list_alerts(config))
    assert missing == sum(map(int, re.findall(r"(\d+) (?:were dropped|could not)", told)))
    assert {each.state for each in list_alerts(config)} <= {"resolved"}
    assert stored.time[-1] // SECOND - T0 == 2390  # and no wrong clock has left rows ahead
