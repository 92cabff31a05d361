"""What the lines above a header say of the table: whose it is, its start, zone and marks."""

import re
from collections.abc import Iterator
from itertools import groupby

from ntlstream.sources.files import vocabulary as words
from ntlstream.sources.files.tables.cells import DATE, NUMBER, TIME_OF_DAY, WHOLE_NUMBER, is_unit
from ntlstream.sources.files.tables.table import Heading
from ntlstream.sources.files.zones import stated_in

_MOMENT = re.compile(rf"({DATE})(?:[ T,]+(\d\d?:\d\d.*))?")
_BEGINNING = words.Words("recorded trigger(ed)? first")
_LOCAL = re.compile(r"(?i)lo[ck]al|ortszeit")


def _facts(heading: Heading) -> Iterator[tuple[int, str, str]]:
    """Each line as a key and a value, whether a colon or a separator parts them."""
    for line, cells in heading.title:
        first, *rest = filter(None, cells)
        parts = re.split(r"(?<!\d):|:(?!\d)|=| (?=\d{1,4}[-/.]\d)", first, maxsplit=1)
        values = dict.fromkeys(filter(None, (each.strip() for each in (*parts[1:], *rest))))
        yield line, parts[0].strip("#;* "), " ".join(values)


def owners(heading: Heading) -> dict[str, str]:
    """Such as {"logger": "fridge"}, from the title or from a header row that is all one name."""
    found = {
        key.casefold(): value
        for _, key, value in _facts(heading)
        if value and words.OWNER.are(key, words.IDENTIFIER)
    }
    for number, row in enumerate(heading.above):
        cells = set(row[1 : len(heading.names)])
        if len(cells) == 1 and not row[0] and not is_unit(name := cells.pop()) and name:
            found[f"header row {number}"] = name
    return found


def caption(heading: Heading) -> str:
    """The last line of the title."""
    return next((value or key for _, key, value in reversed(list(_facts(heading)))), "")


def zone(heading: Heading) -> str | None:
    """The zone that the title gives for the rows, as written. An export's own date does not."""
    found = None
    for _, key, value in _facts(heading):
        text = f"{key} {value}"
        if re.search(DATE, text):
            continue
        stated = stated_in(value) or stated_in(text)
        timed = words.TIME.in_(key) or stated_in(key)
        if words.ZONE.in_(key) and (timed or key.casefold() not in ("zone", "offset")):
            if re.fullmatch(r"[-+]?\d[\d:.,]*", value) and (timed or words.ZONE.are(key)):
                found = value if value[0] in "+-" else f"+{value}"
            elif words.ZONE.are(key, words.TIME) and value and not _LOCAL.search(value):
                found = stated_in(value) or value
            elif timed and stated:
                found = stated_in(value) or stated
        elif stated and (
            _ends_in(stated, key, text) or stated[-1].isdigit() or text.strip() == "UTC"
        ):
            found = stated
    return found


def _ends_in(zone: str, key: str, text: str) -> bool:
    """Such as "All times are in EST", but not "WEST WORKS, TIME SERIES"."""
    sentence = re.search(rf"(?i)(\b(in|are|is|en) |[(\[]){re.escape(zone)}\W*$", text)
    return words.TIME.are(key) or bool(sentence and words.TIME.in_(text))


def other_zone(heading: Heading) -> str | None:
    """A zone that the title gives with a date, which may or may not be that of the rows."""
    dated = (value for _, _, value in _facts(heading) if re.search(DATE, value))
    return next(filter(None, map(stated_in, dated)), None)


def start(heading: Heading) -> tuple[int, str, str] | None:
    """The line, date and time of day (which may be empty) from which the rows count."""
    found: dict[bool, tuple[int, str, str]] = {}
    for line, key, value in _facts(heading):
        said = (words.START.in_(key) or _BEGINNING.in_(key)) and not words.END.in_(key)
        if not said and not words.TIME.are(key):
            continue
        if moment := _MOMENT.match(value):
            earlier = found.get(said, (0, "", ""))
            found[said] = line, moment[1], moment[2] or ("" if earlier[1] else earlier[2])
        elif TIME_OF_DAY.match(value):
            found[said] = line, found.get(said, found.get(False, (0, "", "")))[1], value
    return next((found[said] for said in (True, False) if said in found and found[said][1]), None)


def bad_marks(heading: Heading) -> list[float]:
    """The numbers that the title says stand for no reading."""
    return [
        float(value.replace(",", "."))
        for _, key, value in _facts(heading)
        if re.fullmatch(r"-?\d+([.,]\d+)?", value)
        and (words.MISSING.in_(key) or key.casefold().startswith("no data"))
        and re.search(r"^-|999", value)  # and not a count of them
    ]


def legend(heading: Heading) -> dict[str, str]:
    """The names of numbered tags, from a table in the title that has a column of each."""
    lines = ([cell for cell in cells if cell] for _, cells in heading.title)
    for _, run in groupby(lines, len):
        rows = list(run)
        names = None if any(map(NUMBER.fullmatch, rows[0])) else rows.pop(0)
        columns = dict(enumerate(zip(*rows, strict=True)))
        unique = {at: own for at, own in columns.items() if len(set(own)) == len(own)}
        numbers = [at for at, own in unique.items() if all(map(WHOLE_NUMBER.fullmatch, own))]
        texts = [at for at, own in unique.items() if not any(map(NUMBER.fullmatch, own))]
        if names and numbers and texts:
            number = next((at for at in numbers if words.IDENTIFIER.in_(names[at])), numbers[0])
            keys = (cell.split(".")[0] for cell in columns[number])
            return dict(zip(keys, columns[texts[0]], strict=True))
    return {}
