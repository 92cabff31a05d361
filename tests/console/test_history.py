"""Thinned history against the rows themselves."""

import asyncio
import csv
import io

import numpy as np
import pytest

from ntlstream.config.load import load_config
from ntlstream.console.history import background, download, view
from ntlstream.console.history.background import catch_up
from ntlstream.console.history.summaries import SECTION_TICKS
from ntlstream.console.plant import PlantHandle
from ntlstream.console.roster import Roster
from ntlstream.errors import UserError
from ntlstream.records import FOREVER, Late, Rejection, Status
from ntlstream.store import archive, backup, history, registry
from ntlstream.times import DAY, HOUR, SECOND
from tests.console.conftest import SPIKE, Health
from tests.plants import START as PLANT_START
from tests.receiver import wait_until
from tests.store.releases import Release
from tests.stored import START, commit, made_up_step

TAGS = ("a", "b", "c")
STOP, GAP, SWAP = (START + hours * HOUR for hours in (5, 20, 25))


def noisy(first, end, tags, version, seed=0):
    step, rng = (
        made_up_step(np.arange(first, end, SECOND), tags, version),
        np.random.default_rng(seed),
    )
    step.rows.values[:] = 1e9 + rng.standard_cauchy(step.rows.values.shape)
    step.rows.values[rng.random(step.rows.values.shape) < 0.01] = np.nan
    step.scores.score[:] = rng.exponential(size=len(step.rows)).round(2)
    return step


@pytest.fixture
def plant(intake):
    """A sealed day and six hours more, with a stop, a gap, a new model and a new tag."""
    first = noisy(START, GAP, TAGS[:2], "m1")
    first.scores.status[(first.rows.time >= STOP) & (first.rows.time < STOP + HOUR)] = (
        Status.STOPPED
    )
    later = (
        noisy(GAP + 3 * HOUR, SWAP, TAGS[:2], "m1", 1),
        noisy(SWAP, START + 30 * HOUR, TAGS, "m2", 2),
    )
    commit(intake, first, *later)
    assert archive.seal_next(intake)
    return PlantHandle(intake, Health(), {})


def whole(plant, start=-FOREVER, end=FOREVER, tags=TAGS):
    while len((found := view.read(plant, start, end, tags)).pending):
        pass
    return found


def assert_keeps_every_peak(plant, found):
    rows = history.read_rows(plant.config, found.start, found.end).with_tags(found.buckets.tags)
    place, shape = (
        rows.time // found.step - found.start // found.step,
        (len(found.time), len(rows.tags)),
    )
    for extreme, side in ((np.fmin, "lowest"), (np.fmax, "highest")):
        extreme.at(true := np.full(shape, np.nan), place, rows.values)
        np.testing.assert_array_equal([each[side] for each in view.tag_lines(found)], true.T)
    scores = history.read_scores(plant.config, found.start, found.end)
    place = scores["time"].cast("int64").to_numpy() // found.step - found.start // found.step
    np.fmax.at(true := np.full(len(found.time), np.nan), place, scores["score"].to_numpy())
    np.testing.assert_allclose(view.timeline(plant, found)["score"][:-1], true, 5e-4)  # 4 digits


def summaries(plant):
    return sorted((plant.config.state_dir / backup.SUMMARIES).glob("*"))


def test_any_span_keeps_every_peak_exactly_in_few_points(plant):
    rng = np.random.default_rng(0)
    for length in (0, 900, 16_000, 17_000, 40_000, 80_000, 100_000):
        start = START + int(rng.integers(108_000 - length)) * SECOND
        found = whole(plant, start, start + length * SECOND)
        assert start - 64 * SECOND < found.start <= start
        assert 0 <= found.end - start - length * SECOND < 64 * SECOND
        assert len(found.time) <= view.POINTS + 2
        assert_keeps_every_peak(plant, found)


