"""Each kind of file, read as every command reads it, beside a library that only parses it."""

import gzip
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xlsxwriter
from pyarrow import csv
from python_calamine import CalamineWorkbook

from ntlstream.config.schema import Config
from ntlstream.sources.files.read import read_recording
from ntlstream.times import SECOND
from tools.benchmarks.speed.bench import Bench
from tools.benchmarks.speed.sweep.case import PERIOD, Case, Cost, plant, seconds

ROWS = 5_000


def table_of(rows: int, attacks: bool = False) -> pa.Table:
    recording = plant(rows, attacks)
    time = pa.array(recording.time // SECOND, pa.timestamp("s"))
    columns = zip(recording.tags, np.array(recording.values.T), strict=True)
    return pa.table({"time": time, **dict(columns)})


def _as_text(table: pa.Table, change: Callable[[pa.Array], pa.Array] = lambda x: x) -> pa.Table:
    """`change` is applied to the tags."""
    time, *tags = (column.cast(pa.string()) for column in table.columns)
    return pa.table([time, *map(change, tags)], table.column_names)


def _write(table: pa.Table, path: Path, delimiter: str = ",", quoting: str = "none") -> None:
    csv.write_csv(table, path, csv.WriteOptions(delimiter=delimiter, quoting_style=quoting))


def _plain(rows: int, path: Path) -> None:
    _write(table_of(rows), path)


def _quoted(rows: int, path: Path) -> None:
    _write(_as_text(table_of(rows)), path, quoting="all_valid")


def _decimal_comma(rows: int, path: Path) -> None:
    _write(_as_text(table_of(rows), lambda tag: pc.replace_substring(tag, ".", ",")), path, ";")


def _words(rows: int, path: Path) -> None:
    """As a historian marks one reading in a hundred."""
    rng = np.random.default_rng(0)
    _write(_as_text(table_of(rows), lambda x: pc.if_else(rng.random(rows) < 0.01, "Bad", x)), path)


def _local(rows: int, path: Path) -> None:
    table = table_of(rows)
    _write(table.set_column(0, "time", pc.strftime(table["time"], "%d %b %Y %I:%M:%S %p")), path)


def _utf_16(rows: int, path: Path) -> None:
    _write(table_of(rows), path, "\t")
    path.write_text(path.read_text(), "utf-16")


def _zipped(rows: int, path: Path) -> None:
    _plain(rows, path)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


def _long_table(rows: int) -> pa.Table:
    """One reading a line, tag after tag, each under a stamp of its own."""
    recording, rng = plant(rows), np.random.default_rng(0)
    time = np.tile(recording.time, len(recording.tags))
    stamps = pa.array(time // 1000 + rng.integers(0, 1000, len(time)), pa.timestamp("ms"))
    tag, value = np.repeat(recording.tags, rows), recording.values.T.ravel()
    return pa.table({"time": stamps, "tag": tag, "value": value, "quality": ["Good"] * len(tag)})


def _wide(tags: int, path: Path) -> None:
    values = np.random.default_rng(0).normal(size=(tags, 1000)).round(3)
    columns = {f"TT{number}": own for number, own in enumerate(values)}
    _write(pa.table({"time": table_of(1000)["time"], **columns}), path)


def _folder(files: int, path: Path) -> None:
    path.mkdir()
    for number in range(files):
        _write(table_of(ROWS).slice(number * 25, 25), path / f"{number}.csv")


def _workbook(rows: int, path: Path) -> None:
    table = table_of(rows)
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet, lines = book.add_worksheet(), (row.values() for row in table.to_pylist())
        for number, line in enumerate(itertools.chain([table.column_names], lines)):
            sheet.write_row(number, 0, line)


def _arrow(path: Path, delimiter: str = ",", encoding: str = "utf8", **convert: object) -> None:
    reading = csv.ReadOptions(use_threads=False, encoding=encoding)
    for each in sorted(path.iterdir()) if path.is_dir() else [path]:
        csv.read_csv(
            each, reading, csv.ParseOptions(delimiter=delimiter), csv.ConvertOptions(**convert)
        )


def _parquet(path: Path) -> None:
    pq.ParquetFile(path).read(use_threads=False)


def _calamine(path: Path) -> None:
    CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()


def cases(bench: Bench) -> Iterator[Case]:
    def case(
        name: str,
        write: Callable[[int, Path], None],
        read: Callable[[Path], None] = _arrow,
        size: int = ROWS,
        unit: str = "rows",
    ) -> Case:
        def cost(size: int) -> Cost:
            write(size, path := bench.folder() / f"export.{name.partition(',')[0]}")
            return Cost(seconds(partial(_read, path)), seconds(partial(read, path)))

        reference = "calamine" if read is _calamine else "pyarrow"
        return Case(f"file {name}", size, unit, cost, reference)

    dates = ["%d %b %Y %I:%M:%S %p"]
    yield case("csv", _plain)
    yield case("csv, quoted", _quoted)
    yield case("csv, decimal comma", _decimal_comma, lambda x: _arrow(x, ";", decimal_point=","))
    yield case("csv, with words", _words, partial(_arrow, null_values=["Bad"]))
    yield case("csv, spelled dates", _local, partial(_arrow, timestamp_parsers=dates))
    yield case("csv, UTF-16", _utf_16, lambda path: _arrow(path, "\t", "utf-16"))
    yield case("csv.gz", _zipped)
    yield case("csv, long", lambda rows, path: _write(_long_table(rows), path), size=2_000)
    yield case("csv, wide", _wide, size=200, unit="tags")
    yield case("csv, a folder", _folder, size=20, unit="files")
    yield case("xlsx", _workbook, _calamine, size=500)
    yield case("parquet", lambda rows, path: pq.write_table(table_of(rows), path), _parquet)
    yield case(
        "parquet, long", lambda rows, to: pq.write_table(_long_table(rows), to), _parquet, 2_000
    )


def _read(path: Path) -> None:
    config = Config.model_validate({"plant": "p", "period": f"{PERIOD // SECOND}s"})
    assert sum(len(each.time) for each in read_recording([path], config).chunks())
