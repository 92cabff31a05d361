import sqlite3
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.store import archive, backup, chunks, history, parquet
from ntlstream.store.database import reading, writing
from ntlstream.times import DAY, HOUR, SECOND
from tests.stored import START, commit, made_up_step


def hours(count, start=START):
    return start + HOUR * np.arange(count)


def seal(config):
    return [path.name for path in iter(lambda: archive.seal_next(config), None)]


def assert_same(rows, expected):
    assert rows.tags == expected.tags
    np.testing.assert_array_equal(rows.time, expected.time)
    np.testing.assert_array_equal(rows.values, expected.values)
    np.testing.assert_array_equal(rows.is_held, expected.is_held)


def with_held(step, every=5):
    """Which values are held follows from the tick. In most weeks none is."""
    hour, tag = step.rows.time[:, None] // HOUR, np.arange(len(step.rows.tags))
    held = ((hour + tag) % every == 0) & (hour // 168 % 3 == 0)
    return replace(step, rows=replace(step.rows, held=held))


@settings(max_examples=25)
@given(
    start=st.sampled_from([START, START + 7 * HOUR, -40 * DAY]),
    cuts=st.sets(st.integers(1, 1999), max_size=6),
    span=st.tuples(st.integers(0, 1999), st.integers(0, 1999)).map(sorted),
    newest=st.integers(1, 2100),
)
def test_what_is_read_is_what_was_stored_however_it_was_cut_and_sealed(
    tmp_path_factory, start, cuts, span, newest
):
    config = Config(plant="intake", period="1h", state_dir=tmp_path_factory.mktemp("state"))
    whole = with_held(made_up_step(hours(2000, start)))
    for low, high in pairwise([0, *sorted(cuts), 2000]):
        commit(config, with_held(made_up_step(whole.rows.time[low:high])))
        seal(config)

    low, high = span
    times = whole.rows.time[low], whole.rows.time[high]
    assert_same(history.read_rows(config, *times), whole.rows[low : high + 1])
    assert history.read_scores(config, *times) == parquet.scores_table(whole.scores)[low : high + 1]
    assert_same(history.newest_rows(config, newest), whole.rows[-newest:])
    with reading(config) as db:
        assert history.usable_rows(db) == 2000
        assert history.newest_tick(db) == whole.rows.time[-1]


def test_a_day_is_sealed_once_the_next_has_begun(intake):
    commit(intake, made_up_step(START + SECOND * np.arange(86_400)))
    assert seal(intake) == []
    commit(intake, made_up_step([START + DAY]))
    assert seal(intake) == ["2026-03-02_2026-03-02.parquet"]
    with reading(intake) as db:
        assert db.execute("SELECT sum(rows) FROM chunks").fetchone() == (1,)
    assert len(history.read_rows(intake)) == 86_401


def test_a_year_of_hourly_rows_makes_a_file_a_month(intake):
    commit(intake, made_up_step(hours(365 * 24)))
    assert len(seal(intake)) == 12
    sizes = [pq.read_metadata(path).num_rows for path in (intake.state_dir / "archive").iterdir()]
    assert sizes == [30 * 24] * 12


def test_tags_may_grow_and_the_model_may_change_within_a_file(intake):
    early = made_up_step(hours(10), ["b"], version=None)
    early.rows.values[3] = np.nan
    late = with_held(made_up_step(hours(800, START + 10 * HOUR), ["a", "b"], version="m2"))
    commit(intake, early, late)
    for _ in "stored", "sealed":
        rows, scores = history.read_rows(intake), history.read_scores(intake)
        assert_same(rows[:10], early.rows.with_tags(("b", "a")))
        assert_same(rows[10:], late.rows.with_tags(("b", "a")))
        assert scores["model_version"].to_pylist() == [None] * 10 + ["m2"] * 800
        assert scores["status"].to_pylist() == ["no_model"] * 10 + ["ok"] * 800
        assert scores["score"].null_count == 10
        with reading(intake) as db:
            assert history.usable_rows(db) == 809
        seal(intake)


def test_a_reader_sees_each_row_once_while_days_are_sealed(intake, monkeypatch):
    step = made_up_step(hours(2400))
    commit(intake, step)
    archive.seal_next(intake)
    read_parquet = archive.read_parquet

    def seal_meanwhile(*arguments, **options):
        assert len(seal(intake)) == 2
        return read_parquet(*arguments, **options)

    monkeypatch.setattr(archive, "read_parquet", seal_meanwhile)
    assert_same(history.read_rows(intake), step.rows)


def test_a_seal_that_stops_half_way_loses_and_doubles_nothing(intake):
    step = made_up_step(hours(800))
    commit(intake, step)
    with writing(intake) as db:
        db.execute("CREATE TRIGGER cut BEFORE DELETE ON chunks BEGIN SELECT RAISE(FAIL, ''); END")
        with pytest.raises(sqlite3.IntegrityError):
            seal(intake)
        db.execute("DROP TRIGGER cut")
    (intake.state_dir / "archive" / ".abandoned.draft").touch()
    assert_same(history.read_rows(intake), step.rows)

    assert seal(intake) == [path.name for path in (intake.state_dir / "archive").iterdir()]
    assert_same(history.read_rows(intake), step.rows)


def test_a_missing_damaged_or_newer_archive_file_is_named(intake, monkeypatch):
    commit(intake, made_up_step(hours(800)))
    path = archive.seal_next(intake)
    good = path.read_bytes()
    with monkeypatch.context() as older:
        older.setattr(parquet, "FORMAT", 0)
        with pytest.raises(UserError, match="newer ntlstream"):
            history.read_rows(intake)
    for content in good[:-20], good[:500] + bytes(8) + good[508:]:
        path.write_bytes(content)
        with pytest.raises(UserError, match=f"{path.name}: damaged"):
            history.read_rows(intake)
    path.unlink()
    with pytest.raises(UserError, match=f"{path.name}: No such file"):
        history.read_rows(intake)


def test_export_streams_and_keeps_tags_named_like_score_columns(intake, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "BLOCK_VALUES", 1000)
    step = made_up_step(hours(1000), ["score", "tag:score", "time", "a.b"])
    commit(intake, step)
    seal(intake)
    assert_same(history.read_rows(intake), step.rows)

    assert history.export(intake, tmp_path / "out.parquet") == 1000
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.column_names == [
        *("time", "score", "ddcl", "alerting", "status", "model_version"),
        *("tag:tag:score", "tag:score", "tag:time", "a.b"),
    ]
    np.testing.assert_array_equal(table["score"], step.scores.score)
    np.testing.assert_array_equal(np.column_stack(table.columns[6:]), step.rows.values)
    assert pq.read_metadata(tmp_path / "out.parquet").num_row_groups >= 5


def test_held_values_collide_with_no_tag_and_are_backed_up_but_not_exported(intake, tmp_path):
    tags = ["ntlstream:held", "_ntlstream:held", "held", *"abcdefgh"]
    step = with_held(made_up_step(hours(1000), tags), every=3)
    commit(intake, step)
    (name,) = seal(intake)
    names = pq.read_schema(intake.state_dir / "archive" / name).names
    assert len(set(names)) == len(names)
    assert step.rows[:720].held.any()
    assert step.rows[720:].held.any()

    backup.write(intake, tmp_path / "copy")
    copy = intake.model_copy(update={"state_dir": tmp_path / "copy"})
    assert_same(history.read_rows(copy), step.rows)
    history.export(intake, tmp_path / "out.parquet")
    assert pq.read_schema(tmp_path / "out.parquet").names == [*parquet.SCORES.names, *tags]


def test_rows_with_nothing_held_cost_next_to_nothing_more(intake, tmp_path):
    commit(intake, made_up_step(START + SECOND * np.arange(86_401)))
    with reading(intake) as db:
        assert db.execute("SELECT count(held) FROM chunks").fetchone() == (0,)
    sealed = archive.seal_next(intake)
    assert pq.read_metadata(sealed).row_group(0).column(8).total_compressed_size < 300
    assert history.read_rows(intake).held is None


def test_a_failed_export_leaves_the_earlier_file(intake, tmp_path):
    commit(intake, made_up_step(hours(800)))
    archive.seal_next(intake).unlink()
    out = tmp_path / "exports" / "out.parquet"
    out.parent.mkdir()
    out.write_text("earlier")
    with pytest.raises(UserError):
        history.export(intake, out)
    assert [path.read_text() for path in out.parent.iterdir()] == ["earlier"]