def test_stops_gaps_and_new_models_are_on_the_axis(plant):
    for span in ((-FOREVER, FOREVER), (GAP + 2 * HOUR, SWAP + HOUR)):
        timeline = view.timeline(plant, whole(plant, *span))
        lanes = {each["kind"]: each["spans"] for each in timeline["lanes"]}
        blind = [max(GAP, span[0]) / 1000, (GAP + 3 * HOUR) / 1000]
        assert lanes["blind"] == pytest.approx(blind, abs=timeline["step"])
        stopped = [STOP / 1000, (STOP + HOUR) / 1000] * (span[0] < STOP)
        assert lanes.get("stopped", []) == pytest.approx(stopped, abs=timeline["step"])
        assert timeline["models"] == [(SWAP // 1000, "m2")]


def test_a_view_that_lacks_summaries_says_so_and_calls_nothing_blind(plant, monkeypatch):
    monkeypatch.setattr(view, "_PATIENCE", 0)
    found = view.read(plant, START, GAP - HOUR, TAGS)
    timeline = view.timeline(plant, found)
    assert not timeline["complete"]
    lanes = {each["kind"]: each["spans"] for each in timeline["lanes"]}
    assert lanes["pending"]
    assert not lanes["blind"]
    with pytest.raises(UserError, match="still being summarised"):
        download.as_drawn(plant.config, found, TAGS)
    assert_keeps_every_peak(plant, whole(plant))


async def test_summaries_are_written_unasked_and_a_long_view_then_reads_no_archive(
    plant, monkeypatch
):
    monkeypatch.setattr(background, "_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(background, "_REST", 0)
    finished = (START + 30 * HOUR) // (SECTION_TICKS * SECOND) - START // (SECTION_TICKS * SECOND)
    task = asyncio.create_task(background.keep_summaries(Roster({"intake": plant})))
    await asyncio.to_thread(wait_until, lambda: len(summaries(plant)) == finished, "summaries")
    task.cancel()
    before = view.tag_lines(whole(plant))
    for path in (plant.config.state_dir / "archive").iterdir():
        path.unlink()
    np.testing.assert_equal(view.tag_lines(view.read(plant, START, FOREVER, TAGS)), before)


def test_a_summary_is_made_again_if_it_is_damaged_or_late_readings_change_its_rows(plant):
    whole(plant)
    damaged = summaries(plant)[1]
    damaged.write_bytes(damaged.read_bytes()[:-9])
    for at in (GAP + HOUR, GAP + HOUR + SECOND):
        written = [path.stat().st_mtime_ns for path in summaries(plant)]
        late = Late(("a",), *np.array([[at], [at], [0]]), np.array([at / 7]))
        commit(plant.config, made_up_step(rejections=[Rejection("p", "late", "", kept=late)]))
        found = whole(plant)
        assert np.nanmax(view.tag_lines(found)[0]["highest"]) == at / 7
        assert_keeps_every_peak(plant, found)
    assert len({path.stat().st_mtime_ns for path in summaries(plant)} - set(written)) == 1


def test_summaries_go_with_their_rows_and_with_a_replaced_state(plant, tmp_path):
    catch_up(plant.config, 600)
    assert archive.expire(plant.config.model_copy(update={"retention": HOUR}))
    catch_up(plant.config, 600)
    assert summaries(plant)[0].name.startswith(f"{(START + DAY) // (SECTION_TICKS * SECOND)}_")
    assert not any("summar" in name for name in backup.write(plant.config, tmp_path / "b").files)
    backup.restore(plant.config, tmp_path / "b")
    assert not (plant.config.state_dir / backup.SUMMARIES).exists()


def test_the_history_that_release_0_1_0_stored_is_shown_whole(tmp_path):
    config = Release("0.1.0", tmp_path).as_state_folder()
    plant, tags = PlantHandle(config, None, {}), history.stored_tags(config)
    found = whole(plant, tags=tags)
    assert summaries(plant)
    assert (
        found.buckets.counts[:, 0].sum()
        == history.read_scores(config)["score"].drop_null().length()
    )
    assert_keeps_every_peak(plant, found)


def test_a_leap_of_the_clock_costs_nothing(intake):
    commit(intake, made_up_step([START]), made_up_step([START + 9000 * DAY]))
    plant = PlantHandle(intake, None, {})
    assert_keeps_every_peak(plant, whole(plant))
    assert len(summaries(plant)) == 1


def test_the_expected_range_holds_normal_readings_and_not_a_fault_at_any_zoom(tank):
    def outside(seconds):
        found = view.read(
            tank.handle, PLANT_START, PLANT_START + seconds * SECOND, ("flow", "pump"), 9000
        )
        flow, pump = view.tag_lines(found)
        assert np.isnan(pump["expected_low"]).all()  # a state has no range
        return found, np.array(flow["highest"]) - flow["expected_high"]

    _, beyond = outside(8000)
    assert (beyond[SPIKE : SPIKE + 60] > 5).all()
    assert (beyond[10:SPIKE] < 0).mean() > 0.98
    found, beyond = outside(18_000)
    assert found.step == 64 * SECOND
    assert set(np.flatnonzero(beyond > 3)) <= {SPIKE // 64, SPIKE // 64 + 1}
    assert np.nanmax(beyond) > 5


def test_a_long_view_gains_its_ranges_after_an_upgrade_and_follows_new_stops(
    tank, tmp_path, monkeypatch
):
    def first_hours(plant):
        found = whole(plant, tags=("flow",))
        return np.isfinite(view.tag_lines(found)[0]["expected_low"][:100]).mean()

    with monkeypatch.context() as upgrading:
        upgrading.setattr(registry, "BUNDLE_FORMAT", registry.BUNDLE_FORMAT + 1)
        assert first_hours(tank.handle) == 0
    assert first_hours(tank.handle) == 1
    path = tmp_path / "plant.yaml"
    path.write_text(path.read_text("utf-8") + "running: {when: pump > 9}", "utf-8")
    assert first_hours(PlantHandle(load_config(path), None, {})) == 0


def test_rows_with_no_score_and_a_stopped_area_have_no_range(tank, tmp_path):
    path = tmp_path / "plant.yaml"
    settings = path.read_text("utf-8") + "areas: {intake: {running: {when: pump > 0, grace: 2s}}}"
    path.write_text(settings, "utf-8")
    plant, end = PlantHandle(load_config(path), None, {}), PLANT_START + 999 * SECOND
    flow, pump = view.tag_lines(view.read(plant, PLANT_START, end, ("flow", "pump")))
    off, unknown = np.array(pump["lowest"]) == 0, np.isnan(flow["expected_low"])
    assert unknown[:7].all()
    assert unknown[off].all()
    assert unknown[~off].mean() < 0.3


def test_csv_has_every_row_on_both_clocks_and_no_formula(tmp_path):
    (tmp_path / "plant.yaml").write_text("plant: a\nperiod: 1h\ntimezone: Europe/Berlin")
    config, tags = load_config(tmp_path / "plant.yaml"), ("=1+1", " @x", 'a;-b"c', "FT-1", "score")
    step = made_up_step(1_792_886_400 * SECOND + HOUR * np.arange(2), tags)  # the clocks go back
    step.rows.values[0, :2] = -0.1, np.nan
    commit(config, step)
    text = download.every_row(config, -FOREVER, FOREVER, tags).decode("utf-8-sig")
    names, *rows = csv.reader(io.StringIO(text))
    assert names[3:] == ["'=1+1", "' @x", "a;'-b\"c", "FT-1", "score"]
    assert [row[:2] for row in rows] == [
        ["2026-10-25 02:00:00", "2026-10-25 00:00:00"],
        ["2026-10-25 02:00:00", "2026-10-25 01:00:00"],
    ]
    values = [[float(cell or "nan") for cell in row[3:]] for row in rows]
    np.testing.assert_array_equal(values, step.rows.values)


def test_too_many_rows_for_a_spreadsheet_can_be_had_as_drawn(plant):
    commit(plant.config, made_up_step([START + 20 * DAY], TAGS))
    with pytest.raises(UserError, match="too many for a spreadsheet"):
        download.every_row(plant.config, START, FOREVER, TAGS)
    text = download.as_drawn(plant.config, whole(plant), TAGS).decode("utf-8-sig")
    highest = max(float(row["b highest"]) for row in csv.DictReader(io.StringIO(text)))
    assert highest == np.nanmax(history.read_rows(plant.config).values[:, 1])
