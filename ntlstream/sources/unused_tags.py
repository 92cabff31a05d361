"""Warns in the log, once for each name, about what arrives but is not scored."""

from collections.abc import Callable, Collection

import structlog

from ntlstream.sources.payloads.collector import Unused
from ntlstream.stream.columns import MAX_TAGS

NAMES_SHOWN = 20

log = structlog.get_logger()


class UnusedTagLog:
    def __init__(self, active_tags: Callable[[], Collection[str]]) -> None:
        self._active_tags = active_tags
        self._seen: set[str] = set()
        self._unlisted: set[str] = set()
        self._with_words: set[str] = set()

    def check(self, tags: Collection[str], unused: Unused) -> None:
        """`tags` gave readings, and `unused` gave none."""
        new = _first_seen(tags, self._seen)
        known = set(self._active_tags()) if new else set()
        if known and (unknown := [tag for tag in new if tag not in known]):
            log.warning(
                "tags that the model does not know are recorded but not scored; "
                "if one has a new name, map it under rename",
                count=len(unknown),
                tags=unknown[:NAMES_SHOWN],
            )
        if unlisted := _first_seen(unused.unlisted, self._unlisted):
            log.warning(
                "names that are not under tags are left out; list them, or map them under rename",
                count=len(unlisted),
                names=unlisted[:NAMES_SHOWN],
            )
        if with_words := _first_seen(unused.words, self._with_words):
            log.warning(
                "values that are not numbers are left out; give words their numbers under states",
                count=len(with_words),
                examples={name: unused.words[name] for name in with_words[:NAMES_SHOWN]},
            )


def _first_seen(names: Collection[str], seen: set[str]) -> list[str]:
    """The names that are not in `seen` yet. They are added to it, up to `MAX_TAGS` in all."""
    if seen.issuperset(names):
        return []
    new = sorted(set(names) - seen)[: MAX_TAGS - len(seen)]
    seen.update(new)
    return new
