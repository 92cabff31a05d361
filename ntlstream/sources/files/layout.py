"""What each of a table's columns is for: the time, a tag, a label, or the parts of a long table."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.config.inputs import Scheme
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.sources.files.tables.header import DATE, TIME_NAME
from ntlstream.sources.files.tables.table import Column, quoted
from ntlstream.sources.names import folded, is_label
from ntlstream.stream.words import is_good

TAG_NAME = re.compile(
    r"(?i)(tag|var|variable|point|item|sensor|signal|metric|_field)[ _]?(name|id|path)?|name|id"
)
VALUE_NAME = re.compile(r"(?i)(var|tag|_)?[ _]?value|val|reading|wert")
QUALITY_NAME = re.compile(r"(?i)(data)?quality|validity|status[ _]?code|status|q")
_QUALITY_OF = re.compile(r"(?i)(?:(.+?)[ _./(]+)?(?:quality|validity|status[ _]?code)\)?")
_OWNER_NAME = re.compile(
    r"(?i)(device|asset|machine|equipment|site|plant|station|location|host|_?measurement)"
    r"[ _]?(name|id)?"
)
_INDEX = re.compile(r"(?i)|unnamed: 0|__index_level_0__|index|row|no\.?|#")
_EXPORTED = {"time", "score", "ddcl", "alerting", "status", "model_version"}


@dataclass(frozen=True)
class LongColumns:
    """The columns of a table that has one reading a row."""

    tag: list[int]  # the parts of its name
    owners: list[int]  # other columns that may tell sensors of one name apart
    value: int
    text: int | None  # AVEVA's vValue, which holds what is not a number
    quality: int | None
    usual_scheme: Scheme | None  # of the product that writes this header


@dataclass(frozen=True)
class Layout:
    time: list[int]  # one column, or a date and a time of day
    label: int | None
    long: LongColumns | None
    others: list[int]
    qualities: dict[int, list[int]]  # a wide table's quality columns, with the columns they cover

    def stamps(self, block: list[Column]) -> Column:
        first, *rest = (block[index] for index in self.time)
        if not rest:
            return first
        day, clock = (column.cells.cast(pa.string()) for column in (first, *rest))
        return replace(first, cells=pc.binary_join_element_wise(day, clock, " "))


def find_layout(block: list[Column], config: Config) -> Layout:
    """Works it out from the columns' names and the first block of rows."""
    settings, columns = config.files, dict(enumerate(block))
    if {column.name for column in block} >= _EXPORTED:
        time = _named(columns, "time")
        columns = {index: c for index, c in columns.items() if c.name not in _EXPORTED}
    else:
        time = _time(columns, config)
    label = _named(columns, settings.label_column)
    columns = {index: c for index, c in columns.items() if index not in (*time, *label)}
    long = _long(columns, config)
    others = [index for index, column in columns.items() if not _is_row_number(column, index)]
    qualities = {} if long else _qualities({index: columns[index] for index in others}, config)
    others = [index for index in others if index not in qualities]
    return Layout(time, label[0] if label else None, long, others, qualities)


def _qualities(columns: dict[int, Column], config: Config) -> dict[int, list[int]]:
    """`Quality` covers its whole row and `LT101 Quality` one tag, unless they are measurements."""
    found = {index: list(columns) for index in _named(columns, config.files.quality_column)}
    stems = {
        folded(re.sub(r"(?i)[ _./(]+value\)?$", "", c.name)): index for index, c in columns.items()
    }
    for index, column in columns.items():
        match = _QUALITY_OF.fullmatch(column.name)
        if not match or column.name in config.named_tags or column.name in config.not_tags:
            continue
        if match[1] and folded(match[1]) not in stems:
            continue
        codes = pc.unique(column.as_text().cells).to_pylist()
        if all(is_good(code, "opc-ua") is not None for code in codes):
            found[index] = [stems[folded(match[1])]] if match[1] else list(columns)
    return found


def _named(columns: dict[int, Column], name: str | None) -> list[int]:
    return [index for index, column in columns.items() if column.name == name] or [
        index for index, c in columns.items() if name and folded(c.name) == folded(name)
    ]


