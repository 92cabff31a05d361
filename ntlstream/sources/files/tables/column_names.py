"""Gives each column its name, where a header spreads the names over several rows."""

from itertools import accumulate

from ntlstream.sources.files import vocabulary
from ntlstream.sources.files.tables.cells import is_unit
from ntlstream.sources.files.tables.table import Heading


def heading_from(
    line: int, rows: list[list[str]], chosen: int, body: list[list[str]], stamps: list[int]
) -> Heading:
    """`rows[chosen]` names the time. Other rows count only if its names are units or repeat."""
    width = max(map(len, rows + body))
    rows = [row + [""] * (width - len(row)) for row in rows]
    with_data = {at for row in body for at, cell in enumerate(row) if cell}
    own, first_stamp = rows[chosen], min(stamps, default=0)
    values = [
        at
        for at in range(width)
        if at not in (stamps or [0]) and (own[at] or (at in with_data and at > first_stamp))
    ]

    used = [chosen]
    if values and _are_units(own, values):
        used = _above_units(rows[:chosen], values) or used
    while (told := _count(_joined(rows, used), values)) < len(values):
        more = {n: _count(_joined(rows, [*used, n]), values) for n in range(len(rows))}
        best = max(
            more, key=lambda n: (more[n], not _are_units(rows[n], values), -abs(n - used[0]))
        )
        if more[best] <= told:
            break
        used.append(best)

    names, joined = list(own), _joined(rows, used)
    for at in values:
        names[at] = joined[at]
        if not names[at] and at - 1 in stamps and len(stamps) > 1:
            # A tag's name over its own stamps, and nothing over its values.
            names[at] = "" if vocabulary.TIME.in_(own[at - 1]) else own[at - 1]
    while len(names) > 1 and not names[-1]:
        names.pop()
    others = [[] if n in used else row for n, row in enumerate(rows)]
    return Heading(line, names, [*filter(None, others[:chosen])], [*filter(None, others[chosen:])])


def _are_units(row: list[str], values: list[int]) -> bool:
    bracketed = sum(row[at].startswith("[") and is_unit(row[at]) for at in values)
    return 2 * bracketed > len(values) or all(is_unit(row[at]) or not row[at] for at in values)


def _above_units(rows: list[list[str]], values: list[int]) -> list[int]:
    """The rows that hold the names: the most varied, and what they measure if it names devices."""
    full = [
        n
        for n, row in enumerate(rows)
        if 2 * sum(bool(row[at]) and not is_unit(row[at]) for at in values) >= len(values)
        and (len(values) > 1 or not row[0])
    ]
    if len(values) == 1:
        return sorted(full, key=lambda n: len(rows[n][values[0]]))[-1:]
    best = sorted(full, key=lambda n: -_count(rows[n], values))[:1]
    of_devices = best == full[:1] and len(full) > 1 and _count(rows[full[1]], values) < len(values)
    return full[:2] if of_devices and _count(rows[full[0]], values) == len(values) else best


def _count(names: list[str], values: list[int]) -> int:
    return len({names[at] for at in values} - {""})


def _joined(rows: list[list[str]], used: list[int]) -> list[str]:
    """The rows' cells from top to bottom. Above the last row, a cell spans the blanks after it."""
    *upper, lowest = (rows[n] for n in sorted(set(used)))
    spread = [list(accumulate(row, _or_left)) for row in upper]
    return [
        ".".join(filter(None, cells)) if any(written) else ""
        for cells, written in zip(
            zip(*spread, lowest, strict=True), zip(*upper, lowest, strict=True), strict=True
        )
    ]


def _or_left(left: str, cell: str) -> str:
    return cell or left
