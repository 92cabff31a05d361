"""Reads a file's columns of readings and of labels as numbers, or refuses to guess."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.records import Floats
from ntlstream.sources.recording import Labels
from ntlstream.sources.tables import Column, flags

# Spreadsheets' and historians' words for "no reading", in lower case and without spaces.
_MISSING = (
    *("nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "---", "?"),
    *("inf", "-inf", "infinity", "-infinity", "#value!", "#div/0!", "#num!", "#ref!"),
    *("bad", "badinput", "i/otimeout", "nodata", "commfail", "scanoff", "calcfailed"),
)
_BOOLEANS = {"true": "1", "false": "0"}
_LABELS = (
    _BOOLEANS
    | dict.fromkeys(("attack", "anomaly", "fault", "abnormal", "yes"), "1")
    | dict.fromkeys(("normal", "no"), "0")
)
_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"


def read_values(columns: list[Column]) -> Floats:
    """One column of the result for each; NaN where there is no finite reading."""
    remedy = "is not a number. Mend the cell, or add the column to files.ignore_columns."
    cells = [_numeric(column, _BOOLEANS, remedy) for column in columns]
    _check_decimal_commas(columns, cells)
    values = np.empty((len(cells[0]), len(cells)))
    for index, column in enumerate(cells):
        values[:, index] = _floats(column)
    values[np.isinf(values)] = np.nan
    return values


def read_labels(column: Column) -> Labels:
    remedy = "is not a label. Write 0 for normal and 1 for a fault, or leave the cell empty."
    numbers = _floats(_numeric(column, _LABELS, remedy))
    if set(np.unique(numbers)) == {-1, 1}:
        raise column.refuse(
            int(numbers.argmin()),
            "could mean normal, a fault or unknown. Write 0 for normal and 1 for a fault.",
        )
    return np.select([numbers > 0, numbers == 0], [1, 0], -1).astype(np.int8)


def _numeric(column: Column, words: dict[str, str], remedy: str) -> pa.ChunkedArray:
    """The cells as numbers, or as text that spells numbers."""
    kind, types = column.cells.type, pa.types
    if not column.is_text:
        numeric = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean
        if any(is_kind(kind) for is_kind in numeric):
            return column.cells
        raise column.refuse(int(flags(column.cells.is_valid()).argmax()), remedy)
    text = pc.utf8_trim(pc.replace_substring(pc.utf8_lower(column.cells), "\u2212", "-"), '"')
    squeezed = pc.replace_substring(text, " ", "")
    text = pc.if_else(pc.is_in(squeezed, pa.array(("", *_MISSING))), None, text)
    for word, number in words.items():
        text = pc.if_else(pc.equal(squeezed, word), number, text)
    if (wrong := flags(pc.invert(pc.match_substring_regex(text, _NUMBER)))).any():
        raise column.refuse(int(wrong.argmax()), remedy)
    return text


def _floats(cells: pa.ChunkedArray) -> Floats:
    if pa.types.is_string(cells.type):
        cells = pc.replace_substring(cells, ",", ".")
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(), np.float64)


def _check_decimal_commas(columns: list[Column], cells: list[pa.ChunkedArray]) -> None:
    """A comma is a decimal mark if no number has a point, and one cannot be read as thousands."""
    example, points, certain = None, False, False
    for column, text in zip(columns, cells, strict=True):
        if not column.is_text:
            points |= pa.types.is_floating(text.type)
            continue
        commas = flags(pc.match_substring(text, ","))
        points |= bool(flags(pc.match_substring(text, ".")).any())
        if commas.any():
            example = example or (column, int(commas.argmax()))
            certain |= bool((commas & ~flags(pc.match_substring_regex(text, _THOUSANDS))).any())
    if example and (points or not certain):
        raise example[0].refuse(
            example[1],
            "has a comma that could mark decimals or thousands. Export the numbers with a "
            "decimal point and no thousands separator.",
        )