def _time(columns: dict[int, Column], config: Config) -> list[int]:
    wanted = config.files.time_column
    if wanted is not None:
        found = _named(columns, wanted)
    else:
        taken = config.not_tags.union(config.named_tags)
        free = {index: column for index, column in columns.items() if column.name not in taken}
        found = [index for index, column in free.items() if TIME_NAME.fullmatch(column.name)]
        found = found or [index for index, column in free.items() if _looks(column, DATE)]
    # A date alone and a time of day alone belong together, whichever of them was named.
    days = [index for index, column in columns.items() if _looks(column, f"({DATE})$")]
    clocks = [index for index, column in columns.items() if _looks(column, r"\d\d?:\d\d")]
    if len(days) == len(clocks) == 1 and found and set(found) <= {*days, *clocks}:
        return days + clocks
    if len(found) == 1:
        return found
    problem = f"has no column {quoted(wanted)}" if wanted else "its time column is not plain to see"
    choices = _some(columns[index] for index in found or columns)
    raise UserError(
        f"{columns[0].place}: {problem}. "
        f"Set files.time_column to a name in its header, such as {choices}."
    )


def _looks(column: Column, pattern: str) -> bool:
    if not column.is_text and not pa.types.is_temporal(column.cells.type):
        return False
    first = column.cells.drop_null()[:1].cast(pa.string()).to_pylist()
    return bool(first and re.match(pattern, first[0]))


def _long(columns: dict[int, Column], config: Config) -> LongColumns | None:
    settings = config.files

    def find(setting: str, name: str | None, usual: re.Pattern[str]) -> list[int]:
        found = (
            _named(columns, name)
            if name
            else [
                index
                for index, column in columns.items()
                if usual.fullmatch(column.name) and column.name not in config.not_tags
            ]
        )
        if name and not found and setting != "tag_column":
            raise refusal(f"has no column {quoted(name)}", setting, columns.values())
        return found

    def refusal(problem: str, setting: str, choices: Iterable[Column]) -> UserError:
        place = next(iter(columns.values())).place
        return UserError(f"{place}: {problem}. Set files.{setting} to one of {_some(choices)}.")

    tags = find("tag_column", settings.tag_column, TAG_NAME)  # if none, the table is wide
    parts = [_named(columns, part) for part in (settings.tag_column or "").split(",")]
    joined = not tags and all(parts)
    if joined:
        tags = [part[0] for part in parts]
    values = find("value_column", settings.value_column, VALUE_NAME) if tags else []
    if not tags or not (values or settings.tag_column):
        return None
    if not joined:
        tags = [index for index in tags if columns[index].is_text] or tags
    if len(tags) > 1 and not joined:
        raise refusal(
            "several columns could name the tag", "tag_column", map(columns.__getitem__, tags)
        )
    if len(values) != 1:
        raise refusal("its column of values is not plain to see", "value_column", columns.values())
    qualities = find("quality_column", settings.quality_column, QUALITY_NAME)
    if len(qualities) > 1:
        choices = map(columns.__getitem__, qualities)
        raise refusal("several columns could hold the quality", "quality_column", choices)
    text = _named(columns, "vValue")
    usual: Scheme | None = "aveva" if text else "wincc" if _named(columns, "Validity") else None
    owners = [index for index in find("", None, _OWNER_NAME) if index not in tags]
    return LongColumns(
        tags, owners, values[0], next(iter(text), None), next(iter(qualities), None), usual
    )


def label_columns(names: list[str], config: Config) -> list[str]:
    """The names that look like labels, the likeliest first."""
    found = [name for name in names if is_label(name) and name not in config.named_tags]
    unlikely = re.compile("(?i)change|type|class|category|name")
    return sorted(found, key=lambda name: bool(unlikely.search(name)))


def _is_row_number(column: Column, index: int) -> bool:
    if not _INDEX.fullmatch(column.name) or (index and column.name != "__index_level_0__"):
        return False
    try:
        numbers = column.cells.cast(pa.int64()).to_numpy()
    except pa.ArrowException:
        return False
    return bool((numbers[1:] > numbers[:-1]).all() or (numbers[1:] < numbers[:-1]).all())


def _some(columns: Iterable[Column]) -> str:
    return ", ".join(quoted(column.name) for column in list(columns)[:6])
