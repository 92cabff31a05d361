"""What each of a table's columns is for: the time, a tag, a label, or the parts of a long table."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ntlstream.config.inputs import Scheme
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.sources.files import vocabulary as words
from ntlstream.sources.files.clocks import Clock, Columns, find_clocks, named
from ntlstream.sources.files.tables.cells import NUMBER
from ntlstream.sources.files.tables.table import Column, listed, quoted
from ntlstream.sources.names import is_label
from ntlstream.stream.words import is_good, squeezed

TAG_NAME = re.compile(
    r"(?i)(tag|var|variable|point|item|sensor|signal|metric|_field)[ _]?(name|id|path|index)?"
    r"|name|id"
)
VALUE_NAME = re.compile(r"(?i)(var|tag|_)?[ _]?value|val|reading|wert")
QUALITY_NAME = re.compile(r"(?i)(data)?quality([ _]?code)?|validity|status[ _]?code|status|q")
_OWNER_NAME = re.compile(
    r"(?i)(device|asset|machine|equipment|site|plant|station|location|host|_?measurement)"
    r"[ _]?(name|id)?"
)
_INDEX = re.compile(r"(?i)|unnamed: 0|__index_level_0__|index|row|no\.?|#")
_EXPORTED = {"time", "score", "ddcl", "alerting", "status", "model_version"}
_CODE = words.Words("code data")
_OF_READINGS = re.compile(r"(?i)good|bad|uncertain|[{\[(<]")  # and never of a machine


@dataclass(frozen=True)
class LongColumns:
    """The columns of a table that has one reading a row."""

    owners: list[int]  # other columns that may tell sensors of one name apart
    value: int
    text: int | None  # AVEVA's vValue, which holds what is not a number
    quality: int | None
    usual_scheme: Scheme | None  # of the product that writes this header


@dataclass(frozen=True)
class Layout:
    clock: Clock
    label: int | None
    keys: list[int]  # what a row's readings are of: a long table's tag, a wide table's device
    long: LongColumns | None
    others: list[int]  # a wide table's tags, or what a long table does not use
    qualities: dict[int, list[int]]  # a wide table's quality columns, with the columns they cover
    row_numbers: list[int]


def find_layouts(sample: list[Column], config: Config) -> list[Layout]:
    """From the columns' names and first rows. There are several if tags have their own stamps."""
    columns = dict(enumerate(sample))
    if {column.name for column in sample} >= _EXPORTED:
        own = [index for index, column in columns.items() if column.name not in _EXPORTED]
        clocks = {Clock((named(columns, "time")[0],)): own}
    else:
        clocks = find_clocks(columns, config)
    layouts = [
        _layout(clock, {at: columns[at] for at in own}, config) for clock, own in clocks.items()
    ]
    names = Counter(sample[at].name for each in layouts if not each.long for at in each.others)
    for name, count in names.items():
        if name and count > 1 and name not in config.not_tags:
            place = sample[0].place
            raise UserError(f"{place}: {count} columns are named {quoted(name)}. Rename them.")
    return layouts


def _layout(clock: Clock, columns: Columns, config: Config) -> Layout:
    label = named(columns, config.files.label_column)
    numbers = [at for at, column in columns.items() if _is_row_number(column, at, clock, config)]
    columns = {at: column for at, column in columns.items() if at not in (*label, *numbers)}
    layout = Layout(clock, next(iter(label), None), [], None, list(columns), {}, numbers)
    devices = _several(columns, config.files.device_column)
    if tags := _tag_columns({at: c for at, c in columns.items() if at not in devices}, config):
        return _long(layout, columns, [*devices, *tags], config)
    qualities = _qualities({at: c for at, c in columns.items() if at not in devices}, config)
    others = [at for at in columns if at not in qualities and at not in devices]
    return replace(layout, keys=devices, others=others, qualities=qualities)


def with_keys(layout: Layout, keys: list[int], sample: list[Column], config: Config) -> Layout:
    """The layout once these columns are known to say what a row's readings are of."""
    keys = sorted({*keys, *layout.keys}) if keys else layout.keys
    layout = replace(layout, keys=keys, others=[at for at in layout.others if at not in keys])
    values = [at for at in layout.others if words.VALUE.are(sample[at].name)]
    numeric = [at for at in layout.others if NUMBER.fullmatch(sample[at].first)]
    if layout.long or not keys or len(values) != 1 or not set(numeric) <= set(values):
        return layout
    columns = {at: sample[at] for at in (*layout.others, *layout.qualities)}
    return _long(replace(layout, qualities={}), columns, keys, config, values)


def _several(columns: Columns, setting: str | None) -> list[int]:
    """The column of this name, or those that it lists. None if the table lacks one of them."""
    parts = [named(columns, part) for part in (setting or "").split(",")]
    return named(columns, setting)[:1] or ([part[0] for part in parts] if all(parts) else [])


def _usual(columns: Columns, name: re.Pattern[str], config: Config) -> list[int]:
    return [
        at for at, c in columns.items() if name.fullmatch(c.name) and c.name not in config.not_tags
    ]


def _refusal(problem: str, setting: str, choices: Iterable[Column]) -> UserError:
    choices = list(choices)
    names = listed(column.name for column in choices)
    return UserError(f"{choices[0].place}: {problem}. Set files.{setting} to one of {names}.")


