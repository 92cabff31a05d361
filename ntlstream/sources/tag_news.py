"""Says in the log, once for each name, what arrives and is not scored."""

from collections.abc import Iterable

import structlog

from ntlstream.config.schema import Config
from ntlstream.sources.payloads.decode import Unused
from ntlstream.store.registry import active_tags
from ntlstream.stream.grid import MAX_TAGS

NAMED = 20

log = structlog.get_logger()


class TagNews:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._heard: set[str] = set()
        self._unlisted: set[str] = set()
        self._wordy: set[str] = set()

    def hear(self, tags: Iterable[str], unused: Unused) -> None:
        new = _news(tags, self._heard)
        known = set(active_tags(self._config)) if new else set()
        if known and (unknown := [tag for tag in new if tag not in known]):
            log.warning(
                "tags that the model does not know are recorded but not scored; "
                "if one has a new name, map it under rename",
                count=len(unknown),
                tags=unknown[:NAMED],
            )
        if unlisted := _news(unused.unlisted, self._unlisted):
            log.warning(
                "names that are not under tags are left out; list them, or map them under rename",
                count=len(unlisted),
                names=unlisted[:NAMED],
            )
        if wordy := _news(unused.words, self._wordy):
            log.warning(
                "values that are not numbers are left out; give words their numbers under states",
                count=len(wordy),
                examples={name: unused.words[name] for name in wordy[:NAMED]},
            )


def _news(names: Iterable[str], said: set[str]) -> list[str]:
    new = sorted(set(names) - said)[: MAX_TAGS - len(said)]
    said.update(new)
    return new
