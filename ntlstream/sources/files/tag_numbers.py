"""Gives the names in all tables their tags, and numbers those in order of appearance."""

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.sources.files.same_names import Apart, Part
from ntlstream.sources.names import MAX_NAME, TagNames, folded
from ntlstream.stream.columns import MAX_TAGS


class TagNumbers:
    def __init__(self, config: Config, apart: Apart) -> None:
        self._names, self._apart = TagNames(config), apart
        self._expected = set(map(folded, (*config.named_tags, *config.rename)))
        self.numbers: dict[str, int] = {}
        self.written: dict[int, str | None] = {}  # None where `rename` joins several names
        self.with_readings: set[int] = set()
        self.unlisted: set[str] = set()

    def number(self, written: str, part: Part, vague: bool = False) -> int:
        """-1 if it is not watched. A label replaces a `vague` name, and leads any other."""
        name = self._labelled(written, part, vague)
        if (tag := self._names.tag(name)) is None:
            if len(self.unlisted) < MAX_TAGS and name and not self._names.is_excluded(name):
                self.unlisted.add(name[:MAX_NAME])
            return -1
        if (number := self.numbers.setdefault(tag, len(self.numbers))) >= MAX_TAGS:
            raise UserError(
                f"{part.place}: brings the tags to over {MAX_TAGS:,}. "
                "List the ones to watch under tags, and set other_tags to ignore."
            )
        if self.written.setdefault(number, written) != written:
            self.written[number] = None
        part.tags.add(number)
        return number

    def is_excluded(self, name: str) -> bool:
        return self._names.is_excluded(name)

    def _labelled(self, written: str, part: Part, vague: bool) -> str:
        """Settings that know a tag by its file or device find it, whatever else is being read."""

        def under(label: str) -> str:
            return label if vague else f"{label}.{written}"

        if written in self._apart.names:
            return under(self._apart.label(part.labels))
        if not self._expected or folded(written) in self._expected or self.is_excluded(written):
            return written
        names = map(under, part.labels.values())
        return next((name for name in names if folded(name) in self._expected), written)