def _tag_columns(columns: Columns, config: Config) -> list[int]:
    """None if the table is wide."""
    settings = config.files
    if settings.tag_column:
        return _several(columns, settings.tag_column)
    tags = _usual(columns, TAG_NAME, config)
    if not tags or not (settings.value_column or _usual(columns, VALUE_NAME, config)):
        return []
    tags = [at for at in tags if columns[at].is_text] or tags
    tags = [at for at in tags if not NUMBER.fullmatch(columns[at].first)] or tags
    if len(tags) > 1:
        raise _refusal(
            "several columns could name the tag", "tag_column", map(columns.__getitem__, tags)
        )
    return tags


def _long(
    layout: Layout,
    columns: Columns,
    keys: list[int],
    config: Config,
    values: list[int] | None = None,
) -> Layout:
    settings, free = config.files, {at: c for at, c in columns.items() if at not in keys}

    def find(setting: str, name: str | None, usual: list[int]) -> list[int]:
        if name and not named(free, name):
            raise _refusal(f"has no column {quoted(name)}", setting, columns.values())
        return named(free, name) or usual

    vague = [at for at, column in free.items() if words.VALUE.are(column.name)]
    usual = values or _usual(free, VALUE_NAME, config) or vague
    if len(values := find("value_column", settings.value_column, usual)) != 1:
        raise _refusal("its column of values is not plain to see", "value_column", columns.values())
    free.pop(values[0])
    usual = _usual(free, QUALITY_NAME, config) or list(_qualities(free, config, alone=True))
    if len(qualities := find("quality_column", settings.quality_column, usual)) > 1:
        choices = map(columns.__getitem__, qualities)
        raise _refusal("several columns could hold the quality", "quality_column", choices)
    text = named(free, "vValue")
    scheme: Scheme | None = "aveva" if text else "wincc" if named(free, "Validity") else None
    owners = _usual(free, _OWNER_NAME, config)
    long = LongColumns(
        owners, values[0], next(iter(text), None), next(iter(qualities), None), scheme
    )
    others = [at for at in free if at not in (*text, *qualities)]
    return replace(layout, keys=keys, long=long, others=others)


def _qualities(columns: Columns, config: Config, alone: bool = False) -> dict[int, list[int]]:
    """`Quality` covers its whole row and `LT101 Quality` one tag, unless they are measurements.

    `Status` may be that of a machine, whose readings are wanted most when it says "Fault".
    """
    found = {at: list(columns) for at in named(columns, config.files.quality_column)}
    judging = [
        at for at, c in columns.items() if words.QUALITY.in_(c.name) or words.STATUS.in_(c.name)
    ]
    if not judging:
        return found
    stems = {_stem(column.name, words.VALUE): at for at, column in columns.items()}
    stems = {
        _stem(re.sub(r"[(\[].*", "", c.name)): at for at, c in columns.items() if at not in judging
    } | stems
    numeric = [c.name for c in columns.values() if NUMBER.fullmatch(c.first)]
    alone = alone or (len(numeric) == 1 and words.VALUE.are(numeric[0]))
    for at, column in ((at, columns[at]) for at in judging):
        certain = words.QUALITY.in_(column.name) or "statuscode" in "".join(
            words.words_of(column.name)
        )
        stem = _stem(column.name, words.QUALITY, words.STATUS, _CODE)
        covered = [stems[stem]] if stem and stem in stems else [] if stem else list(columns)
        if not covered or column.name in config.named_tags or column.name in config.not_tags:
            continue
        codes = list(filter(None, column.distinct()[0]))
        said = [code for code in codes if is_good(code, None) is not None]
        if certain:
            is_quality = bool(said) or all(is_good(code, "opc-ua") is not None for code in codes)
        else:
            own = {squeezed(word) for word in config.states} | {"true", "false"}
            said = [code for code in said if squeezed(code) not in own]
            good = any(is_good(code, None) for code in said)
            is_quality = any(map(_OF_READINGS.match, said)) or (good and (alone or bool(stem)))
        if is_quality:
            found[at] = covered
    return found


def _stem(name: str, *endings: words.Words) -> str:
    """What the name is about: "LT101" of "LT101.Quality"."""
    parts = [part for part in re.split(r"[ _./()]+", name) if part]
    for end in (-1, 0):
        while parts and parts[end].isalpha() and any(e.are(parts[end], *endings) for e in endings):
            parts.pop(end)
    return " ".join(parts).casefold()


def label_columns(names: list[str], config: Config) -> list[str]:
    """The names that look like labels, the likeliest first."""
    found = [name for name in names if is_label(name) and name not in config.named_tags]
    unlikely = re.compile("(?i)change|type|class|category|name")
    return sorted(found, key=lambda name: bool(unlikely.search(name)))


def _is_row_number(column: Column, index: int, clock: Clock, config: Config) -> bool:
    leading = _INDEX.fullmatch(column.name) and (not index or column.name[:1] in ("_", "#"))
    counted = not re.search(r"\d", column.name) and words.ROW_NUMBER.are(column.name)
    counted &= index <= max(clock.columns) + 1 or column.name.casefold() in ("record", "id")
    settings = (*config.named_tags, config.files.tag_column, config.files.device_column)
    if not leading and (not counted or column.name in settings):
        return False
    try:
        steps = np.diff(column.cells.cast(pa.float64()).cast(pa.int64()).to_numpy())
    except pa.ArrowException:
        return False
    if leading:
        return bool((steps > 0).all() or (steps < 0).all())
    # The numbers of tags count up too, but start again at each stamp.
    seldom_again = 3 * len(column.distinct()[0]) > 2 * len(column.cells)
    counts = steps > 0 if column.name.casefold() == "id" else abs(steps) == 1
    return len(steps) > 1 and bool(counts.mean() > 0.8) and seldom_again
