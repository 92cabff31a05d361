"""Files in the layouts of real loggers and historians, through `inspect --out` and `init`."""

import stat
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from tests.exports import write

EXPORTS = Path(__file__).with_name("exports")
FILES = sorted(path for path in EXPORTS.iterdir() if ".clean" not in path.name)
UNSTATED = {
    "clocks_back_sorted": "files.timezone=Europe/Lisbon",
    "names_over_two_rows_cp932": "files.encoding=cp932",
}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def assert_is_twin(path):
    found, twin = pq.read_table("out.parquet"), EXPORTS / f"{path.stem}.clean.csv"
    clean = pyarrow.csv.read_csv(twin)
    # Its one entity keeps the name of the column, as a file with a single "Value" does.
    names = ["time", "state"] if path.stem == "state_unknown" else clean.column_names
    assert found.column_names == names
    assert found.schema.field("time").type == pa.timestamp("us", "UTC")
    for ours, theirs in zip(found.columns, clean.columns, strict=True):
        assert ours.to_pylist() == theirs.to_pylist()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_an_export_gives_the_readings_of_its_twin_also_by_the_settings_of_init(path):
    answer = ["--set", UNSTATED[path.stem]] if path.stem in UNSTATED else []
    if answer:
        assert answer[1].split("=")[0] in run("inspect", path).stderr
    assert not run("inspect", path, "--out", "out.parquet", *answer).stderr
    assert_is_twin(path)
    Path("out.parquet").unlink()
    assert not run("init", path, *answer).stderr
    assert not run("inspect", path, "--out", "out.parquet").stderr
    assert_is_twin(path)


def test_the_output_is_private_and_replaces_no_recording(tmp_path):
    data = write(tmp_path, "time,a\n1774159200,1\n1774159201,Bad\n1774159202,3\n")
    write(tmp_path, "old", "out.parquet").chmod(0o644)
    run("inspect", data, "--out", "out.parquet", "--set", "report_by_exception=true")
    assert stat.S_IMODE(Path("out.parquet").stat().st_mode) == 0o600
    assert pq.read_table("out.parquet")["a"].to_pylist() == [1, None, 3]
    assert "one of the recordings" in run("inspect", "out.parquet", "--out", "out.parquet").stderr
    assert "ends in .parquet" in run("inspect", data, "--out", data).stderr
    assert "Choose another --out" in run("inspect", data, "--out", "data.csv/a.parquet").stderr


def test_a_long_output_is_written_in_parts(tmp_path):
    rows = np.arange(3000)
    long = {"time": 1774159200 + rows, "tag": [f"t{n % 500}" for n in rows], "value": rows / 2}
    pq.write_table(pa.table(long), "long.parquet")
    run("inspect", "long.parquet", "--out", "out.parquet")
    assert pq.ParquetFile("out.parquet").num_row_groups > 1
    values = np.column_stack(pq.read_table("out.parquet").columns[1:])
    assert np.isfinite(values).sum() == len(rows)
    np.testing.assert_array_equal(values[rows, rows % 500], rows / 2)


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("footer_line.csv", '"NO MORE RECORDS"'),
        ("toa5_overrange_record.dat", "3 cells hold 7999, as in Sun_Tot"),
        ("toa5_overrange_record.dat", "Left out, not readings: RECORD"),
        ("wincc_comma_rt_off.csv", "$RT_OFF$"),
        ("offset_in_header.csv", "stated to be in GMT-06:00"),
        ("long_unknown_tag_column.csv", "every row has the quality 0"),
        ("file_per_tag", "different sensors"),
    ],
)
def test_what_is_left_out_or_assumed_is_told(name, told):
    assert told in run("inspect", EXPORTS / name).stdout
