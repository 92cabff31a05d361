"""Opens files of any kind as tables, knowing nothing of tags."""

from collections.abc import Sequence
from pathlib import Path

from ntlstream.config.inputs import FileSettings
from ntlstream.errors import UserError
from ntlstream.sources.files.tables.parquet import parquet_table
from ntlstream.sources.files.tables.table import Table, listed
from ntlstream.sources.files.tables.text import text_table
from ntlstream.sources.files.tables.workbook import Wanted, sheet_tables

SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Other things have these names too, so they count only in a folder with none of the above.
_DOUBTFUL_SUFFIXES = ((".txt",), (".dat", ".lvm"))


def open_tables(
    path: Path, settings: FileSettings, notes: list[str], wanted: Wanted | None = None
) -> list[Table]:
    """A file's content tells its kind, whatever its name. `notes` gets what is left out."""
    try:
        with path.open("rb") as file:
            magic = file.read(4) if file.seekable() else None
    except OSError as error:
        raise UserError(
            f"{path}: {error.strerror}. Name a recording, or a folder of them."
        ) from None
    if magic is None:
        raise UserError(f"{path}: is a pipe, which can be read only once. Save it as a file.")
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return sheet_tables(path, settings, notes, wanted)
    if magic == b"PAR1":
        return [parquet_table(path)]
    return [text_table(path, magic.startswith(b"\x1f\x8b"), settings)]


def files_in(paths: Sequence[Path], state_dir: Path, notes: list[str]) -> list[Path]:
    """The files, with each folder's recordings at any depth in its place."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        inside = [
            each
            for each in sorted(path.rglob("*"))
            if each.is_file()
            and not any(part.startswith((".", "~$")) for part in each.relative_to(path).parts)
            and state_dir.absolute() not in each.absolute().parents[: -len(path.absolute().parts)]
        ]
        for suffixes in (SUFFIXES, *_DOUBTFUL_SUFFIXES):
            if found := [each for each in inside if each.suffix.lower() in suffixes]:
                break
        if not found:
            raise UserError(f"{path}: holds no recording ({', '.join(SUFFIXES)}). Name the files.")
        if others := sorted(set(inside) - set(found)):
            names = listed(str(each.relative_to(path)) for each in others)
            notes.append(f"{path}: {len(others):,} other files are read only if named: {names}")
        files += found
    return list(dict.fromkeys(files))
