"""The trailing raw rows, which are all the state that scoring has."""

from ntlstream.records import Rows


class Buffer:
    """Ticks are missing only after more empty rows than any window holds, so rows go by count."""

    def __init__(self, length: int, rows: Rows) -> None:
        self._length, self._parts = length, [rows[-length:]]

    def add(self, rows: Rows) -> None:
        """For a few rows, when none are needed now."""
        self._parts.append(rows)

    def extend(self, rows: Rows) -> Rows:
        """The new rows, behind those that came before them."""
        joined = Rows.concat([*self._parts, rows])
        self._parts = [Rows.concat([joined[-self._length :]])]  # a copy lets go of a large batch
        return joined
