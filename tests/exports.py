"""Writes small files, and reads them back as rows."""

import numpy as np
import xlsxwriter

from ntlstream.config.schema import Config
from ntlstream.sources.files.read import READ_LIMITS, read_recording


def settings(**changes):
    return Config(**{"plant": "p", "period": "1s"} | changes)


def write(folder, text, name="data.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding) if isinstance(text, str) else text)
    return path


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy hh:mm:ss"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def rows_of(*paths, limits=READ_LIMITS, **changes):
    config = settings(**changes)
    return read_recording(paths, config, limits).rows(config)


def assert_same(rows, expected):
    assert sorted(rows.tags) == sorted(expected.tags)
    np.testing.assert_array_equal(rows.time, expected.time)
    np.testing.assert_array_equal(rows.with_tags(expected.tags).values, expected.values)
