"""Which tag a column's or a field's name stands for. Files and messages share these rules."""

import re
from collections import Counter
from collections.abc import Iterable

from ntlstream.config.schema import Config

MAX_NAME = 256
_REMEMBERED = 5_000

# Whole names only: `P101_FAULT`, `FAULT_101` and `Fault_Current` are a plant's own tags.
_LABEL = re.compile(
    r"(?i)(is[ _]?)?(labels?|anomaly|anomalous|attack|fault)"
    r"([ _.-]?(label|flag|number|num|id|type|class|category|name|\d\d?))?|labels?[ _.-][a-z]"
    r"|att[ _]?flag|normal ?/ ?attack|change[ _]?point"
)


def is_label(name: str) -> bool:
    """Whether data sets use this name for their labels, which a model must never see."""
    return bool(_LABEL.fullmatch(name))


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def is_valid(name: str) -> bool:
    # A lone surrogate is valid JSON but cannot be stored.
    return 0 < len(name) <= MAX_NAME and name.encode(errors="replace").decode() == name


def names_in_use(config: Config, stored: Iterable[str]) -> set[str]:
    """The names that the settings speak of, and those of the stored rows and the model."""
    return {*config.named_tags, *config.rename, *config.not_tags, *stored}


class TagNames:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._excluded = {folded(name) for name in (*config.not_tags, *config.calculated)}
        self._named, self._only_those = set(config.named_tags), bool(config.chosen_tags)
        spellings = Counter(map(folded, self._named))
        self._listed = {folded(tag): tag for tag in self._named if spellings[folded(tag)] == 1}
        self._known: dict[str, str | None] = {}

    def tag(self, written: str) -> str | None:
        """The tag for a name as written, or None. A listed tag matches in any letter case."""
        if written in self._known:
            return self._known[written]
        tag = self._tag(written)
        if len(self._known) < _REMEMBERED and len(written) <= MAX_NAME:
            self._known[written] = tag
        return tag

    def _tag(self, written: str) -> str | None:
        name = self._config.rename.get(written.strip(), written.strip())
        if name in self._named:
            return name
        if self.is_excluded(name) or not is_valid(name):
            return None
        return self._listed.get(folded(name), None if self._only_those else name)

    def is_excluded(self, name: str) -> bool:
        """Whether it is left out on purpose, and so needs no warning."""
        return folded(name) in self._excluded or is_label(name.strip())
