"""The SWaT settings and benchmark, on simulator output in the layout of iTrust's files."""

import json

from click.testing import CliRunner

from ntlstream.sources.simulator import simulate
from ntlstream.times import SECOND, to_datetime
from tests.exports import workbook, write
from tools import swat

START = 1_451_296_500 * SECOND  # 28 December 2015, 9:55 in the morning


def in_swats_layout(first, count, attacked):
    recording = simulate(
        count, seed=0, period=SECOND, attacks=False, start=START + first * SECOND
    ).recording
    names = [f" {tag}" if tag.startswith("MV") else tag for tag in recording.tags]
    rows = [["", "P1", *[""] * len(names)], [" Timestamp", *names, "Normal/Attack"]]
    for number, (time, values) in enumerate(zip(recording.time, recording.values, strict=True)):
        values[1] += 500 * (number in attacked)
        label = ("Attack", "A ttack")[number % 2] if number in attacked else "Normal"
        rows.append([f" {to_datetime(time):%d/%m/%Y %I:%M:%S %p}", *values.tolist(), label])
    return rows


def test_the_benchmark_skips_the_start_up_and_keeps_constant_tags(tmp_path, monkeypatch):
    monkeypatch.setattr(swat, "START_UP_ROWS", 200)
    normal = workbook(tmp_path / "normal.xlsx", Normal=in_swats_layout(0, 600, ()))
    rows = in_swats_layout(600, 400, range(300, 340))
    del rows[150:230]  # a gap of 81 s
    text = "\n".join(";".join(str(cell).replace(".", ",") for cell in row) for row in rows)
    quick = swat.SETTINGS.read_text() + "training: {members: [lnt], time_limit: 2s}"
    arguments = [normal, write(tmp_path, text), "--out", tmp_path / "out"]
    arguments += ["--config", write(tmp_path, quick, "swat.yaml")]
    result = CliRunner().invoke(swat.main, list(map(str, arguments)), catch_exceptions=False)
    assert "Training on 400 rows of 43 tags" in result.stdout
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (metrics["ticks"], metrics["events"], metrics["events_caught"]) == (400, 1, 1)
