"""Tables in a workbook's sheets. Cells become text, so a sheet reads as its CSV export does."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from functools import partial, reduce
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from ntlstream.config.inputs import FileSettings
from ntlstream.errors import UserError
from ntlstream.sources.files.tables.header import find_header, head_of
from ntlstream.sources.files.tables.rows import Rows
from ntlstream.sources.files.tables.table import Line, Table, listed, quoted

# A sheet is loaded whole, as one rectangle of about 32 bytes a cell.
MAX_CELLS = 100_000_000
MAX_UNPACKED_BYTES = 4 << 30

Wanted = Callable[[list[str]], bool]  # chooses sheets by their columns' names


def sheet_tables(
    path: Path, settings: FileSettings, notes: list[str], wanted: Wanted | None
) -> list[Table]:
    try:
        _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            for name in set(settings.sheets) - set(book.sheet_names):
                raise UserError(
                    f"{path}: has no sheet {quoted(name)}. Set files.sheets to {listed(shown)}."
                )
            hidden = [name for name in book.sheet_names if name not in shown]
            sheets = [book.get_sheet_by_name(name) for name in settings.sheets or shown]
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError):
        raise UserError(
            f"{path}: is an archive, or a workbook that is damaged or has a password. "
            "Unpack it, or save it again as xlsx or CSV."
        ) from None
    tables = {sheet.name: table for sheet in sheets if (table := _table(path, sheet, settings))}
    if wanted:
        return [table for table in tables.values() if wanted(table.heading.names)]
    if not settings.sheets and any(table.stamped for table in tables.values()):
        tables = {name: table for name, table in tables.items() if table.stamped}
    if len(tables) < max(len(settings.sheets), 1):
        raise UserError(f"{path}: a sheet holds no table. It needs a header row, and rows below.")
    if not settings.sheets and not set.intersection(
        *(set(t.heading.names) for t in tables.values())
    ):
        raise UserError(
            f"{path}: its sheets hold different tables. "
            f"Set files.sheets to one or more of {listed(tables)}."
        )
    others = hidden + [sheet.name for sheet in sheets if sheet.height and sheet.name not in tables]
    if others and not settings.sheets:
        notes.append(
            f"{path}: sheets that are hidden or hold no readings are left out: {listed(others)}"
        )
    return list(tables.values())


def _check_size(path: Path) -> None:
    if not zipfile.is_zipfile(path):  # xls, whose sheets are small
        return
    with zipfile.ZipFile(path) as archive:
        too_large = sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(name) as part:
                corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', part.read(4096))
            if corner:
                width = reduce(lambda total, letter: 26 * total + letter - 64, corner[1], 0)
                too_large |= width * int(corner[2]) > MAX_CELLS
    if too_large:
        raise UserError(
            f"{path}: spans over {MAX_CELLS:,} cells a sheet, or {MAX_UNPACKED_BYTES >> 30} GB. "
            "Delete stray cells outside the table, or save it as CSV."
        )


def _table(path: Path, sheet: CalamineSheet, settings: FileSettings) -> Table | None:
    place = f"{path}, sheet {quoted(sheet.name)}"
    lines = partial(_lines, sheet, settings.decimal or ".")
    header = find_header(place, head_of(lines()), settings.time_column) if sheet.height else None
    if header is None or not header.has_rows:
        return None
    rows = Rows(place, header, lines, "row", "", settings.time_column)
    return Table(
        path, place, "workbook", header.heading, rows.blocks, sheet.name, bool(header.stamps)
    )


def _lines(sheet: CalamineSheet, decimal: str) -> Iterator[Line]:
    def text(cell: object) -> str:
        if type(cell) is float:
            return repr(cell).removesuffix(".0").replace(".", decimal)
        if isinstance(cell, datetime) and cell.date() < date.max:  # stored as a fraction of a day
            rounded = cell + timedelta(microseconds=500)
            return rounded.isoformat(" ", "milliseconds").removesuffix(" 00:00:00.000")
        return str(cell)

    for number, row in enumerate(sheet.iter_rows(), 1):
        yield number, list(map(text, row))
